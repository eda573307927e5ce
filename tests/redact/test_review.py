"""Spans, Label Studio's tasks and their corrections, and the preview."""

import json
from pathlib import Path

import lxml.html
import pytest

from secfedner import read

SURE = "The patient lives in Kelbury with Ada Norberg."
UNSURE = "\U0001f600 with today Mild Os for <script>fever</script> Lanwick since Clinic"


@pytest.fixture
def tasks(command, model):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text(SURE, "utf-8")
    Path("notes/b.txt").write_text(UNSURE, "utf-8")
    status, out, err = command("redact", model, "notes", "--review", "tasks.json")
    assert (status, out) == (0, "") and "holds the real names" in err
    return json.loads(Path("tasks.json").read_text())


def export(task, *values):
    result = [{"type": "labels", "from_name": "label", "value": value} for value in values]
    Path("export.json").write_text(json.dumps([task | {"annotations": [{"result": result}]}]))


def test_spans_are_in_the_originals_code_points_and_quote_nothing(command, model):
    text = SURE.replace("patient", "pa\u200btient") + " Write to ada@example.org"
    assert command("redact", model, "--spans", "spans", stdin=text.encode())[0] == 0
    spans = json.loads(Path("spans").read_text())["spans"]
    assert spans[0] == {"start": 22, "end": 29, "label": "LOC", "source": "model"}
    assert spans[-1]["end"] == len(text) and "Ada" not in Path("spans").read_text()


def test_tasks_hold_our_spans_with_the_most_doubtful_first(tasks):
    assert [task["data"]["text"] for task in tasks] == [UNSURE, SURE]
    values = [region["value"] for region in tasks[1]["predictions"][0]["result"]]
    assert values[1] == {"start": 34, "end": 45, "text": "Ada Norberg", "labels": ["PER"]}
    assert '<Label value="PER"/>' in Path("tasks.json.xml").read_text()
    assert Path("tasks.json").stat().st_mode & 0o077 == 0


def test_the_corrected_export_is_applied_and_serves_as_training_data(command, model, tasks):
    export(tasks[0], {"start": 18, "end": 20, "text": "Os", "labels": ["PER"]})
    status, _, err = command("redact", model, "notes", "--apply", "export.json", "--out", "clean")
    assert status == 0 and "nobody reviewed, which got the model's spans: 1" in err
    # What no reader is shown is removed from a reviewed text too.
    released = UNSURE.replace("Os", "[PER]").replace("<script>fever</script>", "")
    assert Path("clean/b.txt").read_text("utf-8") == released
    assert "Norberg" not in Path("clean/a.txt").read_text()
    assert [entity.text for entity in read("export.json")[0].entities] == ["Os"]


def test_a_correction_that_would_be_lost_is_refused(command, model, tasks):
    export(tasks[1])
    Path("notes/a.txt").write_text(f"{SURE} ")
    status, _, err = command("redact", model, "notes", "--apply", "export.json", "--out", "clean")
    assert status == 2 and "whose text is not in the input: 1" in err
    err = command("redact", model, "notes", "--apply", "tasks.json", "--out", "clean")[2]
    assert "no reviewed task" in err and not Path("clean").exists()


def test_the_preview_is_marked_shows_both_sides_and_runs_nothing(command, model, tasks):
    assert command("redact", model, "notes", "--preview", "page.html")[0] == 0
    page = lxml.html.parse("page.html").getroot()
    assert "This page holds the names" in page.text_content() and not page.findall(".//script")
    assert SURE in page.text_content() and "lives in [LOC] with [PER]." in page.text_content()


@pytest.mark.parametrize("flag", ["--review", "--preview", "--key", "--new-key"])
def test_what_holds_names_or_the_key_never_goes_into_the_released_folder(command, model, flag):
    Path("a.txt").write_text(SURE)
    status, _, err = command("redact", model, "a.txt", "--out", "clean/", flag, "clean/x")
    assert status == 2 and "must never be shared" in err and not Path("clean").exists()


def test_a_key_among_the_notes_is_refused(command, model, tasks):
    status, _, err = command("redact", model, "notes", "--out", "clean", "--key", "notes/secret")
    assert status == 2 and "would be copied out" in err and not Path("notes/secret").exists()


def test_a_doubt_that_the_reviewer_accepts_is_removed_even_if_its_label_is_kept(command, model):
    Path("a.txt").write_text("No fever today.")
    Path("p.toml").write_text('default = "keep"')
    flags = "a.txt", "--profile", "p.toml"
    command("redact", model, *flags, "--recall", 1 - 1e-15, "--review", "tasks.json")
    (task,) = json.loads(Path("tasks.json").read_text())
    export(task, *(region["value"] for region in task["predictions"][0]["result"]))
    out = command("redact", model, *flags, "--apply", "export.json")[1]
    assert "[UNSURE]" in out and "fever" not in out
