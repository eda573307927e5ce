"""`secfedner evaluate`."""

import json
from argparse import Namespace
from dataclasses import asdict

from secfedner.cli.common import read_options_of
from secfedner.evaluation import evaluation
from secfedner.plan.files import settings_in
from secfedner.report.summary import print_evaluation, print_redaction
from secfedner.report.terminal import plain_console


def evaluate(arguments: Namespace) -> None:
    result = evaluation.evaluate(
        arguments.model,
        arguments.paths,
        unannotated=_unannotated(arguments),
        profile=arguments.profile,
        recall=arguments.recall,
        max_leak=arguments.max_leak,
        direct=arguments.direct or (),
        unseen=arguments.unseen,
        misses=arguments.misses,
        card=arguments.card,
        intended_use=arguments.intended_use,
        language=arguments.language,
        vectors=arguments.vectors,
        encoder=arguments.encoder,
        device=arguments.device or "cpu",
        progress=True,
        **dict(read_options_of(arguments)),
    )
    if arguments.json:
        print(json.dumps(asdict(result.scores) | {"redaction": result.redaction}))
        return
    print_evaluation(result.scores)
    print_redaction(result.redaction)
    if arguments.max_leak:
        plain_console().print(
            f"\nUse --recall {result.recall}, with the same model and profile. With 95% "
            f"confidence, at most {100 * arguments.max_leak:g}% of new subjects like these will "
            "then have a note that leaks. The figures above are from the notes that chose it, so "
            "they may flatter."
        )


def _unannotated(arguments: Namespace) -> tuple[str, ...]:
    site = settings_in(arguments.plan).get("sites", {}).get(arguments.as_site, {})
    return tuple(site.get("unannotated") or ())
