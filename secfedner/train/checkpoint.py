"""A driver's own account of a run: its checkpoints, its scores so far, and its result."""

import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from secfedner._files import write_json
from secfedner._progress import Progress
from secfedner.errors import RunError
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.models.scoring import CountTable, Scorer, scores_of
from secfedner.models.storage import load_model, save_model, weights_digest
from secfedner.plan.lineage import Origin
from secfedner.plan.replaced import Replaced
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import Facts, data_refusals
from secfedner.privacy.budget import Budget
from secfedner.runs.analysis import Analysis, count_entities
from secfedner.runs.folder import RunFolder
from secfedner.runs.result import Result, load_result, result_json
from secfedner.runs.state import SharedState
from secfedner.train.corpus import Corpus, Holding
from secfedner.train.job import Job
from secfedner.train.site import Reply, SiteSetup

_EVALUATIONS = 10


@dataclass
class RunState:
    """The driver's record of the run so far, which is stored with each checkpoint."""

    history: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    epochs: float = 0.0
    bytes_sent: int = 0
    masking: dict[str, Any] | None = None  # what a simulation's coordinator has received
    charged: dict[str, int] = field(default_factory=dict)
    needs_new_keys: bool = False  # the sites' stored memories of the protocol are out of use
    # At a deployed site: the last step that it has taken from the log, and where that ends.
    step: int = 0
    log_position: int = 0
    log_mark: str = ""
    has_given_counts: bool = False
    pooled_counts: list[int] | None = None
    pooled_sites: int = 0


class Evaluator:
    """The dev set is watched during training, and the test set scored at the end.

    Where only one is given, it does for both.
    """

    def __init__(self, corpus: Corpus) -> None:
        self._sets = {name: s for name, s in (("dev", corpus.dev), ("test", corpus.test)) if s}
        self.watched, self.final = min(self._sets, default=None), max(self._sets, default=None)
        self._scorers: dict[str, Scorer] = {}

    def table(self, on: str, spec: ModelSpec, weights: Weights) -> CountTable:
        if on not in self._scorers:
            self._scorers[on] = Scorer(spec, self._sets[on])
        return self._scorers[on].table(weights)


