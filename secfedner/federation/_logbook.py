"""A driver's own account of a run: its checkpoints, its history and its result."""

import hashlib
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from secfedner._inference.scoring import Scorer
from secfedner._model.bilstm_crf.training import sentences_per_round
from secfedner._model.local_model import ModelSpec
from secfedner._model.storage import save_model
from secfedner._privacy.budget import Budget
from secfedner._progress import Progress
from secfedner.errors import RunError
from secfedner.federation._folder import RunFolder
from secfedner.federation._preparation import Job
from secfedner.federation._result import Result
from secfedner.federation._shared_state import SharedState
from secfedner.plan import Plan

_EVALUATIONS = 10


@dataclass
class Record:
    """It is stored with each checkpoint."""

    history: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    epochs: float = 0.0
    bytes_sent: int = 0
    charged: dict[str, int] = field(default_factory=dict)
    # At a deployed site: the last step that it has taken from the log, and where that ends.
    step: int = 0
    log_position: int = 0
    log_mark: str = ""
    has_given_counts: bool = False
    pooled_counts: list[int] | None = None


class Logbook:
    def __init__(
        self, job: Job, folder: RunFolder, budget: Budget | None, progress: Progress
    ) -> None:
        self._job, self._plan, self._corpus = job, job.plan, job.corpus
        self._folder, self._budget, self._progress = folder, budget, progress
        self._scorers: dict[str, Scorer] = {}
        self.restored, record = folder.checkpoint()
        self.record = Record(**record)
        self._began = time.monotonic() - self.record.seconds
        if budget:
            budget.require_record(self.record.charged)
            budget.introduce(progress)
        self._report(self.restored)

    def count_reading(self, sites: Sequence[int]) -> None:
        """These of the corpus's sites have trained for a round."""
        plan, sizes = self._plan, list(map(len, self._corpus.sites))
        if plan.epsilon is not None:
            # The true figure depends on the data, so the result has the expected one.
            share = (plan.local_epochs or plan.sample_rate or 0) * len(sites) / len(sizes)
        else:
            read = sum(sentences_per_round(sizes[site], plan.local_epochs or 0) for site in sites)
            share = read / sum(sizes)
        self.record.epochs += share

    def take_stock(self, state: SharedState, spec: ModelSpec | None, is_over: bool) -> None:
        """Score the model if that is due, and store a checkpoint."""
        record, done, rounds = self.record, state.round, self._plan.rounds
        is_due = done * _EVALUATIONS // rounds > (done - 1) * _EVALUATIONS // rounds
        is_new = done > (record.history[-1]["round"] if record.history else 0)
        on = "dev" if self._corpus.dev else "test" if self._corpus.test else None
        if on and spec and state.model and (is_due or is_over) and is_new:
            f1 = self._scorer(on, spec).scores(state.model.weights).f1
            entry = {"round": done, "epochs": round(record.epochs, 3), "f1": f1, "on": on}
            record.history.append(
                entry | ({"epsilon": self._budget.spent()} if self._budget else {})
            )
        record.seconds = time.monotonic() - self._began
        record.charged = self._budget.charged() if self._budget else {}
        self._folder.save_checkpoint(state, asdict(record))
        self._report(state)

    def held_out_counts(self, state: SharedState, spec: ModelSpec) -> list[int]:
        """For each of the plan's labels: the right, the predicted and the true entities."""
        counts = Counter[tuple[str, int]]()
        if (on := self._scored_on) and state.model:
            predicted = self._scorer(on, spec).spans(state.model.weights)
            for sentence, found in zip(getattr(self._corpus, on), predicted, strict=True):
                kinds = set(found) & set(sentence.spans), found, sentence.spans
                counts.update(
                    (span.label, kind) for kind, spans in enumerate(kinds) for span in spans
                )
        return [counts[label, kind] for label in self._plan.labels or () for kind in range(3)]

    def finish(self, state: SharedState, spec: ModelSpec) -> Result:
        """Store the model that all sites have signed."""
        model, on, record = state.model, self._scored_on, self.record
        if model is None or not model.steps:
            raise no_step_taken(self._plan, state.round)
        spec = replace(spec, encoder=self._job.inputs.encoder)
        save_model(self._folder.model_path, spec, model.weights, self._job.inputs.vectors_path)
        scores = self._scorer(on, spec).scores(model.weights) if on else None
        inferred = {"inferred": list(self._job.inferred)}
        return Result(
            precision=scores.precision if scores else None,
            recall=scores.recall if scores else None,
            f1=scores.f1 if scores else None,
            by_type=scores.by_type if scores else {},
            scored_on=on,
            synthetic=self._corpus.synthetic,
            history=record.history,
            rounds=model.round,
            epochs=round(record.epochs, 3),
            seconds=round(time.monotonic() - self._began, 2),
            skipped_rounds=model.round - model.steps,
            bytes_sent=record.bytes_sent,
            privacy=self._budget.report() | inferred if self._budget else None,
            model_digest=hashlib.sha256(model.weights.tobytes()).hexdigest(),
            folder=self._folder.path,
            pooled=_pooled(self._plan.labels or (), record.pooled_counts),
        )

    @property
    def _scored_on(self) -> str | None:
        return "test" if self._corpus.test else "dev" if self._corpus.dev else None

    def _scorer(self, on: str, spec: ModelSpec) -> Scorer:
        if on not in self._scorers:
            self._scorers[on] = Scorer(spec, getattr(self._corpus, on))
        return self._scorers[on]

    def _report(self, state: SharedState) -> None:
        details = [f"{e['on']} F1 {100 * e['f1']:.1f}" for e in self.record.history[-1:]]
        details += [self._budget.so_far()] if self._budget else []
        self._progress.advance("Round", state.round, self._plan.rounds, "  ".join(details))


def no_step_taken(plan: Plan, rounds: int) -> RunError:
    fix = " or lower --simulate-dropout" * bool(plan.simulate_dropout)
    return RunError(
        "Every round was skipped, since too many sites dropped out. "
        f"Raise --max-dropouts{fix}, in a new run."
        if rounds
        else "The privacy budget was spent before any round ended, so there is no model."
    )


def _pooled(labels: Sequence[str], counts: list[int] | None) -> dict[str, Any] | None:
    def scores(right: int, found: int, true: int) -> dict[str, Any]:
        return {
            "precision": right / max(found, 1),
            "recall": right / max(true, 1),
            "f1": 2 * right / max(found + true, 1),
            "support": true,
        }

    if not counts:
        return None
    by_type = {label: scores(*counts[3 * n : 3 * n + 3]) for n, label in enumerate(labels)}
    return scores(*(sum(counts[kind::3]) for kind in range(3))) | {"by_type": by_type}
