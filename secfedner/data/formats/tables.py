"""CSV with a row for each word, as spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Literal, NamedTuple

from secfedner.data.builder import DocumentBuilder
from secfedner.data.document import BARE, RARE_BARE, TAG_HEADINGS, Tokenised, is_tag_in_file
from secfedner.data.options import ReadOptions
from secfedner.data.text import BOM, LINE_CHARACTERS, lines
from secfedner.errors import InputError

_WORD_HEADINGS = ("word", "words", "token", "tokens", "form", "text")
_SENTENCE_HEADING = re.compile(r"sent(ence)?s?(id|idx|index|no|nr|num|number)?")
_DOCUMENT_HEADING = re.compile(r"doc(ument)?(id|idx|index|no|nr|num|number|name)?")
_QUOTED_CELL = re.compile(r'(?m)(^|\t)"[^\t\r\n]*"(\t|\r?$)')
_DELIMITERS = ",;\t|"
# A title or a `sep=` line may stand above the headings.
_HEADING_LINES = 30
_UNKNOWN_HEADINGS = "First rows that have no tag, and were taken as headings"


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
    is_by_position: bool = False


def table_by_headings(text: str, path: Path, options: ReadOptions) -> Table | None:
    tables = (_by_headings(cells, d, n + 1, options) for n, d, cells in top_rows(text, path))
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
        for number, delimiter, cells in top_rows(text, path)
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
    doubt = _UNKNOWN_HEADINGS if first != filled[0] else None
    return Table(
        delimiter,
        first,
        width,
        width - 2,
        width - 1,
        0 if width == 3 else None,
        doubt=doubt,
        is_by_position=True,
    )


def top_rows(text: str, path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each of the first lines' cells, by each delimiter that it holds."""
    for number, line in islice(lines(text, path), _HEADING_LINES):
        for delimiter in _DELIMITERS:
            if delimiter in line and len(line) < 10_000 and not line.startswith("# "):
                cells = next(csv.reader([line], delimiter=delimiter))
                yield number, delimiter, [cell.strip() for cell in cells]


def plain_heading(heading: object) -> str:
    return re.sub(r"[\W_]", "", str(heading).lower())


def _by_headings(cells: list[str], delimiter: str, line: int, options: ReadOptions) -> Table | None:
    headings = list(map(plain_heading, cells))

    def named(names: Sequence[object]) -> int | None:
        return next((headings.index(n) for n in map(plain_heading, names) if n in headings), None)

    def matching(pattern: re.Pattern[str]) -> int | None:
        """`sentence_id` goes before `sentence`, which may then hold the text."""
        found = [heading for heading in headings if pattern.fullmatch(heading)]
        return (
            headings.index(max(found, key=lambda h: h[-2:] not in ("ce", "nt"))) if found else None
        )

    word = named([options.text_field] if options.text_field else _WORD_HEADINGS)
    tag = named([options.tag_column] if options.tag_column else TAG_HEADINGS)
    if tag is None and str(options.tag_column) in map(str, range(1, len(cells) + 1)):
        tag = int(str(options.tag_column)) - 1
    sentence = matching(_SENTENCE_HEADING)
    subject = named([options.subject]) if options.subject else None
    if word is None or tag is None or any(map(is_tag_in_file, cells)):
        return None
    document = matching(_DOCUMENT_HEADING)
    return Table(delimiter, line, len(cells), word, tag, sentence, document, subject)


class _WordRow(NamedTuple):
    document: str
    subject: str
    sentence: str
    word: str
    tag: str
    line: int
    cells: Sequence[str] = ()


def read_table(
    text: str, path: Path, table: Table, builder: DocumentBuilder
) -> Iterator[Tokenised]:
    notices = builder.notices
    if table.doubt == _UNKNOWN_HEADINGS and not builder.has_first_rules:
        _require_words(text, path, table)
    _require_one_layout(text, path, table, builder)
    headings = _headings(text, path, table)
    if builder.options.tag_column is None:
        _require_one_tag_column(text, path, table, headings, builder)
    if builder.is_new_run:
        plain, field = list(map(plain_heading, headings)), builder.subjects.field
        is_there = field and plain_heading(field) in plain
        table = table._replace(subject=plain.index(plain_heading(field)) if is_there else None)
    parts = [
        [list(rows) for _, rows in groupby(part, lambda row: row.sentence)]
        for _, part in groupby(_rows(text, path, table, builder), lambda row: row[:2])
    ]
    if table.doubt:
        notices.add(table.doubt, path)
    if table.sentence is None and sum(map(len, parts)) == 1:
        notices.add("Tables with no sentence column or empty row, read as one sentence", path)
    # A document whose rows are apart, or are about several subjects, is read in pieces.
    pieces = Counter(sentences[0][0].document for sentences in parts)
    owners: dict[str, str] = {}
    for sentences in parts:
        first, places = sentences[0][0], [f"{path}, line {rows[0].line}" for rows in sentences]
        returns = len(sentences) - len({rows[0].sentence for rows in sentences})
        notices.add("Sentence ids that come back, and start a new sentence", places[0], returns)
        made = [
            builder.sentence([row.word for row in rows], [row.tag for row in rows], place)
            for rows, place in zip(sentences, places, strict=True)
        ]
        if first.document and owners.setdefault(first.document, first.subject) != first.subject:
            builder.refuse_if_new(
                places[0],
                "this document's id is another subject's too. Give each document an id of its own.",
            )
        is_whole = bool(first.document) and pieces[first.document] == 1
        what = "Pieces of documents whose rows are apart, or are about several subjects"
        notices.add(what, places[0], bool(first.document) and not is_whole)
        fields = {
            heading: cell
            for column, (heading, cell) in enumerate(zip(headings, first.cells, strict=False))
            if column not in (table.word, table.tag)
        }
        subject = builder.subjects.of_row(first.subject, fields, places[0])
        yield builder.from_sentences(made, subject, is_whole, places[0])


