"""What the commands do can be done from Python, with the same result."""

import json
import shutil
import tomllib
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest
from runs import DEMO

from secfedner import Document, Entity, InputError, Redactor, RunError, Tagger
from secfedner.evaluation.evaluation import evaluate
from secfedner.redact.profile import Profile
from secfedner.release import redact_files

NOTE = "The patient lives in Kelbury with Ada Norberg."
PROFILE = """version = 1
locale = "en_GB"
operators = {PER = "surrogate:name", DATE = "shift"}
words = [{label = "SKIN", file = "rashes.txt"}]
"""
KEY = b"k" * 32


@pytest.fixture
def files(command):
    Path("p.toml").write_text(PROFILE)
    Path("rashes.txt").write_text("blotches")
    Path("key").write_bytes(KEY)
    Path("t.csv").write_text(f"id,name,ward,x,note\n7,Bo Lund,B2,1,{NOTE} Lund has blotches.\n")


def test_a_profile_is_the_same_from_a_file_a_dict_and_keywords(files, tagger):
    settings = tomllib.loads(PROFILE)
    words = ({"label": "SKIN", "values": ("blotches",)},)
    typed = Profile(locale="en_GB", operators=settings["operators"], words=words)
    assert Profile.load("p.toml") == Profile.from_dict(settings) == typed
    assert "blotches" not in repr(typed)
    forms = "p.toml", settings, typed
    (text,) = {Redactor(tagger, each, KEY).redact(f"{NOTE} Has blotches.") for each in forms}
    assert "Norberg" not in text and "[PER]" not in text and "[SKIN]" in text


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"operator": {}}, "operator is not a setting"),
        ({"default": "shift"}, "locale"),
        ({"shift_days": (-5, 5)}, "leaves out 0"),
        ({"allow": {"values": "Norberg"}}, "allow.values is wrong"),
        ({"words": "Norberg"}, "words"),
        ({"words": [{"label": "X", "file": "absent"}]}, "no such file"),
        ({"version": 2}, "version"),
    ],
)
def test_a_program_gets_the_checks_that_a_profiles_file_gets(settings, cause):
    with pytest.raises(InputError, match=cause) as refused:
        Profile.from_dict(settings)
    assert "Norberg" not in str(refused.value)


def test_redact_files_gives_what_the_command_gives(command, files, model, tagger, capsys):
    flags = "--text-field=note --subject=id --known=name=PER --keep=ward --drop=x --key=key"
    flags += " --profile=p.toml --out=a.csv --spans=a.spans --review=a.tasks --preview=a.html"
    summary = json.loads(command("redact", model, "t.csv", *flags.split(), "--json")[1])
    result = redact_files(
        tagger,
        "t.csv",
        "b.csv",
        profile=Profile.load("p.toml"),
        key=KEY,
        text_field="note",
        subject="id",
        known={"name": "PER"},
        keep="ward",
        drop=["x"],
        spans="b.spans",
        review="b.tasks",
        preview="b.html",
    )
    assert summary == {"version": 1} | asdict(result) and result.by_label["SKIN"] == 1
    for ending in ("csv", "spans", "tasks", "tasks.xml", "html"):
        assert Path(f"a.{ending}").read_bytes() == Path(f"b.{ending}").read_bytes()
    assert "Lund" not in Path("b.csv").read_text() and capsys.readouterr() == ("", "")


def test_files_that_are_left_out_raise_an_error_that_has_the_result(command, tagger):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text(NOTE)
    Path("notes/<script>.dcm").write_text("DICM")
    with pytest.warns(UserWarning, match="left out"), pytest.raises(RunError) as failed:
        redact_files(tagger, "notes", "clean")
    result = failed.value.result
    assert (result.files, result.left_out) == (1, ["notes/<script>.dcm"])
    page = result._repr_html_()
    assert "Files left out: 1." in page and "<td>PER</td>" in page
    assert ".dcm" not in page + repr(result)


