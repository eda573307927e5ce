"""The report's charts: what they show, and their geometry. `templates/charts.html` draws them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from secfedner.plan.fields import PRIVACY_SETTINGS
from secfedner.report.peer import PLANTED
from secfedner.report.rows import Row, percent
from secfedner.runs.analysis import LabelCounts

Point = tuple[float, float]

WIDTH, HEIGHT = 520, 290
LEFT, RIGHT, TOP, BOTTOM = 58, WIDTH - 16, 12, HEIGHT - 44
_MOST_TICKS = 7
_MOST_SITE_TICKS = 4
_ALL_TYPES = "All types"


class Series(NamedTuple):
    """One line of a chart."""

    name: str
    points: Sequence[Point]
    style: int  # picks a colour and a marker
    is_level: bool = False  # a dashed line across the chart, at its one point's height
    is_interval: bool = False  # its points are a low end, an estimate and a high end

    @property
    def marked(self) -> Sequence[Point]:
        """The points that get a marker."""
        if self.is_level:
            return ()
        return self.points[1:2] if self.is_interval else self.points


class Axis(NamedTuple):
    """One side of a chart."""

    title: str
    ticks: Sequence[tuple[float, str]]  # a place on the page, and its text


@dataclass(frozen=True)
class Chart:
    """All that the template needs to draw one figure."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]  # with their points as places on the page


@dataclass(frozen=True)
class Scale:
    """Maps values from `low` to `high` onto the page."""

    low: float
    high: float
    ticks: Sequence[float]
    is_log: bool = False

    @classmethod
    def linear(cls, values: Sequence[float], least_step: float = 0.1) -> "Scale":
        rough = max((max(values) - min(values)) / (_MOST_TICKS - 1), least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        # A lone value goes at the top of the axis, since no score is above 100.
        last = max(math.ceil(max(values) / step), 1)
        first = min(math.floor(min(values) / step), last - 1)
        return cls(first * step, last * step, [step * index for index in range(first, last + 1)])

    @classmethod
    def logarithmic(cls, values: Sequence[float]) -> "Scale":
        first, last = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
        factors = (1, 2, 5) if last - first < 4 else (1,)
        ticks = [factor * 10.0**power for power in range(first - 1, last + 2) for factor in factors]
        low = max(tick for tick in ticks if tick < min(values))
        high = min(tick for tick in ticks if tick > max(values))
        return cls(low, high, [tick for tick in ticks if low <= tick <= high], is_log=True)

    def place(self, value: float, start: float, end: float) -> float:
        bend = math.log if self.is_log else float
        share = (bend(value) - bend(self.low)) / (bend(self.high) - bend(self.low))
        return round(start + share * (end - start), 1)

    def axis(self, title: str, start: float, end: float) -> Axis:
        return Axis(title, [(self.place(tick, start, end), f"{tick:,g}") for tick in self.ticks])


def line_chart(
    title: str, x_title: str, series: Sequence[Series], is_log: bool = False, reach: float = 0
) -> Chart:
    """F1, in percent, against something. A linear axis goes from 0 to at least `reach`."""
    xs = [x for line in series if not line.is_level for x, _ in line.points]
    across = Scale.logarithmic(xs) if is_log else Scale.linear([0, reach, *xs], 1)
    up = Scale.linear([y for line in series for _, y in line.points])
    placed = []
    for line in series:
        ends = [(x, line.points[0][1]) for x in (across.low, across.high)]
        points = [
            (across.place(x, LEFT, RIGHT), up.place(y, BOTTOM, TOP))
            for x, y in (ends if line.is_level else line.points)
        ]
        placed.append(line._replace(points=points))
    return Chart(title, across.axis(x_title, LEFT, RIGHT), up.axis("F1", BOTTOM, TOP), placed)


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


def by_peer(rows: Sequence[Row]) -> list[Chart]:
    """A chart for each kind of planted text, if it was measured. A row keeps its style."""
    charts = []
    for kind, what in PLANTED.items():
        series = []
        for style, row in enumerate(rows):
            if row.peer:
                low, high = row.peer[kind]["tpr_interval"]
                shares = low, row.peer[kind]["tpr"], high
                points = [(100 * share, 100 * row.mean("f1")) for share in shares]
                series.append(Series(row.name, points, style, is_interval=True))
        if series:
            x_title = "% found, at 1% false alarms"
            charts.append(line_chart(what.capitalize(), x_title, series, reach=100))
    return charts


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
            lines.append(TypeLine(label or _ALL_TYPES, row.name, style, texts, support, bar))
    return lines, Scale.linear([end for line in lines for end in line.bar] or [0, 100], 1)


class Bar(NamedTuple):
    """The count at one `number`. Its measures are percentages of its strip."""

    number: int
    entities: int
    x: float
    width: float
    height: float


class Strip(NamedTuple):
    """A small bar chart of one type's counts at 1, 2, 3 and so on, as high as its `tallest`."""

    tallest: int
    bars: Sequence[Bar]

    @classmethod
    def of(cls, counts: Sequence[int], is_log: bool = False) -> "Strip":
        bend = math.log1p if is_log else float
        pitch, tallest = 100 / len(counts), max(counts)
        bars = [
            Bar(
                number=number,
                entities=count,
                x=round(pitch * (number - 0.9), 2),
                width=round(0.8 * pitch, 2),
                height=round(100 * bend(count) / bend(tallest), 1),
            )
            for number, count in enumerate(counts, 1)
            if count
        ]
        return cls(tallest, bars)


class SplitChart(NamedTuple):
    """How the entities were split. Each type has a named row, since no colours tell 20 apart."""

    rows: Sequence[tuple[str, Sequence[Strip]]]  # mentions, unique entities and shared ones
    ticks: Sequence[tuple[float, int]]  # a percentage of a strip's width, and the number there


def split_chart(split: Mapping[str, LabelCounts]) -> SplitChart:
    """The first row adds up the types."""
    total = LabelCounts(
        mentions=_added([counts.mentions for counts in split.values()]),
        unique=_added([counts.unique for counts in split.values()]),
        shared_by=_added([counts.shared_by for counts in split.values()]),
    )
    rows = []
    for label, counts in [(_ALL_TYPES, total), *split.items()]:
        shared = Strip.of(counts.shared_by, is_log=True)
        rows.append((label, [Strip.of(counts.mentions), Strip.of(counts.unique), shared]))
    sites = len(total.mentions)
    step = math.ceil(sites / _MOST_SITE_TICKS)
    numbers = range(1, sites + 1, step)
    return SplitChart(rows, [(round(100 * (n - 0.5) / sites, 2), n) for n in numbers])


def _added(counts: Sequence[Sequence[int]]) -> list[int]:
    return [sum(column) for column in zip(*counts, strict=True)]


def by_split(rows: Sequence[Row]) -> dict[str, SplitChart]:
    """The chart of each distinct simulated split, by its description."""
    charts: dict[str, SplitChart] = {}
    if any(row.privacy for row in rows):
        return charts
    for run in (row.runs[0] for row in rows):
        plan, split = run.plan, run.analysis.split
        kind = f"{plan.split} split with seed {plan.seed}" if plan.split else "the demo corpus"
        name = f"{plan.clients} sites, {kind}" + (", dev set included" if plan.preset else "")
        if split and name not in charts:
            charts[name] = split_chart(split)
    return charts
