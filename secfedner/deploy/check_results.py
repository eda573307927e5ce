"""What `site check` found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    """One thing that was checked. If it failed, `detail` says what to do, or whom to ask."""

    name: str
    outcome: Literal["ok", "failed", "not checked"]
    detail: str


@dataclass(frozen=True)
class SiteCheck:
    """What `site check` found, in the order in which it looked."""

    results: tuple[CheckResult, ...]

    @property
    def passes(self) -> bool:
        return all(result.outcome != "failed" for result in self.results)


def passed(name: str, detail: str) -> CheckResult:
    return CheckResult(name, "ok", detail)


def failed(name: str, detail: str) -> CheckResult:
    return CheckResult(name, "failed", detail)


def not_checked(name: str, detail: str) -> CheckResult:
    return CheckResult(name, "not checked", detail)
