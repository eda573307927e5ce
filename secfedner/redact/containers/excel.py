"""An Excel workbook, sheet by sheet, under the rules for tables. It needs the `excel` extra.

A new workbook is made of the values that a reader sees, so nothing else of the old one survives.
"""

import datetime
import itertools
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import IO, Any, BinaryIO, NamedTuple

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles import Font
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.datetime import from_excel
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, INLINE_STRING, WorkSheetParser
from openpyxl.worksheet.worksheet import Worksheet
from openpyxl.xml.constants import SHARED_STRINGS, XLSM
from openpyxl.xml.functions import iterparse

from secfedner._environment import require_extra
from secfedner.data.builder import through_a_library
from secfedner.data.delimited import HEADING_LINES
from secfedner.data.subjects import spelt
from secfedner.data.text import Note
from secfedner.errors import InputError
from secfedner.redact.containers.columns import Columns, bare, named_columns
from secfedner.redact.containers.walk import Options, Remarks, UsageError
from secfedner.redact.spans import Record
from secfedner.redact.word_lists import word_list

WORKBOOK_BYTES = 500_000_000  # unpacked, and again as characters, since cells share their texts
MOST_ELEMENTS = 6_000_000
MOST_CELLS = 2_000_000
MOST_SHEETS = 1000
_CELL_CHARACTERS = 32_767  # Excel's own limit
_PIECE_BYTES = 1 << 20
_LOCKED = b"\xd0\xcf\x11\xe0"  # how both an encrypted workbook and an .xls begin
_TRUE = ("1", "true")
_ORDINARY_PART = re.compile(
    r"(?i).*(?:/|\.rels|\]\.xml|/(?:workbook|sheet\d*|styles|sharedStrings|theme\d*)\.xml)"
)
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
# In a number's format: what has no words in it, and what is left then.
_FORMAT_CODE = re.compile(r'General|(?<=[0#])E[+-]|\[(?:Red|Blue|Green)\]|[_*].|\\|"')
_FORMAT_WORD = re.compile(r"[^0#?.,;%/()@$€£+\-\s]+")

_HIDDEN_SHEETS = "Hidden sheets that were left out"
_OTHER_SHEETS = "Sheets that were left out, since they have no --text-field or --subject column"
_HIDDEN_ROWS = "Hidden or filtered rows that were left out"
_HIDDEN_COLUMNS = "Hidden columns that were left out, since no flag names them"
_TITLES = "Title rows that were removed, since --subject and --known cannot reach them"
_RENAMED = "Sheets whose names were replaced by their numbers, since a name may be a person's"
_FORMULAS = "Formulas that were replaced by their values"
_EXTRAS = "Links, defined names, headers and footers that were removed from workbooks"
_PARTS = "Parts of workbooks that were removed, such as comments, pictures, properties and macros"
_STRUCK = "Cells with a part that is struck out, which was left out"
_FORMATS = "Kept numbers that lost their format, since it has words other than units"


class _Cell(NamedTuple):
    """A value, and as much of its look as bears on its meaning."""

    value: Any
    number_format: str = "General"
    is_struck: bool = False
    is_uncalculated: bool = False
    struck_part: str = ""  # it is not in the value


class _Run(NamedTuple):
    """A part of a cell's text. One with no font of its own has the cell's."""

    text: str
    is_struck: bool | None = None
    is_raised: bool = False


_Row = dict[int, _Cell]  # by the column's number
_EMPTY = _Cell(None)


@dataclass(repr=False)
class _Sheet:
    """The visible rows that have a value, by their numbers. The stored dimensions may lie."""

    number: int
    place: str
    rows: dict[int, _Row] = field(default_factory=dict)
    hidden_columns: list[range] = field(default_factory=list)
    hidden_rows: dict[int, _Row] = field(default_factory=dict)


class _Table(NamedTuple):
    """A sheet with a header. `numbers` are those of its columns that hold anything."""

    sheet: _Sheet
    header: int
    numbers: list[int]
    names: list[str]


