"""Redacting plain text, and what `evaluate` says about misses."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import tomli_w
from annotated import jsonl
from runs import DEMO, SMALL

from secfedner import Tagger
from secfedner.models import tagging as chunking

NOTE = "Notes «é»\r\n\tThe patient lives in Kelbury with  Ada Norberg.\r\n \x0c"
REDACTED = NOTE.replace("Kelbury", "[LOC]").replace("Ada Norberg", "[PER]")


def tree(folder):
    return {
        str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()
    }


@pytest.fixture
def notes(command):
    Path("notes/ward").mkdir(parents=True)
    for name in ("a.txt", "ward/b"):
        Path("notes", name).write_bytes(NOTE.encode())
    return tree("notes")


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        ("", "utf-8"),
        ("\ufeff", "utf-8"),
        ("\ufeff", "utf-16-be"),
    ],
)
def test_every_other_byte_stays_as_it_was(command, model, mark, encoding, monkeypatch):
    monkeypatch.setattr("secfedner.data.text._PIECE_BYTES", 15)
    Path("note").write_bytes((mark + NOTE).encode(encoding))
    status, out, _ = command("redact", model, "note", "--out", "clean")
    assert (status, out) == (0, "")
    assert Path("clean").read_bytes() == (mark + REDACTED).encode(encoding)
    assert Path("clean").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp850", "cp1252", "utf-16-le"])
def test_a_named_codec_writes_its_mark_once(command, model, encoding, monkeypatch):
    monkeypatch.setattr("secfedner.models.tagging.CHUNK_CHARACTERS", 5003)
    Path("note").write_bytes((f"{NOTE}\n\n" * 200).encode(encoding))
    assert command("redact", model, "note", "--out=clean", "--encoding", encoding)[0] == 0
    assert Path("clean").read_bytes() == (f"{REDACTED}\n\n" * 200).encode(encoding)


@pytest.mark.parametrize(
    "content",
    [
        NOTE.encode() + b"\xff.",
        NOTE.encode()[:-9] + b"\xe9 x",
        "Пациент Иванов из Москвы".encode("cp1251"),
    ],
    ids=["a stray byte", "two encodings", "another alphabet"],
)
def test_text_whose_letters_would_be_misread_is_never_written_as_redacted(command, model, content):
    Path("note").write_bytes(content)
    for status, out, err in (
        command("redact", model, "note"),
        command("redact", model, stdin=content),
    ):
        assert (status, out) == (2, "") and "name its --encoding" in err


def test_stdin_and_python_give_the_same(command, model):
    assert command("redact", model, stdin=NOTE.encode())[:2] == (0, REDACTED)
    assert Tagger.load(model).redact(NOTE) == REDACTED


def test_a_folder_is_mirrored_without_what_cannot_be_redacted(command, model, notes):
    Path("notes/a.ann").write_text("T1\tPER 0 3\tAda")
    Path("notes/empty.txt").touch()
    status, _, err = command("redact", model, "notes", "--out", "clean")
    assert status == 1 and "read them: notes/a.ann" in err and "entities replaced: 4" in err
    assert tree("clean") == dict.fromkeys(notes, REDACTED.encode()) | {"empty.txt": b""}
    rows = command("tag", model, "notes")[1].splitlines()
    assert json.loads(rows[-1])["file"] == "notes/ward/b"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("notes", "Name a folder with --out"),
        ("notes --out notes", "mix with the originals"),
        ("notes --out link/ward/clean", "mix with the originals"),
        ("notes/a.txt --out notes/a.txt", "never replaced"),
        ("notes/a.txt --out link", "never replaced"),
        ("notes link --out clean", "would both become"),
        ("notes --out huge", "is not a folder"),
        ("notes absent --out clean", "no such file"),
        ("notes broken --out clean", "broken, line 2: this is not UTF-8"),
        ("notes huge --out clean", "a word has over"),
        ("notes --out clean --recall 1", "below 1"),
        ("notes --out clean --recall nan", "below 1"),
        ("notes --out clean --encoding rot13", "'utf-8'"),
    ],
)
def test_a_refusal_changes_no_input_and_leaves_no_output(command, model, notes, flags, message):
    Path("link").symlink_to("notes")
    Path("broken").write_bytes("é\n".encode() + b"\xe9")
    Path("huge").write_text("x" * 100_001)
    status, out, err = command("redact", model, *flags.split())
    assert (status, out) == (2, "") and message in err
    assert tree("notes") == notes
    assert {path.name for path in Path().iterdir()} == {"broken", "huge", "link", "notes"}


def test_stdout_may_not_be_the_input(command, model, notes, monkeypatch):
    with Path("notes/a.txt").open("a") as appended, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", appended)
        assert command("redact", model, "notes/a.txt")[0] == 2
    assert tree("notes") == notes


@pytest.mark.parametrize("separator", [" . ", " and "], ids=["sentences", "one endless sentence"])
def test_a_long_text_is_held_a_chunk_at_a_time_and_no_entity_is_cut(model, separator, monkeypatch):
    text = separator.join(["Please copy Kelbury Clinic on 4 May 2021"] * 1000) + " " * 30_000
    tagger = Tagger.load(model)
    whole = tagger.tag(text)
    monkeypatch.setattr(chunking, "CHUNK_CHARACTERS", 5003)
    with mock.patch.object(chunking, "_leading", wraps=chunking._leading) as chunks:
        entities = tagger.tag(text)
    assert all(text[e.start : e.end] == e.text for e in entities)
    assert sum(entity.text == "4 May 2021" for entity in entities) == 1000
    assert entities == whole and chunks.call_count > 10


def test_evaluate_gives_the_shares_of_documents_and_lists_misses_only_on_request(command, model):
    town, name = NOTE.index("Kelbury"), NOTE.index("Ada")
    labels = [[[town, town + 7, "LOC"]], [[name, name + 3, "PER"]], [[0, 5, "PER"]], []]
    Path("test").write_text(
        jsonl(*({"text": NOTE + " " * n, "label": m} for n, m in enumerate(labels)))
    )
    status, out, err = command("evaluate", model, "test", "--json", "--misses", "missed")
    scores = json.loads(out)
    assert status == 0 and scores["recall"] == pytest.approx(1 / 3) and "Ada" not in out + err
    assert [scores[n] for n in ("documents", "share_with_a_miss", "share_with_a_leak")] == [
        4,
        0.5,
        0.25,
    ]
    rows = map(json.loads, Path("missed").read_text().splitlines())
    assert [(r["place"], r["text"], r["leaks"]) for r in rows] == [
        ("test, line 2", "Ada", False),
        ("test, line 3", "Notes", True),
    ]
    assert command("evaluate", model, "test", "--misses", "test")[0] == 2
    assert "of an entity: 0.0%" in command("evaluate", model, "test", "--recall", 1 - 1e-12)[1]


def test_the_example_goes_from_a_brat_export_to_redacted_notes(tmp_path):
    notes = {"train": DEMO.sites[0][:60], "dev": DEMO.sites[0][60:70], "test": DEMO.sites[0][70:80]}
    for part, documents in notes.items():
        (folder := tmp_path / part).mkdir()
        for number, document in enumerate(documents):
            (folder / f"{number}.txt").write_text(document.text)
            marks = (f"T1\t{e.label} {e.start} {e.end}\t{e.text}\n" for e in document.entities)
            (folder / f"{number}.ann").write_text("".join(marks))
    plan = tmp_path / "plan.toml"
    plan.write_text(tomli_w.dumps(SMALL | {"global_learning_rate": 0.04, "dropout": 0.1}))
    script = Path(__file__).parents[2] / "examples/meddocan.sh"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    flags = ["--plan", plan, "--rounds", "40", "--local-epochs", "1", "--workers", "1"]
    arguments = [script, tmp_path, tmp_path / "out", *flags, "--locale", "en_US"]
    environment = os.environ | {"PATH": path, "DIRECT": "PER"}
    subprocess.run(arguments, env=environment, check=True, capture_output=True)

    redacted, left, kept = tree(tmp_path / "out/redacted"), [], []
    assert len(redacted) == 10
    for number, document in enumerate(notes["test"]):
        words = redacted[f"{number}.txt"].decode().split()
        secret = {word for entity in document.entities for word in entity.text.split()}
        left += [word in words for word in secret if word.isalnum()]
        kept += [word in words for word in set(document.text.split()) - secret]
    assert len(left) > 100 and sum(left) < 0.03 * len(left)
    # The script's run has a fresh secret key, so from 89% to 96% of the other words stay.
    assert sum(kept) > 0.8 * len(kept)
