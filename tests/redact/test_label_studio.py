"""The round trip, on exports from a real Label Studio. Their README says how each was made."""

import io
import json
from pathlib import Path

import pytest

from secfedner import InputError, Profile, read, redact_files
from secfedner.data.options import ReadWarnings
from secfedner.redact.key import Key
from secfedner.redact.operators import Operators
from secfedner.redact.review_tasks import Tasks
from secfedner.redact.spans import Detection, Record, Scan
from secfedner.redact.whole_words import WholeWords

EXPORTS = Path(__file__).parents[1] / "fixtures" / "label-studio"
NAMED = "The patient Ada Norberg lives in Kelbury."
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def exported(file="export.json"):
    tasks = json.loads((EXPORTS / file).read_text("utf-8"))
    return {Path(task["data"]["place"]).stem: task for task in tasks}


@pytest.fixture
def applied(tagger, tmp_path):
    """Applies tasks to the notes that they came from. Gives each released text, and the result."""

    def apply(*tasks, **options):
        (tmp_path / "notes").mkdir(exist_ok=True)
        for task in tasks:
            name = f"{Path(task['data']['place']).stem}.txt"
            (tmp_path / "notes" / name).write_bytes(task["data"]["text"].encode())
        (tmp_path / "export.json").write_text(json.dumps(tasks))
        result = redact_files(
            tagger, tmp_path / "notes", tmp_path / "out", apply=tmp_path / "export.json", **options
        )
        texts = {path.stem: path.read_bytes().decode() for path in (tmp_path / "out").iterdir()}
        return texts, result

    return apply


def test_what_was_submitted_in_the_editor_is_what_is_removed(applied):
    tasks = exported()
    del tasks["blind"]
    texts, result = applied(*tasks.values(), profile={"file_names": "keep"})
    unreviewed = texts.pop("skipped") + texts.pop("untouched")
    assert "Pellham" not in unreviewed and "Fairbrother" not in unreviewed
    assert texts == {
        "accepted": "[LOC] was seen in [ORG] on [DATE].",
        "half-word": "\U0001f642 Seen with [PER].\r\nHis neighbour [PER] drove.",
        "all-deleted": "Signs of Parkinson were not seen.",
        "relabelled": "[PER] met [LOC] and ysolde.",
        "copied": "[PER] lives in [LOC] with [PER].",
        "two-people": "[PER] came with his aunt [PER] and his cat [PER].",
        "resumed": "[PER] came with his aunt [PER].",
        "deleted-resumed": "Tested for Lyme disease in May.",
        "no-spans": "no fever today.",
        "later": "[PER] moved to [PER].",
        "blind-no-spans": "no cough today.",
        "unsure": "Tested for [LOC] disease in June.",
    }
    warnings = " ".join(result.warnings)
    assert "widened to whole words: 1 " in warnings and "got the model's spans: 2 " in warnings


def test_todays_tasks_have_the_form_that_label_studio_prefilled(tagger, tmp_path):
    (tmp_path / "a.txt").write_text(NAMED)
    redact_files(tagger, tmp_path / "a.txt", review=tmp_path / "tasks.json")
    (task,) = json.loads((tmp_path / "tasks.json").read_text())
    (prediction,) = task["predictions"]
    earlier = exported()["accepted"]
    prefilled = earlier["annotations"][0]["prediction"]
    assert prediction["model_version"] == prefilled["model_version"]
    assert prediction["result"][0].keys() == prefilled["result"][0].keys()
    assert prediction["result"][0]["id"] == "span-12-23"
    assert task["data"].keys() == earlier["data"].keys() and task["data"]["spans_found"] == 2


def test_the_export_is_training_data_too():
    entities = {each.text: each.entities for each in read(EXPORTS / "export.json")}
    found = entities[exported()["copied"]["data"]["text"]]
    assert [entity.text for entity in found] == ["Nadia Kessler", "Dublin", "corvane"]


def test_a_task_that_was_not_prefilled_is_refused(applied, tmp_path):
    with pytest.raises(InputError, match=r"without their predictions: 1 .*task ids: 14\)") as error:
        applied(*exported().values())
    assert "Oakes" not in str(error.value) and not (tmp_path / "out").exists()


@pytest.mark.parametrize("is_ground_truth", [False, True])
def test_an_annotation_that_was_begun_empty_is_refused_if_no_other_counts(applied, is_ground_truth):
    task = exported()["two-people"]
    task["annotations"][1]["ground_truth"] = is_ground_truth
    task["annotations"][0]["was_cancelled"] = not is_ground_truth
    with pytest.raises(InputError, match="without their predictions: 1"):
        applied(task)


def without_its_count(text):
    """As tasks were before they had one."""
    return exported()["blind"] | {"data": {"text": text, "place": "a.txt"}}


def test_where_the_export_has_no_count_the_text_is_searched_again(applied):
    with pytest.raises(InputError, match="without their predictions: 1"):
        applied(without_its_count(NAMED))
    assert applied(without_its_count("No fever today."))[0] == {"a": "No fever today."}


def test_predictions_that_are_exported_whole_say_whether_there_was_anything_to_show(applied):
    task = without_its_count("No fever today.")
    task["predictions"] = [exported()["accepted"]["annotations"][0]["prediction"]]
    with pytest.raises(InputError, match="without their predictions: 1"):
        applied(task)


