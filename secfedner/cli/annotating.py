"""`secfedner data sample`, `split`, `agree` and `curve`."""

import json
from argparse import Namespace
from dataclasses import asdict

from secfedner.annotating.agree import Agreement, measure_agreement
from secfedner.annotating.curve import LearningCurve, learning_curve
from secfedner.annotating.sample import Sample, sample_data
from secfedner.annotating.split import Split, split_data
from secfedner.annotating.terminal import print_agreement, print_curve, print_sample, print_split
from secfedner.cli.common import reading_of
from secfedner.report.terminal import display


def sample(arguments: Namespace) -> None:
    result = sample_data(
        arguments.model,
        arguments.files,
        arguments.out,
        notes=arguments.notes,
        test_share=arguments.test_share,
        done=arguments.done or (),
        profile=arguments.profile,
        recall=arguments.recall,
        text_field=arguments.text_field or (),
        subject=arguments.subject,
        known=arguments.known,
        encoding=arguments.encoding,
        skip_unreadable=arguments.skip_unreadable,
        vectors=arguments.vectors,
        encoder=arguments.encoder,
        device=arguments.device or "cpu",
        progress=True,
    )
    _warn(result)
    if arguments.json:
        _print_json(result)
    else:
        print_sample(result, arguments.out)


def split(arguments: Namespace) -> None:
    result = split_data(
        arguments.paths,
        arguments.out,
        test_share=arguments.test_share,
        dev_share=arguments.dev_share,
        sites=arguments.sites,
        **reading_of(arguments),
    )
    _warn(result)
    if arguments.json:
        _print_json(result)
    else:
        print_split(result)


def agree(arguments: Namespace) -> None:
    result = measure_agreement(
        arguments.first,
        arguments.second,
        annotators=arguments.annotators or (),
        out=arguments.out,
        **reading_of(arguments),
    )
    _warn(result)
    if arguments.json:
        _print_json(result)
    else:
        print_agreement(result, arguments.out)


def curve(arguments: Namespace) -> None:
    result = learning_curve(
        arguments.paths, locale=arguments.locale, progress=True, **reading_of(arguments)
    )
    _warn(result)
    if arguments.json:
        _print_json(result)
    else:
        print_curve(result)


def _warn(result: Sample | Split | Agreement | LearningCurve) -> None:
    with display() as progress:
        for warning in result.warnings:
            progress.warn(warning)


def _print_json(result: Sample | Split | Agreement | LearningCurve) -> None:
    print(json.dumps({"version": 1} | asdict(result)))
