"""Text that stays text at a terminal, and progress on stderr: live bars there, lines elsewhere."""

import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import rich.progress
from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.segment import Segments
from rich.table import Table
from rich.text import Text

from secfedner._progress import Progress

_GAP, _LONGEST_WORD = 2, 36
_SECONDS_BETWEEN_LINES = 15
_WORTH_SHOWING, _SECONDS_OCCASIONAL = 1000, 5
# Larger totals are bytes, which read better as a percentage.
_LARGEST_COUNT = 100_000


def plain_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """A file's name may hold control codes, or bytes that are no text at all."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_table(
    console: Console,
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    texts: Collection[int] = (0,),
    has_total: bool = False,
) -> None:
    """A number never folds and is never cut: columns that do not fit go into a further table.

    The columns in `texts` wrap, between words.
    """
    least = [
        max(
            *(min(cell_len(word), _LONGEST_WORD) for word in ["", *heading.split()]),
            *(cell_len(part) for row in rows for part in _unbroken(row[at], at in texts)),
            1,
        )
        for at, heading in enumerate(headings)
    ]
    tables = [[0]]
    for at in range(1, len(headings)):
        is_full = sum(least[each] + _GAP for each in (*tables[-1], at)) > console.width + _GAP
        if is_full and len(tables[-1]) > 1:
            tables.append([0])
        tables[-1].append(at)
    for columns in tables:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        room = console.width + _GAP - sum(least[at] + _GAP for at in columns)
        for at in columns:
            whole = max(map(cell_len, (headings[at], *(row[at] for row in rows))))
            width = least[at] + max(min(whole - least[at], room), 0)
            room -= width - least[at]
            side: JustifyMethod = "left" if at in texts or not at else "right"
            table.add_column(Text(headings[at]), justify=side, width=width, overflow="fold")
        for row in rows:
            style = "bold" if has_total and row is rows[-1] else None
            table.add_row(*(Text(row[at]) for at in columns), style=style)
        options = console.options.update_width(console.width - min(room, 0))
        console.print(Segments(console.render(table, options)), crop=False)
        if columns is not tables[-1]:
            console.print()


def _unbroken(cell: str, is_text: bool) -> list[str]:
    return [word[:_LONGEST_WORD] for word in cell.split()] if is_text else [cell]


@contextmanager
def display(is_shown: bool = True) -> Iterator[Progress]:
    if not is_shown:
        yield Progress()
        return
    console = Console(stderr=True)
    if not console.is_interactive:
        yield _Lines()
        return
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TextColumn("{task.fields[detail]}", markup=False),
    )
    with rich.progress.Progress(*columns, console=console, redirect_stdout=False) as bars:
        yield _Bars(bars)


class _Clock:
    """Estimates the time left from the work that it has seen done."""

    def __init__(self) -> None:
        self._starts: dict[str, tuple[float, int]] = {}

    def describe(self, task: str, done: int, total: int, detail: str) -> tuple[str, str]:
        # The second report is the start, since set-up falls between the first two.
        now = time.monotonic()
        if task not in self._starts or self._starts[task][1] == done:
            self._starts[task] = now, done
        began, first = self._starts[task]
        if first < done < total:
            minutes, seconds = divmod(round((now - began) / (done - first) * (total - done)), 60)
            detail = f"{detail}  {minutes}:{seconds:02} left".strip()
        amount = f"{done}/{total}" if total <= _LARGEST_COUNT else f"{done * 100 // total}%"
        return f"{task} {amount}", detail


class _Lines(Progress):
    """Progress for a log: a line when something changes, and now and then."""

    def __init__(self) -> None:
        self._clock = _Clock()
        self._last: tuple[str, str] | None = None
        self._last_time = 0.0

    def notice(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.notice(f"Warning: {printable(message)}")

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        parts = self._clock.describe(task, done, total, detail)
        is_stale = time.monotonic() - self._last_time > _SECONDS_BETWEEN_LINES
        if (task, detail) != self._last or is_stale or done == total:
            self._last, self._last_time = (task, detail), time.monotonic()
            self.notice("  ".join(parts).strip())


class Occasional(_Lines):
    """For work that goes on between a command's own output, and is often over at once."""

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if total >= _WORTH_SHOWING and time.monotonic() - self._last_time > _SECONDS_OCCASIONAL:
            self._last_time = time.monotonic()
            self.notice(f"{task}: {done:,} of {total:,} {detail}.")


class _Bars(Progress):
    """Progress for a terminal: one live bar for each task."""

    def __init__(self, bars: rich.progress.Progress) -> None:
        self._clock = _Clock()
        self._bars = bars
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def notice(self, message: str) -> None:
        self._bars.console.print(Text(message))

    def warn(self, message: str) -> None:
        self._bars.console.print(Text(f"Warning: {printable(message)}", style="yellow"))

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        title, detail = self._clock.describe(task, done, total, detail)
        if task not in self._tasks:
            self._tasks[task] = self._bars.add_task(title, detail=detail)
        self._bars.update(
            self._tasks[task], description=title, completed=done, total=total, detail=detail
        )