class Checkpointer:
    """Stores what a run must not lose, before any message that depends on it leaves."""

    def __init__(
        self, job: Job, folder: RunFolder, budget: Budget | None, progress: Progress
    ) -> None:
        self._job, self._plan, self._evaluator = job, job.plan, Evaluator(job.corpus)
        self._folder, self._budget, self._progress = folder, budget, progress
        self.restored, stored = folder.checkpoint()
        self.run, self._last_warning = RunState(**stored), ""
        self._began = time.monotonic() - self.run.seconds
        if budget:
            budget.require_record(self.run.charged)
            budget.introduce(progress)
        self._report(self.restored)

    def site_setup(self, name: str, identity: bytes, holding: Holding, device: str) -> SiteSetup:
        """For a site that starts from the last checkpoint."""
        trains_warm_start = name == self._plan.names[0] and not self.restored.model
        return SiteSetup(
            plan=self._plan,
            name=name,
            identity=identity,
            protocol_memory=None if self.run.needs_new_keys else self._folder.protocol_memory(name),
            holding=holding,
            state=self.restored,
            private_steps=self._budget.steps_left(name) if self._budget else 0,
            device=device,
            training_secret=self._folder.training_secret(name),
            public=self._job.public if trains_warm_start else (),
            features=str(self._job.features) if self._job.features else None,
        )

    def release(self, name: str, reply: Reply) -> bytes | None:
        """A site's message, once its spend and its memory are on disk. Both drivers go this way."""
        # Simulated sites all say the same of a sum.
        if reply.warning and reply.warning != self._last_warning:
            self._last_warning = reply.warning
            shown = self._job.corpus.shown.get(name, name)
            self._progress.warn(re.sub(rf"\b{re.escape(name)}\b", lambda _: shown, reply.warning))
        if reply.spends:
            if self._budget is None:
                raise RunError("A private step has no ledger, so it was not sent.")
            self._budget.charge(name)
        if reply.store:
            self._folder.save_protocol_memory(name, reply.store)
        return reply.send

    def steps_spent(self, name: str) -> int:
        return self._budget.charged()[name] if self._budget else 0

    def is_spent(self) -> bool:
        return bool(self._budget and self._budget.is_spent)

    def count_epochs(self, sites: Sequence[int]) -> None:
        """These of the corpus's sites have trained for a round."""
        training, privacy = self._plan.training, self._plan.privacy
        sizes = list(map(len, self._job.corpus.sites))
        if privacy:
            # The true figure depends on the data, so the result has the expected one.
            each = training.local_epochs if training else privacy.sample_rate
            self.run.epochs += each * len(sites) / len(sizes)
        elif training:
            read = sum(training.sentences_per_round(sizes[site]) for site in sites)
            self.run.epochs += read / sum(sizes)

    def checkpoint(self, state: SharedState, spec: ModelSpec | None, is_over: bool) -> None:
        """Score the model if that is due, and store the state."""
        run, done, rounds, on = self.run, state.round, self._plan.rounds, self._evaluator.watched
        is_due = done * _EVALUATIONS // rounds > (done - 1) * _EVALUATIONS // rounds
        is_new = done > (run.history[-1]["round"] if run.history else 0)
        if on and spec and state.model and (is_due or is_over) and is_new:
            f1 = self._evaluator.table(on, spec, state.model.weights).scores().f1
            entry = {"round": done, "epochs": round(run.epochs, 3), "f1": f1, "on": on}
            if self._budget:
                entry["epsilon"] = self._budget.spent()
            run.history.append(entry)
        # Each site has stored its new memory by the time of any checkpoint.
        run.needs_new_keys = False
        run.seconds = time.monotonic() - self._began
        run.charged = self._budget.charged() if self._budget else {}
        self._folder.save_checkpoint(state, asdict(run))
        self._report(state)

    def announce_start(self, spec: ModelSpec) -> None:
        on, start = self._evaluator.watched, self._folder.initial_weights()
        if on and start is not None:
            f1 = self._evaluator.table(on, spec, start).scores().f1
            self._progress.notice(f"The starting model has {on} F1 {100 * f1:.1f}.")

    def _final_weights(
        self, spec: ModelSpec, trained: Weights
    ) -> tuple[Weights, dict[str, Any] | None]:
        """With the result's `start`. Only a dev set may choose, and never a test set."""
        on, start = self._evaluator.watched, self._folder.initial_weights()
        if on is None or start is None:
            return trained, None
        before, after = (self._evaluator.table(on, spec, w).scores().f1 for w in (start, trained))
        is_kept = self._plan.keeps_start and on == "dev" and after <= before
        report = {"on": on, "f1": before, "trained_f1": after, "kept": is_kept}
        return start if is_kept else trained, report

    def finish(self, state: SharedState, spec: ModelSpec) -> Result:
        """Store the model that all sites have signed, and then the result, which marks the end."""
        job, model, on, run = self._job, state.model, self._evaluator.final, self.run
        if model is None or not model.steps:
            raise no_step_taken(self._plan, state.round)
        privacy = self._budget.report() | {"inferred": list(job.inferred)} if self._budget else None
        lineage = *job.facts.ancestors, origin_of(self._plan, job.facts, privacy, job.subject_field)
        spec = replace(spec, encoder=job.encoder, lineage=lineage, locale=self._plan.locale)
        weights, start = self._final_weights(spec, model.weights)
        save_model(self._folder.model_path, spec, weights, job.assets.vectors_path)
        table = self._evaluator.table(on, spec, weights) if on else None
        scores = table and table.scores()
        result = Result(
            precision=scores.precision if scores else None,
            recall=scores.recall if scores else None,
            f1=scores.f1 if scores else None,
            by_type=scores.by_type if scores else {},
            scored_on=on,
            synthetic=job.corpus.synthetic,
            history=run.history,
            rounds=model.round,
            epochs=round(run.epochs, 3),
            seconds=round(time.monotonic() - self._began, 2),
            skipped_rounds=model.round - model.steps,
            bytes_sent=run.bytes_sent,
            privacy=privacy,
            model_digest=weights_digest(weights),
            folder=self._folder.path,
            pooled=_pooled(self._plan, run),
            start=start,
            masking=run.masking,
        )
        _analyse(job, table).save(self._folder.analysis_path)
        write_json(self._folder.result_path, result_json(result))
        return result

    def _report(self, state: SharedState) -> None:
        details = [f"{e['on']} F1 {100 * e['f1']:.1f}" for e in self.run.history[-1:]]
        if self._budget:
            details.append(self._budget.so_far())
        self._progress.advance("Round", state.round, self._plan.rounds, "  ".join(details))


