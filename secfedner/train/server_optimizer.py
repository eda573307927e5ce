"""The step that each site applies to a round's mean delta.

In FedAvg's terms this is the server's optimiser. Here every site runs it, so that the coordinator
never holds the model. It must give the same bits on every CPU, so it uses element-wise + - * / and
sqrt alone.
"""

import math

import numpy as np

from secfedner.models.local_model import Weights
from secfedner.plan.sections import OptimizerConfig
from secfedner.runs.state import GlobalModel

_BETA2, _EPSILON = 0.99, 1e-6
_WARM_UP_ROUNDS = 5


def global_step(model: GlobalModel, delta: Weights, config: OptimizerConfig, head: slice) -> None:
    if config.global_step == "adam":
        adam_step(model, delta, config, head)
    else:
        plain_step(model, delta)


def plain_step(model: GlobalModel, delta: Weights) -> None:
    model.round, model.steps = model.round + 1, model.steps + 1
    model.weights += delta


def adam_step(model: GlobalModel, delta: Weights, config: OptimizerConfig, head: slice) -> None:
    """The rate warms up, holds, and falls to zero over the second half. Overwrites `delta`."""
    model.round, model.steps = model.round + 1, model.steps + 1
    rounds, momentum = config.rounds, config.global_momentum
    share = min(model.round / _WARM_UP_ROUNDS, 1.0, 2 * (rounds - model.round + 1) / rounds)
    rate = config.global_learning_rate * share / (1 - _power(momentum, model.steps))
    correction = math.sqrt(1 - _power(_BETA2, model.steps))

    scratch = delta * np.float32(1 - momentum)
    model.mean *= np.float32(momentum)
    model.mean += scratch
    delta *= delta
    delta *= np.float32(1 - _BETA2)
    model.variance *= np.float32(_BETA2)
    model.variance += delta

    np.sqrt(model.variance, out=scratch)
    scratch += np.float32(_EPSILON * correction)
    np.divide(model.mean, scratch, out=scratch)
    scratch *= np.float32(rate * correction)
    scratch[head] *= np.float32(config.head_rate_factor)
    model.weights += scratch


def _power(base: float, exponent: int) -> float:
    """`**` may round differently from one C library to the next; repeated products do not."""
    return math.prod([base] * exponent)
