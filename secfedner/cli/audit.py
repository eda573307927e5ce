"""`secfedner audit`."""

import json
import sys
from argparse import Namespace

from secfedner.auditing.audit import audit_each
from secfedner.auditing.outcome import audit_json, several_json
from secfedner.auditing.terminal import print_audit, print_side_by_side
from secfedner.cli.common import compute_of, request_of, settings_of
from secfedner.cli.flags.settings import Values
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.report.terminal import display
from secfedner.runs.folder import RunFolder, choose_path


def audit(arguments: Namespace) -> None:
    target, fail_on, flags = arguments.target, arguments.fail_on, settings_of(arguments)
    if target and (arguments.plan or (flags and target.is_dir())):
        raise InputError(f"{target} has its own settings. Leave out the others, or leave it out.")
    if arguments.resume and not target:
        earlier = RunFolder.choose(arguments.out, True)
        target = earlier.path if earlier.has_run else None
    lists = {name: value if isinstance(value, Values) else [value] for name, value in flags.items()}
    lists |= {"vectors": arguments.vectors or [None], "encoder": arguments.encoder or [None]}
    shared = Namespace(**vars(arguments) | {"vectors": None, "encoder": None})
    compute = compute_of(arguments) if arguments.measure else None
    out = arguments.out or (choose_path(None, False, "", "audit-") if compute else None)
    with display() as progress:
        audits = audit_each(
            request_of(Plan(), shared),
            lists,
            target=target,
            plan_file=arguments.plan,
            compute=compute,
            out=out,
            fail_on=fail_on,
            progress=progress,
        )
    first, has_several = audits[0].audit, len(audits) > 1
    if arguments.json:
        content = several_json(audits, fail_on) if has_several else audit_json(first, fail_on)
        print(json.dumps(content))
    elif has_several:
        print_side_by_side(audits)
    else:
        print_audit(first, fail_on)
    sys.stdout.flush()
    for each in audits:
        if each.page:
            title = f"Report on {each.name}" if each.name else "Report"
            print(f"{title}: {each.page}", file=sys.stderr)
    if not out and not arguments.json:
        print("For a page to pass on, add --out DIR. To test it, add --measure.", file=sys.stderr)
    if not all(each.audit.passes(fail_on) for each in audits):
        sys.exit(1)
