"""Parquet, a batch of rows at a time. It needs the `parquet` extra."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from secfedner.data.nesting import too_deep
from secfedner.data.text import Note
from secfedner.errors import InputError
from secfedner.redact.containers.arrow_types import (
    BYTES,
    STRINGS,
    free_entries,
    harmless,
    pandas_layout,
    spark_intervals,
    value_type,
    with_leaves,
)
from secfedner.redact.containers.columns import Columns, typed
from secfedner.redact.containers.int96 import Int96Times
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.spans import Record

_BATCH_ROWS = 1000
_NESTING = 100  # pyarrow's own limit, in those versions that have one
UNREADABLE = "a value is not UTF-8, or is a date outside the years 1 to 9999. Correct it."
_METADATA = "Entries of free-form metadata, and extension types, that were removed"
_ROUNDED = "INT96 times that were cut to microseconds, since others lie outside 1678 to 2261"


def walk_parquet(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    with note.binary() as file, ExitStack() as stack:
        opened = partial(_opened, file, note)
        table = opened("us")
        given, index_values = _with_index(table)
        names = given.names
        Columns.require(names, options, note.name)
        columns, number = Columns(names, options, remarks), 0
        remarks.unnamed |= dict.fromkeys(columns.unnamed.values())
        stored_count = len(table.schema_arrow)
        copied = [at for at in columns.kept if at < stored_count]
        with _reading(note):
            times = Int96Times(opened)
            # Each pass must see the same values, so each chooses the unit.
            unit, rounded = times.unit_for(copied)
        remarks.notices.add(_ROUNDED, note.name, rounded)
        table = opened(unit)
        given, writer, orders = _with_index(table)[0], None, {}
        if out:
            remarks.notices.add(_METADATA, note.name, _free_entries(table, columns))
            is_int96 = times.are_all_times(copied)
            for at in () if is_int96 else copied:
                given = given.set(at, times.as_instants(given.field(at), at))
            schema = redacted_schema(given, columns)
            orders = _orders(table, copied, note)
            # Every reader knows the first version of data pages.
            writer = pq.ParquetWriter(
                out, schema, use_deprecated_int96_timestamps=is_int96, data_page_version="1.0"
            )
            stack.enter_context(writer)
        for batch in _batches(table, note):
            if index_values is not None:
                own = pa.array(index_values[number : number + len(batch)], pa.int64())
                batch = batch.append_column(names[-1], own)
            values, unread = values_of(batch, columns)
            if unread:
                raise InputError(f"{note.name}, row {number + min(unread) + 1}: {UNREADABLE}")
            for index, row in enumerate(zip(*values, strict=True)):
                number += 1
                record = columns.record(row, f"{note.name}, row {number}")
                yield record
                for at, new in columns.changes(row, record).items() if writer else ():
                    values[at][index] = new
            if writer:
                writer.write_batch(rewritten(batch, values, columns, schema, orders))


def _opened(file: IO[bytes], note: Note, int96_unit: str) -> pq.ParquetFile:
    with _reading(note):
        table = pq.ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit
        )
    if any(column.path.count(".") > _NESTING for column in table.schema):
        raise too_deep(note.name, "a column", _NESTING)
    return table


def _batches(
    table: pq.ParquetFile, note: Note, names: list[str] | None = None
) -> Iterator[pa.RecordBatch]:
    with _reading(note):
        yield from table.iter_batches(_BATCH_ROWS, columns=names, use_threads=False)


@contextmanager
def _reading(note: Note) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if "too deeply nested" in str(error):
            raise too_deep(note.name, "a column", _NESTING) from None
        raise InputError(
            f"{note.name}: this is not a whole Parquet file. Export it again."
        ) from None


def values_of(batch: pa.RecordBatch, columns: Columns) -> tuple[list[list[Any]], set[int]]:
    """The values by column, and the rows in which a value that redaction needs cannot be read.

    A column that is neither read nor kept is not turned into Python's values.
    """
    values, unread = [[None] * len(batch) for _ in batch.columns], set()
    for at, column in enumerate(batch.columns):
        if at in columns.read:
            if at in columns.texts and value_type(column.type) in BYTES:
                # Older writers do not mark their text as text. It is decoded strictly below.
                column = column.cast(pa.large_binary()).view(pa.large_string())
            try:
                values[at] = column.to_pylist()
            except (ValueError, OverflowError):
                for index, cell in enumerate(column):
                    try:
                        values[at][index] = cell.as_py()
                    except (ValueError, OverflowError):
                        unread.add(index)
        elif at in columns.kept:
            values[at] = _to_check(column, columns.kept[at])
    return values, unread


def _to_check(column: pa.Array, name: str) -> list[Any]:
    """A kept column is written from Arrow, so these values need only show what it holds."""
    try:
        for change in _coarse, _spelt:
            kind = with_leaves(column.type, change)
            column = column if kind == column.type else column.cast(kind, safe=False)
        values: list[Any] = column.to_pylist()
    except (ValueError, OverflowError, pa.ArrowNotImplementedError):
        raise InputError(
            f"The kept column {typed(name)} cannot be checked, since {UNREADABLE}"
        ) from None
    return values


def _coarse(leaf: pa.DataType) -> pa.DataType:
    """Python has no nanoseconds, and a kept text need not be UTF-8."""
    if leaf in STRINGS:
        return pa.large_binary()
    if pa.types.is_timestamp(leaf) or pa.types.is_date(leaf):
        return pa.date32()
    if leaf == pa.time64("ns"):
        return pa.time64("us")
    return pa.duration("us") if leaf == pa.duration("ns") else leaf


def _spelt(leaf: pa.DataType) -> pa.DataType:
    """Python has no year outside 1 to 9999."""
    return pa.string() if pa.types.is_date(leaf) else leaf


def rewritten(
    batch: pa.RecordBatch,
    values: list[list[Any]],
    columns: Columns,
    schema: pa.Schema,
    orders: dict[int, pa.Array] | None = None,
) -> pa.RecordBatch:
    """`orders` has the categories of each column in which they are ordered."""
    released = [at for at in range(batch.num_columns) if at not in columns.dropped]
    arrays = [
        pa.array(values[at], field.type)
        if at in columns.rewritten
        else _copied(batch.column(at), field.type, (orders or {}).get(at))
        for at, field in zip(released, schema, strict=True)
    ]
    return pa.record_batch(arrays, schema=schema)


def _copied(column: pa.Array, kind: pa.DataType, order: pa.Array | None) -> pa.Array:
    if not pa.types.is_dictionary(kind):
        return column if column.type == kind else column.cast(kind)
    # The whole dictionary is written, so it may have no entry that no row uses.
    plain = column.dictionary_decode()
    used = plain.drop_null().unique() if order is None else order
    indices = pc.index_in(plain, used).cast(kind.index_type)
    return pa.DictionaryArray.from_arrays(indices, used, ordered=kind.ordered)


def _orders(table: pq.ParquetFile, places: list[int], note: Note) -> dict[int, pa.Array]:
    """Each batch must list all that are used, or a reader would order them by first use."""
    orders = {}
    for at in places:
        field = table.schema_arrow.field(at)
        if pa.types.is_dictionary(field.type) and field.type.ordered:
            listed: dict[object, None] = {}
            used = set()
            for batch in _batches(table, note, [field.name]):
                listed |= dict.fromkeys(batch.column(0).dictionary.to_pylist())
                used.update(batch.column(0).dictionary_decode().unique().to_pylist())
            orders[at] = pa.array([each for each in listed if each in used], field.type.value_type)
    return orders


def _with_index(table: pq.ParquetFile) -> tuple[pa.Schema, range | None]:
    """pandas stores evenly spaced ids as a range in the metadata. They become a column."""
    schema, rows = table.schema_arrow, table.metadata.num_rows
    pandas = pandas_layout(schema) or {}
    index = next((each for each in pandas.get("index_columns", ()) if isinstance(each, dict)), None)
    # Once another program has filtered the rows, the range fits no more, and pandas ignores it.
    if not index or len(index["values"]) != rows:
        return schema, None
    if index["name"] is None and index["values"] == range(rows):
        return schema, None
    name = index["name"]
    field = "__index_level_0__" if name is None or name in schema.names else str(name)
    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    pandas["columns"].append({"name": name, "field_name": field, **types})
    metadata = {"pandas": json.dumps(pandas | {"index_columns": [field]})}
    return schema.append(pa.field(field, pa.int64())).with_metadata(metadata), index["values"]


def _free_entries(table: pq.ParquetFile, columns: Columns) -> int:
    schema = table.schema_arrow
    free = set(schema.metadata or ()) - set(harmless(schema.metadata))
    if pandas_layout(schema):
        free.discard(b"pandas")
    released = (field for at, field in enumerate(schema) if at not in columns.dropped)
    return len(free) + sum(map(free_entries, released))


def redacted_schema(schema: pa.Schema, columns: Columns) -> pa.Schema:
    """Free metadata may hold anything, so only that which says how to read the values is kept."""
    fields, same = [], set()
    for at, field in enumerate(schema):
        if at not in columns.dropped:
            kind = _released_type(field.type, at, columns)
            metadata = None if at in columns.rewritten else harmless(field.metadata)
            fields.append(pa.field(field.name, kind, field.nullable, metadata or None))
            if kind == field.type and not free_entries(field):
                same.add(field.name)
    metadata, pandas = harmless(schema.metadata), pandas_layout(schema)
    metadata |= spark_intervals(schema, fields)
    if pandas:
        pandas["columns"] = [each for each in pandas["columns"] if each["field_name"] in same]
        pandas["index_columns"] = [
            each for each in pandas["index_columns"] if isinstance(each, str) and each in same
        ]
        metadata[b"pandas"] = json.dumps(pandas).encode()
    return pa.schema(fields, metadata or None)


def _released_type(kind: pa.DataType, at: int, columns: Columns) -> pa.DataType:
    if at not in columns.rewritten:
        return kind if pa.types.is_dictionary(kind) else with_leaves(kind, lambda leaf: leaf)
    is_text = kind in STRINGS or (kind in BYTES and at in columns.texts)
    return kind if is_text else pa.string()
