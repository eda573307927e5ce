"""Tables with a sentence or a whole text on each row: CSV, and Parquet.

Their rows are then read like those of a JSON export.
"""

import ast
import csv
import io
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from secfedner.data.builder import DocumentBuilder, through_a_library
from secfedner.data.document import TAG_HEADINGS, is_tag
from secfedner.data.formats.json_rows import REFUSED, SPAN_KEYS, UNSEEN, Row, holds_spans
from secfedner.data.formats.tables import plain_heading, top_rows
from secfedner.data.id_fields import looks_like_an_id
from secfedner.data.options import ReadOptions
from secfedner.data.text import BOM, LINE_CHARACTERS, check_size
from secfedner.errors import InputError

_TEXT_HEADINGS = ("tokens", "words", "text", "sentence", "sentences", "note", "content", "data")
_LIST_HEADINGS = tuple(
    map(plain_heading, (*TAG_HEADINGS, *SPAN_KEYS, "word_labels", "annotations"))
)
_SAMPLE_ROWS = 200
# An item as Python or NumPy prints it. NumPy writes no commas, so its lists are not Python's.
_ITEM = re.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|[^\s,]++""")
_Record = tuple[int, list[str]]


def rows_of_table(text: str, path: Path, builder: DocumentBuilder) -> list[Row] | None:
    """None unless, under some headings, a column holds lists of tags or of spans."""
    for line, delimiter, headings in top_rows(text, path):
        plain = list(map(plain_heading, headings))
        is_label_studio = "annotator" in plain or "annotationid" in plain
        asked = builder.options.text_field
        words = _column(plain, [asked] if asked else _TEXT_HEADINGS)
        has_a_word_a_row = not asked and _column(plain, ("word", "token")) is not None
        if has_a_word_a_row or (words is None and "annotationid" not in plain):
            continue
        # Any column of Label Studio's may hold spans, and be empty for long.
        rows_to_see = None if is_label_studio else _SAMPLE_ROWS
        sample = list(islice(_records(text, path, line, delimiter, False), rows_to_see))
        if not (lists := _list_columns(plain, words, sample, is_label_studio, builder.options)):
            continue
        if words is None:
            raise InputError(f"{path}: name the column that holds the text with --text-field.")
        records = list(_records(text, path, line, delimiter, True))
        if builder.is_new_run and builder.options.tag_column is None:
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


def _column(plain: list[str], names: Sequence[object]) -> int | None:
    return next((plain.index(name) for name in map(plain_heading, names) if name in plain), None)


def _records(
    text: str, path: Path, line: int, delimiter: str, is_strict: bool
) -> Iterator[_Record]:
    csv.field_size_limit(LINE_CHARACTERS)
    source = islice(io.StringIO(text.removeprefix(BOM), newline=""), line, None)
    reader, first = csv.reader(source, delimiter=delimiter, strict=True), line + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield first, cells
            first = line + 1 + reader.line_num
    except csv.Error:
        if is_strict:
            raise InputError(
                f"{path}, line {first}: quotation marks do not pair up. Export the table again."
            ) from None


def _list_columns(
    plain: list[str],
    words: int | None,
    sample: Sequence[_Record],
    is_label_studio: bool,
    options: ReadOptions,
) -> list[int]:
    """Label Studio names a column as the project's author chose."""
    if (asked := options.tag_column) is not None:
        named = set(map(plain_heading, str(asked).split(",")))
        columns = [n for n, name in enumerate(plain) if named & {name, f"{n + 1}"}]
    else:
        columns = [n for n, name in enumerate(plain) if is_label_studio or name in _LIST_HEADINGS]

    def holds_lists(column: int) -> bool:
        cells = [cell for _, row in sample if (cell := "".join(row[column:][:1]).strip())]
        if plain[column] not in _LIST_HEADINGS and asked is None:
            return any(holds_spans(_literal(cell)) for cell in cells)
        return 2 * sum(map(_is_list, cells)) >= len(cells) > 0

    return [column for column in columns if column != words and holds_lists(column)]