def origin_of(
    plan: ResolvedPlan, facts: Facts, privacy: dict[str, Any] | None, subject: str | None
) -> Origin:
    least = None if plan.vocab == "census" else plan.least_documents
    # A chain of successors is one run, with one ε.
    left = len(plan.continues.left.keys() - set(plan.names)) if plan.continues else 0
    origin = Origin(
        plan_digest=plan.digest.hex(),
        sites=plan.clients + left,
        min_documents=least,
        subject=subject or plan.subject,
        first_plan_digest=plan.first_digest,
        is_exposed=any(data_refusals(plan, facts)),
        stand_ins=Replaced.of(plan),
    )
    if not privacy:
        return origin
    epsilon = plan.epsilon_for_all(privacy["epsilon"])
    return replace(origin, unit=privacy["unit"], epsilon=epsilon, delta=privacy["delta"])


def reopen_result(job: Job, folder: RunFolder) -> Result:
    """That of a finished run. An analysis that is missing is made again."""
    result, evaluator = load_result(folder.result_path), Evaluator(job.corpus)
    if folder.model_path.exists() and not folder.analysis_path.exists():
        table = None
        if evaluator.final:
            spec, weights = load_model(folder.model_path, None, job.encoder, Progress())
            table = evaluator.table(evaluator.final, spec, weights)
        _analyse(job, table).save(folder.analysis_path)
    return result


def _analyse(job: Job, table: CountTable | None) -> Analysis:
    """The counts pool the sites' text, and have no noise. Real sites and private runs get none."""
    data, corpus = job.plan.data, job.corpus
    may_count = (data.split or corpus.synthetic) and not job.plan.privacy and data.clients > 1
    split = count_entities(corpus.sites, data.labels) if may_count else None
    if split and not corpus.synthetic:
        split = {label: counts.rounded() for label, counts in split.items()}
    overall, by_type = table.bootstrap() if table else (None, {})
    return Analysis(overall, by_type, split)


def no_step_taken(plan: ResolvedPlan, rounds: int) -> RunError:
    if not rounds:
        return RunError(
            "The privacy budget was spent before any round ended, so there is no model."
        )
    fix = " or lower --simulate-dropout" if plan.simulate_dropout else ""
    return RunError(
        "Every round was skipped. The warnings say why, and with none, too many sites dropped out. "
        f"Raise --max-dropouts{fix}, in a new run."
    )


def _pooled(plan: ResolvedPlan, run: RunState) -> dict[str, Any] | None:
    counts = run.pooled_counts
    if not counts:
        return None
    scores = scores_of(plan.data.labels, np.reshape(counts, (-1, 3)))
    by_type = {label: asdict(row) for label, row in scores.by_type.items()}
    overall = {name: getattr(scores, name) for name in ("precision", "recall", "f1")}
    sites = run.pooled_sites or plan.terms.size
    return overall | {"support": sum(counts[2::3]), "by_type": by_type, "sites": sites}
