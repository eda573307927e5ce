"""`secfedner data`."""

import json
from argparse import Namespace

from secfedner._files import files_of, output_file
from secfedner.cli.common import reading_of
from secfedner.datasets import check_data, convert_data, get_data
from secfedner.errors import InputError
from secfedner.report.summary import print_inventory
from secfedner.report.terminal import display


def check(arguments: Namespace) -> None:
    checked = check_data(arguments.paths, test=arguments.test, **reading_of(arguments))
    if arguments.json:
        print(json.dumps(checked.as_json()))
    else:
        print_inventory(checked.as_json())
    if checked.refusals:
        raise InputError(f"`secfedner run` would refuse this data. {checked.refusals[0]}")


def convert(arguments: Namespace) -> None:
    done = convert_data(
        arguments.paths, to=arguments.to, out=arguments.out, **reading_of(arguments)
    )
    if not arguments.out:
        with output_file(None, files_of(arguments.paths)) as stdout:
            stdout.write(done.content.encode())
    with display() as progress:
        for warning in done.warnings:
            progress.warn(warning)


def get(arguments: Namespace) -> None:
    got = get_data(arguments.name, url=arguments.url, out=arguments.out, progress=True)
    print(f"{got.credit}\nIt is in {got.path}\nUse it with: {got.command}")
