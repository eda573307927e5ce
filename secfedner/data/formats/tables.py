"""CSV with a row for each word, as spreadsheets save it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

from secfedner.data.builder import DocumentBuilder, Provenance
from secfedner.data.delimited import (
    DELIMITERS,
    HEADING_LINES,
    TableRow,
    column_of,
    lines_from,
    plain_heading,
    read_rows,
    top_rows,
)
from secfedner.data.document import Tokenised
from secfedner.data.id_fields import looks_like_an_id
from secfedner.data.options import ReadOptions
from secfedner.data.tags import BARE, RARE_BARE, TAG_HEADINGS, is_tag_in_file, several_tag_columns
from secfedner.data.text import BOM, lines
from secfedner.errors import InputError

_WORD_HEADINGS = ("word", "words", "token", "tokens", "form", "text")
_SENTENCE_HEADING = re.compile(r"sent(ence)?s?(id|idx|index|no|nr|num|number)?")
_DOCUMENT_HEADING = re.compile(r"doc(ument)?(id|idx|index|no|nr|num|number|name)?")
_QUOTED_CELL = re.compile(r'(?m)(^|\t)"[^\t\r\n]*"(\t|\r?$)')
_TAG_HEADINGS = set(map(plain_heading, TAG_HEADINGS))


class WordTable(NamedTuple):
    """A table's layout. `first_line` is that of the first word, and the rest count columns."""

    delimiter: str
    first_line: int
    width: int
    word: int
    tag: int
    sentence: int | None
    document: int | None = None
    subject: int | None = None
    is_by_position: bool = False


def table_by_headings(text: str, path: Path, options: ReadOptions) -> WordTable | None:
    table = next(filter(None, (_under(row, options) for row in top_rows(text, path))), None)
    is_like_columns = table and table.delimiter == "\t" and table.sentence is None
    return None if is_like_columns and re.search(r"(?m)^(-DOCSTART-|# )", text) else table


def table_by_position(text: str, path: Path) -> WordTable | None:
    """Sentence, word and tag, or word and tag, under at most one row of unknown headings."""
    filled = _filled_lines(text, path)
    # With tabs and no quotation marks, it is a column file.
    may_have_tabs = text.lstrip(BOM).startswith('"')
    rows = [
        row
        for row in top_rows(text, path)
        if (may_have_tabs or row.delimiter != "\t")
        and len(row.cells) in (2, 3)
        and row.cells[-2]
        and is_tag_in_file(row.cells[-1])
    ]
    if not rows or rows[0].line not in filled[:2]:
        return None
    first, delimiter, width = rows[0].line, rows[0].delimiter, len(rows[0].cells)
    alike = sum(row.delimiter == delimiter and len(row.cells) == width for row in rows)
    if 2 * alike <= len(filled) - filled.index(first):
        return None
    sentence = 0 if width == 3 else None
    return WordTable(
        delimiter,
        first,
        width,
        word=width - 2,
        tag=width - 1,
        sentence=sentence,
        is_by_position=True,
    )


def _filled_lines(text: str, path: Path) -> list[int]:
    top = islice(lines(text, path), HEADING_LINES)
    return [number for number, line in top if line.strip(DELIMITERS + " ")]


def _under(row: TableRow, options: ReadOptions) -> WordTable | None:
    """The table, if this row is its headings."""
    headings = list(map(plain_heading, row.cells))

    def matching(pattern: re.Pattern[str]) -> int | None:
        """`sentence_id` goes before `sentence`, which may then hold the text."""
        found = [heading for heading in headings if pattern.fullmatch(heading)]
        return column_of(headings, sorted(found, key=lambda name: name.endswith(("ce", "nt"))))

    word = column_of(headings, [options.text_field] if options.text_field else _WORD_HEADINGS)
    tag = column_of(headings, [options.tag_column] if options.tag_column else TAG_HEADINGS)
    if tag is None and str(options.tag_column) in map(str, range(1, len(headings) + 1)):
        tag = int(str(options.tag_column)) - 1
    if word is None or tag is None or any(map(is_tag_in_file, row.cells)):
        return None
    sentence, document = matching(_SENTENCE_HEADING), matching(_DOCUMENT_HEADING)
    return WordTable(row.delimiter, row.line + 1, len(headings), word, tag, sentence, document)


class _WordRow(NamedTuple):
    """A row, with the ids that it continues from the row above."""

    document: str = ""
    subject: str = ""
    sentence: str = ""
    word: str = ""
    tag: str = ""
    place: str = ""
    cells: Sequence[str] = ()


