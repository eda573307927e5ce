"""The geometry of the report's charts. `templates/charts.html` draws it as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

Point = tuple[float, float]

WIDTH, HEIGHT = 520, 290
LEFT, RIGHT, TOP, BOTTOM = 58, WIDTH - 16, 12, HEIGHT - 44
_MOST_TICKS = 7


class Series(NamedTuple):
    name: str
    points: Sequence[Point]
    style: int  # picks a colour and a marker
    is_level: bool = False  # a dashed line across the chart, at its one point's height


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    style: int
    title: str


class Axis(NamedTuple):
    title: str
    ticks: Sequence[tuple[float, str]]  # a place on the page, and its text


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]  # with their points as places on the page
    bars: Sequence[Bar] = ()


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
        first = math.floor(min(values) / step)
        last = max(math.ceil(max(values) / step), first + 1)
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


def line_chart(title: str, x_title: str, series: Sequence[Series], is_log: bool = False) -> Chart:
    """F1, in percent, against something."""
    xs = [x for line in series if not line.is_level for x, _ in line.points]
    across = Scale.logarithmic(xs) if is_log else Scale.linear([0, *xs], 1)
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


def bar_chart(
    title: str, x_title: str, counts: Mapping[str, Sequence[int]], is_log: bool = False
) -> Chart:
    """Counts at 1, 2, 3 and so on. Labels are stacked, or side by side where they cannot be."""
    columns = list(zip(*counts.values(), strict=True))
    tallest = max(max(map(max if is_log else sum, columns)), 1)
    up = Scale.logarithmic([1, tallest]) if is_log else Scale.linear([0, tallest], 1)
    pitch, bars = (RIGHT - LEFT) / len(columns), []
    width = 0.8 * pitch / (len(counts) if is_log else 1)
    for index, column in enumerate(columns):
        below = 0
        for style, (label, count) in enumerate(zip(counts, column, strict=True)):
            if count:
                x = LEFT + pitch * (index + 0.1) + width * style * is_log
                foot, top = (up.place(v, BOTTOM, TOP) for v in (below or up.low, below + count))
                box = (round(value, 2) for value in (x, top, width, foot - top))
                bars.append(Bar._make((*box, style, f"{label}, {index + 1}: {count:,}")))
                below += 0 if is_log else count
    numbers = range(1, len(columns) + 1, math.ceil(len(columns) / 16))
    across = Axis(x_title, [(round(LEFT + pitch * (n - 0.5), 1), str(n)) for n in numbers])
    ticks = [tick for tick in up.ticks if tick >= 1 or not is_log]
    y = Scale(up.low, up.high, ticks, is_log).axis("Entities", BOTTOM, TOP)
    return Chart(title, across, y, [Series(name, (), i) for i, name in enumerate(counts)], bars)
