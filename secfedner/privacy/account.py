"""The data set that a run is charged to, and what a run without noise does to its total."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from secfedner.errors import InputError
from secfedner.privacy.accountant import statement
from secfedner.privacy.ledger import Ledgers, folder_for, held_ledgers

UNBOUNDED = "unbounded, since a run had no differential privacy"
_DATASET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")


@dataclass(frozen=True)
class Account:
    """The operator's own choices, which are no part of the plan that all sites share."""

    dataset: str | None = None
    limit: float | None = None
    no_dp: bool = False  # the operator accepts a run with no noise after private ones

    def __post_init__(self) -> None:
        # The name becomes a folder's.
        if self.dataset is not None and not (
            isinstance(self.dataset, str) and _DATASET_NAME.fullmatch(self.dataset)
        ):
            raise InputError("--dataset must be 1 to 63 ASCII letters, digits, dots, - or _.")
        if self.limit is not None and (
            type(self.limit) not in (int, float) or not 0 < self.limit < math.inf
        ):
            raise InputError("--epsilon-limit must be a number above zero.")


def total_spent(dataset: str, delta: float) -> float | None:
    """The ε of all runs that are in the data set's ledgers now."""
    with held_ledgers(folder_for(dataset)) as ledgers:
        return ledgers.total(delta)


def total_in_words(epsilon: float | None, delta: float | None, unit: str | None) -> str:
    return UNBOUNDED if epsilon is None else statement(epsilon, delta, unit)


def require_no_limit(dataset: str | None) -> None:
    """For a new run without differential privacy."""
    limit = Ledgers(folder_for(dataset)).limit() if dataset else None
    if limit:
        raise InputError(
            f"The data set {dataset} has a limit of ε = {limit.epsilon:g}, and a run without "
            "differential privacy would spend an unbounded amount. Train with --epsilon. A student "
            "cannot, so to distil, take the teacher and the notes from a data set with no limit."
        )


def require_leave_for_no_dp(account: Account) -> None:
    """For a new run without differential privacy, which voids a total for good."""
    require_no_limit(account.dataset)
    if not account.dataset or account.no_dp:
        return
    ledgers = Ledgers(folder_for(account.dataset))
    if ledgers.spends() and not ledgers.without_dp():
        raise InputError(
            f"The data set {account.dataset} has had only private runs, and this one would make "
            "its total ε unbounded for good. Train with --epsilon, which a student cannot, or "
            "accept that with --no-dp."
        )


def record_without_dp(
    dataset: str, run: str, sites: Sequence[str], has_begun: bool = False
) -> None:
    """From now on the data set's total is unbounded. A limit stops only a run that is new."""
    folder = folder_for(dataset)
    if run not in Ledgers(folder).without_dp():
        with held_ledgers(folder) as ledgers:
            if not has_begun:
                require_no_limit(dataset)
            ledgers.add_without_dp(run, sites)
