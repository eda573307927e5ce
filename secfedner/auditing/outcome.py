"""What an audit finds, also as JSON and as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from secfedner.auditing import measured
from secfedner.errors import InputError
from secfedner.plan.rules import SEVERITIES, Finding
from secfedner.plan.settings import Settings
from secfedner.privacy.accountant import statement
from secfedner.report.pages import rendered
from secfedner.report.statements.bound import WHAT_DP_IS, Bound
from secfedner.report.statements.observers import PARTIES
from secfedner.report.statements.verdict import Verdict

_VERSION = 1
_SOURCES = {
    "ledger": "recomputed from the {steps:,} steps in the ledger",
    "plan": "recomputed from the plan's noise and its {steps:,} rounds",
    "target": "the plan's target, to which a run calibrates its noise",
}


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What `audit` returns. Its attributes are the keys of audit.json, in docs/formats.md.

    `verdict.sentence` says what is protected, and `verdict.level` is its place on the scale.
    `privacy` is this run's own ε, and `bound` is what holds for a person, with the ancestors.
    If `run` would refuse the plan, `refused` is true, and `findings` say why.
    """

    verdict: Verdict
    findings: Sequence[Finding]
    refused: bool
    plan_digest: str | None
    leaves_a_site: Sequence[str] = ()
    observers: Mapping[str, str] = field(default_factory=dict)
    privacy: Mapping[str, Any] | None = None
    bound: Bound | None = None
    limits: Sequence[str]
    measured: Mapping[str, Any] | None = None
    not_protected: Sequence[str] = ()
    forecast: Sequence[str] = ()

    def passes(self, fail_on: str = "high") -> bool:
        """Whether no finding is this severe, or worse. It does not say that anyone is protected."""
        if fail_on not in (*SEVERITIES, "never"):
            raise InputError("--fail-on must be low, medium, high or never.")
        failing = () if fail_on == "never" else SEVERITIES[SEVERITIES.index(fail_on) :]
        return not any(finding.severity in failing for finding in self.findings)

    def _repr_html_(self) -> str:
        # A notebook has its own styles, which a whole page's would overwrite.
        return audit_html("audit_body.html", self, "high").decode()


@dataclass(frozen=True)
class AuditedPlan:
    """One of the plans that are set side by side. Its `name` is empty if there is no other."""

    name: str
    plan: Settings
    audit: Audit
    page: Path | None


def audit_html(template: str, audit: Audit, fail_on: str, **more: object) -> bytes:
    words = {"failure": failure(audit, fail_on), "guarantee": guarantee(audit)}
    words |= {"parties": PARTIES, "what_dp_is": WHAT_DP_IS, "today": date.today().isoformat()}
    return rendered(template, audit=audit, words=words, measured=measured, **more)


def audit_json(audit: Audit, fail_on: str) -> dict[str, Any]:
    status = {"passed": audit.passes(fail_on), "fail_on": fail_on}
    return {"version": _VERSION, **asdict(audit), **status}


def several_json(audits: Sequence[AuditedPlan], fail_on: str) -> dict[str, Any]:
    plans = [{"name": each.name, **audit_json(each.audit, fail_on)} for each in audits]
    return {"version": _VERSION, "plans": plans}


def failure(audit: Audit, fail_on: str) -> str:
    """Empty unless a finding fails the audit: a pass would be taken for a protection."""
    if audit.passes(fail_on):
        return ""
    return f"The audit fails: it has a finding of {audit.findings[0].severity} severity."


def guarantee(audit: Audit) -> str:
    privacy, bound = audit.privacy, audit.bound
    if not (privacy and bound):
        return "There is no differential privacy, so there is no ε."
    spent = statement(privacy["epsilon"], privacy["delta"], privacy["unit"])
    words = f"{spent}: {_SOURCES[privacy['source']].format(steps=privacy['steps'])}"
    words += ", by two independent accountants." if privacy["checked_twice"] else "."
    if bound.causes or not bound.covers_ancestors:
        return f"The bound is {bound}. This run has {words}"
    return words
