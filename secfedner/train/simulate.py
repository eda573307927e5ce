"""The driver of a simulation, which carries real messages between parties on one machine."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import takewhile

import numpy as np

from secfedner._progress import Progress
from secfedner.models.kinds import spec_for
from secfedner.models.local_model import ModelSpec
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.budget import Budget
from secfedner.report.masking import MASKS_FAILED, have_masks_failed
from secfedner.runs.folder import RunFolder
from secfedner.runs.result import Result
from secfedner.runs.state import SharedState
from secfedner.secagg import Coordinator
from secfedner.train.checkpoint import Checkpointer
from secfedner.train.compute import ComputeOptions
from secfedner.train.job import Job
from secfedner.train.masking import WitnessCoordinator, WitnessSite
from secfedner.train.schedule import Census, Preparation, RunStep, Schedule, Training
from secfedner.train.site import FederatedSite, Reply
from secfedner.train.workers import SitePool, call
from secfedner.vocab.census import word_count
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.vectors import Vectors

# With recovery, a site sends an offer, an upload, a pledge and a release.
_RECOVERY_STAGES = 4


def simulate(
    job: Job, folder: RunFolder, budget: Budget | None, compute: ComputeOptions, progress: Progress
) -> Result:
    plan, book = job.plan, Checkpointer(job, folder, budget, progress)
    setups = [
        book.site_setup(name, folder.identity(name), holding, compute.device)
        for name, holding in zip(plan.names, job.corpus.holdings, strict=True)
    ]
    sent_before = book.run.bytes_sent
    coordinator = WitnessCoordinator(plan, book.run.masking, book.restored.round)
    # One site has nobody to hide from.
    masking = book.run.masking = coordinator.record if plan.clients > 1 else None

    def checkpoint(is_over: bool) -> None:
        book.run.bytes_sent = sent_before + federation.bytes_sent
        book.checkpoint(federation.state, spec, is_over)

    with SitePool(setups, compute.processes(plan), WitnessSite).running() as sites:
        federation = SimulatedFederation(plan, sites, coordinator, book.release)
        spec = federation.prepare(job.assets.vectors, job.encoder, progress)
        book.announce_start(spec)
        for step in federation.remaining(book.is_spent):
            # The last round is scored and stored while the workers train. It is on disk before any
            # message of this step is relayed, so a restart never goes back further than one round.
            if isinstance(step, Training):
                dropouts = simulated_dropouts(plan, step)
                steady = [name for name in plan.names if name not in dropouts]
                witness = steady[0] if steady and masking and not masking["test"] else None
                with _testing_masks(step, witness, sites, coordinator):
                    present = federation.take(step, dropouts, partial(checkpoint, False))
                book.count_epochs(list(map(plan.names.index, present)))
            else:
                federation.take(step, {}, partial(checkpoint, True))
        book.run.bytes_sent = sent_before + federation.bytes_sent
        if masking and masking["test"] and have_masks_failed(plan, masking["test"]):
            progress.warn(MASKS_FAILED)
        return book.finish(federation.state, spec)


@contextmanager
def _testing_masks(
    step: Training, witness: str | None, sites: SitePool, coordinator: WitnessCoordinator
) -> Iterator[None]:
    """Around a round. With no site to be its `witness`, nothing is tested."""
    if witness:
        coordinator.watch_next_round(witness)
        sites.ask(WitnessSite.watch_next_round, witness)
    yield
    if witness:
        coordinator.test(step.round, *sites.ask(WitnessSite.testimony, witness))


class SimulatedFederation:
    """Carries real messages between the sites and a coordinator. The audit drives one too."""

    def __init__(
        self,
        plan: ResolvedPlan,
        sites: SitePool,
        coordinator: Coordinator,
        release: Callable[[str, Reply], bytes | None],
    ) -> None:
        """It opens a key epoch. `release` gives a reply's message, once that may leave."""
        self._plan, self._sites = plan, sites
        self._coordinator, self._release = coordinator, release
        self._schedule = Schedule(plan, is_simulated=True)
        self.bytes_sent = 0
        self.state = SharedState()  # a copy of the sites', after the last exchange
        self._relay(sites.run(call(FederatedSite.open_epoch, plan.names)), {})

    def prepare(
        self, vectors: Vectors | None, encoder: Encoder | None, progress: Progress
    ) -> ModelSpec:
        """Take the steps that come before training, and return the model's spec."""
        for step in takewhile(lambda step: isinstance(step, Preparation), self.remaining()):
            self.take(step, {})
            if isinstance(step, Census):
                progress.notice(
                    f"The census found {word_count(self.state.census):,} words that "
                    f"{step.min_sites} or more sites use."
                )
        key = self._sites.ask(FederatedSite.vocabulary_key, self._plan.names[0])
        return spec_for(self._plan, vectors, key, self.state.census, encoder)

    def remaining(self, is_spent: Callable[[], bool] = lambda: False) -> Iterator[RunStep]:
        return self._schedule.remaining(self.state, is_spent)

    def take(
        self,
        step: RunStep,
        dropouts: Mapping[str, int],
        meanwhile: Callable[[], None] | None = None,
    ) -> list[str]:
        """Returns the sites that took part. `meanwhile` ends before any message is relayed."""
        absent = [name for name in self._plan.names if dropouts.get(name) == 0]
        present = [name for name in self._plan.names if name not in absent]
        calls = [call(FederatedSite.begin, present, step)]
        if isinstance(step, Training):
            calls.append(call(FederatedSite.sit_out, absent, step))
        replies = self._sites.run(*calls)
        if meanwhile:
            meanwhile()
        self._schedule.open(self._coordinator, step, word_count(self.state.census))
        self._relay(replies, dropouts)
        return present

    def _relay(self, replies: Iterator[tuple[str, Reply]], dropouts: Mapping[str, int]) -> None:
        """Until the coordinator waits for nothing."""
        stage = 0
        while self._coordinator.waiting_for:
            self._deliver(replies, {name for name, first in dropouts.items() if first <= stage})
            recipients: dict[bytes, list[str]] = {}
            for name, message in self._coordinator.close().items():
                recipients.setdefault(message, []).append(name)
            calls = (call(FederatedSite.receive, to, each) for each, to in recipients.items())
            replies = self._sites.run(*calls)
            stage += 1
        self._deliver(replies, set())
        self.state = self._sites.ask(FederatedSite.snapshot, self._plan.names[0])

    def _deliver(self, replies: Iterator[tuple[str, Reply]], silent: set[str]) -> None:
        for name, reply in replies:
            message = self._release(name, reply)
            if message and name not in silent:
                self.bytes_sent += len(message)
                self._coordinator.receive(message)
        # A simulated site has no faulty machine, so a bad message is a bug.
        for error in self._coordinator.refusals():
            raise error


def simulated_dropouts(plan: ResolvedPlan, step: Training) -> dict[str, int]:
    """The sites that go silent in this round, each with the first stage that it misses."""
    rng = np.random.default_rng([plan.seed, step.round, 0xD509])
    stages = _RECOVERY_STAGES if plan.terms.masked else 1
    return {
        n: int(rng.integers(stages)) for n in plan.names if rng.random() < plan.simulate_dropout
    }
