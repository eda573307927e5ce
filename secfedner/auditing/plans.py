"""The plans that an audit is given: an invitation's, or one for each combination of values."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from secfedner._files import check_version, stored_json
from secfedner.errors import InputError
from secfedner.migrations.plans import PLAN_VERSION, upgrade_request
from secfedner.plan.files import settings_in, written_plan
from secfedner.plan.resolved import ResolvedPlan
from secfedner.report.rows import describe
from secfedner.train.assets import AssetPaths
from secfedner.train.grid import Axes, cells, plan_of, shown_settings
from secfedner.train.request import RunRequest

_INVITATION_VERSION = 1


def variants_of(
    request: RunRequest, file: Path | None, lists: Axes, is_for_a_run: bool
) -> dict[str, RunRequest]:
    """A request for each combination of the listed values, which override those of the file.

    `lists` may name vectors and encoders too. A lone combination has an empty name.
    """
    axes = {name: [value] for name, value in (_settings_at(file) | request.plan.given).items()}
    axes |= {name: list(values) for name, values in lists.items()}
    is_changed = bool(lists.keys() - {"vectors", "encoder"})
    start, examples = request.assets.initial_model, request.assets.examples
    variants = {}
    for cell in cells(axes):
        name = describe(shown_settings(cell, axes))
        try:
            plan = plan_of(cell)
        except InputError as error:
            source = name or file
            raise InputError(f"{source}: {error}" if source else str(error)) from None
        if is_changed or (is_for_a_run and not plan.authority):
            # A run makes its own roster, and calibrates its own noise.
            plan = plan.replace(roster=None, authority=None, noise_multiplier=None)
        assets = AssetPaths.named(cell.get("vectors"), start, cell.get("encoder"), examples)
        variants[name] = replace(request, plan=plan, assets=assets)
    return variants


def _settings_at(path: Path | None) -> dict[str, Any]:
    """Those of a plan's TOML file, or of the plan in an invitation."""
    if path is None or path.suffix.lower() != ".json":
        return settings_in(path)
    return upgrade_request(_written_at(path))


def stored_plan_at(path: Path | None) -> ResolvedPlan | None:
    """None unless the file has a roster. Sites take such a plan as it stands."""
    written = _written_at(path) if path else {}
    return ResolvedPlan(written) if "roster" in written else None


def _written_at(path: Path) -> dict[str, Any]:
    if path.suffix.lower() != ".json":
        return written_plan(path)
    fix = "Give the invitation.json from `secfedner coordinator init`, or a plan's TOML file."
    with stored_json(path, _INVITATION_VERSION, fix) as stored:
        written = dict(stored["plan"])
        check_version(path, written["version"], PLAN_VERSION, fix)
        if not (written["roster"] and written["authority"]):
            raise ValueError
        return written
