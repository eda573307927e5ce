"""CSV, TSV and JSON Lines, a row at a time. Kept fields stay as they were written."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from secfedner.data.delimited import DELIMITERS, HEADING_LINES, TableRow, read_rows, splits
from secfedner.data.nesting import load_json
from secfedner.data.text import BOM, Note, lines_with_ends
from secfedner.errors import InputError
from secfedner.redact.containers.columns import Columns, bare
from secfedner.redact.containers.plain import text_writer
from secfedner.redact.containers.walk import Options, Remarks, UsageError
from secfedner.redact.spans import Record

# East Asian spreadsheets take the full-width signs too.
_FORMULA = re.compile(r"[\s\ufeff]*+[=@+\-\uff1d\uff20\uff0b\uff0d]")
# A number, or a grade such as "++" or "+/-", has nothing that could be run.
_HARMLESS = re.compile(r"\s*+(?:[+-][0-9.,]++(?:[eE][+-]?[0-9]++)?\s*+%?\s*+|[-+/\s]++)")
_GUARDED = "Cells that got a leading ' so that no spreadsheet runs them"
# JSON can spell half of a character, which no encoding can write.
_HALF = re.compile("[\ud800-\udfff]")
_MARK = re.compile(r"\s*[{:,]\s*")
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


class _Member(NamedTuple):
    """A key of a JSON object and its value. How both were written is kept, so that 1.10 stays."""

    name: str
    value: Any
    written_name: str  # with its colon
    written_value: str


def walk_jsonl(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    encoding, pieces = note.open(options.encoding)
    write = text_writer(out, encoding) if out else lambda _: None
    seen: dict[str, None] = {}
    before: list[str] | None = None
    first_without_text = None
    for number, line in enumerate(lines_with_ends(pieces, note.name), start=1):
        place, body = f"{note.name}, line {number}", line.lstrip(f"{BOM} \t").rstrip()
        if not body:
            write(line)
            continue
        members = list(_members(body, place))
        names, row = [each.name for each in members], [each.value for each in members]
        if names != before:
            before, columns = names, Columns(names, options, remarks)
            seen |= dict.fromkeys(names)
            remarks.unnamed |= dict.fromkeys(columns.unnamed.values())
        if not options.text_fields:
            Columns.require(names, options, note.name)
        for at in columns.kept:
            if isinstance(row[at], dict | list):
                # All that is written is checked, and a dict would lose a key that is given twice.
                row[at] = json.loads(
                    members[at].written_value, strict=False, object_pairs_hook=list
                )
        if not columns.texts:
            first_without_text = first_without_text or place
        record = columns.record(row, place)
        yield record
        if out:
            written = [each.written_value for each in members]
            for at, new in columns.changes(row, record).items():
                is_escaped = body.isascii() or "utf" not in encoding or _HALF.search(new)
                written[at] = json.dumps(new, ensure_ascii=bool(is_escaped))
            kept = (
                each.written_name + written[at]
                for at, each in enumerate(members)
                if at not in columns.dropped
            )
            write(line.replace(body, f"{{{', '.join(kept)}}}", 1))
    if seen:
        Columns.require(list(seen), options, note.name)
    if first_without_text:
        raise UsageError(
            f"{first_without_text}: this row has no key that --text-field names. If its text is "
            "under another key, give that to --text-field too. If it has none, set the key to null."
        )
    write("")


def _members(line: str, place: str) -> Iterator[_Member]:
    decoder = json.JSONDecoder(strict=False)
    try:
        if not isinstance(load_json(line, place), dict):
            raise ValueError
    except ValueError:
        raise InputError(
            f"{place}: this is not one JSON object. Save the table with an object on each line."
        ) from None

    def after_mark(at: int) -> int:
        mark = _MARK.match(line, at)
        return mark.end() if mark else len(line)

    at = after_mark(0)
    while line[at : at + 1] == '"':
        name, end = decoder.raw_decode(line, at)
        start = after_mark(end)
        value, after = decoder.raw_decode(line, start)
        yield _Member(name, value, line[at:start], line[start:after])
        at = after_mark(after)
