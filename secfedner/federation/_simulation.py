"""The driver that runs a whole federation on one machine, with every check on."""

import hashlib
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import safetensors.numpy

from secfedner._progress import Progress
from secfedner.dp._budget import Budget
from secfedner.errors import RunError
from secfedner.federation import _schedule
from secfedner.federation._exchange import Exchange, simulated_dropouts
from secfedner.federation._folder import RunFolder
from secfedner.federation._global_step import GlobalModel
from secfedner.federation._host import plain_sentences
from secfedner.federation._machine import Machine
from secfedner.federation._pool import Answers, Pool
from secfedner.federation._preparation import Job
from secfedner.federation._result import Result
from secfedner.federation._shared_state import SharedState
from secfedner.model import _storage
from secfedner.model._blueprint import Blueprint
from secfedner.model._scorer import Scorer
from secfedner.model._training import sentences_per_round
from secfedner.secagg import Coordinator
from secfedner.vocab._hashing import HASH_BYTES

_EVALUATIONS = 10


@dataclass
class _Record:
    """The driver's own account of the run. It is stored with each checkpoint."""

    history: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    epochs: float = 0.0
    bytes_sent: int = 0
    charged: dict[str, int] = field(default_factory=dict)


def simulate(
    job: Job, folder: RunFolder, budget: Budget | None, machine: Machine, progress: Progress
) -> Result:
    sizes = dict(zip(sorted(job.plan.roster or ()), map(len, job.corpus.sites), strict=True))
    with Pool(sizes, machine.processes) as pool:
        return _Simulation(job, folder, budget, pool, sizes, progress).run(machine.device)


