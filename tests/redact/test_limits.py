"""A file past a limit is refused with that limit, before it is redacted."""

import io
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from secfedner import InputError
from secfedner.data.text import Note
from secfedner.redact.containers.kinds import walk_for
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.containers.word.names import NAMESPACES
from secfedner.redact.key import Key
from secfedner.redact.profile import Profile

OPTIONS = Options(Profile(), Key(), text_fields=["note"], keep=["more"], known=[("more", "PER")])


def records(path):
    note = Note(path, None)
    return list(walk_for(note, OPTIONS)(note, OPTIONS, Remarks(), None))


def nested_row(depth):
    return '{"note": "Well", "more": ' + "[" * (depth - 1) + '"Ada"' + "]" * (depth - 1) + "}"


def test_json_is_read_up_to_its_limit_of_nesting(tmp_path):
    (path := tmp_path / "t.jsonl").write_text(nested_row(200))
    assert records(path)[0].known == [("Ada", "PER")]
    for depth in 201, 900, 100_000:
        path.write_text(nested_row(depth))
        with pytest.raises(InputError, match="line 1: the JSON is nested over 200 levels"):
            records(path)


def test_a_parquet_column_has_a_limit_of_nesting(tmp_path):
    kind = pa.int8()
    for _ in range(150):
        kind = pa.struct([("inner", kind)])
    table = pa.table({"note": ["Well"], "more": pa.nulls(1, kind)})
    pq.write_table(table, path := tmp_path / "t.parquet", store_schema=False)
    with pytest.raises(InputError, match="nested over 100 levels"):
        records(path)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<w:p/>" * 1_000_001, "over 1,000,000 XML elements"),
        ("<w:sdt>" * 300 + "</w:sdt>" * 300, "nested over 256 levels"),
    ],
    ids=["empty paragraphs", "nesting"],
)
def test_a_word_file_has_limits(tmp_path, body, message):
    content = f'<w:document xmlns:w="{NAMESPACES["w"]}"><w:body>{body}</w:body></w:document>'
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", content)
    (path := tmp_path / "a.docx").write_bytes(file.getvalue())
    with pytest.raises(InputError, match=message):
        records(path)
