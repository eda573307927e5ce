"""How much of the server's disk a run's log takes."""

from rich.filesize import decimal

from secfedner.plan.resolved import ResolvedPlan
from secfedner.train.schedule import Schedule
from secfedner.vocab.census import table_length

_MOST_ROUNDS_KEPT = 20
_FRAMING = 2000  # bytes around a message


def upload_bytes(plan: ResolvedPlan) -> int:
    """About the largest message that a site sends."""
    words, schedule = plan.census.max_words if plan.census else 0, Schedule(plan)
    lengths = [schedule.update_words(words), table_length(words) if words else 0]
    # A warm start and a handover have 32 bits for each value, whatever the rounds have.
    if plan.warm_up:
        lengths.append(schedule.model_size(words))
    if plan.giver:
        lengths.append(3 * schedule.model_size(words))
    return 4 * max(lengths) + _FRAMING


def log_bytes(plan: ResolvedPlan, rounds: int, is_pruned: bool = True) -> int:
    """About the most that the server stores for so many rounds, with one step's uploads."""
    words, sites = plan.census.max_words if plan.census else 0, len(plan.names)
    schedule = Schedule(plan)
    kept = min(rounds, _MOST_ROUNDS_KEPT) if is_pruned else rounds
    sums = [4 * schedule.update_words(words)] * kept
    if plan.warm_up:
        sums.append(4 * schedule.model_size(words))
    shares = 500 * sites**2 if plan.max_dropouts else 0
    return sum(sums) + (shares + _FRAMING) * len(sums) + upload_bytes(plan) * sites


def disk_use(plan: ResolvedPlan) -> str:
    usual, most = log_bytes(plan, plan.rounds), log_bytes(plan, plan.rounds, is_pruned=False)
    words = f"The log will take up to about {decimal(usual)} of the server's disk"
    if plan.max_dropouts and most > usual:
        return f"{words}, and up to {decimal(most)} if a site stays away."
    return f"{words}."