class _Simulation:
    def __init__(
        self,
        job: Job,
        folder: RunFolder,
        budget: Budget | None,
        pool: Pool,
        sizes: dict[str, int],
        progress: Progress,
    ) -> None:
        self._job, self._plan = job, job.plan
        self._folder = folder
        self._budget = budget
        self._pool = pool
        self._sizes = sizes
        self._names = list(sizes)
        self._progress = progress
        self._state, record = folder.checkpoint()
        self._record = _Record(**record)
        self._began = time.monotonic() - self._record.seconds
        self._coordinator = Coordinator(_schedule.terms_for(job.plan))
        charge = budget.charge if budget else None
        self._exchange = Exchange(self._coordinator, pool, folder.save_memory, charge, progress)
        self._exchange.bytes_sent = self._record.bytes_sent

    def run(self, device: str) -> Result:
        if self._budget:
            self._budget.require_record(self._record.charged)
            self._budget.introduce(self._progress)
        self._report()
        self._exchange.finish(self._start_sites(device))
        if self._plan.epsilon is None and not self._state.total_size:
            self._take_first_sums()
        key = self._ask("vocabulary_key")
        self._blueprint = Blueprint.of(self._plan, self._job.vectors, key, self._state.census)
        corpus = self._job.corpus
        watched = corpus.dev or corpus.test
        self._watcher = Scorer(self._blueprint, watched) if watched else None
        while not self._is_over():
            self._run_round(self._state.round + 1)
        self._take_stock()
        self._coordinator.confirm()
        self._exchange.finish(self._pool.call([("sign_model", self._names, [])]))
        model = self._state.model
        if model is None or not model.steps:
            raise RunError(
                "Every round was skipped, since too many sites dropped out. "
                "Raise --max-dropouts or lower --simulate-dropout, in a new run."
                if self._state.round
                else "The privacy budget was spent before any round ended, so there is no model."
            )
        _storage.save(
            self._folder.model_path, self._blueprint, model.weights, self._job.vectors_path
        )
        return self._result(model)

    def _start_sites(self, device: str) -> Answers:
        folder, settings = self._folder, self._plan.model_dump()
        state = safetensors.numpy.save(self._state.arrays())
        corpus = self._job.corpus
        for name, sentences, units in zip(
            self._names, corpus.sites, corpus.unit_sizes, strict=True
        ):
            secrets = folder.identity(name), folder.memory(name)
            steps = self._budget.steps_left(name) if self._budget else 0
            arguments = [
                settings,
                *secrets,
                plain_sentences(sentences),
                state,
                units,
                steps,
                device,
            ]
            yield from self._pool.call([("start", [name], arguments)])

    def _take_first_sums(self) -> None:
        self._exchange.take_first_sums(self._plan, self._names)
        self._fetch_state()
        if self._state.census is not None:
            self._progress.notice(
                f"The census found {len(self._state.census) // HASH_BYTES:,} words that "
                f"{self._plan.census_min_sites} or more sites use."
            )

    def _run_round(self, number: int) -> None:
        dropouts = simulated_dropouts(self._plan, number)
        absent = [name for name in self._names if dropouts.get(name) == 0]
        present = [name for name in self._names if name not in absent]
        answers = self._pool.call([("train", present, []), ("sit_out", absent, [])])
        # The last round is scored and stored while the workers train. It is on disk before any
        # message of this round is relayed, so a restart never goes back further than one round.
        self._take_stock()
        self._coordinator.begin(
            _schedule.training_round(self._plan, number, self._blueprint.layout.size)
        )
        self._exchange.finish(answers, dropouts)
        self._record.epochs += self._share_read(present)
        self._fetch_state()

    def _share_read(self, sites: list[str]) -> float:
        plan, sizes = self._plan, self._sizes
        if plan.epsilon is not None:
            # The true figure depends on the data, so the result has the expected one.
            return (plan.local_epochs or plan.sample_rate or 0) * len(sites) / plan.clients
        read = sum(sentences_per_round(sizes[name], plan.local_epochs or 0) for name in sites)
        return read / sum(sizes.values())

    def _is_over(self) -> bool:
        is_spent = self._budget is not None and self._budget.is_spent
        return is_spent or self._state.round >= self._plan.rounds

    def _ask(self, question: str) -> Any:
        """Ask one site for what all of them hold alike."""
        return self._pool.ask(self._names[0], question)

    def _fetch_state(self) -> None:
        self._state = SharedState.from_arrays(safetensors.numpy.load(self._ask("state")))

    def _take_stock(self) -> None:
        model, record, rounds = self._state.model, self._record, self._plan.rounds
        done = self._state.round
        is_due = done * _EVALUATIONS // rounds > (done - 1) * _EVALUATIONS // rounds
        is_new = not record.history or record.history[-1]["round"] < done
        if self._watcher and model and (is_due or self._is_over()) and is_new:
            f1 = self._watcher.scores(model.weights).f1
            on = "dev" if self._job.corpus.dev else "test"
            entry = {"round": done, "epochs": self._epochs(), "f1": f1, "on": on}
            record.history.append(
                entry | ({"epsilon": self._budget.spent()} if self._budget else {})
            )
        record.seconds = time.monotonic() - self._began
        record.bytes_sent = self._exchange.bytes_sent
        record.charged = self._budget.charged() if self._budget else {}
        self._folder.save_checkpoint(self._state, asdict(record))
        self._report()

    def _report(self) -> None:
        details = [f"{e['on']} F1 {100 * e['f1']:.1f}" for e in self._record.history[-1:]]
        details += [self._budget.so_far()] if self._budget else []
        self._progress.advance("Round", self._state.round, self._plan.rounds, "  ".join(details))

    def _epochs(self) -> float:
        return round(self._record.epochs, 3)

    def _result(self, model: GlobalModel) -> Result:
        corpus = self._job.corpus
        both = corpus.dev and corpus.test
        scorer = Scorer(self._blueprint, corpus.test) if both else self._watcher
        scores = scorer.scores(model.weights) if scorer else None
        inferred = {"inferred": list(self._job.inferred)}
        return Result(
            precision=scores.precision if scores else None,
            recall=scores.recall if scores else None,
            f1=scores.f1 if scores else None,
            by_type=scores.by_type if scores else {},
            scored_on="test" if corpus.test else "dev" if corpus.dev else None,
            synthetic=corpus.synthetic,
            history=self._record.history,
            rounds=model.round,
            epochs=self._epochs(),
            seconds=round(time.monotonic() - self._began, 2),
            skipped_rounds=model.round - model.steps,
            bytes_sent=self._exchange.bytes_sent,
            privacy=self._budget.report() | inferred if self._budget else None,
            model_digest=hashlib.sha256(model.weights.tobytes()).hexdigest(),
            folder=self._folder.path,
        )
