"""CSV with a row for each word, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Literal, NamedTuple

from secfedner.data._documents import Document
from secfedner.data._intake import Intake
from secfedner.data._reading import Reading
from secfedner.data._schemes import TAG_HEADINGS, is_tag_in_file
from secfedner.data._text import BOM, lines
from secfedner.errors import InputError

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


class _Row(NamedTuple):
    """`document` and `sentence` count up from row to row."""

    document: int
    sentence: int
    subject: str | None
    word: str
    tag: str
    line: int


def table_by_headings(text: str, path: Path, reading: Reading) -> Table | None:
    tables = (_by_headings(cells, d, n + 1, reading) for n, d, cells in _top_rows(text, path))
    return next(filter(None, tables), None)


def table_by_position(text: str, path: Path) -> Table | None:
    """Sentence, word and tag, or word and tag, under at most one row of unknown headings."""
    filled = (number for number, line in lines(text, path) if line.strip(_DELIMITERS + " "))
    first_two = list(islice(filled, 2))
    for number, delimiter, cells in _top_rows(text, path):
        # With tabs and no quotation marks, it is a column file.
        may_be_table = delimiter != "\t" or text.lstrip(BOM).startswith('"')
        is_a_row = (width := len(cells)) in (2, 3) and cells[-2] and is_tag_in_file(cells[-1])
        if number in first_two and may_be_table and is_a_row:
            return Table(delimiter, number, width, width - 2, width - 1, 0 if width == 3 else None)
    return None


def _top_rows(text: str, path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each of the first lines' cells, by each delimiter that it holds."""
    for number, line in islice(lines(text, path), _HEADING_LINES):
        for delimiter in _DELIMITERS:
            if delimiter in line and len(line) < 10_000 and not line.startswith("# "):
                cells = next(csv.reader([line], delimiter=delimiter))
                yield number, delimiter, [cell.strip() for cell in cells]


def _plain(heading: object) -> str:
    return re.sub(r"[\W_]", "", str(heading).lower())


def _by_headings(cells: list[str], delimiter: str, line: int, reading: Reading) -> Table | None:
    headings = list(map(_plain, cells))

    def named(names: Sequence[object]) -> int | None:
        return next((headings.index(n) for n in map(_plain, names) if n in headings), None)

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
    # With tabs and no sentence column, it is a column file.
    if word is None or tag is None or (sentence is None and delimiter == "\t"):
        return None
    if any(map(is_tag_in_file, cells)):
        return None
    document = matching(_DOCUMENT_HEADING)
    return Table(delimiter, line, len(cells), word, tag, sentence, document, subject)


def read_table(text: str, path: Path, table: Table, intake: Intake) -> Iterator[Document]:
    for _, grouped in groupby(_rows(text, path, table, intake), lambda row: row.document):
        sentences = [list(rows) for _, rows in groupby(grouped, lambda row: row.sentence)]
        places = [f"{path}, line {rows[0].line}" for rows in sentences]
        made = [
            intake.sentence([row.word for row in rows], [row.tag for row in rows], place)
            for rows, place in zip(sentences, places, strict=True)
        ]
        is_delimited = table.document is not None
        yield intake.from_sentences(made, sentences[0][0].subject, is_delimited, places[0])


def _rows(text: str, path: Path, table: Table, intake: Intake) -> Iterator[_Row]:
    """An empty cell for the sentence, the document or the subject continues the one above."""
    document = sentence = 0
    document_id = sentence_id = subject = ""
    for line, cells in _records(text, path, table):
        place = f"{path}, line {line}"
        if any(cells[table.width :]) or (any(cells) and len(cells) <= table.word):
            raise InputError(
                f"{place}: there are {len(cells)} cells, and not {table.width}. Put a word that "
                f"holds {table.delimiter!r} in double quotes."
            )
        if not any(cells):
            sentence += table.sentence is None
            continue
        cells += [""] * (table.width - len(cells))
        new_document, new_sentence, new_subject = (
            "" if column is None else cells[column]
            for column in (table.document, table.sentence, table.subject)
        )
        if new_document not in ("", document_id) or new_subject not in ("", subject):
            document, document_id, subject = document + 1, new_document or document_id, new_subject
        if new_sentence not in ("", sentence_id):
            sentence, sentence_id = sentence + 1, new_sentence
        word, tag = cells[table.word], cells[table.tag]
        if not tag and not word:
            continue
        intake.tally.add("Tags beside an empty word", place, not word)
        if not tag:
            intake.tally.add("Words with an empty tag, which were read as O", place)
        elif not is_tag_in_file(tag):
            if _plain(tag) in map(_plain, TAG_HEADINGS):
                continue
            raise InputError(
                f"{place}: column {table.tag + 1} is not a tag. Write O, or B-, I-, E- or S- and "
                "a label, such as B-PER, or name another --tag-column."
            )
        yield _Row(document, sentence, intake.subject_id(subject, place), word, tag or "O", line)


def _records(text: str, path: Path, table: Table) -> Iterator[tuple[int, list[str]]]:
    # Scripts write tab-separated files with bare quotation marks, and spreadsheets do not.
    is_bare = table.delimiter == "\t" and re.search(r'(?m)(^|\t)"(\t|\r?$)', text)
    source = islice(io.StringIO(text.removeprefix(BOM), newline=""), table.first_line - 1, None)
    quoting: Literal[0, 3] = csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL
    reader = csv.reader(
        source, delimiter=table.delimiter, quoting=quoting, strict=True, skipinitialspace=True
    )
    line = table.first_line
    try:
        for cells in reader:
            # Two stray quotation marks would swallow the rows between them.
            if len(cells) > table.word and re.search("[\r\n]", cells[table.word].strip()):
                break
            yield line, [cell.strip() for cell in cells]
            line = table.first_line + reader.line_num
        else:
            return
    except csv.Error:
        pass
    raise InputError(
        f"{path}, line {line}: a word is too long or has a line break, or quotation marks "
        "do not pair up. "
        'Write the word " as """", as a spreadsheet does.'
    )
