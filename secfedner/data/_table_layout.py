"""Find the delimiter and the columns of a CSV file."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from secfedner.data._reading import Reading
from secfedner.data._schemes import TAG_HEADINGS, is_tag_in_file
from secfedner.data._text import BOM, lines

_WORD_HEADINGS = ("word", "words", "token", "tokens", "form", "text")
_SENTENCE_HEADING = re.compile(r"sent(ence)?s?(id|idx|index|no|nr|num|number)?")
_DOCUMENT_HEADING = re.compile(r"doc(ument)?(id|idx|index|no|nr|num|number|name)?")
_DELIMITERS = ",;\t|"
# A title or a `sep=` line may stand above the headings.
_HEADING_LINES = 30


class Table(NamedTuple):
    """`first_line` is that of the first word. The rest but `delimiter` count columns."""

    delimiter: str
    first_line: int
    width: int
    word: int
    tag: int
    sentence: int | None
    document: int | None = None
    subject: int | None = None
    doubt: str | None = None  # to be counted in a warning


def table_by_headings(text: str, path: Path, reading: Reading) -> Table | None:
    tables = (_by_headings(cells, d, n + 1, reading) for n, d, cells in _top_rows(text, path))
    table = next(filter(None, tables), None)
    is_like_columns = table and table.delimiter == "\t" and table.sentence is None
    return None if is_like_columns and re.search(r"(?m)^(-DOCSTART-|# )", text) else table


def table_by_position(text: str, path: Path) -> Table | None:
    """Sentence, word and tag, or word and tag, under at most one row of unknown headings."""
    top = islice(lines(text, path), _HEADING_LINES)
    filled = [number for number, line in top if line.strip(_DELIMITERS + " ")]
    # With tabs and no quotation marks, it is a column file.
    delimiters = _DELIMITERS.replace("\t", "\t" * text.lstrip(BOM).startswith('"'))
    rows = [
        (number, (delimiter, len(cells)))
        for number, delimiter, cells in _top_rows(text, path)
        if delimiter in delimiters
        and len(cells) in (2, 3)
        and cells[-2]
        and is_tag_in_file(cells[-1])
    ]
    if not rows or rows[0][0] not in filled[:2]:
        return None
    first, (delimiter, width) = rows[0]
    if 2 * sum(shape == (delimiter, width) for _, shape in rows) <= len(
        filled[filled.index(first) :]
    ):
        return None
    doubt = (
        "First rows that have no tag, and were taken as headings" if first != filled[0] else None
    )
    return Table(
        delimiter, first, width, width - 2, width - 1, 0 if width == 3 else None, doubt=doubt
    )


def _top_rows(text: str, path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each of the first lines' cells, by each delimiter that it holds."""
    for number, line in islice(lines(text, path), _HEADING_LINES):
        for delimiter in _DELIMITERS:
            if delimiter in line and len(line) < 10_000 and not line.startswith("# "):
                cells = next(csv.reader([line], delimiter=delimiter))
                yield number, delimiter, [cell.strip() for cell in cells]


def plain_heading(heading: object) -> str:
    return re.sub(r"[\W_]", "", str(heading).lower())


def _by_headings(cells: list[str], delimiter: str, line: int, reading: Reading) -> Table | None:
    headings = list(map(plain_heading, cells))

    def named(names: Sequence[object]) -> int | None:
        return next((headings.index(n) for n in map(plain_heading, names) if n in headings), None)

    def matching(pattern: re.Pattern[str]) -> int | None:
        """`sentence_id` goes before `sentence`, which may then hold the text."""
        found = [heading for heading in headings if pattern.fullmatch(heading)]
        return (
            headings.index(max(found, key=lambda h: h[-2:] not in ("ce", "nt"))) if found else None
        )

    word = named([reading.text_field] if reading.text_field else _WORD_HEADINGS)
    tag = named([reading.tag_column] if reading.tag_column else TAG_HEADINGS)
    if tag is None and str(reading.tag_column) in map(str, range(1, len(cells) + 1)):
        tag = int(str(reading.tag_column)) - 1
    sentence, subject = (
        matching(_SENTENCE_HEADING),
        named([reading.subject] * bool(reading.subject)),
    )
    if word is None or tag is None or any(map(is_tag_in_file, cells)):
        return None
    doubt = None
    if not reading.tag_column and sum(h in map(plain_heading, TAG_HEADINGS) for h in headings) > 1:
        doubt = f"Tables with several tag headings, of which column {tag + 1} was read"
    document = matching(_DOCUMENT_HEADING)
    return Table(delimiter, line, len(cells), word, tag, sentence, document, subject, doubt)
