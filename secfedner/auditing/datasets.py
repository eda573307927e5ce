"""What a named data set has spent, and the one act that raises its limit."""

from dataclasses import dataclass

from secfedner._arguments import wrong_type
from secfedner.errors import InputError
from secfedner.plan.recipes import usual_delta
from secfedner.privacy.account import Account, total_in_words
from secfedner.privacy.accountant import statement
from secfedner.privacy.ledger import Ledgers, Limit, folder_for, held_ledgers


@dataclass(frozen=True, kw_only=True)
class LedgerSummary:
    """What all runs on a data set have spent. `print` shows it as `secfedner ledger show` does.

    `epsilon` is None if a run had no differential privacy. It and `epsilon_limit` are at `delta`.
    """

    private_runs: int
    runs_without_dp: int
    epsilon: float | None
    epsilon_limit: float | None
    delta: float
    unit: str

    def __str__(self) -> str:
        limit = self.epsilon_limit and statement(self.epsilon_limit, self.delta, self.unit)
        return (
            f"Runs: {self.private_runs} with differential privacy, and {self.runs_without_dp} "
            f"without.\nSpent: {total_in_words(self.epsilon, self.delta, self.unit)}.\n"
            f"Limit: {limit or 'none'}."
        )


def show_ledger(dataset: str) -> LedgerSummary:
    """Return the ε that a data set has spent, and its limit.

    Args:
        dataset: The data set's name, as runs give it.
    """
    ledgers = _ledgers_of(dataset)
    limit = ledgers.limit()
    delta = limit.delta if limit else usual_delta(1)
    return LedgerSummary(
        private_runs=len(ledgers.spends()),
        runs_without_dp=len(ledgers.without_dp()),
        epsilon=ledgers.total(delta),
        epsilon_limit=limit.epsilon if limit else None,
        delta=delta,
        unit=ledgers.unit(),
    )


def loosen_ledger(
    dataset: str, *, epsilon_limit: float, delta: float | None = None
) -> LedgerSummary:
    """Raise the limit on a data set's total ε. No run can do that.

    Args:
        dataset: The data set's name, as runs give it.
        epsilon_limit: The new limit.
        delta: The δ at which the limit holds. By default it stays as it was.
    """
    if epsilon_limit is None:
        raise wrong_type("epsilon_limit", epsilon_limit, "a number")
    if delta is not None and not (isinstance(delta, float) and 0 < delta < 0.5):
        raise InputError("--delta must be above 0 and below 0.5.")
    with held_ledgers(_ledgers_of(dataset, epsilon_limit).folder) as ledgers:
        limit = ledgers.limit()
        if limit is None:
            raise InputError(
                f"The data set {dataset} has no limit. Set one with a run's --epsilon-limit."
            )
        ledgers.set_limit(Limit(epsilon_limit, delta or limit.delta), [], ledgers.unit())
    return show_ledger(dataset)


def _ledgers_of(dataset: str, limit: float | None = None) -> Ledgers:
    if not isinstance(dataset, str):
        raise wrong_type("dataset", dataset, "a name")
    ledgers = Ledgers(folder_for(Account(dataset, limit).dataset))
    if not ledgers.by_site:
        raise InputError(
            f"There is no ledger in {ledgers.folder}. Check the name, and SECFEDNER_LEDGERS."
        )
    return ledgers
