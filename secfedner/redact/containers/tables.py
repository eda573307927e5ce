"""CSV and TSV, a row at a time. Kept fields stay as they were written."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from secfedner.data.delimited import DELIMITERS, HEADING_LINES, TableRow, read_rows, splits
from secfedner.data.text import BOM, Note, lines_with_ends
from secfedner.errors import InputError
from secfedner.redact.containers.columns import Columns, bare
from secfedner.redact.containers.plain import text_writer
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.spans import Record

# East Asian spreadsheets take the full-width signs too.
_FORMULA = re.compile(r"[\s\ufeff]*+[=@+\-\uff1d\uff20\uff0b\uff0d]")
# A number, or a grade such as "++" or "+/-", has nothing that could be run.
_HARMLESS = re.compile(r"\s*+(?:[+-][0-9.,]++(?:[eE][+-]?[0-9]++)?\s*+%?\s*+|[-+/\s]++)")
_GUARDED = "Cells that got a leading ' so that no spreadsheet runs them"
_NO_TITLE = re.compile(rf'(?i)"?(?:sep=)?[\s"{DELIMITERS}]*')


def walk_csv(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    encoding, pieces = note.open(options.encoding)
    lines = lines_with_ends(pieces, note.name)
    top = list(itertools.islice(lines, HEADING_LINES)) or [""]
    mark = BOM if top[0].startswith(BOM) else ""
    top[0] = top[0].removeprefix(BOM)
    header = _header(top, options)
    at, delimiter, names = header.line - 1, header.delimiter, header.cells
    Columns.require(names, options, note.name, may_be_text=True)
    columns, above = Columns(names, options, remarks), top[:at]
    # A spreadsheet may save columns that have neither a heading nor a value.
    remarks.unnamed |= dict.fromkeys(filter(bare, columns.unnamed.values()))
    if options.subject or options.known:
        above = [line for line in above if _NO_TITLE.fullmatch(line)]
        what = "Title lines that were removed, since --subject and --known cannot reach them"
        remarks.notices.add(what, note.name, at - len(above))
    title = Record(["".join(above)], note.name)
    if not all(map(_NO_TITLE.fullmatch, above)):
        yield title
    write = text_writer(out, encoding) if out else lambda _: None
    ending = top[at].removeprefix(top[at].rstrip("\r\n")) or "\n"
    quoting: Any = csv.QUOTE_ALL if top[at].count('"') >= 2 * len(names) else csv.QUOTE_MINIMAL

    def write_row(cells: Sequence[str], place: str) -> None:
        formulas = sum(map(_is_formula, cells))
        if formulas:
            remarks.notices.add(_GUARDED, place, formulas)
            cells = [f"'{cell}" if _is_formula(cell) else cell for cell in cells]
        line = io.StringIO()
        # The writer quotes a cell only for the line-end characters that it ends lines with.
        csv.writer(line, delimiter=delimiter, quoting=quoting).writerow(cells)
        write(line.getvalue().removesuffix("\r\n") + ending)

    def released(cells: Sequence[str]) -> list[str]:
        return [cell for index, cell in enumerate(cells) if index not in columns.dropped]

    write(mark)
    title_text = (title.redacted() if title.edits else title.texts)[0]
    title_rows = list(csv.reader(io.StringIO(title_text, newline=""), delimiter=delimiter))
    if any(_is_formula(cell) for cells in title_rows for cell in cells):
        for cells in title_rows:
            write_row(cells, note.name)
    else:
        write(title_text)
    write_row(released(names), f"{note.name}, line {header.line}")
    for read in read_rows(itertools.chain(top[at + 1 :], lines), delimiter, note.name, at + 2):
        place, row = f"{note.name}, line {read.line}", read.cells
        if any(cell.strip() for cell in row):
            if len(row) != len(names):
                raise InputError(
                    f"{place}: the header has {len(names)} fields, and this row has {len(row)}, so "
                    "text may be in the wrong column. Export it again, with quotes around text."
                )
            remarks.unnamed |= {n: None for i, n in columns.unnamed.items() if row[i].strip()}
            record = columns.record(row, place)
            yield record
            for index, new in columns.changes(row, record).items() if out else ():
                row[index] = new
        if out:
            write_row(released(row), place)
    write("")


def _is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _HARMLESS.fullmatch(cell)


def _header(top: list[str], options: Options) -> TableRow:
    """The first line that has a text field, or else the first with several names."""
    wanted = set(map(bare, options.text_fields))

    def has_text_field(row: TableRow) -> bool:
        return not wanted.isdisjoint(map(bare, row.cells))

    rows = [
        max(splits(line, number), key=lambda row: (has_text_field(row), len(row.cells)))
        for number, line in enumerate(top, start=1)
    ]
    wide = (
        row
        for row, line in zip(rows, top, strict=True)
        if sum(map(bool, row.cells)) > 1 and not line.lower().startswith("sep=")
    )
    return next(itertools.chain(filter(has_text_field, rows), wide, rows))
