"""Flags take paths into JSON, and whatever lies beside a path still needs a fate."""

import json
from pathlib import Path

import pytest

from secfedner import InputError, redact_files

pytestmark = pytest.mark.usefixtures("flags_in_messages")
ROW = {
    "patient": {"id": 4711, "names": [{"family": "Norberg"}, {"family": "Halson"}], "sex": "F"},
    "visits": [
        {"note": "Norberg is well.", "ward": "B2"},
        {"note": ["Born Halson."], "ward": None},
    ],
}
FLAGS = {
    "text_field": "visits.note",
    "subject": "patient.id",
    "known": {"patient.names.family": "PER"},
}


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def release(content, name="in.jsonl", **flags):
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
        redact_files("rules", name, "out", key=b"k" * 32, **FLAGS | flags)
        return Path("out").read_text()

    return release


def test_paths_pass_through_objects_and_lists(released):
    row = json.loads(released(ROW, keep=["visits.ward", "patient.sex"]))
    assert row["patient"].pop("id").startswith("p")
    assert row == {
        "patient": {"names": [{"family": "[PER]"}] * 2, "sex": "F"},
        "visits": [
            {"note": "[PER] is well.", "ward": "B2"},
            {"note": ["Born [PER]."], "ward": None},
        ],
    }


def test_the_rest_of_an_object_goes_with_its_key(released):
    row = json.loads(released(ROW, drop=["patient", "patient.names.family", "visits"]))
    assert list(row["patient"]) == ["id"]
    assert row["visits"] == [{"note": "[PER] is well."}, {"note": ["Born [PER]."]}]


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [
        (ROW, {}, "released unseen: patient.sex visits.ward"),
        (ROW, {"text_field": "visits.text"}, "no column 'visits.text'.*visits.note"),
        (ROW | {"visits": [{"note": "", "by": "Halson"}]}, {"keep": ["visits", "patient"]}, "kept"),
        (ROW | {"visits": [{"note": "", "Halson": 1}]}, {"keep": ["visits", "patient"]}, "kept"),
        (ROW | {"patient": [{"id": 1}, {"id": 2}]}, {}, "several ids"),
        (ROW, {"known": {"patient": "PER"}, "drop": ["patient", "visits"]}, "inner keys"),
    ],
)
def test_nothing_beside_a_path_is_released_unseen(released, row, flags, message):
    with pytest.raises(InputError, match=message):
        released(row, **flags)


def test_each_value_in_a_known_list_is_sought(released):
    row = {"ids": {"old": ["QX-71", "ZK-82"]}, "note": "Was QX-71, then ZK-82."}
    flags = {"text_field": "note", "subject": None, "known": {"ids.old": "ID"}}
    assert json.loads(released(row, **flags))["note"] == "Was [ID], then [ID]."


def test_an_array_of_rows_stays_an_array_with_its_numbers_as_written(released):
    rows = [ROW, {"patient": {"id": 12, "dose": 1.25}, "visits": []}]
    text = json.dumps(rows, indent=2).replace("1.25", "1.10")
    new = released(text, "in.json", keep=["patient", "visits"])
    first, second = json.loads(new)
    assert first["visits"][0]["note"] == "[PER] is well." and second["visits"] == []
    assert '"dose": 1.10' in new and "Halson" not in new


def test_a_cut_array_is_refused(released):
    with pytest.raises(InputError, match="not a whole JSON array"):
        released(json.dumps([ROW, ROW])[:-9], "in.json")