def read_table(
    text: str, path: Path, table: WordTable, builder: DocumentBuilder
) -> Iterator[Tokenised]:
    top = (row for row in top_rows(text, path) if row.line < table.first_line)
    above = [row for row in top if row.delimiter == table.delimiter]
    headings = next((row.cells for row in reversed(above) if any(row.cells)), [])
    has_unknown_headings = table.is_by_position and table.first_line > _filled_lines(text, path)[0]
    if has_unknown_headings:
        _require_words(above, path, table)
        builder.count("First rows that have no tag, and were taken as headings", path)
    _require_headings_first(above, path, table)
    records = list(_records(text, path, table))
    if builder.options.tag_column is None:
        _require_one_tag_column(records, headings, path, table)
    if builder.subjects.field:
        plain = list(map(plain_heading, headings))
        table = table._replace(subject=column_of(plain, [builder.subjects.field]))
    rows = _word_rows(records, path, table, builder)
    parts = [
        [list(own) for _, own in groupby(part, lambda row: row.sentence)]
        for _, part in groupby(rows, lambda row: (row.document, row.subject))
    ]
    if table.sentence is None and sum(map(len, parts)) == 1:
        builder.count("Tables with no sentence column or empty row, read as one sentence", path)
    ids = {
        column: heading
        for column, heading in enumerate(headings[: table.width])
        if looks_like_an_id(heading) and column not in (table.word, table.tag)
    }
    return _documents(parts, ids, builder)


def _documents(
    parts: list[list[list[_WordRow]]], ids: dict[int, str], builder: DocumentBuilder
) -> Iterator[Tokenised]:
    """Each part is the sentences of one document. `ids` has the columns that may name a patient."""
    # A document whose rows are apart is read in pieces.
    pieces = Counter(sentences[0][0].document for sentences in parts)
    owners: dict[str, str] = {}
    for sentences in parts:
        first, place = sentences[0][0], sentences[0][0].place
        returns = len(sentences) - len({rows[0].sentence for rows in sentences})
        builder.count("Sentence ids that come back, and start a new sentence", place, returns)
        made = [
            builder.sentence([row.word for row in rows], [row.tag for row in rows], rows[0].place)
            for rows in sentences
        ]
        if first.document and owners.setdefault(first.document, first.subject) != first.subject:
            raise InputError(
                f"{place}: this document's id is another subject's too. Give each document an id "
                "of its own."
            )
        is_whole = bool(first.document) and pieces[first.document] == 1
        what = "Pieces of documents whose rows are apart, or are about several subjects"
        builder.count(what, place, bool(first.document) and not is_whole)
        # All rows have one subject, but any of them may hold a patient's id.
        for row in chain.from_iterable(sentences) if ids else [first]:
            fields = {heading: row.cells[column] for column, heading in ids.items()}
            subject = builder.subjects.of_row(first.subject, fields, row.place)
        yield builder.from_sentences(
            made, Provenance(place, subject, first.document or None), is_whole
        )


def _require_one_tag_column(
    records: Sequence[TableRow], headings: list[str], path: Path, table: WordTable
) -> None:
    for column, heading in enumerate(headings[: table.width]):
        if column == table.tag or plain_heading(heading) not in _TAG_HEADINGS:
            continue
        if any(is_tag_in_file(row.cells[column]) for row in records):
            raise several_tag_columns(path, [column, table.tag])


def _require_headings_first(above: Sequence[TableRow], path: Path, table: WordTable) -> None:
    for row in above:
        if len(row.cells) == table.width and is_tag_in_file(row.cells[table.tag]):
            raise InputError(
                f"{path}, line {row.line}: this row has a tag, but stands above the headings. "
                "Put the headings first."
            )


def _require_words(above: Sequence[TableRow], path: Path, table: WordTable) -> None:
    """By position, the column before the tags is taken for the words, whatever it is called."""
    for row in above:
        heading = plain_heading(row.padded(table.width).cells[table.word])
        if _SENTENCE_HEADING.fullmatch(heading) or _DOCUMENT_HEADING.fullmatch(heading):
            raise InputError(
                f"{path}: there is no column of words, only one of sentences or documents. Add a "
                "column with the heading word, or name the words' heading with --text-field."
            )


