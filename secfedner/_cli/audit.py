"""`secfedner audit`."""

import json
import sys
from argparse import Namespace

from secfedner._audit.audit import check_place, examine, print_audit, run_folder_at, save_audit
from secfedner._audit.outcome import audit_json
from secfedner._cli.common import compute_of, request_of, settings_of
from secfedner._config.settings import Draft, with_flags
from secfedner._federated.run_folder import RunFolder, choose_path
from secfedner._report.terminal import display
from secfedner.errors import InputError


def audit(arguments: Namespace) -> None:

    path, flags = arguments.target, settings_of(arguments)
    if path and (arguments.plan or (flags and path.is_dir())):
        raise InputError(f"{path} has its own settings. Leave out the others, or leave it out.")
    stored = run_folder_at(path)
    if arguments.resume and (earlier := RunFolder.choose(arguments.out, True)).has_run and not path:
        stored = earlier
    plan = Draft() if stored else with_flags(Draft, path or arguments.plan, flags)
    if flags or not path:
        # A run makes its own roster, and calibrates its own noise.
        plan = plan.replace(roster=None, authority=None, noise_multiplier=None)
    request, compute = (
        request_of(plan, arguments),
        compute_of(arguments) if arguments.measure else None,
    )
    out = arguments.out or (compute and choose_path(None, False, "", "audit-"))
    if out:
        check_place(out, stored)
    with display() as progress:
        found, plan = examine(request, stored, compute, progress)
    if arguments.json:
        print(json.dumps(audit_json(found, arguments.fail_on)))
    else:
        print_audit(found, arguments.fail_on)
    sys.stdout.flush()
    if out:
        print(f"Report: {save_audit(found, plan, arguments.fail_on, out)}", file=sys.stderr)
    elif not arguments.json:
        print("For a page to pass on, add --out DIR. To test it, add --measure.", file=sys.stderr)
    if not found.passes(arguments.fail_on):
        sys.exit(1)
