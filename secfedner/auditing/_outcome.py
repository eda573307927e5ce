"""What an audit reports. `audit --json` prints the same."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from secfedner._config.rules import SEVERITIES, Finding
from secfedner.errors import InputError

_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Audit:
    """See docs/audit.md. A plan that `run` refuses has findings, and no claims."""

    findings: Sequence[Finding]
    refused: bool
    plan_digest: str | None
    leaves_a_site: Sequence[str]
    observers: Mapping[str, str]
    privacy: Mapping[str, Any] | None
    limits: Sequence[str]
    measured: Mapping[str, Any] | None = None

    def passes(self, fail_on: str = "high") -> bool:
        """Whether no finding is this severe, or worse."""
        if fail_on not in (*SEVERITIES, "never"):
            raise InputError("--fail-on must be low, medium, high or never.")
        failing = () if fail_on == "never" else SEVERITIES[SEVERITIES.index(fail_on) :]
        return not any(finding.severity in failing for finding in self.findings)

    def _json(self, fail_on: str) -> dict[str, Any]:
        verdict = {"passed": self.passes(fail_on), "fail_on": fail_on}
        return {"version": _VERSION, **verdict, **asdict(self)}
