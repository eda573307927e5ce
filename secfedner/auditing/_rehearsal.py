"""Run a plan through the real protocol in memory. It writes no key, model or ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from secfedner._model.bilstm_crf.layout import Weights
from secfedner._model.local_model import ModelSpec
from secfedner._progress import Progress
from secfedner.auditing._rigged import RiggedHost, TappedCoordinator, UnkeyedBlueprint
from secfedner.federation import _schedule
from secfedner.federation._exchange import Exchange, simulated_dropouts
from secfedner.federation._host import Holding, start_call
from secfedner.federation._inputs import names_for
from secfedner.federation._logbook import no_step_taken
from secfedner.federation._machine import ComputeOptions
from secfedner.federation._pool import Pool
from secfedner.federation._preparation import Inputs, with_new_roster
from secfedner.federation._quantise import Integers
from secfedner.federation._shared_state import SharedState
from secfedner.plan import Plan
from secfedner.secagg._masks import Vector


@contextmanager
def rehearsal(
    plan: Plan, holdings: Sequence[Holding], compute: ComputeOptions, progress: Progress
) -> Iterator["Rehearsal"]:
    sizes = dict(zip(names_for(plan), (len(s) + 1 for s, _ in holdings), strict=True))
    with Pool(sizes, compute.processes, RiggedHost) as pool:
        yield Rehearsal(plan, holdings, pool, compute.device, progress)


class Rehearsal:
    """The last site is the one that is watched, and the first ones watch."""

    def __init__(
        self, plan: Plan, holdings: Sequence[Holding], pool: Pool, device: str, progress: Progress
    ) -> None:
        plan, identities = with_new_roster(plan)
        self.plan, self.names = plan, names_for(plan)
        self.coordinator = TappedCoordinator(_schedule.terms_for(plan), plan.clients - 1)
        self._pool, self._progress, self._is_unkeyed = pool, progress, False
        self._exchange = Exchange(self.coordinator, pool, _discard, _discard, progress)
        starts = [
            start_call(
                plan, name, (identities[name], None), holding, SharedState(), plan.rounds, device
            )
            for name, holding in zip(self.names, holdings, strict=True)
        ]
        self._exchange.finish(pool.call(starts))

    def tell(self, names: Sequence[str], action: str, *arguments: Any) -> None:
        list(self._pool.call([(action, names, arguments)]))

    def use_no_key(self) -> None:
        self._is_unkeyed = True
        self.tell(self.names, "use_no_key")

    def prepare(self, inputs: Inputs) -> ModelSpec:
        """Take the sums that come before training. The blueprint is the one that sites hold."""
        if self.plan.epsilon is None:
            self._exchange.take_first_sums(self.plan, self.names)
        key = self._pool.ask(self.names[0], "vocabulary_key")
        spec = ModelSpec.of(
            self.plan,
            inputs.vectors,
            key,
            self._pool.state_of(self.names[0]).census,
            inputs.encoder,
        )
        self._size = spec.layout.size
        return UnkeyedBlueprint(**vars(spec)) if self._is_unkeyed else spec

    def rounds(self, task: str, always_absent: Sequence[str] | None = None) -> Iterator[None]:
        """Pause after each round. Without `always_absent`, sites drop out as the plan says."""
        for number in range(1, self.plan.rounds + 1):
            dropouts = dict.fromkeys(always_absent or (), 0)
            if always_absent is None:
                dropouts = simulated_dropouts(self.plan, number)
            round = _schedule.training_round(self.plan, number, self._size)
            self._exchange.take_round(round, self.names, dropouts)
            yield
            self._progress.advance(task, number, self.plan.rounds)

    def others_sum(self, insiders: int) -> Integers | None:
        """The last sum, less the parts of the first `insiders` sites. None if it was skipped."""
        if (total := self._pool.ask(self.names[0], "opened_sum")) is None:
            return None
        rest = np.frombuffer(total, np.int32).copy()
        for _, part in self._pool.call([("own_part", self.names[:insiders], [])]):
            if part is not None:
                rest -= np.frombuffer(part, np.int32)
        return rest[: self._size]

    def watched_part(self) -> Integers | None:
        """What the watched site really gave, which no observer is told."""
        part = self._pool.ask(self.names[-1], "own_part")
        return None if part is None else np.frombuffer(part, np.int32)[: self._size]

    def upload(self) -> Integers | None:
        """The watched site's last upload, as the coordinator got it."""
        wire = self.coordinator.upload
        return None if wire is None else Vector(np.frombuffer(wire, np.uint8)).signed[: self._size]

    def upload_without_pad(self) -> Integers | None:
        if (wire := self.coordinator.upload) is None:
            return None
        arguments = wire, self.plan.clients - 1, self.coordinator.cohort
        bare = self._pool.ask(self.names[0], "without_pad", *arguments)
        return np.frombuffer(bare, np.int32)[: self._size]

    def weights(self) -> Weights:
        model = self._pool.state_of(self.names[0]).model
        if model is None or not model.steps:
            raise no_step_taken(self.plan, self.plan.rounds)
        return model.weights


def _discard(*_: object) -> None:
    """Nothing of a rehearsal is kept or released."""
