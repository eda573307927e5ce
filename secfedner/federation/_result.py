"""What a finished run reports. `result.json` holds the same."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from secfedner._files import stored_json
from secfedner._inference.scoring import TypeScores

_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Result:
    """Scores are fractions, and None if the run had no held-out data. See docs/formats.md."""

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

    def _json(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if value or name != "pooled"}
        return {"version": _VERSION, **fields, "folder": str(self.folder)}

    @classmethod
    def _load(cls, path: Path) -> "Result":
        with stored_json(path, _VERSION) as stored:
            del stored["version"]
            by_type = {label: TypeScores(**row) for label, row in dict(stored["by_type"]).items()}
            stored.update(by_type=by_type, folder=path.parent)
            return cls(**stored)
