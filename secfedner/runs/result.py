"""What a finished run returns, and keeps in result.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from secfedner._files import (
    stored_json,
)
from secfedner.models.scoring import TypeScores
from secfedner.privacy.ledger import Ledgers, folder_for

_RESULT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Result:
    """What `run` returns. Its attributes are the keys of result.json, in docs/formats.md.

    Scores are fractions from 0 to 1, or None if the run had no held-out data.
    """

    precision: float | None
    recall: float | None
    f1: float | None
    by_type: Mapping[str, TypeScores]
    scored_on: str | None
    synthetic: bool
    history: Sequence[Mapping[str, Any]]
    rounds: int
    epochs: float
    seconds: float
    skipped_rounds: int
    bytes_sent: int
    privacy: Mapping[str, Any] | None
    model_digest: str
    folder: Path
    pooled: Mapping[str, Any] | None = None
    start: Mapping[str, Any] | None = None
    gains: Sequence[Mapping[str, Any]] = ()


def result_json(result: Result) -> dict[str, Any]:
    optional = "pooled", "start", "gains"
    fields = {
        name: value for name, value in asdict(result).items() if value or name not in optional
    }
    return {"version": _RESULT_VERSION, **fields, "folder": str(result.folder)}


def load_result(path: Path) -> Result:
    with stored_json(path, _RESULT_VERSION) as stored:
        del stored["version"]
        by_type = {label: TypeScores(**row) for label, row in dict(stored["by_type"]).items()}
        stored.update(by_type=by_type, folder=path.parent)
        # A later run without differential privacy voids the total that this one ended with.
        total = dict(stored["privacy"] or {}).get("dataset")
        if total and Ledgers(folder_for(total["name"], "")).without_dp():
            total["epsilon"] = None
        return Result(**stored)
