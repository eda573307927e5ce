"""Finished runs as the rows of a table, also in JSON and CSV.

A row's runs differ in their seed alone. docs/formats.md describes the files.
"""

import csv
import io
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

from rich.filesize import decimal

from secfedner.plan.lineage import ancestors_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import Facts
from secfedner.privacy.accountant import statement
from secfedner.report import peer
from secfedner.report.peer import Peer
from secfedner.report.statements.limits import ALL_RUNS, ALONE
from secfedner.report.statements.verdict import Verdict, public_facts, verdict_on_plan
from secfedner.report.terminal import printable
from secfedner.runs.analysis import Analysis
from secfedner.runs.folder import RunFolder
from secfedner.runs.gains import Gain, load_gains
from secfedner.runs.result import Result, load_result

_HEADINGS = ("Run", "P", "R", "F1", "SD", "Seeds", "Time", "Sent", "Privacy")
_AFTER_F1 = _HEADINGS.index("F1") + 1
_VERSION = 1
_FIGURES = ("precision", "recall", "f1", "f1_sd", "seconds", "epochs", "bytes_sent", "protection")
_PRIVACY = ("epsilon", "delta", "unit")


@dataclass(frozen=True)
class Finished:
    """A finished run, as its folder has it."""

    plan: ResolvedPlan
    result: Result
    analysis: Analysis
    facts: Facts
    gains: Sequence[Gain] = ()
    peer: Peer | None = None  # if a comparison has measured it

    @classmethod
    def load(cls, folder: RunFolder) -> "Finished":
        result, analysis = load_result(folder.result_path), Analysis.load(folder.analysis_path)
        gains, _ = load_gains(folder.gains_path)
        return cls(ResolvedPlan.read(folder.plan_path), result, analysis, folder.facts(), gains)


@dataclass(frozen=True)
class Row:
    """`settings` tell it from the other rows. `alone` has a row for each site that trained so."""

    settings: Mapping[str, Any]
    runs: Sequence[Finished]
    site: str | None = None
    alone: Sequence["Row"] = ()
    site_name: str = ""  # `site` is its key in the plan

    @property
    def name(self) -> str:
        if self.site:
            return f"{printable(self.site_name or self.site)} alone"
        return self.name_without()

    @property
    def plan(self) -> ResolvedPlan:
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
    def peer(self) -> Peer | None:
        """What another site finds. Only the first seed is attacked."""
        return self.runs[0].peer

    @property
    def protection(self) -> str:
        plan, privacy = self.plan, self.privacy
        if self.site:
            return "nothing shared, no DP"
        sharing = (
            "pooled text" if plan.clients == 1 else "masked" if plan.secure_agg else "unmasked"
        )
        bound = statement(privacy["epsilon"], plan.delta, plan.dp_unit) if privacy else "no DP"
        if privacy and ancestors_of(plan, self.runs[0].facts.ancestors):
            bound += " in this run alone"
        return f"{sharing}, {bound}"

    def cells(self) -> list[str]:
        """One text for each of `_HEADINGS`."""
        scores = (self.mean("precision"), self.mean("recall"), self.mean("f1"), self.spread)
        return [
            self.name,
            *("" if score is None else percent(score) for score in scores),
            str(len(self.runs)),
            f"{self.mean('seconds'):,.0f} s",
            decimal(self.bytes_sent) if self.bytes_sent else "",
            self.protection,
        ]

    def verdict(self, has_total: bool = False) -> Verdict:
        """In a comparison, the data set's total when one run ended is soon out of date."""
        facts = public_facts(self.plan, self.runs[0].facts)
        return verdict_on_plan(self.plan, facts, self.privacy if has_total else None)

    def gain_from_joining(self) -> str:
        gains = [100 * (self.mean("f1") - site.mean("f1")) for site in self.alone]
        return (
            f"Joining ({self.name}) beats training alone for {sum(gain > 0 for gain in gains)} of "
            f"{len(gains)} sites. F1 changes by {min(gains):+.2f} to {max(gains):+.2f}. That is on "
            "one shared held-out set. A site's own notes may say much less: see --site-test."
        )


def with_sites(rows: Iterable[Row]) -> list[Row]:
    return [each for row in rows for each in (row, *row.alone)]


