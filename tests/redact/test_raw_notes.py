"""What redaction reads can be tagged, annotated, distilled from and previewed too."""

import base64
import json
from pathlib import Path

import docx
import pytest
from openpyxl import Workbook

from secfedner import InputError, redact_files, sample_data
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.train.unlabelled import read_unlabelled

NOTES = {
    kind: f"Ada Norberg lives in Kelbury, says the {kind}." for kind in ("letter", "row", "FHIR")
}


@pytest.fixture(autouse=True)
def inbox(tmp_path, monkeypatch, flags_in_messages):
    monkeypatch.chdir(tmp_path)
    Path("in/ada").mkdir(parents=True)
    letter = docx.Document()
    letter.add_paragraph(NOTES["letter"])
    letter.save("in/ada/a.docx")
    book = Workbook()
    for row in ["Extract"], ["mrn", "row", "note"], [4711, 1, NOTES["row"]], [4711, 2, "Well."]:
        book.active.append(row)
    book.save("t.xlsx")
    data = base64.b64encode(NOTES["FHIR"].encode()).decode()
    note = {
        "resourceType": "DocumentReference",
        "type": {"text": "Progress note"},
        "subject": {"identifier": {"system": "urn:mrn", "value": "990011"}},
        "content": [{"attachment": {"contentType": "text/plain", "data": data}}],
    }
    patient = {
        "resourceType": "Patient",
        "id": "p77",
        "identifier": [note["subject"]["identifier"]],
    }
    # The patient comes after the note, which knows only a record number.
    Path("in/ada/b.ndjson").write_text(json.dumps(note))
    Path("in/ada/c.json").write_text(json.dumps(patient))


def tagged(command, *arguments, **stdin):
    status, out, err = command("tag", *arguments, **stdin)
    assert status == 0, err
    return {row["text"].strip(): row for row in map(json.loads, out.splitlines())}, err


def unlabelled(path, **options):
    documents = read_unlabelled(path, ReadOptions(**options), ReadWarnings())
    return {each.text.strip(): each.subject for each in documents}


def test_tag_gives_each_text_with_its_place_and_its_subject(command, model):
    Path("in/broken.docx").write_text("Ada")
    rows, err = tagged(command, model, "in", "t.xlsx", "--text-field", "note", "--subject", "mrn")
    assert [rows[text].get("subject") for text in NOTES.values()] == [None, "4711", "p77"]
    assert rows[NOTES["row"]]["place"] == "t.xlsx, sheet 1, row 3" and "Extract" not in rows
    for text in NOTES.values():
        first = rows[text]["entities"][0]
        assert rows[text]["text"][first["start"] : first["end"]] == "Ada Norberg"
    assert "broken.docx: this is not a Word file" in err
    assert not any(claim in err for claim in ("masked", "dropped", "removed"))
    assert command("tag", model, "in/broken.docx")[0] == 2
    assert "--text-field" in command("tag", model, "t.xlsx")[2]


def test_tag_takes_subjects_from_folders_and_leaves_plain_text_as_it_is(command, model):
    Path("in/ada/d.txt").write_text("<p>Ada &amp; Bo</p>")
    Path("in/ada/e.html").write_text("<p>Ada &amp; Cy</p>")
    rows, _ = tagged(command, model, "in", "--subject", "folder")
    assert {"<p>Ada &amp; Bo</p>", "Ada & Cy"} < rows.keys()
    assert {row["subject"] for row in rows.values()} == {"ada"}


def test_a_teacher_gets_the_notes_with_their_subjects_and_no_names_of_codes():
    assert unlabelled("in") == {NOTES["letter"]: None, NOTES["FHIR"]: "p77"}
    assert set(unlabelled("in", subject="folder").values()) == {"ada"}
    assert set(unlabelled("in", subject="none").values()) == {None}
    rows = unlabelled("t.xlsx", text_field="note", subject="mrn")
    assert rows == {NOTES["row"]: "4711", "Well.": "4711"}
    Path("n.jsonl").write_text(json.dumps({"who": 5, "visits": [{"note": "A"}, {"note": "B"}]}))
    assert unlabelled("n.jsonl", text_field="visits.note", subject="who") == {"A": "5", "B": "5"}


@pytest.mark.parametrize("subject", [None, "row"])
def test_a_workbooks_patient_is_never_split_for_training(subject):
    with pytest.raises(InputError, match="--subject mrn"):
        unlabelled("t.xlsx", text_field="note", subject=subject)


def test_a_sample_has_the_notes_of_fhir_under_their_patient():
    files = ["in/ada/b.ndjson", "in/ada/c.json"]
    result = sample_data("rules", files, "tasks.json")
    (task,) = json.loads(Path("tasks.json").read_text())
    assert (task["data"]["text"], task["data"]["subject"]) == (NOTES["FHIR"], "p77")
    assert not any("no --subject" in warning for warning in result.warnings)


def test_a_preview_shows_a_workbooks_rows_and_its_title():
    redact_files("rules", "t.xlsx", preview="p.html", text_field="note")
    page = Path("p.html").read_text()
    assert all(each in page for each in ("sheet 1, row 3", "Kelbury", "Extract"))
