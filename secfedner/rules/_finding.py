"""What a rule reports, and what it may know about the data."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")


@dataclass(frozen=True)
class Finding:
    """`id` stays the same in later releases. docs/audit.md lists every one."""

    id: str
    severity: Severity
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.message} {self.fix}"


@dataclass(frozen=True)
class Facts:
    """What the rules know beyond the plan. None is unknown: they need no data."""

    inferred: tuple[str, ...] = ()  # the settings that are taken from the private data
    dataset: str | None = None
    units: int | None = None
    has_documents: bool | None = None
    repeated_documents: int = 0
    shared_subjects: int = 0
    held_out_subjects: int = 0
    held_out_documents: int = 0
