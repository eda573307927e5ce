"""What each site has spent on a data set, and the steps that this leaves to a run.

A ledger holds events, and ε is derived from them. Ledgers live outside the run folder, so that
restoring or deleting a run undoes no spend.
"""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
from filelock import FileLock, Timeout

from secfedner._files import stored_json, write_json
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.privacy.accountant import PrivacyEvent, epsilon_of, statement, steps_within
from secfedner.privacy.noise import DPConfig

# Only a ledger that holds a run without DP has version 2, so older releases refuse just those.
_VERSION = 2
UNBOUNDED = "unbounded, since a run had no differential privacy"
# ε takes a while to work out, so progress shows it for the next of this many marks.
_MARKS = 10
# Another CPU or release of the accountant may bound the same spend a little differently.
DRIFT = 1.005
_DATASET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")


class Limit(NamedTuple):
    epsilon: float
    delta: float


@dataclass
class Ledger:
    """One site's spends, by the digest of each run's plan."""

    unit: str
    limit: Limit | None = None
    runs: dict[str, PrivacyEvent] = field(default_factory=dict)
    without_dp: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> "Ledger":
        fix = "Restore it from a copy: without it, what this data set has spent is unknown."
        with stored_json(path, _VERSION, fix) as stored:
            limit = None if stored["limit"] is None else Limit(**stored["limit"])
            runs = {run: PrivacyEvent(**spend) for run, spend in dict(stored["runs"]).items()}
            if not all(map(_is_sound, runs.values())) or (limit and not _is_sound_limit(limit)):
                raise ValueError
            listed = stored["without_dp"] if stored["version"] > 1 else stored.get("without_dp", [])
            if type(listed) is not list or (stored["version"] > 1 and not listed):
                raise ValueError
            return cls(str(stored["unit"]), limit, runs, listed)

    def save(self, path: Path) -> None:
        runs = {run: spend._asdict() for run, spend in self.runs.items()}
        limit = self.limit and self.limit._asdict()
        content = {"version": 1, "unit": self.unit, "limit": limit, "runs": runs}
        if self.without_dp:
            content |= {"version": _VERSION, "without_dp": self.without_dp}
        write_json(path, content)


def _is_sound(spend: PrivacyEvent) -> bool:
    noise, rate, steps = spend
    return 0 < noise < math.inf and 0 < rate <= 1 and type(steps) is int and steps >= 0


def _is_sound_limit(limit: Limit) -> bool:
    return 0 < limit.epsilon < math.inf and 0 < limit.delta < 1


def ledgers_root() -> Path:
    base = os.environ.get("SECFEDNER_LEDGERS")
    return Path(base or platformdirs.user_data_path("secfedner") / "ledgers").absolute()


def folder_for(dataset: str | None, run: str) -> Path:
    """A run on no named data set has ledgers of its own."""
    if dataset is None:
        return ledgers_root() / "unnamed" / run
    # Some file systems ignore case, and a name must mean the same on all of them.
    return ledgers_root() / "datasets" / dataset.lower()


def dataset_of(run: str) -> str | None:
    """The data set in whose ledgers a private run is, by its plan's digest."""
    for folder in sorted(ledgers_root().glob("datasets/*")):
        if run in Ledgers(folder).spends():
            return folder.name
    return None


