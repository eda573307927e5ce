"""`secfedner audit`."""

import json
import sys
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from secfedner.auditing.audit import check_place, examine, print_audit, run_folder_at, save_audit
from secfedner.auditing.outcome import Audit, audit_json, several_json
from secfedner.auditing.plans import print_side_by_side, settings_at, stored_plan_at
from secfedner.cli.common import compute_of, request_of, settings_of
from secfedner.cli.flags.settings import Values
from secfedner.errors import InputError
from secfedner.plan.settings import Settings
from secfedner.report.rows import describe
from secfedner.report.terminal import display, plain_console
from secfedner.runs.folder import RunFolder, choose_path
from secfedner.train.grid import cells, plan_of, shown_settings
from secfedner.train.request import RunRequest

_ASSETS = ("vectors", "encoder")


@dataclass(frozen=True)
class _Variant:
    """One combination of the listed values. Its `name` is empty if there is no other."""

    name: str
    request: RunRequest


def audit(arguments: Namespace) -> None:
    path, fail_on = arguments.target, arguments.fail_on
    if path and (arguments.plan or (settings_of(arguments) and path.is_dir())):
        raise InputError(f"{path} has its own settings. Leave out the others, or leave it out.")
    stored = run_folder_at(path)
    if arguments.resume and (earlier := RunFolder.choose(arguments.out, True)).has_run and not path:
        stored = earlier
    variants = _variants(arguments, None if stored else path or arguments.plan)
    if stored and len(variants) > 1:
        raise InputError(f"{stored.path} is one run. Leave out the lists of values.")
    compute = compute_of(arguments) if arguments.measure else None
    out = arguments.out or (compute and choose_path(None, False, "", "audit-"))
    folders = _folders(out, variants) if out else {}
    for folder in folders.values():
        check_place(folder, stored)
    # A plan keeps its roster only if it is to be audited as it stands.
    as_stored = stored_plan_at(path or arguments.plan) if variants[0].request.plan.roster else None
    with display() as progress:
        audits = {
            each.name: examine(each.request, stored or as_stored, compute, progress)
            for each in variants
        }
    _show(audits, fail_on, arguments.json)
    for name, folder in folders.items():
        page = save_audit(*audits[name], fail_on, folder)
        print(f"Report on {name}: {page}" if name else f"Report: {page}", file=sys.stderr)
    if not out and not arguments.json:
        print("For a page to pass on, add --out DIR. To test it, add --measure.", file=sys.stderr)
    if not all(found.passes(fail_on) for found, _ in audits.values()):
        sys.exit(1)


def _variants(arguments: Namespace, file: Path | None) -> list[_Variant]:
    flags = settings_of(arguments)
    axes: dict[str, list[Any]] = {name: [value] for name, value in settings_at(file).items()}
    axes |= {name: value if isinstance(value, Values) else [value] for name, value in flags.items()}
    axes |= {name: getattr(arguments, name) or [None] for name in _ASSETS}
    variants = []
    for cell in cells(axes):
        name = describe(shown_settings(cell, axes))
        try:
            plan = plan_of(cell)
        except InputError as error:
            source = name or file
            raise InputError(f"{source}: {error}" if source else str(error)) from None
        if flags or not (arguments.target or plan.authority):
            # A run makes its own roster, and calibrates its own noise.
            plan = plan.replace(roster=None, authority=None, noise_multiplier=None)
        own = Namespace(**vars(arguments) | {asset: cell.get(asset) for asset in _ASSETS})
        variants.append(_Variant(name, request_of(plan, own)))
    return variants


def _folders(out: Path, variants: list[_Variant]) -> dict[str, Path]:
    if len(variants) == 1:
        return {variants[0].name: out}
    return {each.name: out / f"plan-{number}" for number, each in enumerate(variants, start=1)}


def _show(audits: dict[str, tuple[Audit, Settings]], fail_on: str, as_json: bool) -> None:
    found = {name: each for name, (each, _) in audits.items()}
    first = next(iter(found.values()))
    if as_json:
        content = several_json(found, fail_on) if len(found) > 1 else audit_json(first, fail_on)
        print(json.dumps(content))
    elif len(found) > 1:
        print_side_by_side(audits, plain_console())
    else:
        print_audit(first, fail_on)
    sys.stdout.flush()
