"""From a sum of clipped units to noised integers, and back. SECURITY.md has the argument.

Sampling and noise use exact integer arithmetic. The sampler of the discrete Gaussian is that of
Canonne, Kamath and Steinke (2020), run on whole arrays at a time.
"""

import math
import secrets
from dataclasses import dataclass

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from secfedner.errors import InputError, RunError
from secfedner.privacy.accountant import PrivacyEvent

MAX_SIGMA = 2**24
# A proposal this far out would overflow its square. It is 127 sigma away at least, where the
# Gaussian has a mass below 10**-3500.
_FARTHEST = 2**31

_Int64s = NDArray[np.int64]
Coins = NDArray[np.bool_]
# Half of the signed 32-bit range is for the sites' values, and half for their noise.
_VALUE_RANGE = 2**30
_FINEST = 2**18
# From this sigma up, a sum of discrete Gaussians cannot be told from a single one.
_LEAST_SIGMA = 64
# Clipping aims this far below the norm, which leaves room for float32's rounding in the sum.
CLIP_MARGIN = 1 - 2**-10
Floats = NDArray[np.float64]


class SecretRandom:
    """AES-256-CTR under a key from the operating system. It takes no seed, on purpose."""

    def __init__(self) -> None:
        key = algorithms.AES256(secrets.token_bytes(32))
        self._stream = Cipher(key, modes.CTR(bytes(16))).encryptor()

    def poisson_sample(self, population: int, rate: float) -> _Int64s:
        """Each index with this chance, rounded down to a multiple of 2**-53, independently."""
        return np.flatnonzero(self._below(2**53, population) < int(rate * 2**53))

    def discrete_gaussian(self, sigma: int, count: int) -> _Int64s:
        """Integers x, each with a chance in proportion to exp(-x**2 / (2 sigma**2))."""
        if not 1 <= sigma <= MAX_SIGMA:
            raise ValueError("sigma is out of range")
        found, missing = [np.empty(0, np.int64)], count
        while missing > 0:
            # A little under half of the attempts get through both rejection steps.
            proposals = self._discrete_laplace(sigma, min(missing * 17 // 8 + 64, 2**16))
            proposals = proposals[np.abs(proposals) < _FARTHEST]
            kept = self._exp_coins(np.square(np.abs(proposals) - sigma), 2 * sigma**2)
            found.append(proposals.compress(kept))
            missing -= len(found[-1])
        return np.concatenate(found)[:count]

    def _discrete_laplace(self, scale: int, attempts: int) -> _Int64s:
        low = self._below(scale, attempts)
        low = low.compress(self._exp_coins_to_one(low, scale))
        size = low + scale * self._geometric(len(low))
        is_negative = self._below(2, len(size))
        # Zero has two signs, and would otherwise come twice as often as it should.
        return np.where(is_negative, -size, size).compress(size >= is_negative)

    def _geometric(self, count: int) -> _Int64s:
        """The number of heads before the first tail, for a coin with P(heads) = 1/e."""
        tails, flipped, missing = [np.array([-1])], 0, count
        while missing > 0:
            heads = self._one_over_e_coins(missing * 13 // 8 + 16)
            tails.append(flipped + np.flatnonzero(~heads))
            flipped, missing = flipped + len(heads), missing - len(tails[-1])
        return np.diff(np.concatenate(tails))[:count] - 1

    def _exp_coins(self, numerators: _Int64s, denominator: int) -> Coins:
        """True with chance exp(-numerator / denominator)."""
        whole = numerators // denominator
        coins = self._exp_coins_to_one(numerators - whole * denominator, denominator)
        far = np.flatnonzero(whole)
        coins[far] &= self._geometric(len(far)) >= whole[far]
        return coins

    def _exp_coins_to_one(self, numerators: _Int64s, denominator: int, first: int = 1) -> Coins:
        """For g <= 1, flip coins g/1, g/2, ... The first tail is odd-numbered with chance e**-g."""
        coins = np.full(len(numerators), first % 2 == 1)
        heads = np.flatnonzero(self._below(denominator * first, len(numerators)) < numerators)
        if len(heads):
            coins[heads] = self._exp_coins_to_one(numerators[heads], denominator, first + 1)
        return coins

    def _one_over_e_coins(self, count: int) -> Coins:
        # The first coin, 1/1, is always heads.
        return self._exp_coins_to_one(np.ones(count, np.int64), 1, first=2)

    def _below(self, bound: int, count: int) -> _Int64s:
        """Uniform on range(bound), for a bound below 2**62. The uneven rest is drawn again."""
        width = 2 if bound < 2**8 else 4 if bound <= MAX_SIGMA else 8
        words = np.frombuffer(self._stream.update(bytes(width * count)), f"<u{width}")
        draws: _Int64s = (words // ((2 ** (8 * width) - 1) // bound)).astype(np.int64)
        again = np.flatnonzero(draws >= bound)
        if len(again):
            draws[again] = self._below(bound, len(again))
        return draws


@dataclass(frozen=True)
class DPConfig:
    """A resolved plan's differential privacy."""

    epsilon: float
    delta: float
    unit: str
    clip_norm: float
    sample_rate: float
    noise_multiplier: float
    steps: int
    units: int  # a public, rough count at all sites together
    sites: int
    noise_sources: int  # the fewest sites whose noise is in a sum, unknown to those who read it

    @property
    def event(self) -> PrivacyEvent:
        return PrivacyEvent(self.noise_multiplier, self.sample_rate, self.steps)


@dataclass(frozen=True)
class Mechanism:
    """Every field follows from the plan and the model's size, and none from the data."""

    clip_norm: float
    scale: float
    bound: int  # on each of a site's values before the noise
    sensitivity: float  # how far one unit can move a site's integers
    sigma: int  # of each site's noise
    divisor: float  # the expected number of units in a sum

    @classmethod
    def of(cls, privacy: DPConfig, weights: int) -> "Mechanism":
        divisor = privacy.sample_rate * privacy.units
        share = privacy.noise_multiplier / math.sqrt(privacy.noise_sources)
        # The finest grid on which a site with four times its share of the units fits the range,
        # and all sites' noise together stays 64 sigma within it.
        room_for_noise = MAX_SIGMA / math.sqrt(privacy.sites) - 2
        steps = min(_FINEST, _VALUE_RANGE / (4 * divisor), room_for_noise / share / 2)
        sensitivity = steps + math.sqrt(weights)
        # The added one pays for the step from the continuous Gaussian to the discrete one.
        sigma = max(math.ceil(share * sensitivity) + 1, _LEAST_SIGMA)
        if sigma > room_for_noise + 2 or steps < 1:
            raise InputError(
                "This much noise, or a batch this large, does not fit in 32-bit integers. "
                "Raise --epsilon, or lower --rounds or --sample-rate."
            )
        bound = _VALUE_RANGE // privacy.sites
        return cls(privacy.clip_norm, steps / privacy.clip_norm, bound, sensitivity, sigma, divisor)

    def release(self, clipped_sum: NDArray[np.float64]) -> tuple[NDArray[np.int32], int]:
        """A site's noised vector, and for its own operator the number of values out of range."""
        if not np.isfinite(clipped_sum).all():
            raise RunError("A clipped sum is not finite. Nothing was sent. This is a bug.")
        values = np.rint(clipped_sum * self.scale)
        # Clamping brings no two vectors further apart, so the sensitivity holds.
        clamped = int(np.count_nonzero(np.abs(values) > self.bound))
        integers = values.clip(-self.bound, self.bound).astype(np.int64)
        integers += SecretRandom().discrete_gaussian(self.sigma, len(integers))
        return integers.astype(np.int32), clamped

    def mean(self, total: NDArray[np.int32]) -> NDArray[np.float32]:
        return total.astype(np.float32) * np.float32(1 / (self.scale * self.divisor))


def clipped(vector: Floats, norm: float) -> Floats:
    with np.errstate(all="ignore"):
        size = float(np.sqrt(np.square(vector).sum()))
    if not np.isfinite(size):
        return np.zeros_like(vector)
    return vector * (CLIP_MARGIN * norm / max(size, CLIP_MARGIN * norm))
