"""How a site's change in weights becomes the integers of a secure sum, and how a sum is read.

A vector is 32-bit words, and its last word is the site's size. The others hold one value each, or
in the 16-bit ring two. The protocol sees only words, so its masks and seals are the same in both.
"""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from secfedner.errors import ProtocolError, RunError
from secfedner.models.kinds import model_for
from secfedner.models.local_model import Weights
from secfedner.plan.resolved import ResolvedPlan

Integers = NDArray[np.int32]

# The sites divide the first by their sizes. They divide the spare range evenly, for what rounding
# adds, which is less than one each, and for their clipped values.
_MOST_IN_16_BITS, _SPARE_IN_16_BITS = 2**15 - 2**11, 2**11 - 1
# In its first rounds, a Bi-LSTM's head moves about this many times as far as any other weight.
_HEAD_RANGE = 4
_FRACTION_BITS = 16
_LOW_SIGN = np.int32(2**15)
# A piece stays in the CPU's cache.
_PIECE = 1 << 16


@dataclass(frozen=True)
class Ring32:
    """A word for each value, in steps so fine that rounding to the nearest does no harm."""

    scale: ClassVar[float] = 2**24
    # The sites' shares add up to one, so with every change within this limit no sum overflows.
    limit: ClassVar[float] = 127.0

    def vector(
        self, delta: Weights, size: int, total_size: int, rng: np.random.Generator | None = None
    ) -> tuple[Integers, int]:
        """A site's vector, and the number of values that had to be clipped. Overwrites `delta`."""
        beyond = _beyond(delta, self.limit)
        delta[beyond] = np.copysign(np.float32(self.limit), delta[beyond])
        delta *= np.float32(self.scale * size / total_size)
        vector = np.empty(len(delta) + 1, np.int32)
        vector[:-1] = np.rint(delta, out=delta)
        vector[-1] = size
        return vector, len(beyond)

    def values(self, vector: Integers) -> Integers:
        return vector[:-1]


@dataclass(frozen=True)
class Ring16:
    """Two values in a word, as low + 2**16 * high, so that a sum of words holds both sums.

    Many values are below one step, so each is rounded up or down at random, with no bias. A zero
    stays a zero, which the rule for rare words needs.
    """

    weights: int
    limit: float
    sites: int
    # These weights get a wider range, in larger steps.
    head: slice = field(default_factory=lambda: slice(0, 0))

    @property
    def scale(self) -> float:
        return _MOST_IN_16_BITS / self.limit

    @property
    def rounding(self) -> float:
        """The most that one site's rounding can add to a norm, in steps."""
        in_head = len(range(self.weights)[self.head])
        return math.sqrt(self.weights + (_HEAD_RANGE**2 - 1) * in_head)

    def vector(
        self, delta: Weights, size: int, total_size: int, rng: np.random.Generator
    ) -> tuple[Integers, int]:
        """A site's vector, and the number of values that had to be clipped. Overwrites `delta`."""
        factor = self.scale * size / total_size
        delta[self.head] /= _HEAD_RANGE
        beyond = _beyond(delta, self.limit)
        signs = np.sign(delta[beyond])
        delta[beyond] = 0
        vector = np.zeros(words_for(len(delta), 16) + 1, "<i4")
        words = vector[:-1]
        values = words.view("<i2")[: len(delta)]
        for first in range(0, len(delta), _PIECE):
            piece = slice(first, first + _PIECE)
            values[piece] = _rounded_at_random(delta[piece], factor, rng)
        # In a row that no other site has changed, the limit itself would show this site's share.
        # So every site sends the same. Adam needs little more than the sign.
        values[beyond] = signs * (_SPARE_IN_16_BITS // self.sites)
        # A negative low value borrows one from the high value.
        words ^= _LOW_SIGN
        words -= _LOW_SIGN
        vector[-1] = size
        return vector, len(beyond)

    def values(self, vector: Integers) -> Integers:
        """One for each weight, all in steps of the same size."""
        words = vector[:-1] + _LOW_SIGN
        words ^= _LOW_SIGN
        values = words.astype("<i4", copy=False).view("<i2")[: self.weights].astype(np.int32)
        values[self.head] *= _HEAD_RANGE
        return values


Ring = Ring32 | Ring16


def ring_for(plan: ResolvedPlan, weights: int, total_size: int) -> Ring:
    """That of the training rounds. It depends on no site's data but through `total_size`."""
    if plan.ring_bits == 32:
        return Ring32()
    training, step = plan.training, largest_step(plan)
    if not (training and step):
        raise RunError("A plan with 16 bits has no cap on its local steps. This is a bug.")
    steps = training.sentences_per_round(total_size) / training.batch_size / plan.clients
    # Steps point in unlike directions, so a weight strays by about the root of their number.
    limit = step * math.sqrt(steps + 1)
    if plan.network.kind == "linear":
        return Ring16(weights, limit, plan.clients)
    return Ring16(weights, limit / _HEAD_RANGE, plan.clients, model_for(plan.network).head)


def words_for(weights: int, bits: int) -> int:
    return math.ceil(weights * bits / 32)


def largest_step(plan: ResolvedPlan) -> float | None:
    """The most that one local step can change the weights by, as a norm. None without a cap."""
    training = plan.training
    if not (training and training.max_gradient_norm):
        return None
    step = training.learning_rate * training.max_gradient_norm
    if plan.network.kind == "combined":
        linear = training.for_the_linear_part()
        step += linear.learning_rate * (linear.max_gradient_norm or 0)
    return step


def average(ring: Ring, total: Integers, total_size: int) -> Weights:
    """The weighted mean over the sites that are in the sum."""
    if not 0 < total[-1] <= total_size:
        raise ProtocolError("weight", "a sum's weight is not between one and the sites' total")
    mean = ring.values(total).astype(np.float32)
    mean *= np.float32(total_size / (ring.scale * int(total[-1])))
    return mean


def _beyond(delta: Weights, limit: float) -> NDArray[np.intp]:
    """The places of the values that must be clipped."""
    low, high = float(delta.min()), float(delta.max())
    if not (np.isfinite(low) and np.isfinite(high)):
        raise RunError("Training diverged: a weight is not finite. Lower --learning-rate.")
    if max(-low, high) <= limit:
        return np.empty(0, np.intp)
    return np.flatnonzero(np.abs(delta) > limit)


def _rounded_at_random(delta: Weights, factor: float, rng: np.random.Generator) -> Integers:
    """floor(factor * delta + u), for a uniform u below one, in fixed point. Overwrites `delta`."""
    delta *= np.float32(factor * 2**_FRACTION_BITS)
    fixed = delta.astype(np.int32)
    # Raw draws cost a quarter of what `integers` does.
    draws = rng.bit_generator.random_raw(len(delta) // 4 + 1)
    fixed += draws.astype("<u8", copy=False).view("<u2")[: len(delta)]
    fixed >>= _FRACTION_BITS
    return fixed
