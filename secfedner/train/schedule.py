"""The order of a run. The simulation, the deployment and the audit all follow this one table.

    number  step        the secure sum holds             it is taken
    1       Sizes       each site's number of sentences  without differential privacy
    1       WarmStart   the first site's public start    in place of that, if the plan has one
    2       Census      keyed hashes of words            if the plan has a census
    2       Handover    the state of the run before      in a successor, once there is one
    3...    Training    the updates of one round         until the rounds or the budget end
    R + 3   PoolScores  counts on held-out data          in a deployment that pools scores
    R + 4   Signing     (signatures on the model)        always

A step's number is that of its secure sum. It is bound into every key, and stored in logs and
checkpoints, so it never changes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from secfedner.models.kinds import model_for
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.state import SharedState
from secfedner.secagg import Coordinator, Round
from secfedner.train.handover import handover_length
from secfedner.train.rings import words_for
from secfedner.vocab.census import common_hashes, table_length

START = 0  # in place of a step's number, before any has ended


@dataclass(frozen=True)
class Sizes:
    """With the total, a site scales its update by its share, so that any sum fits the integers."""

    number: ClassVar[int] = 1


@dataclass(frozen=True)
class WarmStart:
    """The first site gives what public text taught it, and the others zeros. It costs no ε.

    Without differential privacy it stands for `Sizes` too, and each site's size comes last.
    """

    number: ClassVar[int] = 1


@dataclass(frozen=True)
class Census:
    """The coordinator reads this sum, and the sites must not: with the key they could test it."""

    number: ClassVar[int] = 2
    min_sites: int
    max_words: int

    def announce(self, total: NDArray[np.int32]) -> bytes:
        return common_hashes(total, self.max_words, self.min_sites)


@dataclass(frozen=True)
class Handover:
    """The giver gives the model, its key and Adam's state, and the others zeros."""

    number: ClassVar[int] = 2


@dataclass(frozen=True)
class Training:
    """One round: each site gives its update."""

    round: int  # counting from 1

    @property
    def number(self) -> int:
        return Census.number + self.round


@dataclass(frozen=True)
class PoolScores:
    """Each site gives its counts on its own held-out data."""

    number: int


@dataclass(frozen=True)
class Signing:
    """The sites confirm that they hold the same model."""

    number: int


Preparation = Sizes | WarmStart | Census | Handover
SumStep = Preparation | Training | PoolScores
RunStep = SumStep | Signing


class Schedule:
    """Which step follows which under a plan, and the secure sum that each one needs."""

    def __init__(self, plan: ResolvedPlan, is_simulated: bool = False) -> None:
        """Simulated sites share their held-out data, so they have no scores to pool."""
        self._plan = plan
        self._pools_scores = not is_simulated and plan.deployment and plan.deployment.pool_scores
        self.last_round = Training(plan.rounds)
        self.scores = PoolScores(self.last_round.number + 1)
        self.signing = Signing(self.last_round.number + 2)

    def after(self, number: int, is_spent: bool = False) -> RunStep:
        """The step that follows this one. Once the privacy budget `is_spent`, no round does."""
        plan = self._plan
        if number < WarmStart.number and plan.warm_up:
            return WarmStart()
        if number < Sizes.number and not plan.privacy:
            return Sizes()
        if number < Census.number and plan.census:
            return Census(plan.census.min_sites, plan.census.max_words)
        if number < Handover.number and plan.giver:
            return Handover()
        if plan.continues:
            number = max(number, Training(plan.continues.round).number)
        if number < self.last_round.number and not is_spent:
            return Training(rounds_done(number) + 1)
        return self.scores if number < self.scores.number and self._pools_scores else self.signing

    def following(self, number: int, claimed: int) -> RunStep | None:
        """The step that another party says comes next, if it may. Only a private run ends early."""
        allowed = self.after(number), self.after(number, self._plan.privacy is not None)
        return next((step for step in allowed if step.number == claimed), None)

    def remaining(
        self, state: SharedState, is_spent: Callable[[], bool] = lambda: False
    ) -> Iterator[RunStep]:
        """The steps that sites in this state have yet to take."""
        has_begun = state.model if self._plan.warm_up else state.total_size or self._plan.privacy
        number = Training(state.round).number if has_begun else START
        while number != self.signing.number:
            step = self.after(number, is_spent())
            yield step
            number = step.number

    def secure_sum(self, step: SumStep, census_words: int) -> Round:
        """`census_words` are those that this run's census has found, if it takes one."""
        match step:
            case Sizes():
                return Round(step.number, 1, everyone=True)
            case WarmStart():
                size = 0 if self._plan.privacy else 1
                return Round(step.number, self.model_size(census_words) + 1 + size, everyone=True)
            case Census():
                return Round(step.number, table_length(step.max_words), everyone=True, blind=False)
            case Handover():
                return Round(step.number, self.handover_length(), everyone=True)
            case Training():
                # Without differential privacy, the site's FedAvg weight follows its update.
                weight = 0 if self._plan.privacy else 1
                return Round(step.number, self.update_words(census_words) + weight)
            case PoolScores():
                everyone = self._plan.terms.fewest_present == self._plan.terms.size
                return Round(step.number, 3 * len(self._plan.data.labels), everyone)

    def may_drop(self, step: Training | PoolScores) -> bool:
        return self._plan.terms.quorum(self.secure_sum(step, 0)) < self._plan.terms.size

    def open(self, coordinator: Coordinator, step: RunStep, census_words: int) -> None:
        if isinstance(step, Signing):
            coordinator.confirm()
        else:
            announce = step.announce if isinstance(step, Census) else None
            coordinator.begin(self.secure_sum(step, census_words), announce)

    def handover_length(self) -> int:
        return handover_length(self.model_size(0), self._plan.network.initial_census_words)

    def update_words(self, census_words: int) -> int:
        """The 32-bit words that hold a training round's change in weights."""
        return words_for(self.model_size(census_words), self._plan.ring_bits)

    def model_size(self, census_words: int) -> int:
        """All that the coordinator knows of the model."""
        network = self._plan.network
        words = census_words if self._plan.census else network.initial_census_words
        return model_for(network, words).size


def rounds_done(number: int) -> int:
    """When the step of this number has ended, unless the run ends early."""
    return max(number - Census.number, 0)
