"""`secfedner distil`: a teacher labels text, and a small model learns from it."""

import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import tomli_w
from annotated import jsonl
from runs import DEMO, SITES, SMALL, killed_at_its_end, private_plan, small_plan, write_conll

from secfedner import Document, InputError, Plan, Tagger, audit, run
from secfedner.train.run import distil
from secfedner.vocab.encoder.transformer import EncoderPass

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LEARNS = {"rounds": 25, "local_epochs": 1, "global_learning_rate": 0.04, "dropout": 0.1}
TEXTS = [[Document(text=note.text) for note in site[40:70]] for site in DEMO.sites]


def card_of(folder):
    return Path(folder, "model/MODEL_CARD.md").read_text("utf-8")


def test_a_student_learns_from_unlabelled_text_alone(command, model):
    Path("notes").mkdir()
    for number, note in enumerate(TEXTS[0]):
        Path(f"notes/{number}.txt").write_text(note.text, "utf-8")
    Path("notes/scan.dcm").write_bytes(b"DICM")
    Path("more.jsonl").write_text(jsonl(*({"text": n.text} for n in TEXTS[0] + TEXTS[1])), "utf-8")
    Path("plan").write_text(tomli_w.dumps(SMALL | LEARNS))
    flags = "--test", write_conll(Path("test"), DEMO.test[:30]), "--plan", "plan", "--out", "run"
    flags += "--workers", 1
    status, out, err = command(
        "distil", model, "--unlabelled", "notes", "more.jsonl", *flags, "--json"
    )
    assert status == 0 and json.loads(out)["f1"] > 0.8 * Tagger.load(model).evaluate("test").f1
    assert "among the annotated: 30" in err and "or need --text-field: 1" in err
    assert Plan.load("run/plan.toml").clients == 1
    own = write_conll(Path("own"), DEMO.sites[0][40:70])
    assert "was trained on 30 of these" in command("evaluate", "run", own, "--max-leak", 0.5)[2]


def test_a_students_card_has_the_teachers_lineage_and_claims_no_epsilon(tmp_path):
    plan = private_plan(**LEARNS | {"local_epochs": None, "dropout": None}, epsilon=500.0)
    teacher = run(plan, sites=SITES, out=tmp_path / "teacher", workers=1)
    data = {"teacher": teacher.folder, "sites": SITES[:3], "site_unlabelled": TEXTS[:3]}
    student = distil(plan=small_plan(), **data, no_dp=True, out=tmp_path / "student", workers=1)
    lineage = json.loads((student.folder / "model/model.json").read_text())["lineage"]
    assert [(each["sites"], each["epsilon"] is None) for each in lineage] == [(4, False), (3, True)]
    assert student.privacy is None and teacher.model_digest in card_of(student.folder)
    assert "It has no ε" in card_of(student.folder)
    assert "no differential privacy" in audit(student.folder).observers["Model holder"]
    with pytest.raises(InputError, match="student's ε would not bound"):
        run(private_plan(), **data, out=tmp_path / "private")


def test_an_encoders_student_resumes_from_the_cache_and_tags_without_transformers(
    tmp_path, encoder, model
):
    teacher = run(
        small_plan(**LEARNS), train=SITES[3], encoder=encoder, out=tmp_path / "teacher", workers=1
    )
    (notes := tmp_path / "a.jsonl").write_text(jsonl(*({"text": n.text} for n in TEXTS[0][:5])))
    data = {"teacher": teacher.folder, "unlabelled": notes, "keep_features": True}
    first = killed_at_its_end(small_plan(), **data, out=tmp_path / "student")
    with mock.patch.object(EncoderPass, "read", side_effect=AssertionError):
        resumed = run(out=first.folder, resume=True, keep_features=True)
    assert resumed.model_digest == first.model_digest
    with pytest.raises(InputError, match="not the plan's teacher"):
        run(out=first.folder, resume=True, teacher=model)
    tagging = (
        "import sys, secfedner; sys.modules['transformers'] = None; "
        "secfedner.Tagger.load(sys.argv[1]).tag('Ada left')"
    )
    assert subprocess.run([sys.executable, "-c", tagging, first.folder]).returncode == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"train": SITES[0]}, "needs text to label"),
        ({"unlabelled": TEXTS[0], "teacher": None}, "needs a teacher"),
        ({"unlabelled": TEXTS[0], "sites": SITES}, "`site_unlabelled` with `sites`"),
        ({"site_unlabelled": TEXTS[:3], "sites": SITES}, "one path for each `sites`"),
        ({"unlabelled": [Document(text=" ")]}, "no unlabelled text"),
        ({"unlabelled": [Document(text=SITES[0][0].text + "\n")], "train": SITES[0]}, "no unlab"),
        ({"unlabelled": Path("notes.csv")}, "must be plain text"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, model, given, message):
    with pytest.raises(InputError, match=message):
        run(**{"teacher": model} | given, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_inherited_subject_that_does_not_fit_is_named_and_can_be_dropped(command):
    rows = ({"pid": n, "text": f"Ada left {n}.", "label": [[0, 3, "PER"]]} for n in range(9))
    Path("a.jsonl").write_text(jsonl(*rows))
    plan = private_plan(rounds=1, clients=3, subject="pid", sample_rate=1.0)
    run(plan, train="a.jsonl", out="teacher", workers=1)
    Path("note.txt").write_text("Ada left today.")
    Path("b.csv").write_text("token,tag\nAda,B-PER\n")
    student = "distil teacher --no-dp --rounds 1 --locale en --workers 1 --unlabelled note.txt"
    for words in (student, "run --from teacher --epsilon 4 --train b.csv"):
        status, _, err = command(*words.split())
        assert status == 2 and "inherited --subject pid" in err and "--subject none" in err
    assert "inherited" not in command(*student.split(), "--subject", "pid")[2]
    assert "inherited" not in command(*student.split(), "--test", "absent")[2]
    assert command(*student.split(), "--subject", "none", "--train", "a.jsonl")[0] == 0


def test_a_teacher_must_be_a_path():
    with pytest.raises(TypeError, match="`teacher` must be a path"):
        distil(None, unlabelled=TEXTS[0])


def test_text_in_which_the_teacher_finds_nothing_is_refused(tmp_path, model):
    with pytest.raises(InputError, match="The teacher finds no entity"):
        distil(model, unlabelled=[Document(text="the")], out=tmp_path / "run")
