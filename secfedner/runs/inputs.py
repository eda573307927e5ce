"""inputs.json: what a run was started with, so that it can go on without its flags."""

from dataclasses import dataclass
from typing import Any

from secfedner.runs.digests import DataDigests


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Where a run's data and public files were, and what it knows the data by."""

    sources: dict[str, Any]
    reading: int
    digests: DataDigests
    vectors: str | None
    encoder: str | None
    examples: str | None
    teacher: str | None
    dataset: str | None
    inferred: tuple[str, ...]
