"""From raw notes to training data: `data sample`, `split`, `agree` and `curve`."""

import csv
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

import secfedner
from secfedner import Document, Entity, InputError, Profile, Tagger
from secfedner.annotating import curve
from secfedner.annotating.choosing import Patient, most_instructive
from secfedner.annotating.subjects import groups_of, lot, text_digest
from secfedner.annotating.tasks import TaskList
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import read_source
from secfedner.redact.spans import Detection, Record, Scan

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL = FIXTURES / "v2" / "fine-model"
EXPORT = FIXTURES / "label-studio" / "export.json"
TABLE = {"text_field": "note", "subject": "patient_id"}
NAME = "Ysolde Quarrington"


@pytest.fixture(scope="module")
def tagger():
    return Tagger.load(MODEL)


def write_table(path, patients=range(40), more=()):
    rows = [
        (f"p{n}", NAME, f"{NAME} came to visit {visit} of case {n} on 14/03/2021.")
        for n in patients
        for visit in range(1 + n % 3)
    ]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("patient_id", "name", "note"), *rows, *more])
    return path


def sampled(tagger, table, out, **options):
    secfedner.sample_data(tagger, table, out, **TABLE | {"known": {"name": "PER"}} | options)
    return json.loads(out.read_text())


def subjects_in(tasks, part):
    return {task["data"]["subject"] for task in tasks if task["data"]["sample_part"] == part}


def export(tasks, path):
    """As Label Studio exports tasks whose predictions were all accepted."""
    rows = [
        {
            "id": number,
            "data": task["data"],
            "annotations": [{"completed_by": 1, "result": task["predictions"][0]["result"]}],
        }
        for number, task in enumerate(tasks, start=1)
    ]
    path.write_text(json.dumps(rows))
    return path


def note(text, subject=None, *marks):
    entities = [Entity(text.index(v), text.index(v) + len(v), label, v) for v, label in marks]
    return Document(text=text, entities=entities, subject=subject)


def named_notes(count):
    return [note(f"We saw Ada in room {n}.", f"p{n}", ("Ada", "PER")) for n in range(count)]


def parts_in(folder):
    return {path.stem: secfedner.read(path) for path in folder.iterdir()}


def test_a_patients_lot_never_changes():
    assert lot("subject p1") == pytest.approx(0.87207982)


def test_two_savings_of_a_note_are_one_text():
    assert text_digest("Zo\u00eb left.\n") == text_digest("Zoe\u0308 left.\r\n")
    assert text_digest("Zo\u00eb left.") != text_digest("Zoe left.")


def test_a_sample_has_whole_patients_with_what_redaction_finds(tagger, tmp_path):
    tasks = sampled(tagger, write_table(tmp_path / "n.csv"), tmp_path / "t.json", notes=20)
    subjects = [task["data"]["subject"] for task in tasks]
    assert len(tasks) == 20
    assert all(subjects.count(each) == 1 + int(each[1:]) % 3 for each in subjects)
    for task in tasks:
        found = " ".join(each["value"]["text"] for each in task["predictions"][0]["result"])
        assert "Quarrington" in found
        assert "14/03/2021" in found
    assert (tmp_path / "t.json").stat().st_mode & 0o077 == 0


def test_the_test_part_is_the_same_with_another_model_and_never_trained_on(tagger, tmp_path):
    table = write_table(tmp_path / "n.csv")
    first = sampled(tagger, table, tmp_path / "1.json", notes=20)
    other = sampled(tagger, table, tmp_path / "2.json", notes=20, recall=0.999, known=None)
    assert subjects_in(first, "test") == subjects_in(other, "test") != set()
    more = write_table(tmp_path / "more.csv", range(59, -1, -1))
    train = sampled(tagger, more, tmp_path / "3.json", notes=500, test_share=0)
    test = sampled(tagger, more, tmp_path / "4.json", notes=500, test_share=1)
    assert subjects_in(first, "test") < subjects_in(test, "test")
    assert subjects_in(first, "train") < subjects_in(train, "train")
    assert len(subjects_in(train, "train") ^ subjects_in(test, "test")) == 60