def _with_any_list(plain: list[str], records: Sequence[_Record]) -> Iterator[int]:
    """Most rows must not choose the column for the rest."""
    for column, name in enumerate(plain):
        cells = (row[column].strip() for _, row in records if column < len(row))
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
    records: Sequence[_Record],
    headings: list[str],
    words: int,
    lists: list[int],
    path: Path,
    builder: DocumentBuilder,
) -> Iterator[Row]:
    options, plain = builder.options, list(map(plain_heading, headings))
    every = ["".join(cells[column:][:1]) for _, cells in records for column in lists]
    has_spans = any(holds_spans(_literal(cell)) for cell in every)
    has_spans = has_spans or all(set(cell) <= set("[] ") for cell in every)
    if len(lists) > 1 and not has_spans:
        raise InputError(f"{path}: only one column of tags can be read. Name it with --tag-column.")
    ids = [
        n for n, name in enumerate(headings) if looks_like_an_id(name) and n not in (words, *lists)
    ]
    names = (builder.subjects.field, "annotator", "answer", "was_cancelled")
    kept = {name: at for name in names if name and (at := _column(plain, [name])) is not None}
    done = _column(plain, ["annotation_id", "annotator", "answer"])
    for line, cells in records:
        place = f"{path}, line {line}"
        if list(map(plain_heading, cells)) == plain:
            continue
        if any(map(str.strip, cells[len(plain) :])):
            raise InputError(
                f"{place}: there are {len(cells)} cells, and not {len(plain)}. Put each text "
                "in double quotes."
            )
        cells = cells + [""] * (len(plain) - len(cells))
        fields: dict[str, Any] = {name: cells[at] for name, at in kept.items()}
        row = Row({"meta": {headings[at]: cells[at] for at in ids}} | fields, place)
        marked = [cell for column in lists if (cell := cells[column].strip())]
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
            names_of = options.text_field or "tokens", str(options.tag_column or "ner_tags")
            yield Row(row.fields | dict(zip(names_of, (tokens, tags), strict=True)), place)


def _annotators(rows: Sequence[Row], options: ReadOptions) -> list[tuple[str, list[str]]]:
    texts: dict[str, tuple[str, list[str]]] = {}
    for row in rows:
        if isinstance(text := row.fields.get(options.text_field or "text"), str):
            texts.setdefault(text, (row.place, []))[1].append(row.annotator)
    return list(texts.values())


def _literal(cell: str) -> Any:
    """A value as JSON or Python writes it, or None. Nothing in it is run."""
    for parse in (
        (json.loads, ast.literal_eval) if cell.lstrip().startswith(("[", "'", '"')) else ()
    ):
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


def read_parquet(content: bytes, path: Path) -> list[Row] | str:
    """A table with no lists in its cells is returned as CSV, whose readers know its headings."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with through_a_library(path, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), path)
        table = file.read(use_threads=False)
        records = table.to_pylist()
        if not any(pa.types.is_nested(field.type) for field in table.schema):
            text = io.StringIO()
            csv.writer(text).writerows([table.column_names, *(r.values() for r in records)])
            return text.getvalue()
        names = _class_names(table.schema.metadata or {})
        for record in records:
            for key, value in record.items():
                if key in names and value is not None:
                    record[key] = [names[key].get(tag, tag) for tag in value]
                elif isinstance(value, dict) and isinstance(value.get("start"), list):
                    # Hugging Face stores a list of spans as a list for each of their keys.
                    spans = zip(*value.values(), strict=True)
                    record[key] = [dict(zip(value, span, strict=True)) for span in spans]
    return [Row(record, f"{path}, row {number}") for number, record in enumerate(records, start=1)]


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """Hugging Face keeps the names of a column's integer tags with the table."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    inner = {
        key: each[0] if isinstance(each, list) else each.get("feature", {})
        for key, each in features.items()
    }
    return {key: dict(enumerate(each["names"])) for key, each in inner.items() if "names" in each}
