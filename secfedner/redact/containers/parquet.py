"""Parquet, a batch of rows at a time. It needs the `parquet` extra."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from secfedner.data.text import Note
from secfedner.errors import InputError
from secfedner.redact.containers.columns import Columns, typed
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.spans import Record

_BATCH_ROWS = 1000
UNREADABLE = "a value is not UTF-8, or is a date outside the years 1 to 9999. Correct it."
_TEXT = pa.string(), pa.large_string()


def walk_parquet(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    with note.binary() as file, ExitStack() as stack:
        try:
            table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError):
            raise _damaged(note) from None
        given, index_values = _with_index(table.schema_arrow)
        names = given.names
        Columns.require(names, options, note.name)
        columns, number = Columns(names, options, remarks), 0
        remarks.unnamed |= dict.fromkeys(columns.unnamed.values())
        schema = redacted_schema(given, columns)
        writer = out and stack.enter_context(pq.ParquetWriter(out, schema))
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
                writer.write_batch(rewritten(batch, values, columns, schema))


def values_of(batch: pa.RecordBatch, columns: Columns) -> tuple[list[list[Any]], set[int]]:
    """The values by column, and the rows in which a value that redaction needs cannot be read.

    A column that is neither read nor kept is not turned into Python's values.
    """
    values, unread = [[None] * len(batch) for _ in batch.columns], set()
    for at, column in enumerate(batch.columns):
        if at in columns.read:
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
        if column.type in _TEXT:
            column = column.cast(pa.large_binary())
        elif pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            column = column.cast(pa.date32(), safe=False).cast(pa.string())
        values: list[Any] = column.to_pylist()
    except (ValueError, OverflowError):
        raise InputError(
            f"The kept column {typed(name)} cannot be checked, since {UNREADABLE}"
        ) from None
    return values


def rewritten(
    batch: pa.RecordBatch, values: list[list[Any]], columns: Columns, schema: pa.Schema
) -> pa.RecordBatch:
    kept = [at for at in range(batch.num_columns) if at not in columns.dropped]
    arrays = [
        pa.array(values[at], field.type) if at in columns.rewritten else batch.column(at)
        for at, field in zip(kept, schema, strict=True)
    ]
    return pa.record_batch(arrays, schema=schema)


def _with_index(schema: pa.Schema) -> tuple[pa.Schema, range | None]:
    """pandas stores evenly spaced ids as a range in the metadata. They become a column."""
    pandas = schema.pandas_metadata or {}
    index = next((each for each in pandas.get("index_columns", ()) if isinstance(each, dict)), None)
    if not index or (index["name"], index["start"], index["step"]) == (None, 0, 1):
        return schema, None
    name = index["name"]
    field = "__index_level_0__" if name is None or name in schema.names else str(name)
    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    pandas["columns"].append({"name": name, "field_name": field, **types})
    metadata = {"pandas": json.dumps(pandas | {"index_columns": [field]})}
    values = range(index["start"], index["stop"], index["step"])
    return schema.append(pa.field(field, pa.int64())).with_metadata(metadata), values


def _batches(table: pq.ParquetFile, note: Note) -> Iterator[pa.RecordBatch]:
    try:
        yield from table.iter_batches(_BATCH_ROWS, use_threads=False)
    except (pa.ArrowException, OSError):
        raise _damaged(note) from None


def _damaged(note: Note) -> InputError:
    return InputError(f"{note.name}: this is not a whole Parquet file. Export it again.")


def redacted_schema(schema: pa.Schema, columns: Columns) -> pa.Schema:
    """Free metadata may hold anything, so only pandas's list of the columns' types is kept."""
    fields = []
    for at, field in enumerate(schema):
        is_text = field.type in _TEXT
        if at not in columns.dropped:
            kind = field.type if is_text or at not in columns.rewritten else pa.string()
            fields.append(pa.field(field.name, kind, field.nullable))
    pandas = schema.pandas_metadata
    if not pandas:
        return pa.schema(fields)
    same = {
        field.name
        for field in fields
        if field.type in [f.type for f in schema if f.name == field.name]
    }
    described = [column for column in pandas["columns"] if column.get("field_name") in same]
    indexes = [
        each for each in pandas["index_columns"] if not isinstance(each, str) or each in same
    ]
    kept = {
        "columns": described,
        "index_columns": indexes,
        "column_indexes": pandas.get("column_indexes", []),
    }
    return pa.schema(fields, {"pandas": json.dumps(kept)})
