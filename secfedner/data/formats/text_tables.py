"""CSV with a sentence or a whole text on each row.

Its rows are then read like those of a JSON export.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from secfedner.data.builder import DocumentBuilder
from secfedner.data.delimited import (
    TableRow,
    column_of,
    lines_from,
    plain_heading,
    read_rows,
    top_rows,
)
from secfedner.data.document import is_tag
from secfedner.data.formats.json_rows import REFUSED, SPAN_KEYS, UNSEEN, Row, holds_spans
from secfedner.data.id_fields import DOCUMENT_IDS, looks_like_an_id
from secfedner.data.nesting import refuse_deep_json
from secfedner.data.options import ReadOptions
from secfedner.data.tags import TAG_HEADINGS
from secfedner.errors import InputError

_TEXT_HEADINGS = ("tokens", "words", "text", "sentence", "sentences", "note", "content", "data")
_LIST_HEADINGS = tuple(
    map(plain_heading, (*TAG_HEADINGS, *SPAN_KEYS, "word_labels", "annotations"))
)
_SAMPLE_ROWS = 200
# An item as Python or NumPy prints it. NumPy writes no commas, so its lists are not Python's.
_ITEM = re.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|[^\s,]++""")


def rows_of_table(text: str, path: Path, builder: DocumentBuilder) -> list[Row] | None:
    """None unless, under some headings, a column holds lists of tags or of spans."""
    for top in top_rows(text, path):
        headings = top.cells
        plain = list(map(plain_heading, headings))
        is_label_studio = "annotator" in plain or "annotationid" in plain
        asked = builder.options.text_field
        words = column_of(plain, [asked] if asked else _TEXT_HEADINGS)
        has_a_word_a_row = not asked and column_of(plain, ("word", "token")) is not None
        if has_a_word_a_row or (words is None and "annotationid" not in plain):
            continue
        # Any column of Label Studio's may hold spans, and be empty for long.
        rows_to_see = None if is_label_studio else _SAMPLE_ROWS
        sample: list[TableRow] = []
        # The file may be of another kind, whose quotation marks need not pair up.
        with suppress(InputError):
            sample.extend(islice(_rows_below(top, text, path), rows_to_see))
        lists = _list_columns(plain, words, sample, is_label_studio, builder.options)
        if not lists:
            continue
        if words is None:
            raise InputError(f"{path}: name the column that holds the text with --text-field.")
        records = list(_rows_below(top, text, path))
        if builder.options.tag_column is None:
            lists = sorted({*lists, *_with_any_list(plain, records)} - {words})
        if len(lists) > 1 and builder.options.tag_column is None:
            names = ",".join(headings[column][:40] for column in lists)
            raise InputError(
                f"{path}: the columns {names} hold entities. Choose with --tag-column, which takes "
                "one heading, or for spans several with commas."
            )
        rows = list(_rows(records, headings, words, lists, path, builder))
        builder.annotators.require_a_choice(_annotators(rows, builder.options))
        return rows
    return None


def _rows_below(top: TableRow, text: str, path: Path) -> Iterator[TableRow]:
    """Those that are not empty, each with at least a cell for every heading."""
    for row in read_rows(lines_from(text, top.line + 1), top.delimiter, path, top.line + 1):
        if any(map(str.strip, row.cells)):
            yield row.padded(len(top.cells))


def _list_columns(
    plain: list[str],
    words: int | None,
    sample: Sequence[TableRow],
    is_label_studio: bool,
    options: ReadOptions,
) -> list[int]:
    """Label Studio names a column as the project's author chose."""
    asked = options.tag_column
    if asked is not None:
        named = set(map(plain_heading, str(asked).split(",")))
        columns = [n for n, name in enumerate(plain) if named & {name, f"{n + 1}"}]
    else:
        columns = [n for n, name in enumerate(plain) if is_label_studio or name in _LIST_HEADINGS]

    def holds_lists(column: int) -> bool:
        cells = list(filter(None, (row.cells[column].strip() for row in sample)))
        if plain[column] not in _LIST_HEADINGS and asked is None:
            return any(holds_spans(_literal(cell)) for cell in cells)
        return 2 * sum(map(_is_list, cells)) >= len(cells) > 0

    return [column for column in columns if column != words and holds_lists(column)]


def _with_any_list(plain: list[str], records: Sequence[TableRow]) -> Iterator[int]:
    """Most rows must not choose the column for the rest."""
    for column, name in enumerate(plain):
        cells = (row.cells[column].strip() for row in records)
        if name in _LIST_HEADINGS and any(_has_entities(cell) for cell in cells):
            yield column


