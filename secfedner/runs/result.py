"""What a finished run returns, and keeps in result.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from secfedner._files import stored_json
from secfedner.migrations.runs import RESULT_VERSION, upgrade_result
from secfedner.models.scoring import TypeScores
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.accountant import statement
from secfedner.privacy.ledger import Ledgers, folder_for
from secfedner.runs.folder import RunFolder
from secfedner.runs.notebook import scores_html


@dataclass(frozen=True, kw_only=True)
class Result:
    """What `run` and `distil` return. In a notebook, it displays as a table of scores.

    Its attributes are the keys of result.json, in docs/formats.md. Scores are fractions from 0 to
    1, or None if the run had no held-out data.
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
    masking: Mapping[str, Any] | None = None

    def _repr_html_(self) -> str:
        rows = [_cells(label, row, row.support) for label, row in self.by_type.items()]
        if self.scored_on:
            rows.append(_cells("All", self, sum(row.support for row in self.by_type.values())))
        privacy = "This run had no differential privacy."
        if self.privacy:
            spent = statement(self.privacy["epsilon"], self.privacy["delta"], self.privacy["unit"])
            privacy = f"This run alone spent {spent}."
        report = RunFolder(self.folder).report_path
        return scores_html(
            scored_on=self.scored_on,
            synthetic=self.synthetic,
            headings=("Type", "Precision", "Recall", "F1", "Entities"),
            rows=rows,
            notes=[privacy, f"Before you share the model, read the verdict in {report}."],
        )


def _cells(name: str, scores: TypeScores | Result, entities: int) -> list[str]:
    fractions = scores.precision, scores.recall, scores.f1
    return [name, *(f"{100 * (each or 0):.2f}" for each in fractions), f"{entities:,}"]


def result_json(result: Result) -> dict[str, Any]:
    optional = "pooled", "start", "gains", "masking"
    fields = {
        name: value for name, value in asdict(result).items() if value or name not in optional
    }
    return {"version": RESULT_VERSION, **fields, "folder": str(result.folder)}


def load_result(path: Path) -> Result:
    with stored_json(path, RESULT_VERSION) as written:
        plan_path = RunFolder(path.parent).plan_path
        stored = upgrade_result(written, lambda: ResolvedPlan.read(plan_path).clients)
        del stored["version"]
        by_type = {label: TypeScores(**row) for label, row in dict(stored["by_type"]).items()}
        stored.update(by_type=by_type, folder=path.parent)
        # A later run without differential privacy voids the total that this one ended with.
        total = dict(stored["privacy"] or {}).get("dataset")
        if total and Ledgers(folder_for(total["name"], "")).without_dp():
            total["epsilon"] = None
        return Result(**stored)