def test_done_patients_are_skipped_even_with_new_notes(tagger, tmp_path):
    first = sampled(tagger, write_table(tmp_path / "n.csv"), tmp_path / "1.json", notes=20)
    done = {task["data"]["subject"] for task in first}
    new = [(each, NAME, f"A later note of {each}.") for each in done]
    table = write_table(tmp_path / "m.csv", [n for n in range(40) if f"p{n}" not in done], new)
    exported = export(first, tmp_path / "export.json")
    second = sampled(tagger, table, tmp_path / "2.json", notes=500, done=exported)
    assert {task["data"]["subject"] for task in second} == {f"p{n}" for n in range(40)} - done
    with pytest.raises(InputError, match="Every patient in these files is done"):
        sampled(tagger, table, tmp_path / "3.json", done=[exported, tmp_path / "2.json"])


def test_notes_with_no_subject_are_known_as_done_by_their_text(tagger, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "a.txt").write_text("Maren Holloway was seen in Leeds on 03/02/2021.\r\n")
    (notes / "b.txt").write_text("Nobody has read this note.")
    result = secfedner.sample_data(tagger, notes, tmp_path / "t.json", done=EXPORT)
    (task,) = json.loads((tmp_path / "t.json").read_text())
    assert (result.subjects_done, task["data"]["text"]) == (1, "Nobody has read this note.")


def test_a_stock_phrase_is_offered_in_one_part_and_marks_nobody_as_done(tagger, tmp_path):
    table = write_table(tmp_path / "n.csv", more=[(f"p{n}", "", "No show.") for n in range(40)])
    first = sampled(tagger, table, tmp_path / "1.json", notes=20)
    rest = sampled(tagger, table, tmp_path / "2.json", notes=500, done=tmp_path / "1.json")
    data = [task["data"] for task in first + rest]
    assert {each["sample_part"] for each in data if each["text"] == "No show."} == {"test"}
    assert len({each["subject"] for each in data}) == 40


def test_training_takes_the_most_doubtful_patients_that_fit():
    texts = {"sure": {"a"}, "long": set("bcde"), "doubtful": {"f", "g"}, "middling": {"h"}}
    doubts = dict.fromkeys("bcde", 9.0) | {"a": 0.1, "f": 3.0, "g": 2.0, "h": 1.0}
    patients = [Patient(key, key, own) for key, own in texts.items()]
    chosen = most_instructive(patients, doubts, 3)
    assert [patient.key for patient in chosen] == ["doubtful", "middling"]


def test_tasks_have_the_models_labels_and_none_of_redactions_own(tagger, tmp_path):
    tasks = TaskList(["FECHAS", "ID"], Profile())
    labels = "DATE", "NUMBER", "EMAIL", "UNREADABLE"
    spans = [Detection(at, at + 1, label, "pattern", 0.5) for at, label in enumerate(labels)]
    tasks.add(Record(["abcd"], "here"), "abcd", Scan(spans), "train")
    regions = json.loads(tasks.content())[0]["predictions"][0]["result"]
    assert [each["value"]["labels"] for each in regions] == [["FECHAS"], ["ID"], ["EMAIL"]]

    table, profile = (
        write_table(tmp_path / "n.csv"),
        {"default": "number", "operators": {"PER": "keep"}},
    )
    plain = sampled(tagger, table, tmp_path / "1.json", notes=4, recall=0.99)
    assert (
        sampled(tagger, table, tmp_path / "2.json", notes=4, recall=0.99, profile=profile) == plain
    )
    assert "UNSURE" not in (tmp_path / "2.json.xml").read_text()


