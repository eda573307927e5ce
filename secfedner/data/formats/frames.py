"""Tables whose cells have types: Parquet files, and pandas DataFrames.

One with lists in its cells becomes rows like a JSON export's. Any other becomes CSV, whose readers
know its headings.
"""

import csv
import dataclasses
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from secfedner.data.builder import through_a_library
from secfedner.data.document import Entity
from secfedner.data.formats.json_rows import Row
from secfedner.data.nesting import NESTING, load_json
from secfedner.data.text import check_size
from secfedner.errors import InputError

FRAME = Path("DataFrame")  # what messages call one, in place of a file's name


@runtime_checkable
class DataFrame(Protocol):
    """A pandas DataFrame. It is known by its members, so that pandas need not be imported."""

    columns: Any
    index: Any
    reset_index: Any
    to_json: Any


def rows_of_frame(frame: DataFrame) -> list[Row]:
    """An index that has a name, such as `patient_id`, is a column too."""
    named = [name for name in frame.index.names if name and name not in frame.columns]
    try:
        saved = frame.reset_index(named).to_json(
            orient="records", double_precision=15, date_format="iso", default_handler=_as_json
        )
        return _numbered(load_json(saved, FRAME), FRAME)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise InputError(
            f"{FRAME}: its rows cannot be read. Give each column a name of its own, and fill the "
            f"cells with texts, numbers, lists and dicts, nested at most {NESTING} levels deep."
        ) from None


def _as_json(cell: Any) -> object:
    """A cell may hold `Entity` objects."""
    return dataclasses.asdict(cell) if isinstance(cell, Entity) else str(cell)


def rows_of_parquet(content: bytes, path: Path) -> list[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with through_a_library(path, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), path)
        table = file.read(use_threads=False)
        records = table.to_pylist()
        for key, names in _class_names(table.schema.metadata or {}).items():
            for record in records:
                if record.get(key) is not None:
                    record[key] = [names.get(tag, tag) for tag in record[key]]
        return _numbered(records, path)


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """Hugging Face keeps the names of a column's integer tags with the table."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    inner = {
        key: each[0] if isinstance(each, list) else each.get("feature", {})
        for key, each in features.items()
    }
    return {key: dict(enumerate(each["names"])) for key, each in inner.items() if "names" in each}


def _numbered(records: list[dict[str, Any]], path: Path) -> list[Row]:
    for record in records:
        for key, value in record.items():
            if isinstance(value, dict) and isinstance(value.get("start"), list):
                # Hugging Face stores a list of spans as a list for each of their keys.
                spans = zip(*value.values(), strict=True)
                record[key] = [dict(zip(value, span, strict=True)) for span in spans]
    return [Row(record, f"{path}, row {number}") for number, record in enumerate(records, start=1)]


def as_csv(rows: Sequence[Row]) -> str | None:
    """None if a cell holds a list or an object, or if there is no row."""
    if not rows or any(isinstance(v, list | dict) for row in rows for v in row.fields.values()):
        return None
    text = io.StringIO()
    csv.writer(text).writerows([rows[0].fields, *(row.fields.values() for row in rows)])
    return text.getvalue()
