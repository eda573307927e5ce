"""What the report's charts show, for the rows of a comparison or for one run."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from secfedner._config.defaults import PRIVACY_SETTINGS
from secfedner._report.charts import Chart, Point, Scale, Series, bar_chart, line_chart
from secfedner._report.rows import Row, percent


class TypeLine(NamedTuple):
    """One line of the table by type. `bar` is F1's low end, value and high end, from 0 to 100."""

    label: str
    run: str
    style: int
    scores: list[tuple[str, str]]  # precision, recall and F1, each with its interval
    support: int
    bar: tuple[float, ...]


def by_round(rows: Sequence[Row]) -> Chart | None:
    """Beside federated rows, a centralised one is a level line at its last score."""
    has_federated = any(row.plan.clients > 1 for row in rows)
    series = []
    for style, row in enumerate(rows):
        scores = defaultdict(list)
        for entry in (entry for run in row.runs for entry in run.result.history):
            scores[entry["round"]].append(100 * entry["f1"])
        points = [(number, statistics.fmean(each)) for number, each in sorted(scores.items())]
        if has_federated and row.plan.clients == 1:
            series.append(Series(f"centralised ({row.name})", points[-1:], style, is_level=True))
        else:
            series.append(Series(row.name, points, style))
    if not all(line.points for line in series):
        return None
    watched = {_watched(row) for row in rows}
    if len(watched) > 1:
        pairs = zip(series, rows, strict=True)
        series = [line._replace(name=f"{line.name}, on {_watched(row)}") for line, row in pairs]
    where = f"the {watched.pop()} set" if len(watched) == 1 else "held-out data"
    return line_chart(f"F1 on {where} against rounds", "Round", series)


def by_epsilon(rows: Sequence[Row]) -> Chart | None:
    """Across runs where they differ in ε. For one run, as it spent its ε."""
    if len(rows) == 1:
        history = rows[0].runs[0].result.history
        points = [
            (entry["epsilon"], 100 * entry["f1"]) for entry in history if entry.get("epsilon")
        ]
        title = f"F1 on the {_watched(rows[0])} set against the ε spent so far" if points else ""
        series = [Series(_with_unit(rows[0]), points, 0)] if points else []
    else:
        title, series = "F1 against ε", _epsilon_curves(rows)
    return line_chart(title, "ε (lower is more private)", series, is_log=True) if series else None


def _epsilon_curves(rows: Sequence[Row]) -> list[Series]:
    curves: dict[str, list[Point]] = defaultdict(list)
    for row in rows:
        if row.privacy and row.privacy["epsilon"]:
            curves[_with_unit(row)].append((row.privacy["epsilon"], 100 * row.mean("f1")))
    series = [Series(name, sorted(points), i) for i, (name, points) in enumerate(curves.items())]
    for row in (row for row in rows if curves and not row.privacy):
        name = f"{row.name_without('epsilon', *PRIVACY_SETTINGS)}, no DP"
        series.append(Series(name, [(0, 100 * row.mean("f1"))], len(series), is_level=True))
    return series


def _with_unit(row: Row) -> str:
    return f"{row.name_without('epsilon')} (δ = {row.plan.delta!r}, per {row.plan.dp_unit})"


def _watched(row: Row) -> str:
    return str(row.runs[0].result.history[0]["on"])


def by_type(rows: Sequence[Row]) -> tuple[list[TypeLine], Scale]:
    """From each row's first seed, since an interval is about one model."""
    lines = []
    firsts = [row.runs[0] for row in rows]
    for label in (None, *sorted({label for run in firsts for label in run.result.by_type})):
        for style, (row, run) in enumerate(zip(rows, firsts, strict=True)):
            each = run.result.by_type
            intervals = run.analysis.by_type.get(label) if label else run.analysis.overall
            scores = each.get(label) if label else run.result
            if scores is None or intervals is None:
                continue
            texts = [
                (percent(getattr(scores, name)), f"{100 * low:.1f} to {100 * high:.1f}")
                for name, (low, high) in vars(intervals).items()
            ]
            support = sum(each[name].support for name in ([label] if label else each))
            bar = tuple(100 * v for v in (intervals.f1[0], scores.f1 or 0, intervals.f1[1]))
            lines.append(TypeLine(label or "All types", row.name, style, texts, support, bar))
    return lines, Scale.linear([end for line in lines for end in line.bar] or [0, 100], 1)


def by_split(rows: Sequence[Row]) -> dict[str, list[Chart]]:
    """The charts of each distinct simulated split, by its description."""
    charts: dict[str, list[Chart]] = {}
    if any(row.privacy for row in rows):
        return charts
    for run in (row.runs[0] for row in rows):
        plan, split = run.plan, run.analysis.split
        kind = f"{plan.split} split with seed {plan.seed}" if plan.split else "the demo corpus"
        name = f"{plan.clients} sites, {kind}" + ", dev set included" * bool(plan.preset)
        if split and name not in charts:
            mentions = {label: counts.mentions for label, counts in split.items()}
            unique = {label: counts.unique for label, counts in split.items()}
            shared_by = {label: counts.shared_by for label, counts in split.items()}
            charts[name] = [
                bar_chart("Mentions of entities at each site", "Site", mentions),
                bar_chart("Distinct entities that no other site has", "Site", unique),
                bar_chart("How many sites share an entity", "Sites", shared_by, is_log=True),
            ]
    return charts
