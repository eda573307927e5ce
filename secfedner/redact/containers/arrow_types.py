"""Arrow's types and metadata, without the places in them that can hold text which is in no row."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

STRINGS = pa.string(), pa.large_string(), pa.string_view()
BYTES = pa.binary(), pa.large_binary(), pa.binary_view()
_PLAIN_EXTENSION = re.compile(r"arrow\.(?:uuid|json|bool8)|pandas\.(?:period|interval)")
# The metadata that says how to read the values, and the only forms that it may have.
_HARMLESS = {
    b"PARQUET:field_id": rb"-?\d{1,5}",
    b"ARROW:extension:name": _PLAIN_EXTENSION.pattern.encode(),
    b"ARROW:extension:metadata": rb'|\{"freq": "\d*\w{1,3}(?:-[A-Z]{3})?"\}'
    rb'|\{"subtype": "[a-z\d\[\]]{1,14}", "closed": "(?:left|right|both|neither)"\}',
    # By these, Spark knows the calendar of a date such as 0001-01-01.
    b"org.apache.spark.version": rb"\d{1,2}\.\d{1,2}\.\d{1,3}[\w.-]{0,30}",
    b"org.apache.spark.legacyDateTime": rb"",
    b"org.apache.spark.legacyINT96": rb"",
    b"org.apache.spark.timeZone": rb"[\w/:+-]{1,40}",
}
SPARK_TYPES = b"org.apache.spark.sql.parquet.row.metadata"
_SPARK_LEAF = re.compile(
    r"string|binary|boolean|byte|short|integer|long|float|double|date|timestamp(?:_ntz)?|variant"
    r"|void|time\(\d\)|decimal\(\d\d?,\d\d?\)|(?:var)?char\(\d{1,5}\)"
    r"|interval(?: (?:year|month|day|hour|minute|second|to)){1,3}"
)
Metadata = dict[bytes, bytes]


def harmless(metadata: Metadata | None) -> Metadata:
    kept = {
        key: value
        for key, value in (metadata or {}).items()
        if key in _HARMLESS and re.fullmatch(_HARMLESS[key], value)
    }
    extension = b"ARROW:extension:name", b"ARROW:extension:metadata"
    if all(key in kept for key in extension):
        return kept
    return {key: value for key, value in kept.items() if key not in extension}


def _is_free_extension(kind: pa.DataType) -> bool:
    """Such a type has a name or parameters that its maker chose."""
    is_extension = isinstance(kind, pa.BaseExtensionType)
    return is_extension and not _PLAIN_EXTENSION.fullmatch(kind.extension_name)


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with each leaf changed in order, and with no free metadata or dictionary in it."""

    def inner(field: pa.Field, name: str) -> pa.Field:
        own = with_leaves(field.type, change)
        return pa.field(name, own, field.nullable, harmless(field.metadata) or None)

    if _is_free_extension(kind):
        return with_leaves(kind.storage_type, change)
    if pa.types.is_dictionary(kind):
        return with_leaves(kind.value_type, change)
    if pa.types.is_struct(kind):
        return pa.struct([inner(field, field.name) for field in kind])
    if pa.types.is_map(kind):
        key, value = inner(kind.key_field, "key"), inner(kind.item_field, "value")
        return pa.map_(key, value, kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field, "element"), kind.list_size)
    for is_kind, make in (
        (pa.types.is_list, pa.list_),
        (pa.types.is_large_list, pa.large_list),
        (pa.types.is_list_view, pa.list_view),
        (pa.types.is_large_list_view, pa.large_list_view),
    ):
        if is_kind(kind):
            return make(inner(kind.value_field, "element"))
    return change(kind)


def fields_in(field: pa.Field) -> Iterator[pa.Field]:
    """Itself and all that are nested in it, in the order of a Parquet file's columns."""
    yield field
    kind = getattr(field.type, "storage_type", field.type)
    for index in range(kind.num_fields):
        yield from fields_in(kind.field(index))


def free_entries(field: pa.Field) -> int:
    """How many entries of metadata, and extension types, `with_leaves` takes from a column."""
    return sum(
        len(each.metadata or ()) - len(harmless(each.metadata)) + _is_free_extension(each.type)
        for each in fields_in(field)
    )


def value_type(kind: pa.DataType) -> pa.DataType:
    kind = getattr(kind, "storage_type", kind)
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def pandas_layout(schema: pa.Schema) -> dict[str, Any] | None:
    """What pandas stored of its columns and its index, if it has the form that pandas gives it."""
    try:
        given = json.loads((schema.metadata or {})[b"pandas"])
        return {
            "columns": [_described(each, schema) for each in given["columns"]],
            "index_columns": [
                each if isinstance(each, str) else _as_range(each)
                for each in given["index_columns"]
            ],
            "column_indexes": [_described(e, schema) for e in given.get("column_indexes", [])],
        }
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        return None


def _described(column: dict[str, Any], schema: pa.Schema) -> dict[str, Any]:
    """A name that no column has, such as that of the row of headings, is free text."""
    own = {
        key: column.get(key) if str(column.get(key)) in schema.names else None
        for key in ("name", "field_name")
    }
    details = column.get("metadata") or {}
    keys = "ordered", "timezone", "precision", "scale", "encoding"
    own["metadata"] = {key: details[key] for key in keys if key in details} or None
    return own | {key: str(column[key]) for key in ("pandas_type", "numpy_type")}


def _as_range(index: dict[str, Any]) -> dict[str, Any]:
    return {"name": index["name"], "values": range(index["start"], index["stop"], index["step"])}


def spark_intervals(schema: pa.Schema, fields: list[pa.Field]) -> Metadata:
    """Spark's list of the released columns' types, with no comments, if one is an interval.

    Parquet stores an interval as a bare number, and Spark can tell every other type without it.
    """
    names = {each.name for field in fields for each in fields_in(field)}
    try:
        given = json.loads((schema.metadata or {})[SPARK_TYPES])
        types = {column["name"]: column["type"] for column in given["fields"]}
        types |= {field.name: "string" for field in fields if field.type in STRINGS}
        columns = [{"name": field.name, "type": types[field.name]} for field in fields]
        written = json.dumps(_spark_type({"type": "struct", "fields": columns}, names))
    except (KeyError, TypeError, ValueError, RecursionError):
        return {}
    return {SPARK_TYPES: written.encode()} if '"interval ' in written else {}


def _spark_type(given: Any, names: set[str]) -> Any:
    """Raises an error for anything that Spark would not have written of these columns."""
    if isinstance(given, str) and _SPARK_LEAF.fullmatch(given):
        return given
    if given["type"] == "udt":
        return _spark_type(given["sqlType"], names)
    if given["type"] == "array":
        element = _spark_type(given["elementType"], names)
        return {"type": "array", "elementType": element, "containsNull": True}
    if given["type"] == "map":
        inner = {key: _spark_type(given[key], names) for key in ("keyType", "valueType")}
        return {"type": "map", **inner, "valueContainsNull": True}
    if any(field["name"] not in names for field in given["fields"]):
        raise ValueError
    fields = [
        {"name": field["name"], "type": _spark_type(field["type"], names), "nullable": True}
        for field in given["fields"]
    ]
    return {"type": "struct", "fields": [field | {"metadata": {}} for field in fields]}
