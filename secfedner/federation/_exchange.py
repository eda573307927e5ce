"""Carry a simulation's messages between its sites and its coordinator."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from secfedner._progress import Progress
from secfedner.errors import RunError
from secfedner.federation import _schedule
from secfedner.federation._pool import Answers, Pool
from secfedner.federation._site import Reply
from secfedner.plan import Plan
from secfedner.secagg import Coordinator, Round

# With recovery, a site sends an offer, an upload, a pledge and a release.
_RECOVERY_STAGES = 4


def simulated_dropouts(plan: Plan, round: int) -> dict[str, int]:
    """The sites that go silent in this round, each with the first stage that it misses."""
    rng = np.random.default_rng([plan.seed, round, 0xD509])
    stages = _RECOVERY_STAGES if plan._is_masked else 1
    names = sorted(plan.roster or ())
    return {
        name: int(rng.integers(stages)) for name in names if rng.random() < plan.simulate_dropout
    }


def released(
    name: str,
    reply: Reply,
    store: Callable[[str, bytes], None],
    charge: Callable[[str], None] | None,
    progress: Progress,
) -> bytes | None:
    """A site's message, once its spend and its memory are on disk. Every driver goes this way."""
    if reply.warning:
        progress.warn(reply.warning)
    if reply.spends:
        if charge is None:
            raise RunError("A private step has no ledger, so it was not sent.")
        charge(name)
    if reply.store:
        store(name, reply.store)
    return reply.send


class Exchange:
    def __init__(
        self,
        coordinator: Coordinator,
        pool: Pool,
        store: Callable[[str, bytes], None],
        charge: Callable[[str], None] | None,
        progress: Progress,
    ) -> None:
        self._coordinator = coordinator
        self._pool = pool
        self._store = store
        self._charge = charge
        self._progress = progress
        self.bytes_sent = 0

    def take_first_sums(self, plan: Plan, names: Sequence[str]) -> None:
        """What comes before training, without differential privacy."""
        self._coordinator.begin(_schedule.SIZES)
        self.finish(self._pool.call([("give_size", names, [])]))
        if plan._takes_census:
            announce = partial(_schedule.announce_census, plan)
            self._coordinator.begin(_schedule.census_round(plan), announce)
            self.finish(self._pool.call([("give_words", names, [])]))

    def take_round(
        self,
        round: Round,
        names: Sequence[str],
        dropouts: Mapping[str, int],
        meanwhile: Callable[[], None] | None = None,
    ) -> list[str]:
        """Returns the sites that trained. `meanwhile` ends before any message is relayed."""
        absent = [name for name in names if dropouts.get(name) == 0]
        present = [name for name in names if name not in absent]
        answers = self._pool.call([("train", present, []), ("sit_out", absent, [])])
        if meanwhile:
            meanwhile()
        self._coordinator.begin(round)
        self.finish(answers, dropouts)
        return present

    def finish(self, answers: Answers, dropouts: Mapping[str, int] | None = None) -> None:
        """Relay messages until the coordinator waits for none."""
        stage = 0
        while self._coordinator.waiting_for:
            silent = {name for name, first in (dropouts or {}).items() if first <= stage}
            self._deliver(answers, silent)
            recipients: dict[bytes, list[str]] = {}
            for name, reply in self._coordinator.close().items():
                recipients.setdefault(reply, []).append(name)
            calls = [("receive", names, [reply]) for reply, names in recipients.items()]
            answers = self._pool.call(calls)
            stage += 1
        self._deliver(answers, set())

    def _deliver(self, answers: Answers, silent: set[str]) -> None:
        for name, answer in answers:
            send = released(name, Reply(*answer), self._store, self._charge, self._progress)
            if send and name not in silent:
                self.bytes_sent += len(send)
                self._coordinator.receive(send)