def _has_entities(cell: str) -> bool:
    items = re.split(r"""[\s,'"\[\]]+""", cell)
    return holds_spans(_literal(cell)) or any(is_tag(item) and item != "O" for item in items)


def _is_list(cell: str) -> bool:
    items = re.split(r"[\s,]+", cell)
    are_tags = "O" in items or all(is_tag(item) or item.isdecimal() for item in items)
    return cell.startswith("[") or (len(items) > 1 and are_tags)


def _rows(
    records: Sequence[TableRow],
    headings: list[str],
    words: int,
    lists: list[int],
    path: Path,
    builder: DocumentBuilder,
) -> Iterator[Row]:
    options, plain = builder.options, list(map(plain_heading, headings))
    every = [row.cells[column] for row in records for column in lists]
    has_spans = any(holds_spans(_literal(cell)) for cell in every)
    has_spans = has_spans or all(set(cell) <= set("[] ") for cell in every)
    if len(lists) > 1 and not has_spans:
        raise InputError(f"{path}: only one column of tags can be read. Name it with --tag-column.")
    others = {n: name for n, name in enumerate(headings) if n not in (words, *lists)}
    ids = [n for n, name in others.items() if looks_like_an_id(name) or plain[n] in DOCUMENT_IDS]
    names = (builder.subjects.field, "annotator", "answer", "was_cancelled")
    kept = {name: column_of(plain, [name]) for name in names if name}
    done = column_of(plain, ["annotation_id", "annotator", "answer"])
    for line, _, cells in records:
        place = f"{path}, line {line}"
        if list(map(plain_heading, cells)) == plain:
            continue
        if any(map(str.strip, cells[len(plain) :])):
            raise InputError(
                f"{place}: there are {len(cells)} cells, and not {len(plain)}. Put each text "
                "in double quotes."
            )
        fields: dict[str, Any] = {name: cells[at] for name, at in kept.items() if at is not None}
        row = Row({"meta": {headings[at]: cells[at] for at in ids}} | fields, place)
        marked = [cells[column].strip() for column in lists if cells[column].strip()]
        for cell in marked:
            refuse_deep_json(cell, place)
        # Only a tool that says who has seen a text can mean "no entity" by an empty cell.
        if not marked and (done is None or not cells[done].strip()):
            builder.count(UNSEEN, place)
        elif row.is_refused:
            builder.count(REFUSED, place)
        elif has_spans:
            parsed = list(map(_literal, marked))
            if not all(isinstance(each, list) for each in parsed):
                raise row.wrong("the list of entities is not whole", "Export the table again.")
            keys = str(options.tag_column or "label").split(",")
            spans = {key: list[Any]() for key in keys} | {keys[0]: list(chain(*parsed))}
            yield Row(row.fields | spans | {options.text_field or "text": cells[words]}, place)
        else:
            given = _items("".join(marked), row)
            tags = [int(tag) if re.fullmatch("[0-9]{1,9}", tag) else tag for tag in given]
            is_listed = re.fullmatch(r"""(?s)\s*\[\s*(['"].*['"])?\s*\]\s*""", cells[words])
            tokens = _items(cells[words], row) if is_listed else cells[words].split()
            tagged = {
                options.text_field or "tokens": tokens,
                str(options.tag_column or "ner_tags"): tags,
            }
            yield Row(row.fields | tagged, place)


def _annotators(rows: Sequence[Row], options: ReadOptions) -> dict[str, list[str]]:
    """Those who annotated each text, by the place where it first is."""
    places: dict[str, str] = {}
    annotators: dict[str, list[str]] = {}
    for row in rows:
        text = row.fields.get(options.text_field or "text")
        if isinstance(text, str):
            annotators.setdefault(places.setdefault(text, row.place), []).append(row.annotator)
    return annotators


def _literal(cell: str) -> Any:
    """A value as JSON or Python writes it, or None. Nothing in it is run."""
    if not cell.lstrip().startswith(("[", "'", '"')):
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                value = parse(cell.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return [list(v) if type(v) is tuple else v for v in value] if type(value) is list else value
    return None


def _items(cell: str, row: Row) -> list[str]:
    cell = cell.strip()
    found = _ITEM.findall(cell[1:].removesuffix("]") if cell.startswith("[") else cell)
    if "..." in found:
        raise row.wrong("NumPy has cut a list short with '...'", "Save the table as Parquet.")
    items = [_literal(item) if item[0] in "'\"" else item for item in found]
    if not all(isinstance(item, str) for item in items):
        raise row.wrong("a list's quotation marks do not pair up", "Export the table again.")
    return items
