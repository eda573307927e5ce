"""From the offsets that a tool wrote to entities: their unit, their edges and their overlaps."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

import regex

from secfedner.data._documents import Entity
from secfedner.data._tally import Tally
from secfedner.data._text import BOM
from secfedner.errors import InputError

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Cf}]")
_LAST_VISIBLE = regex.compile(_VISIBLE.pattern, regex.REVERSE)
# Tools rewrite the white space in the text that they quote, and some escape it.
_BLANKS = re.compile(r"\s+|\\[nrt]|\ufeff")


class Mark(NamedTuple):
    """An annotation as its file has it. Several ranges make a discontinuous one."""

    ranges: Sequence[tuple[int, int]]
    label: str
    surface: str | None
    place: str


def in_code_points(
    text: str, marks: Sequence[Mark], unit: str | None, tally: Tally
) -> Sequence[Mark]:
    """Without a `unit`, the surface text decides between code points and UTF-16 units."""
    astral = [match.start() + index for index, match in enumerate(_ASTRAL.finditer(text))]

    def from_utf16(offset: int) -> int:
        before = bisect_left(astral, offset)
        return -1 if before and astral[before - 1] == offset - 1 else offset - before

    converted = _shifted(marks, from_utf16) if astral else marks
    if unit == "utf-16":
        marks = converted
    elif unit is None and converted != marks:
        fits_as_is, fits_converted = (not misfit(text, each) for each in (marks, converted))
        if fits_converted and not fits_as_is:
            tally.add("Documents whose offsets were found to be in UTF-16 units", marks[0].place)
            marks = converted
        elif fits_converted:
            moved = [mark for mark, other in zip(marks, converted, strict=True) if mark != other]
            tally.add(
                "Entities after an emoji whose offsets were taken as code points (if the tool "
                "counts UTF-16 units, add --offsets utf-16)",
                moved[0].place,
                len(moved),
            )
    if wrong := misfit(text, marks):
        raise InputError(f"{wrong.place}: {_diagnosis(text, marks, wrong)}")
    return marks


def _shifted(marks: Sequence[Mark], shift: Callable[[int], int]) -> list[Mark]:
    return [m._replace(ranges=[(shift(a), shift(b)) for a, b in m.ranges]) for m in marks]


def misfit(text: str, marks: Sequence[Mark]) -> Mark | None:
    """The first mark that lies outside the text, or quotes other text than it points at."""
    for mark in marks:
        if not all(0 <= start <= end <= len(text) for start, end in mark.ranges):
            return mark
        if mark.surface is not None:
            found = " ".join(text[start:end] for start, end in mark.ranges)
            if found != mark.surface and _bare(found) != _bare(mark.surface):
                return mark
    return None


def _bare(text: str) -> str:
    return unicodedata.normalize("NFC", _BLANKS.sub("", text))


def _diagnosis(text: str, marks: Sequence[Mark], wrong: Mark) -> str:
    problem = "an entity's offsets do not fit the text."
    other_savings = {
        "no byte-order mark": text.removeprefix(BOM),
        "a byte-order mark": BOM + text,
        "LF line ends": text.replace("\r\n", "\n"),
        "LF line ends and no byte-order mark": text.removeprefix(BOM).replace("\r\n", "\n"),
        "CRLF line ends": text.replace("\n", "\r\n"),
        "composed accents (NFC)": unicodedata.normalize("NFC", text),
        "decomposed accents (NFD)": unicodedata.normalize("NFD", text),
    }
    for saving, other in other_savings.items():
        if wrong.surface is not None and not misfit(other, marks):
            return f"{problem} They would if it had {saving}. Save it that way."
    return f"{problem} Check that the text is unchanged since it was annotated, and --offsets."


def entities_of(text: str, marks: Sequence[Mark], tally: Tally) -> list[Entity]:
    """Trimmed, and in order. Of two that overlap the longer stays, or else the earlier."""
    candidates = [(entity, m.place) for m in marks for entity in _trimmed(text, m, tally)]
    candidates.sort(key=lambda pair: (pair[0][0] - pair[0][1], pair[0][0]))
    taken, kept = bytearray(len(text) if candidates else 0), dict[tuple[int, int], str]()
    for (start, end, label), place in candidates:
        if kept.get((start, end)) == label:
            tally.add("Entities that were marked twice, and count once", place)
        elif taken.find(1, start, end) >= 0:
            tally.add("Entities left out, since they overlap a longer or an earlier one", place)
        else:
            taken[start:end] = b"\1" * (end - start)
            kept[start, end] = label
    return [Entity(*edges, label, text[slice(*edges)]) for edges, label in sorted(kept.items())]


def _trimmed(text: str, mark: Mark, tally: Tally) -> list[tuple[int, int, str]]:
    parts: list[tuple[int, int]] = []
    for start, end in sorted(mark.ranges):
        # brat breaks an entity at each line end.
        if parts and not _VISIBLE.search(text, parts[-1][1], max(start, parts[-1][1])):
            parts[-1] = parts[-1][0], max(end, parts[-1][1])
        else:
            parts.append((start, end))
    if len(parts) > 1:
        tally.add("Discontinuous entities, of which each part became an entity", mark.place)
    elif len(mark.ranges) > 1:
        tally.add("Entities whose parts were joined across white space", mark.place)
    found = []
    for start, end in parts:
        first, last = _VISIBLE.search(text, start, end), _LAST_VISIBLE.search(text, start, end)
        if not first or not last:
            tally.add("Entities left out, since they hold only white space", mark.place)
            continue
        if (first.start(), last.end()) != (start, end):
            tally.add("Entities with white space at an edge, which was trimmed", mark.place)
        found.append((first.start(), last.end(), mark.label))
    return found