def test_with_no_model_the_annotators_get_the_starters_labels(tmp_path):
    table = write_table(tmp_path / "n.csv")
    result = secfedner.sample_data("rules", table, tmp_path / "t.json", **TABLE)
    guide = (Path(__file__).parents[2] / "docs" / "annotating.md").read_text()
    assert {"PATIENT", "DOCTOR", "DATE"} <= set(result.labels)
    assert [label for label in result.labels if f"`{label}`" not in guide] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subject": None}, "`patient_id` looks like a patient's id"),
        ({"notes": 0}, "whole number"),
        ({"test_share": 30}, "from 0 to 1"),
        ({"done": Path(__file__)}, "reads JSON"),
    ],
)
def test_a_sample_is_refused_before_anything_is_written(tagger, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sampled(tagger, write_table(tmp_path / "n.csv"), tmp_path / "t.json", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["n.csv"]


def test_an_export_is_read_with_its_subjects_and_split_as_it_was_sampled(tagger, tmp_path):
    tasks = sampled(tagger, write_table(tmp_path / "n.csv"), tmp_path / "t.json", notes=30)
    exported = export(tasks, tmp_path / "export.json")
    test, train = subjects_in(tasks, "test"), subjects_in(tasks, "train")
    for subject in None, "patient_id":
        checked = secfedner.check_data(exported, subject=subject)
        assert not checked.refusals
        documents = read_source(exported, ReadOptions(subject=subject), ReadWarnings())
        assert {each.subject for each in documents} == test | train

    later = note("A later note.", min(test), ("later", "PER"))
    result = secfedner.split_data([exported, later, *named_notes(45)[40:]], tmp_path / "parts")
    parts = parts_in(tmp_path / "parts")
    assert result.was_set_aside
    assert {each.subject for each in parts["test"]} == test
    assert later in parts["test"]
    assert {each.subject for each in parts["train"]} == train | {f"p{n}" for n in range(40, 45)}
    with pytest.raises(InputError, match="no fair test"):
        secfedner.split_data(exported, tmp_path / "other", test_share=0.5)

    tasks[-1]["data"] |= {"subject": min(test)}
    with pytest.raises(InputError, match="both for training and for testing"):
        secfedner.split_data(export(tasks, exported), tmp_path / "other")


def test_the_test_part_stays_when_the_parts_are_split_again(tmp_path):
    secfedner.split_data(named_notes(20), tmp_path / "first")
    parts = [tmp_path / "first" / name for name in ("train.jsonl", "test.jsonl")]
    secfedner.split_data([*parts, *named_notes(40)[20:]], tmp_path / "second")
    assert (tmp_path / "second/test.jsonl").read_text() == parts[1].read_text()


def test_no_subject_and_no_text_is_in_two_parts(tmp_path):
    notes = named_notes(30)
    notes += [note(f"Letter {n // 2} about Ben.", f"p{n}", ("Ben", "PER")) for n in range(20)]
    stock = [note("No show.", f"p{n}") for n in range(30)]
    result = secfedner.split_data(notes + stock, tmp_path / "parts", dev_share=0.2, sites=3)
    parts = parts_in(tmp_path / "parts")
    assert list(result.parts) == ["site-1", "site-2", "site-3", "dev", "test"]
    for field in "subject", "text":
        values = [{getattr(each, field) for each in part} for part in parts.values()]
        assert sum(map(len, values)) == len(set().union(*values))
    assert {each for part in parts.values() for each in part} >= set(notes)
    assert any("another part has the same text" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("notes", "options", "message"),
    [
        (named_notes(1), {}, "A part would be empty"),
        (named_notes(4), {"sites": 5}, "only 3 subjects"),
        ([*named_notes(9), note("Whose note is this?")], {}, "1 of 10 notes name no subject"),
    ],
)
def test_a_split_that_cannot_be_sound_is_refused(tmp_path, notes, options, message):
    with pytest.raises(InputError, match=message):
        secfedner.split_data(notes, tmp_path / "parts", **options)
    assert not list(tmp_path.iterdir())


def test_agreement_counts_each_label_and_each_kind_of_difference(tmp_path):
    text = "Ada Berg met Cy in Leeds on Monday with Dee and Eve."
    first = [("Ada Berg", "PER"), ("Cy", "PER"), ("Leeds", "LOC"), ("Monday", "DATE")]
    second = [("Ada", "PER"), ("Berg", "PER"), ("Cy", "PER"), ("Leeds", "ORG"), ("Eve", "PER")]
    result = secfedner.measure_agreement(
        [note(text, None, *first), note("Only one saw Fay.", None, ("Fay", "PER"))],
        [note(text, None, *second)],
        out=tmp_path / "d.jsonl",
    )
    assert (result.notes, result.f1) == (1, pytest.approx(2 / 9))
    assert result.by_type["PER"] == {"f1": pytest.approx(1 / 3), "first": 2, "second": 4, "both": 1}
    rows = list(map(json.loads, (tmp_path / "d.jsonl").read_text().splitlines()))
    assert [row["kind"] for row in rows] == ["edges", "label", "only_first", "only_second"]
    assert [mark["text"] for mark in rows[0]["second"]] == ["Ada", "Berg"]


def test_two_annotators_in_one_export_are_compared_and_only_the_file_quotes_them(command):
    status, out, err = command("data", "agree", EXPORT, "--out", "d.jsonl")
    assert status == 0
    assert "only the first marked: 2. Only the second: 1." in out
    assert "mopsy" in Path("d.jsonl").read_text()
    assert "mopsy" not in out + err


def test_nobody_is_compared_with_themselves(tmp_path):
    task = {"data": {"text": "Ada left."}, "predictions": [{"result": []}]}
    alone = export([task], tmp_path / "export.json")
    for arguments in (alone,), (alone, alone):
        with pytest.raises(InputError, match="does not name two annotators"):
            secfedner.measure_agreement(*arguments)
    with pytest.raises(InputError, match="two different annotators"):
        secfedner.measure_agreement(EXPORT, annotators=["1", "1"])


def test_the_commands_print_json_with_no_text(command):
    write_table(Path("n.csv"))
    flags = "--text-field", "note", "--subject", "patient_id", "--known", "name=PER", "--json"
    status, out, err = command("data", "sample", MODEL, "n.csv", "--out", "t.json", *flags)
    parts = json.loads(out)["parts"]
    assert (status, parts["train"]["notes"] + parts["test"]["notes"]) == (0, 50)
    export(json.loads(Path("t.json").read_text()), Path("export.json"))
    _, split_out, split_err = command("data", "split", "export.json", "--out", "parts", "--json")
    assert json.loads(split_out)["parts"]["test"]["notes"] == parts["test"]["notes"]
    assert "Quarrington" not in out + err + split_out + split_err


def test_the_curve_trains_on_growing_parts_that_lack_the_scored_subjects():
    notes = read_source(named_notes(24), ReadOptions(), ReadWarnings())
    groups = groups_of(notes)
    for fold in range(3):
        scored = {group[0].subject for group in groups[fold::3]}
        quarter, half, whole = (
            {each.subject for each in curve._training_notes(groups, fold, share)}
            for share in (0.25, 0.5, 1)
        )
        assert quarter < half < whole
        assert (len(quarter), len(half), len(whole), whole & scored) == (4, 8, 16, set())


@pytest.mark.parametrize(
    ("right", "helps"),
    [([6] * 20, True), ([5] * 20, False), ([1, 9] * 10, None)],
)
def test_the_verdict_follows_the_last_doubling_and_its_spread(right, helps):
    counts = np.full((3, 20, 3), 9.0)
    counts[:2, :, 0], counts[2, :, 0] = 5, right
    result = curve._curve(counts, np.ones((3, 2)), [])
    assert result.more_would_help is helps
    assert result.gain == pytest.approx((np.mean(right) - 5) / 9)


def test_the_curve_learns_and_leaves_no_file(command, monkeypatch, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    # A few rounds learn one sentence, and nine whole runs would take long.
    monkeypatch.setattr(curve, "_FOLDS", 2)
    monkeypatch.setattr(curve, "_SHARES", (0.5, 1))
    monkeypatch.setattr(
        curve,
        "Plan",
        lambda **given: secfedner.Plan(
            **given,
            rounds=4,
            table_rows=256,
            stand_ins="off",
            global_learning_rate=0.3,
        ),
    )
    # No generated note has such a label, so there is no warm start to wait for.
    secfedner.convert_data(named_notes(24), to="jsonl", out="notes.jsonl", label_map={"PER": "X"})
    status, out, err = command("data", "curve", "notes.jsonl", "--json")
    assert status == 0, err
    points = json.loads(out)["points"]
    assert [point["subjects"] for point in points] == [6, 12]
    assert points[-1]["f1"] > 0.9
    assert not [path for path in scratch.rglob("*") if path.is_file()]
    with pytest.raises(InputError, match="needs 12 subjects"):
        secfedner.learning_curve(named_notes(11))
