"""A second accountant, for `audit`. It shares no code with the one that set the noise, and loads
in a tenth of the time. No run's noise or limit depends on it.

It composes privacy loss distributions on a grid. Each interval's mass is split between its two
ends so that it keeps its weight under both neighbours, which can only overstate ε (Doroshenko,
Ghazi, Kamath, Kumar and Manurangsi 2022).
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from secfedner._privacy.accountant import PrivacyEvent, epsilon_of

Floats = NDArray[np.float64]

_SIGMAS, _POINTS_A_SPREAD, _MOST_POINTS = 10, 16, 2**19
# Outside these, rounding in the Fourier transforms could outweigh δ.
_LEAST_DELTA, _LEAST_NOISE, _MOST_LOSS = 1e-10, 0.3, 200
_ORDERS = np.geomspace(0.02, 2000, 25)


def recheck(spends: Sequence[PrivacyEvent], delta: float) -> float:
    """An upper bound on ε. Where this grid cannot give one, it is the first accountant's."""
    steps = Counter[tuple[float, float]]()
    for noise, rate, count in spends:
        steps[noise, rate] += count
    kinds = [PrivacyEvent(*kind, count) for kind, count in steps.items() if count]
    if not kinds:
        return 0.0
    try:
        if delta < _LEAST_DELTA or min(kind.noise_multiplier for kind in kinds) < _LEAST_NOISE:
            raise OverflowError
        gap = min(map(_spread, kinds)) / _POINTS_A_SPREAD
        grids = [(*_one_step(kind, gap), kind.steps) for kind in kinds]
        removed = [(places, mass, count) for places, mass, count in grids]
        added = [(-places, mass * np.exp(-places * gap), count) for places, mass, count in grids]
        return max(_composed(removed, gap, delta), _composed(added, gap, delta))
    except OverflowError:
        return epsilon_of(kinds, delta)


def _spread(spend: PrivacyEvent) -> float:
    """About the standard deviation of one step's loss."""
    rate, shift = spend.sample_rate, spend.noise_multiplier**-2
    return math.sqrt(min(rate**2 * math.expm1(shift), rate * shift))


def _one_step(spend: PrivacyEvent, gap: float) -> tuple[NDArray[np.int64], Floats]:
    """The losses, in gaps, and their chances when the unit is in the data."""
    noise, rate = spend.noise_multiplier, spend.sample_rate
    ends = np.array([-_SIGMAS * noise, 1 + _SIGMAS * noise])
    low, high = np.log(1 - rate + rate * np.exp((ends - 0.5) / noise**2)) / gap
    if high - low > _MOST_POINTS:
        raise OverflowError
    places = np.arange(math.floor(low), math.ceil(high) + 1)
    ratios = np.exp(places * gap)
    with np.errstate(divide="ignore"):
        outputs = 0.5 + noise**2 * np.log(np.maximum(ratios - (1 - rate), 0) / rate)
    without = _normal_between(outputs / noise)
    within = (1 - rate) * without + rate * _normal_between((outputs - 1) / noise)
    upper = np.clip((within - without * ratios[:-1]) / -math.expm1(-gap), 0, within)
    return places, np.append(within - upper, 0) + np.append(0, upper)


def _normal_between(edges: Floats) -> Floats:
    """Differences of the nearer tail keep their precision."""
    tails = np.array([math.erfc(edge) / 2 for edge in (np.abs(edges) / math.sqrt(2)).tolist()])
    spans_zero = (edges[:-1] < 0) & (edges[1:] >= 0)
    return np.where(spans_zero, 1 - tails[:-1] - tails[1:], np.abs(np.diff(tails)))


def _composed(
    grids: list[tuple[NDArray[np.int64], Floats, int]], gap: float, delta: float
) -> float:
    # Less than this much of the sum lies outside the window, at either end.
    outside = delta * 1e-4

    def reach(sign: int) -> int:
        with np.errstate(divide="ignore"):
            moments = sum(
                count * np.logaddexp.reduce(np.log(mass) + np.outer(_ORDERS, sign * gap * at), 1)
                for at, mass, count in grids
            )
        return math.ceil(max(np.min((moments - math.log(outside)) / _ORDERS), 0) / gap) + 1

    top, bottom = reach(1), reach(-1)
    if top + bottom > _MOST_POINTS or top * gap > _MOST_LOSS:
        raise OverflowError
    size = 1 << (top + bottom).bit_length()
    spectrum = math.prod(
        np.fft.rfft(np.bincount(places % size, mass, size)) ** count
        for places, mass, count in grids
    )
    mass, losses = np.fft.irfft(spectrum, size)[:top].clip(0), np.arange(top) * gap
    above, weighted = (np.cumsum(each[::-1])[::-1] for each in (mass, mass * np.exp(-losses)))
    allowed = delta - 3 * outside
    first = int(np.argmax(above - np.exp(losses) * weighted <= allowed))
    return math.log((above[first] - allowed) / weighted[first]) if first else 0.0
