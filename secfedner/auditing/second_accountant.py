"""The audit's check of ε by Opacus, which shares no code with the accountant that set the noise."""

import logging
import math
import warnings
from typing import Any

from secfedner.privacy.accountant import PrivacyEvent, epsilon_of

# Beyond these, Opacus's numerical accountant fails or fills the memory.
_LEAST_DELTA, _MOST_EPSILON, _MOST_STEPS = 1e-10, 50, 100_000


def second_opinion(spend: PrivacyEvent, delta: float) -> float | None:
    """The first accountant's ε if Opacus confirms it, and else Opacus's. None if it cannot tell."""
    bound = epsilon_of([spend], delta)
    if delta < _LEAST_DELTA or bound > _MOST_EPSILON or not 0 < spend.steps <= _MOST_STEPS:
        return None
    # A finer answer for a small ε, or for many steps, would take too long.
    error = max(bound / 200, math.sqrt(spend.steps) / 10_000)
    accountant = _new_accountant()
    accountant.history = [spend]
    try:
        with warnings.catch_warnings(action="ignore"):
            upper = float(accountant.get_epsilon(delta, eps_error=error))
    except (RuntimeError, ValueError):
        return None
    # Opacus's bound is its estimate plus the error, so the truth is at most two errors below it.
    return upper if upper - 2 * error > bound else bound


def _new_accountant() -> Any:
    # Importing Opacus loads torch, and sets up the root logger, which is not a library's to touch.
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    from opacus.accountants import PRVAccountant

    root.handlers[:] = handlers
    root.setLevel(level)
    return PRVAccountant()
