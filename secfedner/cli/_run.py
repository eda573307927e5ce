"""`secfedner run`."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from secfedner.cli._options import Json, option

_DATA, _MODEL, _PRIVACY, _RUN = "Data", "Model and training", "Privacy", "Running"


def run(
    context: typer.Context,
    train: Annotated[
        list[Path] | None, option(_DATA, "PATH", "A CoNLL file to split among the sites. Repeats.")
    ] = None,
    site: Annotated[
        list[Path] | None, option(_DATA, "PATH", "One site's own CoNLL file. Repeats.")
    ] = None,
    dev: Annotated[Path | None, option(_DATA, "PATH", "Scored during training.")] = None,
    test: Annotated[Path | None, option(_DATA, "PATH", "Scored at the end.")] = None,
    clients: Annotated[
        int | None, option(_DATA, "N", "Sites to simulate; 1 is centralised. Default: 8.")
    ] = None,
    split: Annotated[str | None, option(_DATA, "KIND", "uniform (default) or skewed.")] = None,
    vocab: Annotated[
        str | None,
        option(
            _MODEL, "MODE", "hashed (default), public (default with --vectors), hybrid, census."
        ),
    ] = None,
    vectors: Annotated[
        Path | None, option(_MODEL, "FILE", "GloVe or word2vec text: plain, gzip or zip.")
    ] = None,
    census_min_sites: Annotated[
        int | None,
        option(_MODEL, "K", "Sites that must use a word for it to get a row. Default: 3."),
    ] = None,
    census_max_words: Annotated[
        int | None, option(_MODEL, "N", "A bound on all sites' distinct words. Default: 100000.")
    ] = None,
    rounds: Annotated[int | None, option(_MODEL, "R", "Default: 200.")] = None,
    local_epochs: Annotated[
        float | None, option(_MODEL, "E", "Passes over a site's data in one round.")
    ] = None,
    batch_size: Annotated[int | None, option(_MODEL, "B", "Sentences in a local step.")] = None,
    learning_rate: Annotated[float | None, option(_MODEL, "RATE", "For local SGD.")] = None,
    global_step: Annotated[
        str | None, option(_MODEL, "KIND", "adam (default), or plain FedAvg: plain.")
    ] = None,
    seed: Annotated[
        int | None, option(_MODEL, "S", "For the split and training. Never for a key.")
    ] = None,
    secure_agg: Annotated[
        bool | None,
        option(_PRIVACY, None, "Mask every update. On by default.", "--secure-agg/--no-secure-agg"),
    ] = None,
    max_dropouts: Annotated[
        int | None, option(_PRIVACY, "K", "Sites that may drop out of a round. Default: 0.")
    ] = None,
    colluders: Annotated[
        int | None, option(_PRIVACY, "C", "Sites that may side with the coordinator. Default: 1.")
    ] = None,
    simulate_dropout: Annotated[
        float | None, option(_PRIVACY, "RATE", "The chance that a site drops out of a round.")
    ] = None,
    plan_file: Annotated[
        Path | None, option(_RUN, "FILE", "Settings in TOML. Flags override them.", "--plan")
    ] = None,
    out: Annotated[
        Path | None, option(_RUN, "DIR", "The run folder. Default: a new one under runs/.")
    ] = None,
    resume: Annotated[
        bool, option(_RUN, None, "Go on with the run in --out, or the newest one.", "--resume")
    ] = False,
    workers: Annotated[
        int | None, option(_RUN, "W", "Processes that train. Default: one for each core.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a tagger across sites on this machine. With no data, use a synthetic demo corpus."""
    import secfedner
    from secfedner.data._demo import EXAMPLE
    from secfedner.federation._folder import RunFolder
    from secfedner.plan import Plan
    from secfedner.report import _summary

    flags = {name: value for name, value in context.params.items() if name in Plan.model_fields}
    plan = Plan._with_flags(plan_file, flags)
    folder = RunFolder.choose(out, resume)
    try:
        result = secfedner.run(
            plan,
            train=train or None,
            sites=site or None,
            dev=dev,
            test=test,
            vectors=vectors,
            out=folder.path,
            resume=resume,
            workers=workers,
            progress=True,
        )
    except KeyboardInterrupt:
        again = f"secfedner run --resume --out {shlex.quote(str(folder.path))}"
        print(f"Stopped. Go on with: {again}" if folder.has_run else "Stopped.", file=sys.stderr)
        raise typer.Exit(130) from None
    if as_json:
        print(json.dumps(result._json()))
        return
    _summary.print_summary(result, Plan.load(folder.plan_path))
    if result.synthetic:
        _summary.print_tagged(EXAMPLE, secfedner.Tagger.load(folder.path).tag(EXAMPLE))
