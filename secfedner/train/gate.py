"""The sites' verdict on a round's sum, before the optimiser sees it. It stops gross faults only.

It reads the opened sum alone, so the coordinator stays blind, and under differential privacy it
is post-processing. Every site must reach the same verdict, so norms are worked out in integers.
"""

import math
import statistics
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.noise import Mechanism
from secfedner.train.updates import LIMIT, SCALE, Integers

_WINDOW = 10
# With fewer bits than this, the squares of the longest vector add up within 64.
_BITS = 17
# A piece stays in the CPU's cache.
_PIECE = 1 << 14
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
    pieces = (values[first : first + _PIECE] for first in range(0, len(values), _PIECE))
    leading = (np.right_shift(piece, shift, dtype=np.int64) for piece in pieces)
    return math.isqrt(sum(int(np.einsum("i,i", each, each)) for each in leading)) << shift


@dataclass(frozen=True)
class Gate:
    """Norms are in the integers of a sum to which every site gave."""

    factor: float
    total_size: int  # 0 under differential privacy, where a sum has no weight
    floor: float  # no norm below this is suspect
    bound: float  # no honest norm is above this

    @classmethod
    def of(cls, plan: ResolvedPlan, weights: int, total_size: int, sites: int) -> Self:
        """For a sum of this many sites, which hold `total_size` sentences."""
        if plan.privacy:
            mechanism = Mechanism.of(plan.privacy, weights)
            noise = mechanism.sigma * math.sqrt(sites) * (1.05 * math.sqrt(weights) + 10)
            units = _MOST_UNITS * (mechanism.divisor + 10) * mechanism.scale * mechanism.clip_norm
            return cls(plan.gate, 0, 0, noise + units)
        training = plan.training
        if not (training and training.max_gradient_norm):
            return cls(plan.gate, total_size, 0, SCALE * LIMIT * math.sqrt(weights))
        # On little text, one hard batch can be many times the usual round.
        step = SCALE * training.learning_rate * training.max_gradient_norm
        if plan.network.kind == "combined":
            linear = training.for_the_linear_part()
            step += SCALE * linear.learning_rate * (linear.max_gradient_norm or 0)
        step = 1.01 * step + sites * math.sqrt(weights)
        steps = training.sentences_per_round(total_size) / training.batch_size
        return cls(plan.gate, total_size, step, step * (1.1 * steps + training.local_epochs + 2))

    def measure(self, total: Integers, is_whole: bool) -> Measure | None:
        """None if its weight cannot be true. A sum `is_whole` if no site dropped out."""
        if not self.total_size:
            return Measure(norm_of(total), 1)
        weight = int(total[-1])
        if not 0 < weight <= self.total_size or (is_whole and weight < self.total_size):
            return None
        return Measure(norm_of(total[:-1]) * self.total_size // weight, weight)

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