@pytest.mark.parametrize(
    "given",
    [
        {"out": None},
        {"files": []},
        {"files": 7},
        {"profile": 7},
        {"key": "Norberg" * 50},
        {"known": ["Norberg"]},
        {"known": {"name": "Ada Norberg"}},
        {"keep": [1]},
        {"workers": "2"},
        {"device": "cuda"},
    ],
    ids=lambda given: next(iter(given)),
)
def test_a_wrong_argument_is_refused_and_not_quoted(command, tagger, given):
    Path("a.txt").write_text(NOTE)
    with pytest.raises(InputError) as refused:
        redact_files(tagger, **{"files": "a.txt", "out": "clean"} | given)
    assert "Norberg" not in str(refused.value) and not Path("clean").exists()


def test_workers_refuse_a_model_that_is_not_the_one_that_was_loaded(command, model, monkeypatch):
    Path("a.txt").write_text(NOTE)
    tagger = Tagger.load(shutil.copytree(model / "model", "copy"))
    monkeypatch.setattr(tagger.loaded, "digest", "of the weights that were there before")
    with pytest.raises(RunError, match="have changed"):
        redact_files(tagger, "a.txt", "clean", workers=2)


def test_a_redactor_returns_its_spans_and_shows_them_escaped(tagger):
    text, redactor = f"{NOTE}\n\nNo fever <b>today</b>.", Redactor(tagger)
    result = redactor.redact(text, spans=True)
    assert result.text == redactor.redact(text) and [result] == [*redactor.pipe([text], spans=True)]
    found = [(text[span.start : span.end], span.label, span.replacement) for span in result.spans]
    assert found == [("Kelbury", "LOC", "[LOC]"), ("Ada Norberg", "PER", "[PER]")]
    page = result._repr_html_()
    assert '">[LOC]</mark> with <mark title="PER, from model">[PER]</mark>.' in page
    assert "&lt;b&gt;today" in page and "Norberg" not in page + repr(result)


def test_evaluate_takes_a_tagger_documents_and_a_profile(command, model, tagger):
    notes = DEMO.test[:8]
    result = evaluate(tagger, notes, direct="PER")
    assert result == evaluate(str(model), notes, direct=["PER"])
    assert result.scores == tagger.evaluate(notes) and result.redaction["word_recall"] > 0.9
    kept = evaluate(tagger, notes, profile={"default": "keep"}, card="card.md", unseen=True)
    assert kept.redaction["word_recall"] == 0 and "program's profile" in Path("card.md").read_text()
    with pytest.raises(TypeError, match="no argument `max_leek`"):
        evaluate(tagger, notes, max_leek=0.1)


def test_evaluate_takes_a_data_frame_and_pipe_refuses_one(tagger):
    labels = [[21, 28, "LOC"], [34, 45, "PER"]]
    frame = pd.DataFrame({"text": [NOTE, f"{NOTE} "], "label": [labels] * 2, "who": [7, 7]})
    result = evaluate(tagger, frame, subject="who")
    assert (result.scores.f1, result.redaction["subjects"]) == (1, 1)
    with pytest.raises(TypeError, match="not DataFrame"):
        Redactor(tagger).pipe(frame)


def test_pipe_keeps_a_documents_id(tagger):
    tagged = list(tagger.pipe([Document(text=NOTE, id="n-1"), NOTE]))
    assert [each.id for each in tagged] == ["n-1", None] and tagged[0].entities


def test_an_evaluation_has_its_misses_but_displays_none(tagger):
    note = Document(text=NOTE, entities=[Entity(4, 11, "<i>", "patient")])
    result = evaluate(tagger, [note])
    assert [miss.entity.text for miss in result.misses] == ["patient"]
    page = result._repr_html_()
    assert "&lt;i&gt;" in page and "word_recall" in page and "patient" not in page + repr(result)
