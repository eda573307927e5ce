"""The steps that a data set's ledgers leave to one private run."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.privacy.account import UNBOUNDED, Account
from secfedner.privacy.accountant import DRIFT, epsilon_of, statement, steps_within
from secfedner.privacy.ledger import Ledgers, Limit
from secfedner.privacy.noise import DPConfig

# ε takes a while to work out, so progress shows it for the next of this many marks.
_MARKS = 10


class Budget:
    """A run's allowance of private steps: what its plan allows, within the data set's limit."""

    def __init__(
        self,
        privacy: DPConfig,
        run: str,
        sites: Sequence[str],
        account: Account,
        ledgers: Ledgers,
    ) -> None:
        """`run` is the digest of the chain's first plan, and `sites` are those on this machine."""
        self._privacy, self._account, self._ledgers = privacy, account, ledgers
        self._run, self._sites = run, sorted(sites)
        self._delta, self._planned = privacy.delta, privacy.event
        if self._epsilon(privacy.steps) > privacy.epsilon * DRIFT:
            raise InputError("The plan has too little noise for its ε. Start a new run.")
        spent = ledgers.spends().get(run)
        if spent and spent._replace(steps=privacy.steps) != self._planned:
            raise InputError(
                "The plan has another noise or sample rate than the run that it says it continues, "
                "so ε would not hold for the two together. Do not join it."
            )
        if other_units := ledgers.units() - {privacy.unit}:
            unit = min(other_units)
            raise InputError(
                f"The ledgers in {ledgers.folder} count ε per {unit}, and different units do not "
                f"add up. Go on with --dp-unit {unit}, or keep the earlier models private and "
                "start a total for the new unit, under a new --dataset."
            )
        limit = self._asked_limit()
        is_new_limit = limit and limit not in ledgers.limits()
        is_limited = is_new_limit or (ledgers.limits() and run not in ledgers.spends())
        if is_limited and ledgers.without_dp():
            raise InputError(
                f"The total ε of the data set {account.dataset} is {UNBOUNDED}, so no limit can "
                "hold for it. To limit the runs from here on, name a new --dataset."
            )
        self._earlier = [spend for run, spend in ledgers.spends().items() if run != self._run]
        # A limit is stored at once, so that it binds even if this run is refused or cut short.
        if limit:
            ledgers.set_limit(limit, self._sites, privacy.unit)
        self._limits = ledgers.limits()
        self._allowed = min(
            (
                steps_within(each.epsilon, each.delta, self._earlier, self._planned)
                for each in self._limits
            ),
            default=privacy.steps,
        )

    def _asked_limit(self) -> Limit | None:
        """A run may set a limit or lower it. The limit keeps the δ that it was first given."""
        asked, stored = self._account.limit, self._ledgers.limit()
        if asked is None:
            return None
        if stored is None:
            return Limit(asked, self._delta)
        if asked > stored.epsilon:
            raise InputError(
                f"The data set {self._account.dataset} has a limit of ε = {stored.epsilon:g}, "
                "which no run can raise. Leave out --epsilon-limit, or raise it first, with: "
                f"{self._loosening()}"
            )
        return Limit(asked, stored.delta)

    def require_room(self) -> None:
        """Before a new run. One that is cut short would spend the rest on a half-trained model."""
        if not self._limits:
            return
        limit = min(self._limits)
        is_new_chain = self._run not in self._ledgers.spends()
        if is_new_chain and self._delta > limit.delta:
            raise InputError(
                f"The data set's limit is {self._limit_words()}, and a run on it cannot have a "
                f"larger δ. Give --delta {limit.delta!r}."
            )
        if self._allowed < (self._privacy.steps if is_new_chain else 1):
            spent, total = (
                statement(epsilon_of(runs, limit.delta), limit.delta, self._privacy.unit)
                for runs in (self._earlier, [*self._earlier, self._planned])
            )
            raise InputError(
                f"This data set has spent {spent}. With this run it would be {total}, which would "
                f"pass its limit of {self._limit_words()}. Lower --epsilon, or raise the limit "
                f"with: {self._loosening()}"
            )

    def _loosening(self) -> str:
        return f"secfedner ledger loosen {self._account.dataset} --epsilon-limit E"

    def open_new_run(self, closed: int = 0) -> None:
        """A ledger that lacks the chain starts at its `closed` rounds, in case one was lost."""
        start = self._planned._replace(steps=closed)
        self._ledgers.open_run(self._run, self._sites, self._privacy.unit, start)

    def charged(self, run: str | None = None) -> dict[str, int]:
        """The steps in each site's ledger for this run, or for another."""
        run, ledgers = run or self._run, self._ledgers.by_site.items()
        return {site: book.runs[run].steps for site, book in ledgers if run in book.runs}

    def require_record(self, at_checkpoint: Mapping[str, int], run: str | None = None) -> None:
        """A ledger that is lost or out of date would let a run's ε be spent a second time."""
        charged = self.charged(run)
        if any(charged.get(site, -1) < at_checkpoint.get(site, 0) for site in self._sites):
            raise InputError(
                f"The ledgers in {self._ledgers.folder} lack what this site has spent, so the "
                "run cannot go on. Restore them, or set SECFEDNER_LEDGERS to where they are."
            )

    def introduce(self, progress: Progress) -> None:
        if self._account.dataset:
            spent = self._words(epsilon_of(self._earlier, self._delta))
            history = f"Other runs have spent {spent}" if self._earlier else "No other run is"
            if self._ledgers.without_dp():
                progress.warn(
                    f"The total ε of the data set {self._account.dataset} is {UNBOUNDED}."
                )
            else:
                progress.notice(f"{history} in the ledgers at {self._ledgers.folder}")
            if self._limits:
                progress.notice(f"The data set's limit is {self._limit_words()}.")
        else:
            progress.notice("With no --dataset, nothing counts the total ε of runs on this data.")
        if self._allowed < self._privacy.steps:
            progress.warn(
                f"The limit of {self._limit_words()} allows {self._allowed} of the "
                f"{self._privacy.steps} rounds. The run will stop there, and keep its model."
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
        privacy, name = self._privacy, self._account.dataset
        total = self._ledgers.total(self._delta)
        return {
            "epsilon": self.spent(),
            "delta": privacy.delta,
            "unit": privacy.unit,
            "noise_multiplier": privacy.noise_multiplier,
            "sample_rate": privacy.sample_rate,
            "steps": self._steps(),
            "dataset": name and {"name": name, "epsilon": total},
        }

    def _steps(self) -> int:
        return self._ledgers.spends()[self._run].steps

    def _epsilon(self, steps: int) -> float:
        return epsilon_of([self._planned._replace(steps=steps)], self._delta)

    def _words(self, epsilon: float) -> str:
        return statement(epsilon, self._delta, self._privacy.unit)

    def _limit_words(self) -> str:
        limit = min(self._limits)
        return statement(limit.epsilon, limit.delta, self._privacy.unit)