def walk_workbook(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    require_extra("excel", "defusedxml", "A workbook")
    with note.binary() as file, through_a_library(note.path, "an .xlsx workbook"):
        reader = _Reader(file, note.name)
        sheets = list(reader.sheets(remarks))
    released = {}
    for table in _tables(sheets, note, options, remarks):
        title = yield from _title(table, note, options, remarks)
        rows = yield from _rows(table, options, remarks, is_written=bool(out))
        released[f"Sheet {table.sheet.number}"] = title + rows
    if out:
        for what, count in (reader.removed + Counter({_RENAMED: len(released)})).items():
            remarks.notices.add(what, note.name, count)
        _write(released, out, is_xlsm=note.path.suffix.lower() == ".xlsm")


class _Reader:
    """openpyxl's own loaders either make a cell for each place in a range, or show no hidden row.

    So this hands each row to openpyxl's parser, and passes over all that is not released.
    """

    def __init__(self, file: IO[bytes], place: str) -> None:
        if file.read(len(_LOCKED)) == _LOCKED:
            raise InputError(
                f"{place}: this workbook is encrypted, or is in the old .xls format. Take off any "
                "password, and save it as an Excel workbook (.xlsx)."
            )
        self._place, self._package = place, ExcelReader(file, keep_links=False)
        self._archive = self._package.archive
        self._check_size()
        self._package.read_manifest()
        self._strings = list(self._shared_strings())
        self._package.read_workbook()
        self._book = self._package.wb
        apply_stylesheet(self._archive, self._book)
        self._look = lru_cache(maxsize=None)(self._look_of)
        index = self._archive.read(self._package.parser.workbook_part_name)
        # A program that cannot calculate stores 0, and asks Excel to put that right.
        self._zeros_may_be_false = bool(re.search(rb"fullCalcOnLoad=.(?:1|true)", index))
        self._cells = self._characters = 0
        self.removed = Counter[str]()
        self.removed[_PARTS] = sum(
            not _ORDINARY_PART.fullmatch(n) for n in self._archive.namelist()
        )
        self.removed[_EXTRAS] = len(re.findall(rb"<(?:\w+:)?definedName\s", index))

    def _shared_strings(self) -> Iterator[str | list[_Run]]:
        listed = self._package.package.find(SHARED_STRINGS)
        if listed is not None:
            with self._archive.open(listed.PartName[1:]) as part:
                for _, element in iterparse(part):
                    if element.tag.endswith("main}si"):
                        yield _text_or_runs(element)
                        element.clear()

    def _check_size(self) -> None:
        """Before anything is parsed, so that a file past a limit is never held."""
        entries, elements = self._archive.infolist(), 0
        if sum(entry.file_size for entry in entries) > WORKBOOK_BYTES:
            raise _too_large(self._place, f"{WORKBOOK_BYTES // 10**6} MB when it is unpacked")
        for entry in entries:
            # Excel uses no other method, and zipfile would unpack those without a bound.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile
            with self._archive.open(entry) as part:
                for piece in iter(partial(part.read, _PIECE_BYTES), b""):
                    elements += piece.count(b"<") - piece.count(b"</")
                    if elements > MOST_ELEMENTS:
                        raise _too_large(self._place, f"{MOST_ELEMENTS:,} XML elements")

    def _count_cells(self, count: int) -> None:
        self._cells += count
        if self._cells > MOST_CELLS:
            raise _too_large(self._place, f"{MOST_CELLS:,} cells")

    def sheets(self, remarks: Remarks) -> Iterator[_Sheet]:
        listed = list(self._package.parser.find_sheets())
        if not listed:
            raise InputError(
                f"{self._place}: this has no sheet that can be read. Save it as an Excel workbook "
                "(.xlsx), and not as Strict Open XML."
            )
        if len(listed) > MOST_SHEETS:
            raise _too_large(self._place, f"{MOST_SHEETS:,} sheets")
        # Each part was counted once against the limits.
        if len({link.target for _, link in listed}) < len(listed):
            raise zipfile.BadZipFile
        for number, (entry, link) in enumerate(listed, start=1):
            sheet = _Sheet(number, f"{self._place}, sheet {number}")
            if entry.state in ("hidden", "veryHidden"):
                remarks.notices.add(_HIDDEN_SHEETS, sheet.place)
                continue
            with self._archive.open(link.target) as part:
                self._read(part, sheet)
            remarks.notices.add(_HIDDEN_ROWS, sheet.place, len(sheet.hidden_rows))
            yield sheet

    def _read(self, part: IO[bytes], sheet: _Sheet) -> None:
        parser = WorkSheetParser(part, self._strings, data_only=True)
        hidden, merged = set[int](), []
        for _, element in iterparse(part):
            match element.tag.rpartition("}")[2]:
                case "row" if element.tag.endswith("main}row"):
                    number, cells = parser.parse_row(element)
                    parser.row_dimensions.clear()
                    row = dict(self._cells_of(element, cells))
                    if row:
                        sheet.rows.setdefault(number, {}).update(row)
                    if _is_hidden(element, "ht"):
                        hidden.add(number)
                    element.clear()
                case "col" if _is_hidden(element, "width"):
                    first, last = int(element.get("min")), int(element.get("max"))
                    sheet.hidden_columns.append(range(first, last + 1))
                case "mergeCell":
                    merged.append(range_boundaries(element.get("ref")))
                case "hyperlink" | "oddHeader" | "oddFooter" if element.text or element.attrib:
                    self.removed[_EXTRAS] += 1
        numbers = sorted(sheet.rows)
        self._unmerge(sheet, numbers, merged)
        sheet.hidden_rows = {n: sheet.rows[n] for n in numbers if n in hidden}
        sheet.rows = {n: sheet.rows[n] for n in numbers if n not in hidden and sheet.rows[n]}
        # Rows are released at the table's full width.
        filled = sum(map(len, (*sheet.rows.values(), *sheet.hidden_rows.values())))
        self._count_cells(len(numbers) * len(set().union(*sheet.rows.values())) - filled)

    def _cells_of(self, row: Any, parsed: list[dict[str, Any]]) -> Iterator[tuple[int, _Cell]]:
        for element, cell in zip(row, parsed, strict=True):
            value, is_uncalculated = cell["value"], False
            if element.find(FORMULA_TAG) is not None:
                self.removed[_FORMULAS] += 1
                is_missing = value is None and element.get("t") != "str"
                is_uncalculated = is_missing or (value == 0 and self._zeros_may_be_false)
            if element.get("t") == "inlineStr" and value:
                value = _text_or_runs(element.find(INLINE_STRING))
            if value in (None, "") and not is_uncalculated:
                continue
            number_format, is_struck, is_date = self._look(cell["style_id"] or 0)
            struck_part = ""
            if isinstance(value, list):
                value, is_struck, struck_part = _as_meant(value, is_struck)
                self.removed[_STRUCK] += bool(struck_part)
            if isinstance(value, str):
                self._characters += len(value) + len(struck_part)
                if self._characters > WORKBOOK_BYTES:
                    raise _too_large(self._place, f"{WORKBOOK_BYTES:,} characters")
                value = unescape(value)
            elif is_date and type(value) in (int, float):
                with suppress(OverflowError, ValueError):
                    value = from_excel(value, self._book.epoch, is_timedelta_format(number_format))
            if isinstance(value, datetime.datetime) and value.time() == datetime.time():
                value = value.date()
            self._count_cells(1)
            yield (
                cell["column"],
                _Cell(value, number_format, is_struck, is_uncalculated, struck_part),
            )

    def _look_of(self, style: int) -> tuple[str, bool, bool]:
        """A style's number format, whether it is struck through, and whether it shows a date."""
        cell = ReadOnlyCell(Worksheet(self._book), 1, 1, None, style_id=style)
        return cell.number_format, bool(cell.font.strike), is_date_format(cell.number_format)

    def _unmerge(self, sheet: _Sheet, numbers: list[int], merged: list[tuple[int, ...]]) -> None:
        """An id that is merged over several rows belongs to each. What a merge covers is unseen."""
        for left, top, right, bottom in merged:
            shown = sheet.rows.get(top, {}).get(left)
            for number in numbers[bisect_left(numbers, top) : bisect_right(numbers, bottom)]:
                row, covered = sheet.rows[number], range(left, right + 1)
                # A range may be as wide as the sheet.
                places = list(row) if len(row) < len(covered) else covered
                self._count_cells(len(places) or 1)
                for at in filter(covered.__contains__, places):
                    row.pop(at, None)
                if shown:
                    row[left] = shown


def _text_or_runs(element: Any) -> str | list[_Run]:
    text = Text.from_tree(element)
    if not text.formatted or not text.content:
        return str(text.content)
    runs = [_Run(text.plain or "")]
    for run in text.formatted:
        look = (bool(run.font.strike), run.font.vertAlign == "superscript") if run.font else ()
        runs.append(_Run(run.text or "", *look))
    return runs


def _as_meant(runs: list[_Run], is_cell_struck: bool) -> tuple[str, bool, str]:
    """The text, whether all of it is struck out, and else the part that is.

    Joined as they stand, a cancelled 5 and a new 3 would be 53, and ten to the ninth 109.
    """
    live, struck = list[_Run](), list[_Run]()
    for run in filter(lambda run: run.text, runs):
        is_struck = is_cell_struck if run.is_struck is None else run.is_struck
        (struck if is_struck else live).append(run)
        if is_struck and any(map(str.isspace, run.text)):
            live.append(_Run(" "))
    if not any(run.text.strip() for run in live) and struck:
        return _joined(runs), True, ""
    return _joined(live), False, _joined(struck)


def _joined(runs: list[_Run]) -> str:
    parts = [runs[0].text] if runs else []
    for before, run in itertools.pairwise(runs):
        if before.text[-1:].isdigit() and before.is_raised != run.is_raised:
            if run.is_raised and not run.text[:1].isalpha():
                parts.append("^")
            elif run.text[:1].isdigit():
                parts.append(" ")
        parts.append(run.text)
    return "".join(parts)


def _is_hidden(element: Any, size: str) -> bool:
    return element.get("hidden") in _TRUE or float(element.get(size, 1)) == 0


def _too_large(place: str, limit: str) -> InputError:
    return InputError(
        f"{place}: a workbook is held whole, and this one has over {limit}. Split it, or save "
        "each sheet as CSV."
    )


def _text(cell: _Cell) -> str:
    """As a CSV file would have it, so that an id gets one pseudonym in both."""
    if isinstance(cell.value, str):
        return cell.value
    text = spelt(cell.value)
    is_padded = text.isdigit() and not cell.number_format.strip("0")
    return text.zfill(len(cell.number_format)) if is_padded else text


def _with_unit(cell: _Cell) -> str:
    """A number in a column of notes becomes text, where no format can make 0.25 read as 25%."""
    if type(cell.value) not in (int, float) or not _is_plain(cell.number_format):
        return _text(cell)
    first = cell.number_format.partition(";")[0]
    if "%" in re.sub(r'"[^"]*"|\\.', "", first):
        return f"{cell.value * 100:.12g}%"
    unit = re.search(r"(?:[^\W\d]|%).*", _FORMAT_CODE.sub("", first))
    return f"{_text(cell)} {unit[0].strip()}" if unit else _text(cell)


def _tables(sheets: list[_Sheet], note: Note, options: Options, remarks: Remarks) -> list[_Table]:
    """A sheet of patients needs no text, and its --known columns reach the other sheets' notes."""
    texts = set(map(bare, options.text_fields))
    keys = texts | {bare(options.subject)} if options.subject else texts
    tables, others = list[_Table](), list[_Table]()
    for sheet in sheets:
        if sheet.rows:
            table = _as_a_table(sheet, keys, named_columns(options))
            (others if keys.isdisjoint(map(bare, table.names)) else tables).append(table)
    if not tables and not others:
        raise InputError(f"{note.name}: no visible sheet has a value. Unhide the notes.")
    names = [name for table in tables or others[:1] for name in table.names]
    Columns.require(list(dict.fromkeys(names)), options, note.name, may_be_text=not tables)
    for table in tables:
        needed = [options.subject] if options.subject else [name for name, _ in options.known]
        for name in needed:
            if bare(name) not in map(bare, table.names):
                raise UsageError(
                    f"{table.sheet.place} has a --text-field, but no column {name!r}. Give the "
                    "column that heading, or hide the sheet to leave it out."
                )
    for table in others:
        remarks.notices.add(_OTHER_SHEETS, table.sheet.place)
    return tables


def _as_a_table(sheet: _Sheet, keys: set[str], named: set[str]) -> _Table:
    """The header is the first of the top rows that has most of the names that the user gave."""

    def fit(number: int) -> tuple[bool, int, int]:
        words = [bare(c.value) for c in sheet.rows[number].values() if isinstance(c.value, str)]
        if keys.isdisjoint(words):
            return False, 0, min(len(words), 2)
        return True, len(named.intersection(words)), len(words)

    top = list(sheet.rows)[:HEADING_LINES]
    header = max(top, key=fit)
    # Headings that are merged over two rows belong to the lower one.
    while any(
        cell is sheet.rows.get(header + 1, {}).get(at) and bare(_text(cell)) in keys
        for at, cell in sheet.rows[header].items()
    ):
        header += 1
    numbers = sorted({at for number, row in sheet.rows.items() if number >= header for at in row})
    names = [_text(sheet.rows[header].get(at, _EMPTY)) for at in numbers]
    return _Table(sheet, header, numbers, names)


def _title(
    table: _Table, note: Note, options: Options, remarks: Remarks
) -> Generator[Record, None, list[list[_Cell]]]:
    """A row becomes one cell, since "Patient:" in the first tells what the second is."""
    sheet = table.sheet
    above = [row for number, row in sheet.rows.items() if number < table.header]
    if options.subject or options.known:
        remarks.notices.add(_TITLES, sheet.place, len(above))
        return []
    lines = [
        " ".join(_text(row[at]) for at in sorted(row) if not _is_in_hidden_column(sheet, at))
        for row in above
    ]
    if not lines:
        return []
    record = Record(lines, note.name)
    yield record
    return [[_fitting(line, sheet.place)] for line in record.redacted()] if record.edits else []


def _is_in_hidden_column(sheet: _Sheet, number: int) -> bool:
    return any(number in each for each in sheet.hidden_columns)


def _rows(
    table: _Table, options: Options, remarks: Remarks, *, is_written: bool
) -> Generator[Record, None, list[list[_Cell]]]:
    """Returns the header and the rows that are released."""
    sheet, columns = table.sheet, Columns(table.names, options, remarks)
    hidden = {at for at in columns.unnamed if _is_in_hidden_column(sheet, table.numbers[at])}
    remarks.notices.add(_HIDDEN_COLUMNS, sheet.place, len(hidden))
    remarks.unnamed |= {name: None for at, name in columns.unnamed.items() if at not in hidden}
    shown = sorted(set(range(len(table.names))) - columns.dropped - columns.unnamed.keys())
    needed = sorted({*columns.read, *columns.kept})
    released = [[_Cell(table.names[at]) for at in shown]]
    for number, row in sheet.rows.items():
        if number <= table.header:
            continue
        place = f"{sheet.place}, row {number}"
        cells = [row.get(column, _EMPTY) for column in table.numbers]
        for at in needed:
            if cells[at].is_uncalculated:
                raise InputError(
                    f"{place}: the formula in column {get_column_letter(table.numbers[at])} has no "
                    "stored value. Open the workbook in Excel, recalculate it, and save it."
                )
        values = list(map(_text, cells))
        for at in columns.texts:
            values[at] = _with_unit(cells[at])
        record = columns.record(values, place)
        current = len(record.known)
        if any(cell.struck_part for cell in cells):
            # A former name still identifies, but its stand-in has no cell to go to.
            former = columns.record([cell.struck_part or _text(cell) for cell in cells], place)
            record.known += [each for each in former.known if each not in record.known]
        yield record
        if is_written:
            record.stand_ins = record.stand_ins[:current]
            for at, new in columns.changes(values, record).items():
                cells[at] = _fitting(new, place)._replace(is_struck=cells[at].is_struck)
            released.append([_with_plain_format(cells[at], place, remarks) for at in shown])
    if options.subject and options.known:
        yield from _known_in_hidden_rows(table, columns)
    return released


def _known_in_hidden_rows(table: _Table, columns: Columns) -> Iterator[Record]:
    """A filter on the sheet of patients must not leave their names in the sheet of notes."""
    for number, row in table.sheet.hidden_rows.items():
        place = f"{table.sheet.place}, row {number}"
        whole = columns.record([_text(row.get(at, _EMPTY)) for at in table.numbers], place)
        yield Record([], place, whole.subject, whole.known)


def _fitting(text: str, place: str) -> _Cell:
    """openpyxl would cut a longer text short without a word."""
    if len(_escaped(text)) > _CELL_CHARACTERS:
        raise InputError(
            f"{place}: redacted, a text has over the {_CELL_CHARACTERS:,} characters that a cell "
            "can hold. Save the sheet as CSV."
        )
    return _Cell(text)


def _escaped(text: str) -> str:
    return _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _with_plain_format(cell: _Cell, place: str, remarks: Remarks) -> _Cell:
    """A format may give a dose its unit, or hold any text. A date shows all that it holds."""
    if isinstance(cell.value, str):
        return _fitting(cell.value, place)._replace(is_struck=cell.is_struck)
    is_number = type(cell.value) in (int, float)
    if is_number and _is_plain(cell.number_format):
        return cell
    remarks.notices.add(_FORMATS, place, is_number)
    return cell._replace(number_format="General")


@lru_cache(maxsize=1024)
def _is_plain(number_format: str) -> bool:
    units = word_list("units") | word_list("durations")
    words = _FORMAT_WORD.findall(_FORMAT_CODE.sub("", number_format))
    return all(word in units or f"/{word}" in units for word in words)


class _Xlsm(Workbook):  # type: ignore[misc]
    """It has no macros, but Excel opens no file whose type is not that of its suffix."""

    mime_type = XLSM


def _write(sheets: dict[str, list[list[_Cell]]], out: BinaryIO, *, is_xlsm: bool) -> None:
    book = _Xlsm(write_only=True) if is_xlsm else Workbook(write_only=True)
    book.properties.creator = None
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([_written(cell, sheet) for cell in row])
    book.save(out)


def _written(cell: _Cell, sheet: Any) -> Any:
    if cell.value is None:
        return None
    is_text = isinstance(cell.value, str)
    new = WriteOnlyCell(sheet, _escaped(cell.value) if is_text else cell.value)
    if is_text and new.data_type != "s":
        # openpyxl takes "=..." for a formula. With the prefix, it stays text when it is edited too.
        new.data_type, new.quotePrefix = "s", True
    if cell.number_format != "General":
        new.number_format = cell.number_format
    if cell.is_struck:
        new.font = Font(name="Calibri", size=11, strike=True)
    return new
