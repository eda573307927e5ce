"""From what was spent to ε, and from ε to a noise level. The analysis is Opacus's."""

import bisect
import functools
import logging
import math
import warnings
from collections import Counter
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple

import scipy

from secfedner.errors import InputError

# Another CPU or release of the accountant may bound the same spend a little differently.
DRIFT = 1.005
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
    return _epsilon(merged(spends), delta)


def merged(spends: Sequence[PrivacyEvent]) -> tuple[PrivacyEvent, ...]:
    """One event for each noise and rate that has any steps."""
    steps = Counter[tuple[float, float]]()
    for noise, rate, count in spends:
        steps[noise, rate] += count
    return tuple(PrivacyEvent(*kind, count) for kind, count in steps.items() if count)


@functools.cache
def calibrate(target: float, delta: float, sample_rate: float, steps: int) -> float:
    """A noise multiplier whose ε is at most `target`, and as a rule within 0.5% of it."""
    enough = []

    # ε is nearly a power of the noise, so the search is on logarithms.
    @functools.cache
    def excess(log_noise: float) -> float:
        noise = float(f"{math.exp(log_noise):.5g}")
        spent = epsilon_of([PrivacyEvent(noise, sample_rate, steps)], delta)
        if spent <= target:
            enough.append(noise)
        # Zero ends the search. It aims at the middle of what is close enough.
        is_close = 0.995 * target < spent <= target
        return 0.0 if is_close else math.log(max(spent, 1e-9) / (0.9975 * target))

    # The accountant is slow where the noise is far too little, so the bracket starts at a guess.
    least, most = math.log(_LEAST_NOISE), math.log(_MOST_NOISE)
    near = far = min(math.log(max(4 * sample_rate * math.sqrt(steps) / target, 1)), most)
    while excess(near) * excess(far) > 0 and far != (most if excess(far) > 0 else least):
        stride = max(excess(far), 0.01) if excess(far) > 0 else max(excess(far), -0.5)
        near, far = far, min(max(far + stride, least), most)
    if excess(near) * excess(far) < 0:
        scipy.optimize.brentq(excess, near, far, xtol=1e-3)
    if not enough:
        raise InputError(
            f"No usable noise gives ε = {target:g} at δ = {delta:g} over {steps} rounds. "
            "Raise --epsilon or --delta, or lower --rounds."
        )
    # The root itself may lie on the wrong side, so only a noise that was checked is returned.
    return min(enough)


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
    """An ε in words: rounded up, and never without its δ and its unit."""
    return f"ε ≤ {rounded_up(epsilon, 3):g} (δ = {delta!r}, per {unit})"


def rounded_up(value: float, digits: int) -> float:
    return float(Context(prec=digits, rounding=ROUND_CEILING).create_decimal(repr(value)))
