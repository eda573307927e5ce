"""One run's allowance of private steps: what its plan allows, within the data set's limit."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from secfedner._privacy.accountant import PrivacyEvent, epsilon_of, statement, steps_within
from secfedner._privacy.ledger import Ledgers, Limit, folder_for, held_ledgers
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.plan import Plan

# ε takes a while to work out, so progress shows it for the next of this many marks.
_MARKS = 10
# Another CPU or release of the accountant may bound the same spend a little differently.
DRIFT = 1.005
_DATASET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")


@dataclass(frozen=True)
class Account:
    """The operator's own choices, which are no part of the plan that all sites share."""

    dataset: str | None = None
    limit: float | None = None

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


@contextmanager
def budget_for(
    plan: Plan, account: Account, progress: Progress, sites: Sequence[str] = ()
) -> Iterator["Budget | None"]:
    """None for a plan without differential privacy. Without `sites`, all of them are here."""
    check_account(plan, account)
    if plan.epsilon is None:
        yield None
        return
    with held_ledgers(folder_for(account.dataset, plan._digest().hex())) as ledgers:
        yield Budget(plan, account, ledgers, progress, sites)


def check_account(plan: Plan, account: Account) -> None:
    if plan.epsilon is None and account != Account():
        raise InputError(
            "--dataset and --epsilon-limit keep account of ε, and a run without differential "
            "privacy would spend an unbounded amount. Add --epsilon."
        )
    if account.limit and not account.dataset:
        raise InputError(
            "--epsilon-limit bounds the total of all runs on a data set. Name it with --dataset."
        )
    if account.dataset and plan.dp_unit == "site" and plan.split:
        raise InputError(
            "Sites that are split from --train differ from run to run, so their ε does not add "
            "up. Give each site with --site, or leave out --dataset."
        )


def total_spent(dataset: str, delta: float) -> float:
    """The ε of all runs that are in the data set's ledgers now."""
    with held_ledgers(folder_for(dataset, "")) as ledgers:
        return epsilon_of(list(ledgers.spends().values()), delta)


class Budget:
    def __init__(
        self,
        plan: Plan,
        account: Account,
        ledgers: Ledgers,
        progress: Progress,
        sites: Sequence[str] = (),
    ) -> None:
        self._plan, self._account, self._ledgers = plan, account, ledgers
        self._run = plan._digest().hex()
        self._sites = sorted(sites or plan.roster or ())
        self._delta = plan.delta or 0.0
        self._planned = PrivacyEvent(
            plan.noise_multiplier or 0.0, plan.sample_rate or 0.0, plan.rounds
        )
        if self._epsilon(plan.rounds) > (plan.epsilon or 0) * DRIFT:
            raise InputError("The plan has too little noise for its ε. Start a new run.")
        if other_units := ledgers.units() - {plan.dp_unit}:
            unit = min(other_units)
            raise InputError(
                f"The ledgers in {ledgers.folder} count ε per {unit}, and different units do not "
                f"add up. Use --dp-unit {unit}."
            )
        self._earlier = [spend for run, spend in ledgers.spends().items() if run != self._run]
        # A limit is stored at once, so that it binds even if this run is refused or cut short.
        if account.limit:
            limit, unit = Limit(account.limit, self._delta), plan.dp_unit or ""
            for old in ledgers.limits() - {limit}:
                progress.warn(
                    f"The data set's limit changes from {statement(*old, unit)} to "
                    f"{statement(*limit, unit)}."
                )
            ledgers.set_limit(limit, self._sites, unit)
        self._limits = ledgers.limits()
        self._allowed = min(
            (steps_within(*lim, self._earlier, self._planned) for lim in self._limits),
            default=plan.rounds,
        )

    def require_a_step(self) -> None:
        if not self._allowed:
            spent = self._words(epsilon_of(self._earlier, self._delta))
            raise InputError(
                f"This data set has spent {spent}, and one more round would pass its limit of "
                f"{self._limit_words()}. Lower --epsilon, or raise --epsilon-limit."
            )

    def open_new_run(self) -> None:
        self._ledgers.open_run(self._run, self._sites, self._plan.dp_unit or "", self._planned)

    def charged(self) -> dict[str, int]:
        """The steps in each site's ledger for this run."""
        ledgers = self._ledgers.by_site.items()
        return {
            site: book.runs[self._run].steps for site, book in ledgers if self._run in book.runs
        }

    def require_record(self, at_checkpoint: Mapping[str, int]) -> None:
        """A ledger that is lost or out of date would let the run spend its ε a second time."""
        charged = self.charged()
        if any(charged.get(site, -1) < at_checkpoint.get(site, 0) for site in self._sites):
            raise InputError(
                f"The ledgers in {self._ledgers.folder} lack what this run has spent, so it "
                "cannot go on. Restore them, or set SECFEDNER_LEDGERS to where they are."
            )

    def introduce(self, progress: Progress) -> None:
        if self._account.dataset:
            spent = self._words(epsilon_of(self._earlier, self._delta))
            history = f"Other runs have spent {spent}" if self._earlier else "No other run is"
            progress.notice(f"{history} in the ledgers at {self._ledgers.folder}")
            if self._limits:
                progress.notice(f"The data set's limit is {self._limit_words()}.")
        else:
            progress.notice("With no --dataset, this run's ε is not added to any other run's.")
        if self._allowed < self._plan.rounds:
            progress.warn(
                f"The limit of {self._limit_words()} allows {self._allowed} of the "
                f"{self._plan.rounds} rounds. The run will stop there, and keep its model. "
                "A lower --epsilon would use the same allowance better."
            )

    def steps_left(self, site: str) -> int:
        return max(self._allowed - self.charged()[site], 0)

    @property
    def is_spent(self) -> bool:
        return self._steps() >= self._allowed

    def charge(self, site: str) -> None:
        """Put one step on the site's disk. Call it before that step's first message leaves."""
        self._ledgers.charge(self._run, site)

    def spent(self) -> float:
        return self._epsilon(self._steps())

    def so_far(self) -> str:
        stride = math.ceil(self._allowed / _MARKS) or 1
        mark = min(math.ceil(self._steps() / stride) * stride, self._allowed)
        return self._words(self._epsilon(max(mark, self._steps())))

    def report(self) -> dict[str, Any]:
        plan, name = self._plan, self._account.dataset
        total = epsilon_of(list(self._ledgers.spends().values()), self._delta)
        return {
            "epsilon": self.spent(),
            "delta": plan.delta,
            "unit": plan.dp_unit,
            "noise_multiplier": plan.noise_multiplier,
            "sample_rate": plan.sample_rate,
            "steps": self._steps(),
            "dataset": name and {"name": name, "epsilon": total},
        }

    def _steps(self) -> int:
        return self._ledgers.spends()[self._run].steps

    def _epsilon(self, steps: int) -> float:
        return epsilon_of([self._planned._replace(steps=steps)], self._delta)

    def _words(self, epsilon: float) -> str:
        return statement(epsilon, self._delta, self._plan.dp_unit)

    def _limit_words(self) -> str:
        return statement(*min(self._limits), self._plan.dp_unit)
