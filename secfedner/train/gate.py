"""The sites' verdict on a round's sum, before the optimiser sees it. It stops gross faults only.

It reads the opened sum alone, so the coordinator stays blind, and under differential privacy it
is post-processing. Every site must reach the same verdict, so norms are worked out exactly.
"""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.noise import Mechanism
from secfedner.train.rings import Integers, Ring, Ring32, largest_step, ring_for

_WINDOW = 10
# The squares of a piece add up to less than 2**53, so float64 gives their exact sum in any order.
_BITS, _PIECE = 17, 1 << 13
# The plan's count of units is rough. The integers' range leaves the same room.
_MOST_UNITS = 4
# The norm and the weight of each of the last sums that were accepted.
History = tuple[tuple[int, int], ...]


class Measure(NamedTuple):
    """A sum's norm, and its weight: the sentences behind it, or 1 under differential privacy."""

    norm: int
    weight: int


def norm_of(values: Integers) -> int:
    """The Euclidean norm, from each value's leading bits."""
    peak = max(int(values.max()), -int(values.min()))
    shift = max(peak.bit_length() - _BITS, 0)
    leading = values >> shift if shift else values
    squares = 0
    for first in range(0, len(leading), _PIECE):
        piece = leading[first : first + _PIECE].astype(np.float64)
        squares += int(piece.dot(piece))
    return math.isqrt(squares) << shift


@dataclass(frozen=True)
class Gate:
    """Norms are in the integers of a sum to which every site gave."""

    factor: float
    total_size: int  # 0 under differential privacy, where a sum has no weight
    floor: float  # no norm below this is suspect
    bound: float  # no honest norm is above this
    ring: Ring = field(default_factory=Ring32)

    @classmethod
    def of(cls, plan: ResolvedPlan, weights: int, total_size: int, sites: int) -> Self:
        """For a sum of this many sites, which hold `total_size` sentences."""
        if plan.privacy:
            mechanism = Mechanism.of(plan.privacy, weights)
            noise = mechanism.sigma * math.sqrt(sites) * (1.05 * math.sqrt(weights) + 10)
            units = _MOST_UNITS * (mechanism.divisor + 10) * mechanism.scale * mechanism.clip_norm
            return cls(plan.gate, 0, 0, noise + units)
        ring = ring_for(plan, weights, total_size)
        if isinstance(ring, Ring32):
            return cls._of_steps(plan, ring, weights, total_size, sites * math.sqrt(weights))
        # The sites round independently, so this is twice the most that their errors come to.
        return cls._of_steps(plan, ring, weights, total_size, math.sqrt(sites) * ring.rounding)

    @classmethod
    def of_own(cls, plan: ResolvedPlan, weights: int, size: int, total_size: int) -> Self:
        """For one site's vector, once its norm is divided by the site's share."""
        if plan.privacy:
            return cls.of(plan, weights, size, 1)
        ring = ring_for(plan, weights, total_size)
        rounding = math.sqrt(weights) if isinstance(ring, Ring32) else ring.rounding
        return cls._of_steps(plan, ring, weights, size, rounding * total_size / max(size, 1))

    @classmethod
    def _of_steps(
        cls, plan: ResolvedPlan, ring: Ring, weights: int, size: int, rounding: float
    ) -> Self:
        """For local training on `size` sentences. `rounding` is the norm that it may add."""
        training, largest = plan.training, largest_step(plan)
        if not (training and largest):
            return cls(plan.gate, size, 0, ring.scale * ring.limit * math.sqrt(weights), ring)
        # On little text, one hard batch can be many times the usual round.
        step = 1.01 * (ring.scale * largest) + rounding
        steps = training.sentences_per_round(size) / training.batch_size
        return cls(plan.gate, size, step, step * (1.1 * steps + training.local_epochs + 2), ring)

    def measure(self, total: Integers, is_whole: bool) -> Measure | None:
        """None if its weight cannot be true. A sum `is_whole` if no site dropped out."""
        if not self.total_size:
            return Measure(norm_of(total), 1)
        weight = int(total[-1])
        if not 0 < weight <= self.total_size or (is_whole and weight < self.total_size):
            return None
        return Measure(norm_of(self.ring.values(total)) * self.total_size // weight, weight)

    def objection(self, found: Measure | None, history: History) -> str | None:
        if found is None:
            return "has a weight that cannot be true"
        norm, weight = found
        # Small sites take fewer steps, so sums that lacked a large one are no measure for it.
        alike = [earlier for earlier, behind in history if 5 * behind >= 4 * weight]
        usual = statistics.median_high(alike) if alike else None
        if usual and norm > max(self.factor * usual, self.floor):
            return f"is {norm / usual:,.1f} times its usual size"
        if norm > self.bound:
            return f"is {norm / self.bound:,.1f} times the size that the plan allows"
        return None


def with_another(history: History, found: Measure) -> History:
    return (*history, (found.norm, found.weight))[-_WINDOW:]
