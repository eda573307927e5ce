"""The state that all sites share, and the step that each applies to a round's mean delta.

In FedAvg's terms this is the server's optimiser. Here every site runs it, so that the coordinator
never holds the model. It must give the same bits on every CPU, so it uses element-wise + - * / and
sqrt alone.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secfedner.models.local_model import Weights
from secfedner.plan.sections import OptimizerConfig

_BETA2, _EPSILON = 0.99, 1e-6
_WARM_UP_ROUNDS = 5
Arrays = dict[str, NDArray[Any]]
_BYTE_FIELDS = ("census", "inherited_key")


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

    def step(self, delta: Weights, config: OptimizerConfig, head: slice) -> None:
        if config.global_step == "adam":
            self.adam_step(delta, config, head)
        else:
            self.plain_step(delta)

    def plain_step(self, delta: Weights) -> None:
        self.round, self.steps = self.round + 1, self.steps + 1
        self.weights += delta

    def adam_step(self, delta: Weights, config: OptimizerConfig, head: slice) -> None:
        """The rate warms up, holds, and falls to zero over the second half. Overwrites `delta`."""
        self.round, self.steps = self.round + 1, self.steps + 1
        rounds, momentum = config.rounds, config.global_momentum
        share = min(self.round / _WARM_UP_ROUNDS, 1.0, 2 * (rounds - self.round + 1) / rounds)
        rate = config.global_learning_rate * share / (1 - _power(momentum, self.steps))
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
        scratch[head] *= np.float32(config.head_rate_factor)
        self.weights += scratch


def _power(base: float, exponent: int) -> float:
    """`**` may round differently from one C library to the next; repeated products do not."""
    return math.prod([base] * exponent)


@dataclass
class SharedState:
    total_size: int = 0  # of all sites' data, once they have added it up
    census: bytes | None = None
    model: GlobalModel | None = None
    inherited_key: bytes | None = field(default=None, repr=False)  # from an initial model
    # The gate's norm and weight of the last sums that it accepted, and the sums it refused since.
    accepted: tuple[tuple[int, int], ...] = ()
    refused: int = 0

    @property
    def round(self) -> int:
        return self.model.round if self.model else 0

    def arrays(self) -> Arrays:
        model = vars(self.model) if self.model else {}
        every = {"total_size": self.total_size, **model}
        if self.accepted or self.refused:
            every |= {"accepted": np.array(self.accepted, np.int64), "refused": self.refused}
        for name in _BYTE_FIELDS:
            if (content := getattr(self, name)) is not None:
                every[name] = np.frombuffer(content, np.uint8)
        return {name: np.asarray(value) for name, value in every.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "SharedState":
        model = None
        if "weights" in arrays:
            vectors = (arrays[name].copy() for name in ("weights", "mean", "variance"))
            weights, mean, variance = vectors
            model = GlobalModel(weights, mean, variance, int(arrays["round"]), int(arrays["steps"]))
        census, key = (arrays[name].tobytes() if name in arrays else None for name in _BYTE_FIELDS)
        accepted = tuple((int(norm), int(weight)) for norm, weight in arrays.get("accepted", ()))
        refused = int(arrays.get("refused", 0))
        return cls(int(arrays["total_size"]), census, model, key, accepted, refused)
