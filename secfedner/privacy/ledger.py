"""What each site has spent on a data set, as it is kept on disk.

A ledger holds events, and ε is derived from them. Ledgers live outside the run folder, so that
restoring or deleting a run undoes no spend.
"""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import FileLock, Timeout

from secfedner._files import stored_json, write_json
from secfedner.errors import InputError
from secfedner.migrations.ledgers import LEDGER_VERSION, upgrade_ledger
from secfedner.privacy.accountant import PrivacyEvent, epsilon_of


class Limit(NamedTuple):
    """The most that all runs on a data set may spend together."""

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
        with stored_json(path, LEDGER_VERSION, fix) as written:
            stored = upgrade_ledger(written)
            limit = None if stored["limit"] is None else Limit(**stored["limit"])
            runs = {run: PrivacyEvent(**spend) for run, spend in dict(stored["runs"]).items()}
            if not all(map(_is_sound, runs.values())) or (limit and not _is_sound_limit(limit)):
                raise ValueError
            if type(stored["without_dp"]) is not list:
                raise ValueError
            return cls(str(stored["unit"]), limit, runs, stored["without_dp"])

    def save(self, path: Path) -> None:
        content = {
            "version": LEDGER_VERSION,
            "unit": self.unit,
            "limit": self.limit and self.limit._asdict(),
            "runs": {run: spend._asdict() for run, spend in self.runs.items()},
            "without_dp": self.without_dp,
        }
        write_json(path, content)


def _is_sound(spend: PrivacyEvent) -> bool:
    noise, rate, steps = spend
    return 0 < noise < math.inf and 0 < rate <= 1 and type(steps) is int and steps >= 0


def _is_sound_limit(limit: Limit) -> bool:
    return 0 < limit.epsilon < math.inf and 0 < limit.delta < 1


def ledgers_root() -> Path:
    base = os.environ.get("SECFEDNER_LEDGERS")
    return Path(base or platformdirs.user_data_path("secfedner") / "ledgers").absolute()


def folder_for(dataset: str | None, run: str = "") -> Path:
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

    def limit(self) -> Limit | None:
        """The lowest, should the sites' differ."""
        return min(self.limits(), default=None)

    def without_dp(self) -> set[str]:
        return {run for ledger in self.by_site.values() for run in ledger.without_dp}

    def total(self, delta: float) -> float | None:
        """None is unbounded."""
        return None if self.without_dp() else epsilon_of(list(self.spends().values()), delta)

    def add_without_dp(self, run: str, sites: Sequence[str]) -> None:
        for site in sites:
            self.by_site.setdefault(site, Ledger("none", self.limit())).without_dp.append(run)
            self._save(site)

    def open_run(self, run: str, sites: Sequence[str], unit: str, start: PrivacyEvent) -> None:
        for site in sites:
            ledger = self.by_site.setdefault(site, Ledger(unit, self.limit()))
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
