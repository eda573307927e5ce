"""From what was spent to ε, and from ε to a noise level. The analysis is dp-accounting's.

The audit checks it against Opacus's, in `auditing/second_accountant.py`.
"""

import bisect
import functools
import math
import sys
from collections import Counter
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import scipy

from secfedner.errors import InputError

# Another CPU or release of the accountant may bound the same spend a little differently.
DRIFT = 1.005
# The default orders include fractions, which are slow, and log a warning where they fail.
_ORDERS = [*range(2, 17), 20, 24, 32, 48, 64, 128, 256, 512, 1024]
_ORDERS_FOR_A_LARGE_EPSILON = [2.5, 3.5]
_LEAST_NOISE, _MOST_NOISE = 0.3, 1e5
# Past this ε, only the quick bound is worked out. The tight one is a multiple of 1 / _PARTS of it.
_LARGEST_TIGHT, _PARTS = 1e5, 2**24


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
    return tuple(PrivacyEvent(noise, rate, n) for (noise, rate), n in steps.items() if n)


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

    # A bracket that starts at a good guess needs the fewest accounts.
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
    """The smaller of two upper bounds: Rényi's, and that of the privacy loss distribution."""
    if not spends:
        return 0.0
    # It takes a second to import, which a run without ε should not wait for.
    import dp_accounting

    builder = dp_accounting.DpEventBuilder()
    for noise, rate, count in spends:
        step = dp_accounting.GaussianDpEvent(noise)
        builder.compose(
            dp_accounting.PoissonSampledDpEvent(rate, step) if rate < 1 else step, count
        )
    event, steps = builder.build(), sum(spend.steps for spend in spends)
    renyi = dp_accounting.rdp.RdpAccountant(_ORDERS).compose(event)
    quick = float(renyi.get_epsilon(delta))
    # Each step's rounding in the Fourier transforms may hide this much of δ.
    rounding = max(steps, 100) * sys.float_info.epsilon
    if not 0 < quick < _LARGEST_TIGHT or delta < 2 * rounding:
        if quick < 10:
            return quick
        finer = dp_accounting.rdp.RdpAccountant(_ORDERS_FOR_A_LARGE_EPSILON).compose(event)
        return min(quick, float(finer.get_epsilon(delta)))
    # Losses are rounded pessimistically, so any gap gives a bound. One in proportion to ε keeps
    # the time and the memory about the same at every ε. A large δ must not shrink it.
    scale = renyi.get_epsilon(min(delta, 1e-5))
    gap = min(scale / (100 * math.sqrt(max(steps, 100))), 0.03)
    losses = dp_accounting.pld.PLDAccountant(value_discretization_interval=gap).compose(event)

    def holds(parts: int) -> bool:
        return bool(losses.get_delta(quick * parts / _PARTS) <= delta - rounding)

    # The accountant's own search for ε overflows at about 700.
    return quick * bisect.bisect_left(range(_PARTS), True, key=holds) / _PARTS


def statement(epsilon: float, delta: float | None, unit: str | None) -> str:
    """An ε in words: rounded up, and never without its δ and its unit."""
    return f"ε ≤ {rounded_up(epsilon, 3):g} (δ = {delta!r}, per {unit})"


def rounded_up(value: float, digits: int) -> float:
    return float(Context(prec=digits, rounding=ROUND_CEILING).create_decimal(repr(value)))
