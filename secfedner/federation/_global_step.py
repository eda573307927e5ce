"""The step that every site applies to the averaged delta.

It must give the same bits on every CPU, so it uses element-wise + - * / and sqrt alone.
"""

import math
from dataclasses import dataclass

import numpy as np

from secfedner._model.bilstm_crf.layout import Weights
from secfedner.plan import Plan

_BETA2, _EPSILON = 0.99, 1e-6
_WARM_UP_ROUNDS = 5


@dataclass
class GlobalModel:
    """The weights that all sites share, after `round` rounds, with Adam's state."""

    weights: Weights
    mean: Weights
    variance: Weights
    round: int = 0
    steps: int = 0  # fewer than `round` if a round was skipped

    @classmethod
    def initial(cls, weights: Weights) -> "GlobalModel":
        return cls(weights, np.zeros_like(weights), np.zeros_like(weights))

    def skip(self) -> None:
        self.round += 1

    def plain_step(self, delta: Weights) -> None:
        self.round, self.steps = self.round + 1, self.steps + 1
        self.weights += delta

    def adam_step(self, delta: Weights, plan: Plan, head: slice) -> None:
        """The rate warms up, holds, and falls to zero over the second half. Overwrites `delta`."""
        self.round, self.steps = self.round + 1, self.steps + 1
        rounds, momentum = plan.rounds, plan.global_momentum
        share = min(self.round / _WARM_UP_ROUNDS, 1.0, 2 * (rounds - self.round + 1) / rounds)
        rate = plan.global_learning_rate * share / (1 - _power(momentum, self.steps))
        correction = math.sqrt(1 - _power(_BETA2, self.steps))

        scratch = delta * np.float32(1 - momentum)
        self.mean *= np.float32(momentum)
        self.mean += scratch
        delta *= delta
        delta *= np.float32(1 - _BETA2)
        self.variance *= np.float32(_BETA2)
        self.variance += delta

        np.sqrt(self.variance, out=scratch)
        scratch += np.float32(_EPSILON * correction)
        np.divide(self.mean, scratch, out=scratch)
        scratch *= np.float32(rate * correction)
        scratch[head] *= np.float32(plan.head_rate_factor)
        self.weights += scratch


def _power(base: float, exponent: int) -> float:
    """`**` may round differently from one C library to the next; repeated products do not."""
    return math.prod([base] * exponent)
