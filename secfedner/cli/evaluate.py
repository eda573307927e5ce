"""`secfedner evaluate`."""

import json
from argparse import Namespace
from dataclasses import asdict

from secfedner.data.options import ReadOptions, options_of_site
from secfedner.evaluation import evaluation
from secfedner.plan.files import settings_in
from secfedner.report.summary import print_evaluation, print_redaction
from secfedner.report.terminal import plain_console


def evaluate(arguments: Namespace) -> None:
    plan = settings_in(arguments.plan)
    given = {name: getattr(arguments, name) for name in ReadOptions.model_fields}
    reading = options_of_site(plan, arguments.as_site, given)
    site = plan["sites"][arguments.as_site] if arguments.as_site else {}
    result = evaluation.evaluate(
        arguments.model,
        arguments.paths,
        unannotated=site.get("unannotated") or (),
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
        **dict(reading),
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
