"""`secfedner run`."""

import json
import shlex
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from secfedner.cli import _reading

if TYPE_CHECKING:
    from secfedner.federation._sources import AssetPaths

# Each row is a flag, its value's name and type, and its help. A flag that names a setting of the
# plan sets it, and the plan checks the value.
_OPTIONS: dict[str, list[tuple[str, str, type, str]]] = {
    "data": [
        ("--dev", "PATH", Path, "held-out data that is scored during training"),
        ("--test", "PATH", Path, "held-out data that is scored at the end"),
        ("--clients", "N", int, "sites to split --train among (default 8); 1 is centralised"),
        ("--split", "KIND", str, "uniform (default) or skewed"),
    ],
    "vocabulary": [
        (
            "--vocab",
            "MODE",
            str,
            "hashed (default), public (with vectors), hybrid, census, encoder",
        ),
        ("--vectors", "FILE", Path, "GloVe or word2vec text (plain, gzip, zip), or: glove"),
        ("--encoder", "NAME|FOLDER", str, "a frozen transformer, alone or beside any --vocab"),
        ("--encoder-context", "KIND", str, "document (default, where it is allowed) or sentence"),
        ("--encoder-precision", "KIND", str, "int8 (default), or float32, which is slower"),
        ("--tokeniser", "KIND", str, "fine or conll (default: fine if any training text is raw)"),
        ("--census-min-sites", "K", int, "sites that must use a word of the census (default 3)"),
        ("--census-max-words", "N", int, "a bound on all sites' distinct words (default 100000)"),
    ],
    "training": [
        (
            "--preset",
            "NAME",
            str,
            "paper: its network and protocol, which trains on --dev too",
        ),
        ("--from", "MODEL", Path, "start from this finished model, with its network and its key"),
        ("--rounds", "R", int, "sums of updates (default 300; with --encoder 100; with ε 200)"),
        ("--local-epochs", "E", float, "passes over a site's data in one round (default 0.13)"),
        ("--batch-size", "B", int, "sentences in a local step (default 20)"),
        ("--learning-rate", "RATE", float, "for local SGD (default 0.05)"),
        ("--global-step", "KIND", str, "adam (default), or plain for plain FedAvg"),
        ("--seed", "S", int, "for the split and for training, never for a key (default 1)"),
    ],
    "privacy": [
        ("--max-dropouts", "K", int, "sites that may drop out of a round (default 0)"),
        ("--colluders", "C", int, "sites that may side with the coordinator (default 1)"),
        ("--simulate-dropout", "RATE", float, "the chance that a site drops out of a round"),
    ],
    "differential privacy": [
        ("--epsilon", "E", float, "switch it on, and calibrate the noise to this bound"),
        ("--delta", "D", float, "well below one over the number of units (default 1e-05)"),
        ("--dp-unit", "UNIT", str, "sentence (default), document, subject or site"),
        ("--dp-noise", "KIND", str, "shared (default), or local to rely on no other site"),
        ("--dp-units", "N", int, "a public, rough count of all units (default: from the data)"),
        ("--sample-rate", "RATE", float, "a unit's chance to be in a round (default: from N)"),
        ("--dataset", "NAME", str, "add up ε across the runs on this data set"),
        ("--epsilon-limit", "E", float, "stop before the data set's total passes this"),
    ],
    "running": [
        ("--plan", "FILE", Path, "settings in TOML, which flags override"),
        ("--out", "DIR", Path, "the run folder (default: a new one under runs/)"),
        ("--workers", "W", int, "processes that train (default: one for each core)"),
        ("--device", "D", str, "cpu (default), cuda or cuda:N, for local training"),
    ],
}


def add_options(parser: ArgumentParser, own_help: dict[str, str] | None = None) -> None:
    groups = add_shared_options(parser, lambda _, kind: kind, own_help or {})
    _reading.add_options(parser)
    groups["privacy"].add_argument(
        "--secure-agg", action=BooleanOptionalAction, help="mask every update (default: on)"
    )


def add_shared_options(
    parser: ArgumentParser,
    type_of: Callable[[str, type], Any],
    own_help: dict[str, str],
    without: Collection[str] = (),
) -> dict[str, Any]:
    """Add what `compare` takes too, and return the groups by title."""
    parser.usage = "%(prog)s [--train PATH... | --site PATH...] [options]"
    groups = {title: parser.add_argument_group(title) for title in _OPTIONS}
    for flag, help in (
        ("--train", "annotated files or folders to split among the sites (default: a demo corpus)"),
        ("--site", "an annotated file or folder for each site"),
    ):
        groups["data"].add_argument(
            flag, metavar="PATH", type=Path, nargs="+", action="extend", help=help
        )
    for title, options in _OPTIONS.items():
        for flag, metavar, kind, help in options:
            if flag not in without:
                groups[title].add_argument(
                    flag, metavar=metavar, type=type_of(flag, kind), help=own_help.get(flag, help)
                )
    for flag, help in (
        ("--resume", "go on with the run in --out, or with the newest one under runs/"),
        ("--json", "print one JSON object to stdout, and nothing else"),
    ):
        groups["running"].add_argument(flag, action="store_true", help=own_help.get(flag, help))
    return groups


def add_some_options(parser: Any, flags: Collection[str]) -> None:
    for flag, metavar, kind, help in (row for rows in _OPTIONS.values() for row in rows):
        if flag in flags:
            parser.add_argument(flag, metavar=metavar, type=kind, help=help)


def pretrained_of(arguments: Namespace) -> "AssetPaths":
    from secfedner.federation._sources import AssetPaths

    return AssetPaths.named(arguments.vectors, getattr(arguments, "from", None), arguments.encoder)


def say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


def settings_of(arguments: Namespace) -> dict[str, Any]:
    """The plan's settings among the flags that were given."""
    from secfedner.plan import Plan

    given = {name: value for name, value in vars(arguments).items() if value is not None}
    return {name: value for name, value in given.items() if name in Plan.model_fields}


def say_stopped(again: str | None) -> None:
    say(f"Stopped. Go on with: {again}" if again else "Stopped.")


def run(arguments: Namespace) -> None:
    """Train a tagger across sites, on this machine."""
    import secfedner
    from secfedner._data.demo import EXAMPLE
    from secfedner._report import summary
    from secfedner.federation._folder import RunFolder
    from secfedner.plan import Plan

    plan = Plan._with_flags(arguments.plan, settings_of(arguments))
    folder = RunFolder.choose(arguments.out, arguments.resume)
    try:
        result = secfedner.run(
            plan,
            train=arguments.train,
            sites=arguments.site,
            dev=arguments.dev,
            test=arguments.test,
            vectors=arguments.vectors,
            encoder=arguments.encoder,
            initial_model=getattr(arguments, "from"),
            dataset=arguments.dataset,
            epsilon_limit=arguments.epsilon_limit,
            out=folder.path,
            resume=arguments.resume,
            workers=arguments.workers,
            device=arguments.device or "cpu",
            progress=True,
        )
    except KeyboardInterrupt:
        again = f"secfedner run --resume --out {shlex.quote(str(folder.path))}"
        say_stopped(again if folder.has_run else None)
        raise
    if arguments.json:
        print(json.dumps(result._json()))
        return
    summary.print_summary(result, Plan.load(folder.plan_path))
    if result.synthetic:
        summary.print_tagged(EXAMPLE, secfedner.Tagger.load(folder.path).tag(EXAMPLE))
