"""The driver that runs a whole federation on one machine, with every check on."""

from secfedner._features.hashing import HASH_BYTES
from secfedner._model.local_model import ModelSpec
from secfedner._privacy.budget import Budget
from secfedner._progress import Progress
from secfedner.federation import _schedule
from secfedner.federation._exchange import Exchange, simulated_dropouts
from secfedner.federation._folder import RunFolder
from secfedner.federation._host import start_call
from secfedner.federation._logbook import Logbook
from secfedner.federation._machine import ComputeOptions
from secfedner.federation._pool import Answers, Pool
from secfedner.federation._preparation import Job
from secfedner.federation._result import Result
from secfedner.secagg import Coordinator


def simulate(
    job: Job, folder: RunFolder, budget: Budget | None, compute: ComputeOptions, progress: Progress
) -> Result:
    sizes = dict(zip(sorted(job.plan.roster or ()), map(len, job.corpus.sites), strict=True))
    with Pool(sizes, compute.processes) as pool:
        return _Simulation(job, folder, budget, pool, progress).run(compute.device)


class _Simulation:
    def __init__(
        self, job: Job, folder: RunFolder, budget: Budget | None, pool: Pool, progress: Progress
    ) -> None:
        self._job, self._plan = job, job.plan
        self._folder = folder
        self._budget = budget
        self._pool = pool
        self._names = sorted(job.plan.roster or ())
        self._progress = progress
        self._book = Logbook(job, folder, budget, progress)
        self._state = self._book.restored
        self._coordinator = Coordinator(_schedule.terms_for(job.plan))
        charge = budget.charge if budget else None
        self._exchange = Exchange(self._coordinator, pool, folder.save_memory, charge, progress)
        self._exchange.bytes_sent = self._book.record.bytes_sent

    def run(self, device: str) -> Result:
        self._exchange.finish(self._start_sites(device))
        if self._plan.epsilon is None and not self._state.total_size:
            self._take_first_sums()
        key = self._pool.ask(self._names[0], "vocabulary_key")
        self._spec = ModelSpec.of(self._plan, self._job.inputs.vectors, key, self._state.census)
        while not self._is_over():
            self._run_round(self._state.round + 1)
        self._take_stock()
        self._coordinator.confirm()
        self._exchange.finish(self._pool.call([("sign_model", self._names, [])]))
        self._book.record.bytes_sent = self._exchange.bytes_sent
        return self._book.finish(self._state, self._spec)

    def _start_sites(self, device: str) -> Answers:
        folder, corpus = self._folder, self._job.corpus
        for name, holding in zip(self._names, corpus.holdings, strict=True):
            secrets = folder.identity(name), folder.memory(name)
            steps = self._budget.steps_left(name) if self._budget else 0
            call = start_call(self._plan, name, secrets, holding, self._state, steps, device)
            yield from self._pool.call([call])

    def _take_first_sums(self) -> None:
        self._exchange.take_first_sums(self._plan, self._names)
        self._state = self._pool.state_of(self._names[0])
        if self._plan._takes_census:
            self._progress.notice(
                f"The census found {len(self._state.census or b'') // HASH_BYTES:,} words that "
                f"{self._plan.census_min_sites} or more sites use."
            )

    def _run_round(self, number: int) -> None:
        round = _schedule.training_round(self._plan, number, self._spec.layout.size)
        dropouts = simulated_dropouts(self._plan, number)
        # The last round is scored and stored while the workers train. It is on disk before any
        # message of this round is relayed, so a restart never goes back further than one round.
        present = self._exchange.take_round(round, self._names, dropouts, self._take_stock)
        self._book.count_reading(list(map(self._names.index, present)))
        self._state = self._pool.state_of(self._names[0])

    def _is_over(self) -> bool:
        is_spent = self._budget is not None and self._budget.is_spent
        return is_spent or self._state.round >= self._plan.rounds

    def _take_stock(self) -> None:
        self._book.record.bytes_sent = self._exchange.bytes_sent
        self._book.take_stock(self._state, self._spec, self._is_over())
