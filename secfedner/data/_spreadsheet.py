"""CSV with a row for each word, as spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Literal, NamedTuple

from secfedner.data._documents import Document
from secfedner.data._intake import Intake
from secfedner.data._schemes import TAG_HEADINGS, is_tag_in_file
from secfedner.data._table_layout import Table, plain_heading
from secfedner.data._text import BOM
from secfedner.errors import InputError


class _Row(NamedTuple):
    document: str
    subject: str
    sentence: str
    word: str
    tag: str
    line: int


def read_table(text: str, path: Path, table: Table, intake: Intake) -> Iterator[Document]:
    tally = intake.tally
    parts = [
        [list(rows) for _, rows in groupby(part, lambda row: row.sentence)]
        for _, part in groupby(_rows(text, path, table, intake), lambda row: row[:2])
    ]
    if table.doubt:
        tally.add(table.doubt, path)
    if table.sentence is None and sum(map(len, parts)) == 1:
        tally.add("Tables with no sentence column or empty row, read as one sentence", path)
    # A document whose rows are apart, or are about several subjects, is read in pieces.
    pieces = Counter(sentences[0][0].document for sentences in parts)
    for sentences in parts:
        first, places = sentences[0][0], [f"{path}, line {rows[0].line}" for rows in sentences]
        returns = len(sentences) - len({rows[0].sentence for rows in sentences})
        tally.add("Sentence ids that come back, and start a new sentence", places[0], returns)
        made = [
            intake.sentence([row.word for row in rows], [row.tag for row in rows], place)
            for rows, place in zip(sentences, places, strict=True)
        ]
        is_whole = bool(first.document) and pieces[first.document] == 1
        what = "Pieces of documents whose rows are apart, or are about several subjects"
        tally.add(what, places[0], bool(first.document) and not is_whole)
        subject = intake.subject_id(first.subject, places[0])
        yield intake.from_sentences(made, subject, is_whole, places[0])


def _rows(text: str, path: Path, table: Table, intake: Intake) -> Iterator[_Row]:
    """An empty cell for the sentence or the document continues the one above."""
    above, repeats_subjects = _Row("", "", "", "", "", 0), False
    for line, cells in _records(text, path, table):
        place = f"{path}, line {line}"
        if not any(cells):
            above = above._replace(sentence=str(line)) if table.sentence is None else above
            continue
        word, tag = cells[table.word], cells[table.tag]
        if tag and not is_tag_in_file(tag):
            if plain_heading(tag) in map(plain_heading, TAG_HEADINGS):
                continue
            raise InputError(
                f"{place}: column {table.tag + 1} is not a tag. Write O, or B-, I-, E- or S- and "
                "a label, such as B-PER, or name another --tag-column."
            )
        document, subject, sentence = (
            "" if column is None else cells[column]
            for column in (table.document, table.subject, table.sentence)
        )
        # Where a sheet writes each subject again and again, an empty cell is a missing id.
        repeats_subjects |= bool(subject) and subject == above.subject
        if not subject and document in ("", above.document):
            if sentence in ("", above.sentence):
                subject = above.subject
            elif above.subject and not repeats_subjects:
                intake.tally.add("Sentences with no subject, which took the one above", place)
                subject = above.subject
        ids = document or above.document, subject, sentence or above.sentence
        above = _Row(*ids, word, tag or "O", line)
        if word or tag:
            intake.tally.add("Tags beside an empty word", place, not word)
            intake.tally.add("Words with an empty tag, which were read as O", place, not tag)
            yield above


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
            cells = [cell.strip() for cell in cells]
            if table.first_line + reader.line_num > line + 1 and _holds_rows(cells, table):
                break
            if any(cells[table.width :]) or (any(cells) and len(cells) <= table.word):
                raise InputError(
                    f"{path}, line {line}: there are {len(cells)} cells, and not {table.width}. "
                    f"Put a word that holds {table.delimiter!r} in double quotes."
                )
            yield line, cells + [""] * (table.width - len(cells))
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


def _holds_rows(cells: list[str], table: Table) -> bool:
    """Two stray quotation marks would swallow the rows between them into one cell."""
    return any(
        column == table.word or any(map(is_tag_in_file, line.split(table.delimiter)[1:]))
        for column, cell in enumerate(cells)
        for line in re.split("[\r\n]+", cell)[1:]
    )
