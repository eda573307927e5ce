"""The secure sums of a run, as every party derives them from the plan."""

import numpy as np
from numpy.typing import NDArray

from secfedner._features.census import common_hashes, table_length
from secfedner.plan import Plan
from secfedner.secagg import Round, Terms

# Without DP the sites first add up their sizes, to scale their updates to the integers' range.
SIZES = Round(1, 1, everyone=True)
_SET_UP_ROUNDS = 2


def terms_for(plan: Plan) -> Terms:
    return Terms(
        {name: bytes.fromhex(key) for name, key in (plan.roster or {}).items()},
        context=plan._digest(),
        max_dropouts=plan.max_dropouts,
        colluders=plan.colluders,
        masked=plan._is_masked,
    )


def census_round(plan: Plan) -> Round:
    """The coordinator reads this sum, and the sites must not: with the key they could test it."""
    return Round(2, table_length(plan.census_max_words or 0), everyone=True, blind=False)


def announce_census(plan: Plan, total: NDArray[np.int32]) -> bytes:
    return common_hashes(total, plan.census_max_words or 0, plan.census_min_sites or 0)


def training_round(plan: Plan, number: int, weights: int) -> Round:
    """The vector is the update and then, without DP, the site's FedAvg weight."""
    return Round(_SET_UP_ROUNDS + number, weights + (plan.epsilon is None))
