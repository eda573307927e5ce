"""The one reader of delimited tables, such as CSV and TSV, for training and for redaction."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from secfedner.data.text import BOM, LINE_CHARACTERS, lines
from secfedner.errors import InputError

DELIMITERS = ",;\t|"
# A title or a `sep=` line may stand above the headings.
HEADING_LINES = 30
_LONGEST_HEADINGS = 10_000


class TableRow(NamedTuple):
    """The cells of a row, as `delimiter` cuts them. `line` is the one that the row begins on."""

    line: int
    delimiter: str
    cells: list[str]

    def padded(self, width: int) -> "TableRow":
        """Some tools leave out the empty cells at a row's end."""
        return self._replace(cells=self.cells + [""] * (width - len(self.cells)))


def plain_heading(heading: object) -> str:
    """`Patient ID` and `patient_id` are one heading."""
    return re.sub(r"[\W_]", "", str(heading).lower())


def column_of(plain_headings: list[str], names: Iterable[object]) -> int | None:
    """The column of the first of these names that is a heading."""
    present = (name for name in map(plain_heading, names) if name in plain_headings)
    return next(map(plain_headings.index, present), None)


def unquoted(cell: str) -> str:
    """For a file that is no table, but that a spreadsheet has saved."""
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def splits(line: str, number: int) -> Iterator[TableRow]:
    """One line, as each of the delimiters would cut it."""
    csv.field_size_limit(LINE_CHARACTERS)
    for delimiter in DELIMITERS:
        yield TableRow(number, delimiter, next(csv.reader([line], delimiter=delimiter), []))


def top_rows(text: str, source: object) -> Iterator[TableRow]:
    """The rows that may be the headings: each of the first lines, by each delimiter in it."""
    for number, line in islice(lines(text, source), HEADING_LINES):
        if len(line) < _LONGEST_HEADINGS and not line.startswith("# "):
            for row in splits(line, number):
                if row.delimiter in line:
                    yield row._replace(cells=[cell.strip() for cell in row.cells])


def lines_from(text: str, first_line: int) -> Iterator[str]:
    """With their ends, as `read_rows` takes them."""
    return islice(io.StringIO(text.removeprefix(BOM), newline=""), first_line - 1, None)


def read_rows(
    lines_with_ends: Iterable[str],
    delimiter: str,
    source: object,
    first_line: int,
    *,
    has_bare_quotes: bool = False,
    skips_spaces: bool = False,
) -> Iterator[TableRow]:
    """Every row, empty ones too. `first_line` is the number of the first of these lines."""
    csv.field_size_limit(LINE_CHARACTERS)
    reader = csv.reader(
        lines_with_ends,
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if has_bare_quotes else csv.QUOTE_MINIMAL,
        skipinitialspace=skips_spaces,
        strict=True,
    )
    line = first_line
    try:
        for cells in reader:
            yield TableRow(line, delimiter, cells)
            line = first_line + reader.line_num
    except csv.Error:
        raise InputError(
            f"{source}, line {line}: quotation marks do not pair up: a quote is not closed, or is "
            'not doubled inside a cell. Export the table again, or write the word " as """".'
        ) from None
