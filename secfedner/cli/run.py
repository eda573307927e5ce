"""`secfedner run` and `secfedner compare`."""

import json
import shlex
import sys
from argparse import Namespace

from secfedner.cli.common import (
    account_of,
    compute_of,
    data_of,
    plan_of,
    request_of,
    say_stopped,
)
from secfedner.cli.flags.settings import Values
from secfedner.data.demo import EXAMPLE
from secfedner.errors import RunError
from secfedner.plan.files import settings_in
from secfedner.plan.settings import Settings
from secfedner.report.summary import print_comparison, print_summary, print_tagged
from secfedner.report.terminal import display
from secfedner.runs.folder import RunFolder
from secfedner.runs.result import result_json
from secfedner.tagger import Tagger
from secfedner.train.compare import GridRequest, choose_folder, compare_in, has_comparison
from secfedner.train.run import run_in


def run(arguments: Namespace) -> None:

    request = request_of(plan_of(arguments), arguments)
    folder = RunFolder.choose(arguments.out, arguments.resume)
    try:
        with display() as progress:
            result = run_in(folder, request, arguments.resume, compute_of(arguments), progress)
    except KeyboardInterrupt:
        again = f"secfedner run --resume --out {shlex.quote(str(folder.path))}"
        say_stopped(again if folder.has_run else None)
        raise
    if arguments.json:
        print(json.dumps(result_json(result)))
        return
    print_summary(result)
    if result.synthetic:
        print_tagged(EXAMPLE, Tagger.load(folder.path).tag(EXAMPLE))


def compare(arguments: Namespace) -> None:

    in_file = settings_in(arguments.plan)
    flags = {
        name: list(values) if isinstance(values, Values) else [values]
        for name, values in vars(arguments).items()
        if name in (*Settings.model_fields, "vectors", "encoder") and values is not None
    }
    axes = {name: [value] for name, value in in_file.items()} | flags
    from_file = frozenset(in_file.keys() - flags.keys())
    sources = data_of(arguments).paths()
    request = GridRequest(axes, sources, arguments.alone, arguments.dataset)
    compute, folder = compute_of(arguments), choose_folder(arguments.out, arguments.resume)
    again = f"secfedner compare --resume --out {shlex.quote(str(folder))}"
    try:
        done = compare_in(
            folder, request, account_of(arguments), arguments.resume, compute, from_file
        )
    except KeyboardInterrupt:
        say_stopped(again if has_comparison(folder) else None)
        raise
    if arguments.json:
        print(json.dumps(done.json))
    else:
        print_comparison(done.rows, done.not_run, done.notes, folder, again)
    if done.failures:
        sys.stdout.flush()
        raise RunError(f"{done.failures} of the runs failed, and are left out of the table.")
