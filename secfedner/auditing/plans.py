"""The plans that an audit is given: an invitation's, or one for each combination of values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from secfedner._files import check_version, stored_json
from secfedner.auditing.outcome import Audit
from secfedner.migrations.plans import PLAN_VERSION, upgrade_request
from secfedner.plan.files import settings_in, written_plan
from secfedner.plan.forecast import noise_in_words
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.settings import Settings
from secfedner.report.terminal import print_table
from secfedner.report.verdict import Verdict, print_verdict

_INVITATION_VERSION = 1
_HEADINGS = ("Plan", "Verdict", "Noise", "Findings above low")


def settings_at(path: Path | None) -> dict[str, Any]:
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


def print_side_by_side(audits: Mapping[str, tuple[Audit, Settings]], console: Console) -> None:
    rows = []
    names_by_verdict: dict[Verdict, list[str]] = {}
    for name, (audit, plan) in audits.items():
        ids = dict.fromkeys(each.id for each in audit.findings if each.severity != "low")
        noise = "" if audit.refused else noise_in_words(plan)
        rows.append([name, audit.verdict.level, noise, ", ".join(ids)])
        names_by_verdict.setdefault(audit.verdict, []).append(name)
    print_table(console, _HEADINGS, rows, texts=(0, 1, 3))
    console.print(
        "Noise is a share of what all units can add to a weight, so lower is more accurate. It "
        "needs --dp-units, or the data. Audit one plan by itself for its findings and their fixes."
    )
    for verdict, names in names_by_verdict.items():
        console.print()
        print_verdict(verdict, console, "; ".join(names))