def test_a_known_value_is_removed_where_nobody_may_have_been_shown_it(tagger, tmp_path):
    (tmp_path / "t.csv").write_text("name,note\nFever,No fever today.\n")
    (tmp_path / "export.json").write_text(json.dumps([without_its_count("No fever today.")]))
    options = {"text_field": "note", "known": {"name": "PER"}, "apply": tmp_path / "export.json"}
    redact_files(tagger, tmp_path / "t.csv", tmp_path / "out.csv", **options)
    assert (tmp_path / "out.csv").read_text() == "name,note\n[PER],No [PER] today.\n"


def test_a_mark_that_is_only_in_a_draft_is_refused(applied):
    drafts, accepted = exported("drafts.json"), exported()["accepted"]
    with pytest.raises(InputError, match=r"only in a draft: 1 .*task ids: 10\)"):
        applied(accepted, *drafts.values())


def test_a_draft_that_marks_nothing_leaves_its_task_unreviewed(applied):
    _, result = applied(exported()["accepted"], exported("drafts.json")["deleted-resumed"])
    assert "got the model's spans: 1 " in " ".join(result.warnings)


def test_json_min_is_refused_by_name(tagger, tmp_path):
    (tmp_path / "a.txt").write_text(NAMED)
    with pytest.raises(InputError, match=r"JSON-MIN export.*again as JSON"):
        redact_files(tagger, tmp_path / "a.txt", tmp_path / "b.txt", apply=EXPORTS / "min.json")


@pytest.mark.parametrize("operator", ["surrogate:city", "keep"])
def test_an_unsure_span_gets_an_operator_only_if_the_reviewer_changed_it(applied, operator):
    profile = Profile(locale="en_GB", operators={"LOC": operator}, file_names="keep")
    tasks = exported()
    texts, _ = applied(tasks["unsure"], tasks["relabelled"], profile=profile, key=b"k" * 32)
    assert texts["unsure"] == "Tested for [UNSURE] disease in June."
    assert texts["relabelled"].count("[") == 1


@pytest.mark.parametrize(
    ("operator", "shown", "released"),
    [
        ("surrogate:name", "UNSURE", "[UNSURE]"),
        ("label", "PER", "[PER]"),
        ("number", "PER", "[PER 1]"),
    ],
)
def test_a_span_of_low_confidence_passes_through_review_with_no_surrogate(
    applied, operator, shown, released
):
    profile = Profile(locale="en_GB", operators={"PER": operator}, file_names="keep")
    record, scan = Record(["Foley changed"], "a.txt"), Scan([Detection(0, 5, "PER", "model", 0.6)])
    Operators(profile, Key(b"k" * 32), ReadWarnings()).finish(record, [scan])
    tasks, file = Tasks(io.BytesIO(), profile), io.BytesIO()
    tasks.add(record, [scan], [scan.spans])
    tasks.write(file)
    (task,) = json.loads(file.getvalue())
    (region,) = task["predictions"][0]["result"]
    assert region["value"]["labels"] == [shown]
    task["annotations"] = [{"parent_prediction": 1, "result": [region | {"origin": "prediction"}]}]
    assert applied(task, profile=profile)[0] == {"a": f"{released} changed"}


def test_a_span_of_our_own_may_end_inside_a_word(applied):
    task = exported()["accepted"]
    task["data"]["text"] = task["data"]["text"].replace("2021.", "2021T10")
    assert applied(task)[0]["accepted"].endswith("on [DATE]T10")


@pytest.mark.parametrize(
    ("selected", "widened"),
    [
        ("saw A[da Norb]erg today", "Ada Norberg"),
        ("saw[ Ada ]today", "Ada"),
        ("saw[ ]Ada", ""),
        ("([Ada])", "Ada"),
        ("[Ad]a's dog", "Ada"),
        ("Dr O'[Brien]", "O'Brien"),
        ("Ms [Smith]-Jones", "Smith-Jones"),
        ("a [Kelbury]-based nurse", "Kelbury"),
        ("on 03/[02/202]1.", "03/02/2021"),
        ("to ada.[norberg@example].org.", "ada.norberg@example.org"),
        ("[Rene]\u0301e came", "Rene\u0301e"),
        ("[Nor]\u200bberg came", "Nor\u200bberg"),
        ("we saw the patient [Nor]-\nberg today.", "Nor-\nberg"),
        ("<p>Dr [Nor]<b>berg</b></p><p>came</p>", "Nor<b>berg"),
        ("<td>[Ada]</td><td>Kelbury</td>", "Ada"),
        ("<p>[Ren&ea]cute;e came</p>", "Ren&eacute;e"),
        (r"{\rtf1\ansi seen\par\b [Ren]\'e9e\b0  came}", r"Ren\'e9e"),
        (r"seen\n[Ad]a came\nhome", "Ada"),
        ("у [Иван]овой", "Ивановой"),
        ("患者[田中]さんは", "田中"),
        ("患者[Tana]kaさん", "Tanaka"),
        ("คุณ[สมศร]ีมา", "สมศรี"),
    ],
)
def test_a_selection_is_widened_to_whole_words(selected, widened):
    text = selected.replace("[", "").replace("]", "")
    start, end = WholeWords(text).around(selected.index("["), selected.index("]") - 1)
    assert text[start:end] == widened