def _word_rows(
    records: Sequence[TableRow], path: Path, table: WordTable, builder: DocumentBuilder
) -> Iterator[_WordRow]:
    """An empty cell for the sentence or the document continues the one above."""
    above, repeats_subjects = _WordRow(), False
    first_gap = None  # a sentence with no subject, below one that has
    bare = builder.bare_tags(row.cells[table.tag] for row in records)
    builder.count(BARE, path, bool(bare))
    for line, _, cells in records:
        place = f"{path}, line {line}"
        if not any(cells):
            above = above._replace(sentence=str(line)) if table.sentence is None else above
            continue
        word, tag = cells[table.word], bare.get(cells[table.tag], cells[table.tag])
        if tag and not is_tag_in_file(tag):
            if plain_heading(tag) in _TAG_HEADINGS:
                continue
            raise InputError(
                f"{place}: column {table.tag + 1} is not a tag. Write O, or B-, I-, E- or S- and "
                f"a label, such as B-PER, or name another --tag-column. {RARE_BARE}"
            )
        # The first row alone says where the columns are.
        if table.is_by_position and not tag and _is_shifted(cells):
            raise InputError(
                f"{place}: this row has other columns or separators than the first. Save all rows "
                "alike."
            )
        document, subject, sentence = (
            "" if column is None else cells[column]
            for column in (table.document, table.subject, table.sentence)
        )
        subject = builder.subjects.normalised(subject, place) or ""
        # Where a sheet writes each subject again and again, an empty cell is a missing id.
        repeats_subjects |= bool(subject) and subject == above.subject
        if not subject and document in ("", above.document):
            if sentence in ("", above.sentence):
                subject = above.subject
            elif above.subject:
                first_gap = first_gap or place
                if not repeats_subjects:
                    builder.count("Sentences with no subject, which took the one above", place)
                    subject = above.subject
        if first_gap and repeats_subjects:
            raise InputError(
                f"{first_gap}: the subject is empty, but other rows repeat theirs, so it is "
                "unclear whether it is the one above. Write the subject on every row."
            )
        document, sentence = document or above.document, sentence or above.sentence
        above = _WordRow(document, subject, sentence, word, tag or "O", place, cells)
        if word or tag:
            builder.count("Tags beside an empty word", place, not word)
            builder.count("Words with an empty tag, which were read as O", place, not tag)
            yield above


def _is_shifted(cells: list[str]) -> bool:
    """Whether a row with no tag in its place ends in one all the same."""
    return is_tag_in_file(re.split(f"[{DELIMITERS} ]", " ".join(cells).strip())[-1])


def _records(text: str, path: Path, table: WordTable) -> Iterator[TableRow]:
    """The rows from the first word's on, with their cells trimmed and none missing."""
    rows = read_rows(
        lines_from(text, table.first_line),
        table.delimiter,
        path,
        table.first_line,
        has_bare_quotes=table.delimiter == "\t" and _has_bare_quotes(text, path),
        skips_spaces=True,
    )
    for line, delimiter, written in rows:
        cells = [cell.strip() for cell in written]
        if re.search("[\r\n]", "".join(cells)) and _holds_rows(cells, table):
            raise InputError(
                f"{path}, line {line}: a word has a line break, or quotation marks do not pair "
                'up. Write the word " as """", as a spreadsheet does.'
            )
        if any(cells[table.width :]) or (any(cells) and len(cells) <= table.word):
            raise InputError(
                f"{path}, line {line}: there are {len(cells)} cells, and not {table.width}. "
                f"Put a word that holds {delimiter!r} in double quotes."
            )
        yield TableRow(line, delimiter, cells).padded(table.width)


def _has_bare_quotes(text: str, path: Path) -> bool:
    """Scripts write tab-separated files with bare quotation marks, and spreadsheets do not.

    Where rows were saved in both ways, some would decide how the others are read.
    """
    if not re.search(r'(?m)(^|\t)"(\t|\r?$)', text):
        return False
    if quoted := _QUOTED_CELL.search(text):
        line = text.count("\n", 0, quoted.end()) + 1
        raise InputError(
            f"{path}, line {line}: a cell is in quotation marks, but elsewhere one such mark "
            'stands bare. Write the word " as """" throughout, as a spreadsheet does.'
        )
    return True


def _holds_rows(cells: list[str], table: WordTable) -> bool:
    """Two stray quotation marks would swallow the rows between them into one cell."""
    return any(
        column == table.word or any(map(is_tag_in_file, line.split(table.delimiter)[1:]))
        for column, cell in enumerate(cells)
        for line in re.split("[\r\n]+", cell)[1:]
    )
