"""`secfedner audit`."""

import json
import sys
from argparse import Namespace

from secfedner.auditing.audit import audit_each
from secfedner.auditing.outcome import audit_json, several_json
from secfedner.auditing.terminal import print_audit, print_side_by_side
from secfedner.cli.common import say, settings_of
from secfedner.cli.flags.settings import Values
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.privacy.account import Account
from secfedner.report.terminal import display
from secfedner.runs.folder import RunFolder, choose_path
from secfedner.train.assets import AssetPaths
from secfedner.train.compute import ComputeOptions
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths


def audit(arguments: Namespace) -> None:
    target, fail_on, flags = arguments.target, arguments.fail_on, settings_of(arguments)
    if target and (arguments.plan or (flags and target.is_dir())):
        raise InputError(f"{target} has its own settings. Leave out the others, or leave it out.")
    if arguments.resume and not target:
        earlier = RunFolder.choose(arguments.out, True)
        target = earlier.path if earlier.has_run else None
    lists = {name: value if isinstance(value, Values) else [value] for name, value in flags.items()}
    lists |= {"vectors": arguments.vectors or [None], "encoder": arguments.encoder or [None]}
    compute = None
    if arguments.measure:
        device = arguments.device or "cpu"
        compute = ComputeOptions(arguments.workers, device, arguments.keep_features)
    out = arguments.out or (choose_path(None, False, "", "audit-") if compute else None)
    with display() as progress:
        audits = audit_each(
            _shared_request(arguments),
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
            say(f"{title}: {each.page}")
    if not out and not arguments.json:
        say("For a page to pass on, add --out DIR. To test it, add --measure.")
    if not all(each.audit.passes(fail_on) for each in audits):
        sys.exit(1)


def _shared_request(arguments: Namespace) -> RunRequest:
    """All but the settings, the vectors and the encoder, which may differ from plan to plan."""
    data = DataPaths(
        train=arguments.train,
        sites=arguments.site,
        dev=arguments.dev,
        test=arguments.test,
        site_tests=arguments.site_test,
        site_devs=arguments.site_dev,
    )
    account = Account(arguments.dataset, arguments.epsilon_limit, arguments.no_dp)
    assets = AssetPaths.named(
        vectors=None, initial_model=getattr(arguments, "from"), examples=arguments.public_examples
    )
    return RunRequest(Plan(), data, assets, account)
