"""Secret randomness: Poisson sampling and the discrete Gaussian, in exact integer arithmetic.

The sampler is that of Canonne, Kamath and Steinke (2020), run on whole arrays at a time.
"""

import secrets

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

MAX_SIGMA = 2**24
# A proposal this far out would overflow its square. It is 127 sigma away at least, where the
# Gaussian has a mass below 10**-3500.
_FARTHEST = 2**31

Integers = NDArray[np.int64]
Coins = NDArray[np.bool_]


class SecretRandom:
    """AES-256-CTR under a key from the operating system. It takes no seed, on purpose."""

    def __init__(self) -> None:
        key = algorithms.AES256(secrets.token_bytes(32))
        self._stream = Cipher(key, modes.CTR(bytes(16))).encryptor()

    def poisson_sample(self, population: int, rate: float) -> Integers:
        """Each index with this chance, rounded down to a multiple of 2**-53, independently."""
        return np.flatnonzero(self._below(2**53, population) < int(rate * 2**53))

    def discrete_gaussian(self, sigma: int, count: int) -> Integers:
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

    def _discrete_laplace(self, scale: int, attempts: int) -> Integers:
        low = self._below(scale, attempts)
        low = low.compress(self._exp_coins_to_one(low, scale))
        size = low + scale * self._geometric(len(low))
        is_negative = self._below(2, len(size))
        # Zero has two signs, and would otherwise come twice as often as it should.
        return (size * (1 - 2 * is_negative)).compress(size >= is_negative)

    def _geometric(self, count: int) -> Integers:
        """The number of heads before the first tail, for a coin with P(heads) = 1/e."""
        tails, flipped, missing = [np.array([-1])], 0, count
        while missing > 0:
            heads = self._one_over_e_coins(missing * 13 // 8 + 16)
            tails.append(flipped + np.flatnonzero(~heads))
            flipped, missing = flipped + len(heads), missing - len(tails[-1])
        return np.diff(np.concatenate(tails))[:count] - 1

    def _exp_coins(self, numerators: Integers, denominator: int) -> Coins:
        """True with chance exp(-numerator / denominator)."""
        whole = numerators // denominator
        coins = self._exp_coins_to_one(numerators - whole * denominator, denominator)
        far = np.flatnonzero(whole)
        coins[far] &= self._geometric(len(far)) >= whole[far]
        return coins

    def _exp_coins_to_one(self, numerators: Integers, denominator: int, first: int = 1) -> Coins:
        """For g <= 1, flip coins g/1, g/2, ... The first tail is odd-numbered with chance e**-g."""
        coins = np.full(len(numerators), first % 2 == 1)
        heads = np.flatnonzero(self._below(denominator * first, len(numerators)) < numerators)
        if len(heads):
            coins[heads] = self._exp_coins_to_one(numerators[heads], denominator, first + 1)
        return coins

    def _one_over_e_coins(self, count: int) -> Coins:
        # The first coin, 1/1, is always heads.
        return self._exp_coins_to_one(np.ones(count, np.int64), 1, first=2)

    def _below(self, bound: int, count: int) -> Integers:
        """Uniform on range(bound), for a bound below 2**62. The uneven rest is drawn again."""
        width = 2 if bound < 2**8 else 4 if bound <= MAX_SIGMA else 8
        words = np.frombuffer(self._stream.update(bytes(width * count)), f"<u{width}")
        draws: Integers = (words // ((2 ** (8 * width) - 1) // bound)).astype(np.int64)
        again = np.flatnonzero(draws >= bound)
        if len(again):
            draws[again] = self._below(bound, len(again))
        return draws
