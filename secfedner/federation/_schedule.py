"""The secure sums of a run, as every party derives them from the plan."""

from secfedner.plan import Plan
from secfedner.secagg import Round, Terms

# The sites first add up their sizes, so that each can scale its update to the integers' range.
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


def training_round(number: int, weights: int) -> Round:
    """The vector is the update, and then the site's FedAvg weight."""
    return Round(_SET_UP_ROUNDS + number, weights + 1)