@contextmanager
def held_ledgers(folder: Path) -> Iterator["Ledgers"]:
    """Two runs at once could each stay within a limit that they pass together."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        held = FileLock(folder / ".lock", timeout=0).acquire()
    except Timeout:
        raise InputError(
            f"Another run is spending from the ledgers in {folder}. Wait for it to end."
        ) from None
    except OSError as error:
        raise InputError(
            f"{folder.parents[1]}: cannot keep the privacy ledgers here ({error.strerror}). "
            "Fix the permissions, or set SECFEDNER_LEDGERS to another folder."
        ) from None
    with held:
        yield Ledgers(folder)


class Ledgers:
    """The ledgers of all simulated sites on one data set."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.by_site = {path.stem: Ledger.load(path) for path in sorted(folder.glob("*.json"))}

    def spends(self) -> dict[str, PrivacyEvent]:
        """For each run, the most that any site spent: a unit may be at another site each time."""
        most: dict[str, PrivacyEvent] = {}
        for ledger in self.by_site.values():
            for run, spend in ledger.runs.items():
                most[run] = max(most.get(run, spend), spend, key=lambda spend: spend.steps)
        return most

    def units(self) -> set[str]:
        """The unit is free to change until a run is in the ledgers."""
        return {ledger.unit for ledger in self.by_site.values() if ledger.runs}

    def unit(self) -> str:
        """That of the runs, or else the one for which a limit was set."""
        return min(self.units() or {ledger.unit for ledger in self.by_site.values()})

    def limits(self) -> set[Limit]:
        return {ledger.limit for ledger in self.by_site.values() if ledger.limit}

    def without_dp(self) -> set[str]:
        return {run for ledger in self.by_site.values() for run in ledger.without_dp}

    def total(self, delta: float) -> float | None:
        """None is unbounded."""
        return None if self.without_dp() else epsilon_of(list(self.spends().values()), delta)

    def add_without_dp(self, run: str, sites: Sequence[str]) -> None:
        limit = min(self.limits(), default=None)
        for site in sites:
            self.by_site.setdefault(site, Ledger("none", limit)).without_dp.append(run)
            self._save(site)

    def open_run(self, run: str, sites: Sequence[str], unit: str, start: PrivacyEvent) -> None:
        limit = min(self.limits(), default=None)
        for site in sites:
            ledger = self.by_site.setdefault(site, Ledger(unit, limit))
            ledger.unit = unit
            ledger.runs.setdefault(run, start)
            self._save(site)

    def set_limit(self, limit: Limit, sites: Sequence[str], unit: str) -> None:
        self.by_site = {site: Ledger(unit) for site in sites} | self.by_site
        for site, ledger in self.by_site.items():
            ledger.unit, ledger.limit = unit, limit
            self._save(site)

    def charge(self, run: str, site: str) -> None:
        runs = self.by_site[site].runs
        runs[run] = runs[run]._replace(steps=runs[run].steps + 1)
        self._save(site)

    def _save(self, site: str) -> None:
        self.by_site[site].save(self.folder / f"{site}.json")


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
    with held_ledgers(folder_for(dataset, "")) as ledgers:
        return ledgers.total(delta)


def total_in_words(epsilon: float | None, delta: float | None, unit: str | None) -> str:
    return UNBOUNDED if epsilon is None else statement(epsilon, delta, unit)


def require_no_limit(dataset: str | None) -> None:
    """For a new run without differential privacy."""
    if dataset and (limits := Ledgers(folder_for(dataset, "")).limits()):
        raise InputError(
            f"The data set {dataset} has a limit of ε = {min(limits).epsilon:g}, and a run without "
            "differential privacy would spend an unbounded amount. Use a plan with --epsilon."
        )


def require_leave_for_no_dp(account: Account) -> None:
    """For a new run without differential privacy, which voids a total for good."""
    require_no_limit(account.dataset)
    if not account.dataset or account.no_dp:
        return
    ledgers = Ledgers(folder_for(account.dataset, ""))
    if ledgers.spends() and not ledgers.without_dp():
        raise InputError(
            f"The data set {account.dataset} has had only private runs, and this one would make "
            "its total ε unbounded for good. Use a plan with --epsilon, or accept that with "
            "--no-dp."
        )


def loosen_limit(dataset: str, epsilon: float, delta: float | None) -> None:
    """The one act that raises a limit. Without `delta`, the limit keeps its own."""
    Account(dataset, epsilon)
    if delta is not None and not 0 < delta < 0.5:
        raise InputError("--delta must be above 0 and below 0.5.")
    if not Ledgers(folder := folder_for(dataset, "")).limits():
        raise InputError(
            f"The data set {dataset} has no limit in {folder}. Check its name, or set a limit "
            "with a run's --epsilon-limit."
        )
    with held_ledgers(folder) as ledgers:
        limit = Limit(epsilon, delta or min(ledgers.limits()).delta)
        ledgers.set_limit(limit, [], ledgers.unit())


def record_without_dp(
    dataset: str, run: str, sites: Sequence[str], has_begun: bool = False
) -> None:
    """From now on the data set's total is unbounded. A limit stops only a run that is new."""
    if run not in Ledgers(folder := folder_for(dataset, run)).without_dp():
        with held_ledgers(folder) as ledgers:
            if not has_begun:
                require_no_limit(dataset)
            ledgers.add_without_dp(run, sites)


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
        if (spent := ledgers.spends().get(run)) and spent[:2] != self._planned[:2]:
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
            (steps_within(*lim, self._earlier, self._planned) for lim in self._limits),
            default=privacy.steps,
        )

    def _asked_limit(self) -> Limit | None:
        """A run may set a limit or lower it. The limit keeps the δ that it was first given."""
        asked, stored = self._account.limit, min(self._ledgers.limits(), default=None)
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
        return statement(*min(self._limits), self._privacy.unit)