def _headings(text: str, path: Path, table: Table) -> list[str]:
    rows = top_rows(text, path)
    above = [cells for n, d, cells in rows if n < table.first_line and d == table.delimiter]
    return next(filter(any, reversed(above)), [])


def _require_one_tag_column(
    text: str, path: Path, table: Table, headings: list[str], builder: DocumentBuilder
) -> None:
    usual = set(map(plain_heading, TAG_HEADINGS))
    for column, heading in enumerate(headings[: table.width]):
        if column == table.tag or plain_heading(heading) not in usual:
            continue
        if any(is_tag_in_file(cells[column]) for _, cells in _records(text, path, table)):
            numbers = " and ".join(str(each + 1) for each in sorted((column, table.tag)))
            builder.refuse_if_new(path, f"columns {numbers} hold tags. Choose with --tag-column.")


def _require_one_layout(text: str, path: Path, table: Table, builder: DocumentBuilder) -> None:
    """Where rows were saved in two ways, some would decide how the others are read."""
    for line, delimiter, cells in top_rows(text, path):
        is_a_word = len(cells) == table.width and is_tag_in_file(cells[table.tag])
        if line < table.first_line and delimiter == table.delimiter and is_a_word:
            builder.refuse_if_new(
                f"{path}, line {line}",
                "this row has a tag, but stands above the headings. Put the headings first.",
            )
    quoted = _QUOTED_CELL.search(text) if _has_bare_quotes(text, table) else None
    if quoted:
        line = text.count("\n", 0, quoted.end()) + 1
        builder.refuse_if_new(
            f"{path}, line {line}",
            "a cell is in quotation marks, but elsewhere one such mark stands bare. Write the word "
            '" as """" throughout, as a spreadsheet does.',
        )


def _has_bare_quotes(text: str, table: Table) -> bool:
    """Scripts write tab-separated files with bare quotation marks, and spreadsheets do not."""
    return table.delimiter == "\t" and re.search(r'(?m)(^|\t)"(\t|\r?$)', text) is not None


def _require_words(text: str, path: Path, table: Table) -> None:
    """By position, the column before the tags is taken for the words, whatever it is called."""
    for line, delimiter, cells in top_rows(text, path):
        heading = plain_heading("".join(cells[table.word :][:1]))
        is_of_ids = _SENTENCE_HEADING.fullmatch(heading) or _DOCUMENT_HEADING.fullmatch(heading)
        if line < table.first_line and delimiter == table.delimiter and is_of_ids:
            raise InputError(
                f"{path}: there is no column of words, only one of sentences or documents. Add a "
                "column with the heading word, or name the words' heading with --text-field."
            )


def _rows(text: str, path: Path, table: Table, builder: DocumentBuilder) -> Iterator[_WordRow]:
    """An empty cell for the sentence or the document continues the one above."""
    above, repeats_subjects = _WordRow("", "", "", "", "", 0), False
    first_gap = None  # a sentence with no subject, below one that has
    bare = builder.bare_tags(cells[table.tag] for _, cells in _records(text, path, table))
    builder.count(BARE, path, bool(bare))
    for line, cells in _records(text, path, table):
        place = f"{path}, line {line}"
        if not any(cells):
            above = above._replace(sentence=str(line)) if table.sentence is None else above
            continue
        word, tag = cells[table.word], bare.get(cells[table.tag], cells[table.tag])
        if tag and not is_tag_in_file(tag):
            if plain_heading(tag) in map(plain_heading, TAG_HEADINGS):
                continue
            raise InputError(
                f"{place}: column {table.tag + 1} is not a tag. Write O, or B-, I-, E- or S- and "
                f"a label, such as B-PER, or name another --tag-column. {RARE_BARE}"
            )
        # The first row alone says where the columns are.
        if table.is_by_position and not tag and _is_shifted(cells):
            builder.refuse_if_new(
                place,
                "this row has other columns or separators than the first. Save all rows alike.",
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
            builder.refuse_if_new(
                first_gap,
                "the subject is empty, but other rows repeat theirs, so it is unclear whether it "
                "is the one above. Write the subject on every row.",
            )
        ids = document or above.document, subject, sentence or above.sentence
        above = _WordRow(*ids, word, tag or "O", line, cells)
        if word or tag:
            builder.count("Tags beside an empty word", place, not word)
            builder.count("Words with an empty tag, which were read as O", place, not tag)
            yield above


def _is_shifted(cells: list[str]) -> bool:
    """Whether a row with no tag in its place ends in one all the same."""
    return is_tag_in_file(re.split(f"[{_DELIMITERS} ]", " ".join(cells).strip())[-1])


def _records(text: str, path: Path, table: Table) -> Iterator[tuple[int, list[str]]]:
    is_bare = _has_bare_quotes(text, table)
    source = islice(io.StringIO(text.removeprefix(BOM), newline=""), table.first_line - 1, None)
    quoting: Literal[0, 3] = csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL
    reader = csv.reader(
        source, delimiter=table.delimiter, quoting=quoting, strict=True, skipinitialspace=True
    )
    line = table.first_line
    csv.field_size_limit(LINE_CHARACTERS)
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
        f"{path}, line {line}: a word has a line break, or quotation marks "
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
