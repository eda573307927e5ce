"""From the lines of pages to one text, in reading order.

The order in which a PDF draws its lines, or in which OCR finds them, already follows columns. But
a value may come long after its label, and a footer may stand in the middle of a name.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from secfedner.redact.containers.printed.reading import Reading
from secfedner.redact.containers.printed.symbols import UNKNOWN

# In a line, this stands before a word that may be misread. It is no character, so no text has it.
DOUBT = "\uffff"
# And this where struck text was left out.
STRUCK = "\ufffe"
# A wider gap than this many letter heights is between the cells of a table.
CELL_GAP = 1.5
_PARAGRAPH_GAP = 1.9
_MARGIN = 0.15
_SENTENCE_LINES = 8
# Placing a value takes time by the number of lines, and no real page has more.
_MOST_LINES = 2000
_RESULT = re.compile(r"[<>≤≥]? ?\d[\d.,/-]*(?: ?[^\s\d]\S{0,9})?(?<![.,])(?:\t.*)?|[☒☐]")
_ENDED = re.compile(r"(?:[^\W\d_]{3}|[\d)])[.!?]\Z")
# What is left of a name or a date whose end is struck out would not be found.
_STRUCK_END = re.compile(rf"(?<=[\w/-]){STRUCK}++(?!\w)")
_WORD = re.compile(r"\S+")


@dataclass(repr=False)
class Line:
    """A line of text. It is measured in heights of its page, from the top left corner."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_field: bool = False  # it was typed into a form, or onto the page
    rules: Sequence[float] = ()  # where a table's upright rules cross its row

    def is_level_with(self, other: "Line") -> bool:
        return abs(self.baseline - other.baseline) < 0.6 * max(self.size, other.size)


def tabs_between(right: float, left: float, rules: Sequence[float]) -> str:
    """One for each rule, so that an empty cell moves no dose into another column."""
    return "\t" * sum(right <= rule <= left for rule in rules)


def single_rules(places: Iterable[float], size: float) -> list[float]:
    """A rule may be double, or be drawn once for the cell on each side."""
    pairs = itertools.pairwise([-math.inf, *sorted(places)])
    return [place for before, place in pairs if place - before > size / 2]


def reading_of(pages: list[list[Line]], notices: Counter[str], *, is_ocr: bool) -> Reading:
    marked = "".join(_with_line_ends(_in_order([_with_values_placed(page) for page in pages])))
    return unmarked(marked, notices, is_ocr=is_ocr)


def unmarked(marked: str, notices: Counter[str], *, is_ocr: bool) -> Reading:
    """A word is misread if it has a `DOUBT`, or a character that is unknown."""
    marked = _STRUCK_END.sub(DOUBT, marked).replace(STRUCK, "")
    misread, marks = [], 0
    for word in _WORD.finditer(marked):
        start = word.start() - marks
        marks += word[0].count(DOUBT)
        if DOUBT in word[0] or UNKNOWN in word[0]:
            misread.append((start, word.end() - marks))
    return Reading(marked.replace(DOUBT, ""), misread, is_ocr, dict(notices))


def _with_values_placed(lines: list[Line]) -> list[Line]:
    """Forms and tables are often drawn with all labels first. A value goes beside its label."""
    if len(lines) > _MOST_LINES:
        return lines
    placed: list[list[Line]] = []  # each line, with the values that follow it
    for line in lines:
        before = (
            (cell, row)
            for row in placed
            for cell in row
            if cell.is_level_with(line) and cell.left < line.left
        )
        label, row = max(before, key=lambda pair: pair[0].left, default=(None, []))
        is_value = line.is_field or _RESULT.fullmatch(line.text.replace(DOUBT, ""))
        if label and (is_value or label.text.endswith(":") or row is placed[-1]):
            row.append(line)
            row.sort(key=lambda cell: cell.left)
        elif line.is_field:
            _place_field(line, placed)
        else:
            placed.append([line])
    return [replace(row[0], text=_joined(row)) for row in placed]


def _place_field(field: Line, placed: list[list[Line]]) -> None:
    """Before the label to its right, as a tick is; or else after the line above it."""
    level = next((row for row in placed if row[0].is_level_with(field)), None)
    if level:
        level.insert(0, field)
        return
    above = [at for at, row in enumerate(placed) if row[0].baseline < field.baseline]
    nearest = max(above, key=lambda at: placed[at][0].baseline, default=-1)
    placed.insert(nearest + 1, [field])


def _joined(row: list[Line]) -> str:
    text = row[0].text
    for before, cell in itertools.pairwise(row):
        tabs = tabs_between(before.right, cell.left, before.rules or cell.rules) or "\t"
        text += (" " if text.endswith(":") and tabs == "\t" else tabs) + cell.text
    return text


def _in_order(pages: list[list[Line]]) -> list[Line]:
    """Running headers and footers wait for the end of a sentence that crosses the page break."""
    counts = Counter(key for page in pages for key in set(map(_as_running, page)))
    ordered: list[Line] = []
    footers: list[Line] = []
    is_open = False
    for page in filter(None, pages):
        body, headers, own_footers = [], list[Line](), list[Line]()
        for line in page:
            key = _as_running(line)
            if key is None or counts[key] < 2:
                body.append(line)
            else:
                (headers if line.baseline < _MARGIN else own_footers).append(line)
        ends = (n for n, line in enumerate(body[:_SENTENCE_LINES], 1) if _ENDED.search(line.text))
        cut = next(ends, 1) if is_open else 0
        ordered += [*body[:cut], *footers, *headers, *body[cut:]]
        footers, is_open = own_footers, bool(body) and not _ENDED.search(body[-1].text)
    return ordered + footers


def _as_running(line: Line) -> tuple[str, int] | None:
    """What a header or a footer has in common with those of the other pages."""
    if _MARGIN < line.baseline < 1 - _MARGIN:
        return None
    return re.sub(rf"\d+|{DOUBT}", "", line.text), round(line.baseline * 20)


def _with_line_ends(lines: list[Line]) -> Iterator[str]:
    """One line end may be a wrap, over which a name is still found. Two end a paragraph."""
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        gap = following.baseline - line.baseline if following else 0
        yield line.text + ("\n\n" if gap > _PARAGRAPH_GAP * line.size else "\n")
