"""Finished runs, grouped into the rows of a table. A row's runs differ in their seed alone."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.filesize import decimal

from secfedner._privacy.accountant import statement
from secfedner._report.exposure import ALL_RUNS, ALONE
from secfedner._report.terminal import printable
from secfedner.federation._analysis import Analysis
from secfedner.federation._folder import RunFolder
from secfedner.federation._result import Result
from secfedner.plan import Plan

HEADINGS = ("Run", "P", "R", "F1", "SD", "Seeds", "Time", "Sent", "Privacy")


@dataclass(frozen=True)
class Finished:
    plan: Plan
    result: Result
    analysis: Analysis

    @classmethod
    def load(cls, folder: RunFolder) -> "Finished":
        result, analysis = Result._load(folder.result_path), Analysis.load(folder.analysis_path)
        return cls(Plan.load(folder.plan_path), result, analysis)


@dataclass(frozen=True)
class Row:
    """`settings` tell it from the other rows. `alone` has a row for each site that trained so."""

    settings: Mapping[str, Any]
    runs: Sequence[Finished]
    site: str | None = None
    alone: Sequence["Row"] = field(default=())

    @property
    def name(self) -> str:
        return f"{self.site} alone" if self.site else self.name_without()

    @property
    def plan(self) -> Plan:
        return self.runs[0].plan

    def name_without(self, *left_out: str) -> str:
        shown = {name: value for name, value in self.settings.items() if name not in left_out}
        return describe(shown) or ("centralised" if self.plan.clients == 1 else "federated")

    def mean(self, figure: str) -> float:
        return statistics.fmean(getattr(run.result, figure) or 0 for run in self.runs)

    @property
    def spread(self) -> float | None:
        """F1's sample standard deviation over the seeds."""
        scores = [run.result.f1 or 0 for run in self.runs]
        return statistics.stdev(scores) if len(scores) > 1 else None

    @property
    def bytes_sent(self) -> int:
        """One site has nobody to send to."""
        return round(self.mean("bytes_sent")) if self.plan.clients > 1 else 0

    @property
    def privacy(self) -> Mapping[str, Any] | None:
        """That of the run with the largest ε."""
        reports = [run.result.privacy for run in self.runs if run.result.privacy]
        return max(reports, key=lambda report: report["epsilon"], default=None)

    @property
    def protection(self) -> str:
        plan, privacy = self.plan, self.privacy
        if self.site:
            return "nothing shared, no DP"
        sharing = (
            "pooled text" if plan.clients == 1 else "masked" if plan.secure_agg else "unmasked"
        )
        bound = statement(privacy["epsilon"], plan.delta, plan.dp_unit) if privacy else "no DP"
        return f"{sharing}, {bound}"

    def cells(self) -> list[str]:
        """One text for each of `HEADINGS`."""
        scores = (self.mean("precision"), self.mean("recall"), self.mean("f1"), self.spread)
        return [
            self.name,
            *("" if score is None else percent(score) for score in scores),
            str(len(self.runs)),
            f"{self.mean('seconds'):,.0f} s",
            decimal(self.bytes_sent) if self.bytes_sent else "",
            self.protection,
        ]

    def verdict(self) -> str:
        """What joining did for the sites."""
        gains = [100 * (self.mean("f1") - site.mean("f1")) for site in self.alone]
        return (
            f"Joining ({self.name}) beats training alone for {sum(gain > 0 for gain in gains)} of "
            f"{len(gains)} sites. F1 changes by {min(gains):+.2f} to {max(gains):+.2f}."
        )


def with_sites(rows: Iterable[Row]) -> list[Row]:
    return [each for row in rows for each in (row, *row.alone)]


def caveats(rows: Sequence[Row]) -> list[str]:
    """What a reader must know, and the table does not show."""
    runs = [run for row in with_sites(rows) for run in row.runs]
    notes = []
    if len(runs) > 1 and any(run.result.privacy for run in runs):
        notes += [ALL_RUNS] + [ALONE] * any(row.alone for row in rows)
    return notes + [
        f"The privacy budget ended {row.name}, seed {run.plan.seed}, after {run.result.rounds} of "
        f"its {run.plan.rounds} rounds."
        for row in rows
        for run in row.runs
        if run.result.rounds < run.plan.rounds
    ]


def describe(settings: Mapping[str, Any]) -> str:
    """Settings as their flags would give them, such as `vocab=public epsilon=none`."""
    return " ".join(f"{name.replace('_', '-')}={spell(value)}" for name, value in settings.items())


def spell(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "on", False: "off"}[value]
    return printable(str(value).removesuffix(".0") if isinstance(value, float) else str(value))


def percent(fraction: float) -> str:
    return f"{100 * fraction:.2f}"
