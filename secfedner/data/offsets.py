"""The units that tools count offsets in, and the check that a file's offsets were read rightly."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import regex

from secfedner.data.alignment import Annotation, misfit
from secfedner.data.options import ReadWarnings
from secfedner.data.text import BOM
from secfedner.data.tokenise import words_in
from secfedner.errors import InputError

# Of units that read a file equally well, the first is offered.
_CAUSES = {
    "code-points": "they count code points",
    "utf-16": "they count UTF-16 units, in which an emoji is two",
    "graphemes": "they count graphemes, in which a CRLF line end or an accented letter is one",
    "lf": "they count a CRLF line end as one character",
    "crlf": "they count a line end as two characters, CRLF",
    "bytes": "they count UTF-8 bytes",
    "inclusive": "each end is inclusive: it points at the entity's last character",
}
# The stretches of text whose length in a unit is not their length in code points, and that length.
_IRREGULAR: dict[str, tuple[regex.Pattern[str], Callable[[str], int]]] = {
    "utf-16": (regex.compile("[\U00010000-\U0010ffff]"), lambda _: 2),
    "bytes": (regex.compile("[^\0-\x7f]"), lambda c: len(c.encode(errors="surrogatepass"))),
    "graphemes": (regex.compile(r"\X"), lambda _: 1),
    "lf": (regex.compile("\r\n"), lambda _: 1),
    "crlf": (regex.compile("(?<!\r)\n"), lambda _: 2),
}
_ADDRESS = re.compile(r"\s*(?:[a-z][a-z0-9+.-]{0,30}://|/data/(?:upload|local-files))\S+\s*")


def from_unit(text: str, unit: str) -> Callable[[int], int]:
    """Turns an offset into code points. One that points inside a character becomes -1."""
    starts, ends, shifts = list[int](), list[int](), [0]
    if unit in _IRREGULAR:
        pattern, length = _IRREGULAR[unit]
        for match in pattern.finditer(text):
            size = length(match[0])
            if size != len(match[0]):
                starts.append(match.start() + shifts[-1])
                ends.append(starts[-1] + size)
                shifts.append(shifts[-1] + size - len(match[0]))

    def convert(offset: int) -> int:
        passed = bisect_right(ends, offset)
        return offset - shifts[passed] if passed == bisect_left(starts, offset) else -1

    return convert


def _converted(text: str, annotations: Sequence[Annotation], unit: str) -> list[Annotation]:
    convert, more = from_unit(text if annotations else "", unit), unit == "inclusive"
    return [
        each._replace(ranges=[(convert(start), convert(end) + more) for start, end in each.ranges])
        for each in annotations
    ]


def in_code_points(
    text: str, annotations: Sequence[Annotation], unit: str | None, notices: ReadWarnings
) -> Sequence[Annotation]:
    """Without a `unit`, the surface text decides between code points and UTF-16 units."""
    converted = _converted(text, annotations, unit or "utf-16")
    if unit:
        annotations = converted
    elif converted != list(annotations):
        fits_as_is, fits_converted = (not misfit(text, each) for each in (annotations, converted))
        if fits_converted and not fits_as_is:
            notices.add(
                "Documents whose offsets were found to be in UTF-16 units", annotations[0].place
            )
            annotations = converted
        elif fits_converted:
            moved = [
                each for each, other in zip(annotations, converted, strict=True) if each != other
            ]
            notices.add(
                "Entities after an emoji whose offsets were taken as code points (if the tool "
                "counts UTF-16 units, add --offsets utf-16)",
                moved[0].place,
                len(moved),
            )
    wrong = misfit(text, annotations)
    if wrong:
        raise InputError(f"{wrong.place}: {_diagnosis(text, annotations, wrong)}")
    return annotations


def _diagnosis(text: str, annotations: Sequence[Annotation], wrong: Annotation) -> str:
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
        if wrong.surface is not None and not misfit(other, annotations):
            return f"{problem} They would if it had {saving}. Save it that way."
    return f"{problem} Check that the text is unchanged since it was annotated."


class _Marked(NamedTuple):
    """A text with its annotations, as the file gives them and as they were read."""

    file: Path | None
    text: str
    given: Sequence[Annotation]
    read: Sequence[Annotation]


class OffsetCheck:
    """Judges the offsets of a whole path, so that the flag which it offers reads all of it.

    An entity whose text the file quotes is known to be right. The others are judged by their edges.
    """

    def __init__(self, unit: str | None, notices: ReadWarnings) -> None:
        self.file: Path | None = None
        self._unit, self._notices = unit, notices
        self._texts: list[_Marked] = []
        self._misfit: tuple[Path | None, InputError] | None = None

    def fitted(self, text: str, given: Sequence[Annotation]) -> Sequence[Annotation] | None:
        """In code points. None once some offsets do not fit, which `conclude` will refuse."""
        read = given
        try:
            read = in_code_points(text, given, self._unit, self._notices)
        except InputError as error:
            self._misfit = self._misfit or (self.file, error)
        self._texts.append(_Marked(self.file, text, given, read))
        return None if self._misfit else read

    def conclude(self) -> None:
        texts, self._texts = self._texts, []
        files = [list(own) for _, own in groupby(texts, lambda each: each.file)]
        for own in files:
            if 2 * sum(bool(_ADDRESS.fullmatch(each.text)) for each in own) > len(own):
                raise InputError(
                    f"{own[0].file}: each text is a URL, and the offsets are for the file behind "
                    "it. Nothing is ever fetched. Put each file's text in place of its URL, or "
                    "name the field that has the text with --text-field."
                )
        if self._misfit:
            file, error = self._misfit
            own = [each for each in texts if each.file == file]
            unit = _best_unit(texts) or _best_unit(own)
            raise InputError(f"{error} {_hint(unit, file, texts)}" if unit else str(error))
        for own in [texts, *files] if len(files) > 1 else files:
            self._check_edges(own, texts)

    def _check_edges(self, own: Sequence[_Marked], texts: Sequence[_Marked]) -> None:
        read = [(each.text, annotation) for each in own for annotation in each.read]
        cuts = [_cuts_a_word(*each) for each in read]
        # One such entity may be a slip, or a part of a compound.
        if sum(cuts) < 2:
            return
        unit = _best_unit(own)
        if unit:
            # A wrong unit may move only the entities of a few texts.
            others = list(_under(own, unit))
            moved = [at for at, pair in enumerate(read) if pair != others[at]]
            wrong = sum(cuts[at] for at in moved)
            left = sum(_cuts_a_word(*others[at]) for at in moved)
            unit = unit if wrong > max(1, len(moved) / 2) and 4 * left <= wrong else None
        if not unit and sum(cuts) <= max(2, len(cuts) / 2):
            return
        place = read[cuts.index(True)][1].place
        if self._unit == "code-points" or (self._unit and not unit):
            self._notices.add("Files in which many entities begin or end inside a word", place)
            return
        hint = _hint(unit, own[0].file, texts) if unit else _NO_UNIT
        raise _looks_wrong(place, sum(cuts), len(cuts), hint)


_NO_UNIT = (
    "The likely cause is a text that was changed after it was annotated, or offsets that count "
    "words or count from 1. Export the text and its entities together again."
)


def words_cut(text: str, annotations: Sequence[Annotation]) -> int:
    return sum(_cuts_a_word(text, each) for each in annotations)


def require_whole_words(text: str, annotations: Sequence[Annotation], unit: str | None) -> None:
    """For a format that fixes its unit, so that only a changed text can move its entities."""
    cuts = words_cut(text, annotations)
    if cuts > max(1, len(annotations) / 2) and unit != "code-points":
        raise _looks_wrong(annotations[0].place, cuts, len(annotations), _NO_UNIT)


def _looks_wrong(place: str, cuts: int, entities: int, hint: str) -> InputError:
    return InputError(
        f"{place}: the offsets look wrong, since {cuts:,} of {entities:,} entities begin or end "
        f"inside a word. {hint} If parts of words were marked on purpose, add --offsets "
        "code-points."
    )


def _under(texts: Sequence[_Marked], unit: str) -> Iterator[tuple[str, Annotation]]:
    return ((each.text, own) for each in texts for own in _converted(each.text, each.given, unit))


def _cuts_under(texts: Sequence[_Marked], unit: str) -> float:
    """The share of entities that cut a word. It is 1 if any does not fit its text."""
    read = list(_under(texts, unit))
    if any(misfit(text, [annotation]) for text, annotation in read):
        return 1
    return sum(_cuts_a_word(*each) for each in read) / max(len(read), 1)


def _best_unit(texts: Sequence[_Marked]) -> str | None:
    shares = {unit: _cuts_under(texts, unit) for unit in _CAUSES}
    best = min(shares, key=shares.__getitem__)
    return best if shares[best] < 0.5 else None


def _hint(unit: str, file: Path | None, texts: Sequence[_Marked]) -> str:
    cause = f"The likely cause is that {_CAUSES[unit]}."
    if _best_unit(texts) == unit:
        return f"{cause} Add --offsets {unit} to read them."
    return (
        f"{cause} The other files count differently, so replace {file} with what `secfedner data "
        f"convert --to jsonl --offsets {unit}` makes of it."
    )


def _cuts_a_word(text: str, annotation: Annotation) -> bool:
    """By the finest tokeniser, for which a script without spaces has no inside of a word."""
    return annotation.surface is None and any(
        0 < edge < len(text) and (edge - 1, edge + 1) in words_in(text, edge - 1, edge + 1, "fine")
        for edges in annotation.ranges
        for edge in edges
    )
