"""A Parquet file keeps its values and types, and holds no text that is in no row."""

import base64
import datetime as dt
import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from secfedner import InputError
from secfedner.data.text import Note
from secfedner.redact.containers.parquet import walk_parquet
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.key import Key
from secfedner.redact.profile import Profile

TIMES = [dt.datetime(9999, 12, 31, 23, 59, 59, 999_999), dt.datetime(1, 1, 1), None]


class Released:
    """A table whose `note` has lost its first three letters, and whose other columns are kept."""

    def __init__(self, folder, table, **settings):
        if isinstance(table, dict):
            table = pa.table({"note": ["Ada left"] * len(next(iter(table.values())))} | table)
        pq.write_table(table, path := folder / "t.parquet", **settings)
        others = [name for name in table.column_names if name != "note"]
        options = Options(Profile(), Key(), text_fields=["note"], keep=others)
        self.out, remarks, self.checked = io.BytesIO(), Remarks(), set()
        for record in walk_parquet(Note(path, None), options, remarks, self.out):
            record.edits = [[(0, 3, "[PER]")] if text else [] for text in record.texts]
            self.checked.update(value for _, value in record.kept)
        self.warnings = "\n".join(remarks.notices.warnings())
        self.file = pq.ParquetFile(self.out, coerce_int96_timestamp_unit="us")
        self.table = self.file.read()

    def all_text(self):
        metadata = self.file.metadata.metadata
        stored = base64.b64decode(metadata[b"ARROW:schema"])
        return f"{metadata}{stored}{self.table.to_string(preview_cols=99, show_metadata=True)}"


def test_int96_times_of_any_year_and_depth_stay_as_they_were(tmp_path):
    columns = {
        "until": TIMES,
        "stays": [[{"end": time}] for time in TIMES],
        "by_ward": pa.array([[("B2", t)] for t in TIMES], pa.map_(pa.string(), pa.timestamp("us"))),
    }
    released = Released(tmp_path, columns, use_deprecated_int96_timestamps=True, store_schema=False)
    assert released.table.drop_columns("note").to_pylist() == pa.table(columns).to_pylist()
    assert [column.physical_type for column in released.file.schema].count("INT96") == 3
    assert {"9999-12-31", "0001-01-01"} <= released.checked and not released.warnings


def test_nanoseconds_of_int96_stay_or_are_counted(tmp_path):
    fine = pa.array([1_600_000_000_123_456_789], pa.timestamp("ns"))
    released = Released(tmp_path, {"at": fine}, use_deprecated_int96_timestamps=True)
    assert pq.read_table(released.out)["at"].chunk(0) == fine and not released.warnings
    both = {"at": fine, "until": TIMES[:1]}
    released = Released(tmp_path, both, use_deprecated_int96_timestamps=True)
    assert released.table["until"].to_pylist() == TIMES[:1]
    assert "cut to microseconds" in released.warnings


def test_other_times_keep_their_types(tmp_path):
    kinds = [
        pa.timestamp("ms", "Europe/Oslo"),
        pa.timestamp("ns"),
        pa.time64("ns"),
        pa.duration("ns"),
        pa.date32(),
    ]
    columns = {f"flat {kind}": pa.array([3_000_001], kind) for kind in kinds}
    columns |= {f"nested {kind}": pa.array([[3_000_001]], pa.list_(kind)) for kind in kinds}
    assert Released(tmp_path, columns).table.drop_columns("note") == pa.table(columns)


def test_spark_is_still_told_which_numbers_are_intervals(tmp_path):
    key = b"org.apache.spark.sql.parquet.row.metadata"
    types = {"note": "string", "stay": "interval day to hour", "Norberg": "long"}
    fields = [{"name": n, "type": t, "metadata": {"comment": "Norberg"}} for n, t in types.items()]
    metadata = {key: json.dumps({"type": "struct", "fields": fields})}
    released = Released(tmp_path, pa.table({"note": ["Ada"], "stay": [3]}, metadata=metadata))
    written = json.loads(released.file.metadata.metadata[key])["fields"]
    assert [field["type"] for field in written] == ["string", "interval day to hour"]
    assert "Norberg" not in released.all_text()


def test_no_text_that_is_in_no_row_comes_out(tmp_path):
    wards = pa.DictionaryArray.from_arrays([1], ["Norberg", "B2"])
    described = pa.field("dose", pa.int8(), metadata={"comment": "Norberg"})
    opaque = pa.opaque(pa.int8(), "Norberg", "Norberg")
    columns = {
        "note": ["Ada left"],
        "ward": wards,
        "wards": pa.ListArray.from_arrays([0, 1], wards),
        "inner": pa.StructArray.from_arrays([wards], ["ward"]),
        "drugs": pa.array([[{"dose": 5}]], pa.list_(pa.field("Norberg", pa.struct([described])))),
        "own": pa.ExtensionArray.from_storage(opaque, pa.array([7], pa.int8())),
    }
    table = pa.table(columns, metadata={"by": "Norberg", "org.apache.spark.version": "3.5.1"})
    released = Released(tmp_path, table)
    assert released.table.to_pylist() == [table.to_pylist()[0] | {"note": "[PER] left"}]
    assert "Norberg" not in released.all_text() and b"Norberg" not in released.out.getvalue()
    assert released.table.schema.metadata == {b"org.apache.spark.version": b"3.5.1"}
    assert "removed: 3 " in released.warnings


def test_a_pandas_table_keeps_its_types_and_the_order_of_the_categories_in_use(tmp_path):
    grades = ["severe"] * 1000 + ["mild"]
    frame = pd.DataFrame({"note": "Ada left", "month": pd.Period("2021-03"), "grade": grades})
    order = pd.CategoricalDtype(["mild", "Norberg", "severe"], ordered=True)
    frame = frame.astype({"grade": order}).rename_axis(columns="Norberg")
    released = Released(tmp_path, pa.Table.from_pandas(frame))
    new = pd.read_parquet(released.out)
    assert list(new["grade"]) == grades and list(new["grade"].cat.categories) == ["mild", "severe"]
    assert new["grade"].cat.ordered and new["month"].equals(frame["month"])
    assert "Norberg" not in released.all_text()


def test_an_index_that_no_longer_fits_the_rows_is_left_out(tmp_path):
    frame = pd.DataFrame({"note": "Ada left"}, pd.RangeIndex(4711, 4714, name="Norberg"))
    released = Released(tmp_path, pa.Table.from_pandas(frame).slice(1))
    assert len(released.table) == 2 and "Norberg" not in released.all_text()


@pytest.mark.parametrize(
    "kind",
    [pa.string_view(), pa.large_string(), pa.binary(), pa.large_binary(), pa.binary_view()],
    ids=str,
)
def test_every_type_of_text_is_redacted_or_checked(tmp_path, kind):
    columns = {"note": pa.array(["Ada left", None], kind), "by": pa.array(["Zoë", ""], kind)}
    released = Released(tmp_path, columns)
    assert released.table["note"].chunk(0) == pa.array(["[PER] left", None], kind)
    assert released.table["by"].chunk(0) == columns["by"] and released.checked == {"Zoë"}


def test_bytes_that_are_no_text_are_refused_in_a_text_column(tmp_path):
    with pytest.raises(InputError, match="row 2: a value is not UTF-8"):
        Released(tmp_path, {"note": [b"Ada", "Zoë".encode("cp1252")]})