def score_table(rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
    """The headings, and the cells of each row `with_sites`."""
    every = with_sites(rows)
    headings, table = list(_HEADINGS), [row.cells() for row in every]
    if any(row.peer for row in every):
        headings[_AFTER_F1:_AFTER_F1] = peer.HEADINGS
        for row, cells in zip(every, table, strict=True):
            cells[_AFTER_F1:_AFTER_F1] = peer.cells(row.peer)
    return headings, table


def by_reason(not_run: Mapping[str, str]) -> dict[str, str]:
    """The same, with the names that share a reason joined into one."""
    names: dict[str, list[str]] = {}
    for name, reason in not_run.items():
        names.setdefault(reason, []).append(name)
    return {"; ".join(each): reason for reason, each in names.items()}


def verdicts(rows: Sequence[Row], has_totals: bool = False) -> dict[Verdict, list[str]]:
    """Each distinct verdict, the worst first, with the names of the rows that it is true of."""
    names: dict[Verdict, list[str]] = {}
    for row in with_sites(rows):
        names.setdefault(row.verdict(has_totals), []).append(row.name)
    return dict(sorted(names.items(), key=lambda item: item[0].rank))


def with_gains(rows: Sequence[Row]) -> list[tuple[str, Finished]]:
    """The runs that were scored at each site, with a name for each if there are several."""
    runs = [(row, run) for row in rows for run in row.runs if run.gains]
    if len(runs) == 1:
        return [("", run) for _, run in runs]
    return [(f"{row.name}, seed {run.plan.seed}", run) for row, run in runs]


def caveats(rows: Sequence[Row]) -> list[str]:
    """What a reader must know, and the table does not show."""
    runs = [run for row in with_sites(rows) for run in row.runs]
    peers = [row.peer for row in rows if row.peer]
    notes = peer.notes(peers, runs[0].result.synthetic) if peers else []
    if any(row.peer and row.plan.vocab == "census" for row in rows):
        notes.append(peer.CENSUS)
    if len(runs) > 1 and any(run.result.privacy for run in runs):
        notes.append(ALL_RUNS)
        if any(row.alone for row in rows):
            notes.append(ALONE)
    if len({run.plan.has_stand_ins for run in runs}) > 1:
        notes.append(
            "The runs without stand-ins were trained on the real names. They are for comparing: "
            "do not pass their models on."
        )
    if not any("min_documents" in row.settings for row in rows):
        notes += _other_thresholds([run.plan for run in runs])
    if len({row.plan.model == "linear" for row in rows}) > 1 and "model" not in rows[0].settings:
        notes.append(
            "These rows differ in their model too: with --epsilon, a hashed vocabulary gets the "
            "linear one by default. For one model throughout, add --model bilstm."
        )
    return notes + [
        f"The privacy budget ended {row.name}, seed {run.plan.seed}, after {run.result.rounds} of "
        f"its {run.plan.rounds} rounds."
        for row in rows
        for run in row.runs
        if run.result.rounds < run.plan.rounds
    ]


def _other_thresholds(plans: Sequence[ResolvedPlan]) -> list[str]:
    """For rows whose names do not show `min_documents`."""
    hashed = [plan for plan in plans if plan.least_documents and plan.vocab != "census"]
    on = {plan.min_documents for plan in hashed if plan.has_stand_ins}
    off = {plan.min_documents for plan in hashed if not plan.has_stand_ins}
    if len(on) > 1 or len(off) > 1:
        return [
            "These runs differ in --min-documents too. For like with like, give it in a new "
            "comparison."
        ]
    if on and off and on != off:
        return [f"--min-documents has its default: {min(on)} with stand-ins, {min(off)} without."]
    return []


def describe(settings: Mapping[str, Any]) -> str:
    """Settings as their flags would give them, such as `vocab=public epsilon=none`."""
    return " ".join(f"{name.replace('_', '-')}={spell(value)}" for name, value in settings.items())


def spell(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "on", False: "off"}[value]
    return printable(str(value).removesuffix(".0") if isinstance(value, float) else str(value))


def percent(fraction: float) -> str:
    return f"{100 * fraction:.2f}"


def as_json(
    rows: Sequence[Row], not_run: Mapping[str, str], notes: Sequence[str]
) -> dict[str, Any]:
    result = rows[0].runs[0].result
    return {
        "version": _VERSION,
        "scored_on": result.scored_on,
        "synthetic": result.synthetic,
        "rows": [_record(each, row) for row in rows for each in (row, *row.alone)],
        "not_run": [{"name": name, "reason": reason} for name, reason in not_run.items()],
        "notes": list(notes),
    }


def _record(row: Row, joined: Row) -> dict[str, Any]:
    privacy = row.privacy
    record = {
        "name": row.name,
        "settings": dict(row.settings),
        "alone": row.site,
        "beside": joined.name if row.site else None,
        **{name: row.mean(name) for name in ("precision", "recall", "f1", "seconds", "epochs")},
        "f1_sd": row.spread,
        "bytes_sent": row.bytes_sent,
        "protection": row.protection,
        "verdict": asdict(row.verdict()),
        "privacy": privacy and {name: privacy[name] for name in _PRIVACY},
        "runs": list(map(_run_record, row.runs)),
    }
    return record | {"peer": row.peer} if row.peer else record


def _run_record(run: Finished) -> dict[str, Any]:
    record = {"seed": run.plan.seed, "f1": run.result.f1, "folder": run.result.folder.name}
    if run.gains and not run.plan.epsilon:
        return record | {"gains": list(map(asdict, run.gains))}
    return record


def as_csv(comparison: Mapping[str, Any]) -> bytes:
    records = comparison["rows"]
    varied = list(dict.fromkeys(name for record in records for name in record["settings"]))
    text = io.StringIO()
    writer = csv.writer(text)
    spent = [f"privacy_{name}" for name in _PRIVACY]
    is_measured = any("peer" in record for record in records)
    found = list(product(peer.PLANTED, peer.FIGURES)) if is_measured else []
    attacks = [f"peer_{kind}_{name}" for kind, name in found]
    writer.writerow(["name", *varied, "alone", "beside", "seeds", *_FIGURES, *spent, *attacks])
    for record in records:
        settings, privacy = record["settings"], record["privacy"] or {}
        cells = [
            record["name"],
            *(spell(settings[name]) if name in settings else None for name in varied),
            record["alone"],
            record["beside"],
            len(record["runs"]),
            *(record[name] for name in _FIGURES),
            *(privacy.get(name) for name in _PRIVACY),
            *(record["peer"][kind][name] if "peer" in record else None for kind, name in found),
        ]
        writer.writerow(map(_never_a_formula, cells))
    # Without the byte-order mark, Excel misreads the ε.
    return text.getvalue().encode("utf-8-sig")


def _never_a_formula(cell: Any) -> Any:
    """A spreadsheet would run text that starts so, also after a `;` where that splits cells."""
    if not isinstance(cell, str):
        return cell
    return re.sub(r'(^|;)(?=[ "]*[=+@-])', r"\1'", cell)
