"""`secfedner audit`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from secfedner.cli import _run
from secfedner.errors import InputError

_HELP = {
    "--out": "write audit.html and audit.json here (default with --measure: a new one in runs/)",
    "--resume": "audit the run that `run` would go on with, if there is one",
}


def add_options(parser: ArgumentParser) -> None:
    help = "a plan's TOML file or a run folder; or give run's options"
    parser.add_argument("target", metavar="PLAN|RUN_DIR", type=Path, nargs="?", help=help)
    help = "also train with planted names, and attack what each party receives (minutes)"
    parser.add_argument("--measure", action="store_true", help=help)
    parser.add_argument(
        "--fail-on",
        choices=("low", "medium", "high", "never"),
        default="high",
        help="the least severity that gives exit status 1 (default: high)",
    )
    _run.add_options(parser, _HELP)
    parser.usage = "%(prog)s [PLAN|RUN_DIR] [--measure] [run's options]"


def audit(arguments: Namespace) -> None:
    """Say what a plan or a run leaks, and to whom. With --measure, test that too."""
    from secfedner._privacy.budget import Account
    from secfedner._report.terminal import display
    from secfedner.auditing import _saving
    from secfedner.auditing._printing import print_audit
    from secfedner.auditing._request import Request, examine, target_at
    from secfedner.federation._folder import RunFolder, choose_path
    from secfedner.federation._machine import ComputeOptions
    from secfedner.federation._sources import DataPaths
    from secfedner.plan import Plan, _Proposal

    path, flags = arguments.target, _run.settings_of(arguments)
    if path and (arguments.plan or (flags and path.is_dir())):
        raise InputError(f"{path} has its own settings. Leave out the others, or leave it out.")
    target: Plan | RunFolder
    if arguments.resume and (earlier := RunFolder.choose(arguments.out, True)).has_run and not path:
        target = earlier
    elif path and not flags:
        target = target_at(path)
    else:
        # A run makes its own roster, and calibrates its own noise.
        target = _Proposal._with_flags(path or arguments.plan, flags)
        target = target.replace(roster=None, authority=None, noise_multiplier=None)
    sources = DataPaths(arguments.train, arguments.site, arguments.dev, arguments.test)
    account = Account(arguments.dataset, arguments.epsilon_limit)
    compute = (
        ComputeOptions(arguments.workers, arguments.device or "cpu") if arguments.measure else None
    )
    out = arguments.out or (compute and choose_path(None, False, "", "audit-"))
    if out:
        _saving.check_place(out, target)
    with display() as progress:
        found, plan = examine(
            Request(target, sources, _run.pretrained_of(arguments), account), compute, progress
        )
    if arguments.json:
        print(json.dumps(found._json(arguments.fail_on)))
    else:
        print_audit(found, arguments.fail_on)
    sys.stdout.flush()
    if out:
        print(f"Report: {_saving.save(found, plan, arguments.fail_on, out)}", file=sys.stderr)
    elif not arguments.json:
        print("For a page to pass on, add --out DIR. To test it, add --measure.", file=sys.stderr)
    if not found.passes(arguments.fail_on):
        sys.exit(1)
