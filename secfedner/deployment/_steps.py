"""The exchanges of a deployed run, in order. A step's number is that of its secure sum."""

from rich.filesize import decimal

from secfedner._features.census import table_length
from secfedner._features.hashing import HASH_BYTES
from secfedner._model.local_model import layout_for
from secfedner.federation import _schedule
from secfedner.plan import Plan
from secfedner.secagg import Round

SIZES, CENSUS = 1, 2


class Steps:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.training = range(CENSUS + 1, CENSUS + 1 + plan.rounds)
        self.scores, self.signing = self.training.stop, self.training.stop + 1

    def after(self, step: int, is_spent: bool = False) -> int:
        """The first follows 0. Once the privacy budget `is_spent`, no round does."""
        plan = self._plan
        if step < SIZES and plan.epsilon is None:
            return SIZES
        if step < CENSUS and plan._takes_census:
            return CENSUS
        if (following := max(step, CENSUS) + 1) in self.training and not is_spent:
            return following
        return self.scores if step < self.scores and plan.pool_scores else self.signing

    def may_follow(self, step: int, following: int) -> bool:
        is_private = self._plan.epsilon is not None
        return following in (self.after(step), self.after(step, is_private))

    def round(self, step: int, weights: int) -> Round:
        plan = self._plan
        if step in self.training:
            return _schedule.training_round(plan, step - CENSUS, weights)
        if step == self.scores:
            return Round(step, 3 * len(plan.labels or ()), everyone=True)
        return _schedule.SIZES if step == SIZES else _schedule.census_round(plan)


def weights_for(plan: Plan, census_words: int) -> int:
    """The model's size, which is all that the coordinator knows of it."""
    words = census_words if plan._takes_census else plan.initial_census_words or 0
    return layout_for(plan, bytes(HASH_BYTES * words)).size


def log_bytes(plan: Plan) -> int:
    """About the most that the server stores: every round's sum, and one round's uploads."""
    words, sites = plan.census_max_words or 0, plan.clients
    uploads = max(4 * weights_for(plan, words), 4 * table_length(words) * bool(words))
    shares = 500 * sites**2 * bool(plan.max_dropouts)
    return (4 * weights_for(plan, words) + shares + 2000) * plan.rounds + (uploads + 2000) * sites


def disk_use(plan: Plan) -> str:
    return f"The log will take up to about {decimal(log_bytes(plan))} of the server's disk."
