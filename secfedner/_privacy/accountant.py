"""From what was spent to ε, and from ε to a noise level. The analysis is Opacus's."""

import bisect
import functools
import logging
import math
import warnings
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple

from secfedner.errors import InputError

# The numerical accountant may overstate ε by about this share.
_TOLERANCE = 0.004
_LARGEST_GRID = 2**21
# Below this δ, rounding in the accountant's Fourier transforms can outweigh δ itself.
_SMALLEST_NUMERICAL_DELTA = 1e-11
# Opacus's default orders stop at 63, which is loose for a small ε.
_ORDERS = [1.02, 1.05, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24]
_ORDERS += [32, 48, 64, 128, 256, 512, 1024]
_LEAST_NOISE, _MOST_NOISE = 0.3, 1e5


class PrivacyEvent(NamedTuple):
    """Steps of the Poisson-sampled Gaussian mechanism. Neighbours differ by one added unit."""

    noise_multiplier: float
    sample_rate: float
    steps: int


def epsilon_of(spends: Sequence[PrivacyEvent], delta: float) -> float:
    """An upper bound on the ε of all these spends together."""
    steps: dict[tuple[float, float], int] = {}
    for noise, rate, count in spends:
        steps[noise, rate] = steps.get((noise, rate), 0) + count
    return _epsilon(
        tuple(PrivacyEvent(*kind, count) for kind, count in steps.items() if count), delta
    )


@functools.cache
def calibrate(target: float, delta: float, sample_rate: float, steps: int) -> float:
    """A noise multiplier whose ε is at most `target`, and as a rule within 0.5% of it."""

    def excess(noise: float) -> float:
        return math.log(
            max(epsilon_of([PrivacyEvent(noise, sample_rate, steps)], delta), 1e-9) / target
        )

    too_little, enough = _LEAST_NOISE * 0.9999, math.inf
    noise, slope = max(4 * sample_rate * math.sqrt(steps) / target, 1.0), 1.0
    tried: list[tuple[float, float]] = []
    while enough > too_little * 1.001:
        if noise > _MOST_NOISE:
            raise InputError(
                f"No usable noise gives ε = {target:g} at δ = {delta:g} over {steps} rounds. "
                "Raise --epsilon or --delta, or lower --rounds."
            )
        over = excess(noise)
        if -0.005 < over <= 0:
            return noise
        too_little, enough = (noise, enough) if over > 0 else (too_little, noise)
        # ε is nearly a power of the noise, so a secant on the logarithms needs few tries.
        if tried:
            slope = max((tried[-1][1] - over) / math.log(noise / tried[-1][0]), 0.5)
        tried.append((noise, over))
        noise = max(float(f"{noise * math.exp((over + 0.002) / slope):.5g}"), _LEAST_NOISE)
        if not too_little < noise < enough or len(tried) > 8:
            noise = max(min(math.sqrt(too_little * enough), 4 * too_little), _LEAST_NOISE)
    return enough


def steps_within(
    limit: float, delta: float, earlier: Sequence[PrivacyEvent], wanted: PrivacyEvent
) -> int:
    """The most of the wanted steps that keep the total ε within `limit`."""

    def total(steps: int) -> float:
        return epsilon_of([*earlier, wanted._replace(steps=steps)], delta)

    if total(wanted.steps) <= limit:
        return wanted.steps
    return bisect.bisect_right(range(1, wanted.steps), limit, key=total)


@functools.lru_cache(maxsize=256)
def _epsilon(spends: tuple[PrivacyEvent, ...], delta: float) -> float:
    if not spends:
        return 0.0
    # Steps that use every unit add up to one Gaussian exactly, on a far smaller grid.
    history = [
        PrivacyEvent(z / math.sqrt(n), q, 1) if q == 1 else PrivacyEvent(z, q, n)
        for z, q, n in spends
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        renyi = _accountant("rdp", history).get_epsilon(delta, alphas=_ORDERS)
        return max(min(float(renyi), _numerical(history, delta, renyi)), 0.0)


def _numerical(history: list[PrivacyEvent], delta: float, rough: float) -> float:
    """The tight bound, or infinity where its accountant would fail or fill the memory."""
    if delta < _SMALLEST_NUMERICAL_DELTA or not 0 < rough < 300:
        return math.inf
    # These follow the accountant's own choice of a grid.
    steps, delta_error = sum(spend.steps for spend in history), delta / 1000
    orders = [order for order in _ORDERS if order <= 64]
    reach = _accountant("rdp", history).get_epsilon(delta_error / (8 * steps), alphas=orders) + 3
    finest = 2 * reach / _LARGEST_GRID * math.sqrt(steps * math.log(12 / delta_error) / 2)
    error = max(_TOLERANCE * rough, finest * len(history) ** 0.5)
    if not error < min(rough / 4, 1):
        return math.inf
    try:
        bound = float(_accountant("prv", history).get_epsilon(delta, eps_error=error))
    except (ArithmeticError, RuntimeError, ValueError):
        return math.inf
    return bound if bound > 0 else math.inf


def _accountant(kind: str, history: list[PrivacyEvent]) -> Any:
    # Importing Opacus sets up the root logger, which is not a library's to touch.
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    from opacus.accountants import create_accountant

    root.handlers[:] = handlers
    root.setLevel(level)
    accountant = create_accountant(kind)
    accountant.history = [tuple(spend) for spend in history]
    return accountant


def statement(epsilon: float, delta: float | None, unit: str | None) -> str:
    rounded = Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(epsilon))
    return f"ε ≤ {float(rounded):g} (δ = {delta!r}, per {unit})"
