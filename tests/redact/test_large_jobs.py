"""Workers, long files, and jobs that do not get to finish."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from annotated import jsonl
from outside import COMMAND
from runs import DEMO

from secfedner.redact.lexicon import Lexicon

NOTE = "The patient lives in Kelbury with Ada Norberg."


def test_workers_give_what_one_process_gives(command, model, monkeypatch):
    monkeypatch.setattr("secfedner.redact.finder.BATCH_CHARACTERS", 500)
    notes = [("p", "No fever today, rash."), *((d.subject, d.text) for d in DEMO.test)]
    notes += [(None, NOTE), ("p", "Signed by Ada Fever.")]
    Path("t.jsonl").write_text(jsonl(*({"id": who, "note": text} for who, text in notes)))
    Path("rashes.txt").write_text("rash")
    Path("p.toml").write_text('words = [{label = "SKIN", file = "rashes.txt"}]')
    Path("key").write_text("k" * 32)
    flags = ["--text-field", "note", "--subject", "id", "--key", "key", "--profile", "p.toml"]
    flags += ["--recall", 0.99, "--workers"]
    one, two = (command("redact", model, "t.jsonl", *flags, count)[1] for count in (1, 2))
    assert one == two and "No [PER] today, [SKIN]." in two.splitlines()[0]


def test_a_long_file_in_parts_gives_what_it_gives_whole(command, model, monkeypatch):
    text = "No fever today.\n\n" + f"{NOTE}\n\n" * 500 + "Signed by Ada Fever."
    Path("long.txt").write_text(text)
    whole = command("redact", model, "long.txt", "--spans", "whole")[1]
    monkeypatch.setattr("secfedner.redact.containers.plain.PART_CHARACTERS", 3001)
    assert command("redact", model, "long.txt", "--spans", "parts")[1] == whole
    assert whole.startswith("No [PER] today.") and whole.count("with [PER].") == 500
    assert Path("parts").read_text() == Path("whole").read_text()


def test_the_model_gets_a_bounded_number_of_words_however_short_they_are(tagger, monkeypatch):
    sizes, predict = [], tagger._pipeline._predict

    def counted(text, recall):
        sizes.append(sum(map(len, text[0])))
        return predict(text, recall)

    monkeypatch.setattr(tagger._pipeline, "_predict", counted)
    monkeypatch.setattr("secfedner.models.tagging.CHUNK_WORDS", 5000)
    tagger.redact("1, " * 10_000)
    assert max(sizes) <= 5000 and sum(sizes) >= 20_000


def test_a_job_that_is_killed_while_it_writes_leaves_nothing_that_looks_finished(model, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    for name in "abc":
        (notes / f"{name}.txt").write_text(NOTE)
    script = """
import os, signal
from secfedner.cli.main import main
from secfedner.redact.files import Redaction
write = Redaction.write
def dying(self, given, out):
    write(self, given, out)
    if given.note.path.name == "b.txt":
        os.kill(os.getpid(), signal.SIGKILL)
Redaction.write = dying
main()
"""
    words = ["redact", model, "notes", "--out", "clean", "--spans", "spans.jsonl"]
    killed = subprocess.run([sys.executable, "-c", script, *words], cwd=tmp_path)
    left = {path.name for path in tmp_path.iterdir()} - {"notes"}
    assert killed.returncode == -signal.SIGKILL
    assert left and all(name.startswith(".secfedner-unfinished-") for name in left)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_called_that(model):
    with Path("/dev/full").open("w") as full:
        words, given = [*COMMAND, "redact", model], {"input": NOTE, "text": True}
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, **given)
    assert done.returncode == 1 and "disk is full" in done.stderr and "Traceback" not in done.stderr


def test_a_disk_that_fills_up_part_of_the_way_leaves_no_output(command, model, monkeypatch):
    for name in "ab":
        Path(f"{name}.txt").write_text(NOTE)
    room = [None]

    def sync(_):
        if not room:
            raise OSError(28, os.strerror(28))
        room.pop()

    monkeypatch.setattr(os, "fsync", sync)
    status, _, err = command("redact", model, "a.txt", "b.txt", "--out", "clean")
    assert status == 1 and "the disk is full" in err
    assert sorted(path.name for path in Path().iterdir()) == ["a.txt", "b.txt"]


def test_a_folder_as_out_of_tag_is_refused_and_the_summary_counts(command, model):
    Path("a.txt").write_text(NOTE)
    status, _, err = command("tag", model, "a.txt", "--out", "clean/")
    assert status == 2 and "`secfedner redact`" in err and not Path("clean").exists()
    summary = json.loads(command("redact", model, "a.txt", "--out", "clean/", "--json")[1])
    assert (summary["files"], summary["by_label"]) == (1, {"LOC": 1, "PER": 1})


def test_a_table_sorted_by_date_is_not_unpacked_for_each_row(command, model, monkeypatch):
    sizes = []

    def counted(entries):
        entries = list(entries)
        sizes.append(len(entries))
        return Lexicon(entries)

    monkeypatch.setattr("secfedner.redact.memory.Lexicon", counted)
    monkeypatch.setattr("secfedner.redact.memory._RECENT_SCOPES", 2)
    monkeypatch.setattr("secfedner.redact.finder.BATCH_CHARACTERS", 200)
    visits, subjects = 60, 4
    rows = [
        # Each row holds a code that only the subject's next row makes known.
        {"id": f"p{who}", "code": f"Q{who}{visit:04}", "note": f"q{who}{(visit + 1) % visits:04}"}
        for visit in range(visits)
        for who in range(subjects)
    ]
    Path("t.jsonl").write_text(jsonl(*rows))
    flags = ["--text-field", "note", "--subject", "id", "--known", "code=CODE"]
    lines = command("redact", model, "t.jsonl", *flags)[1].splitlines()
    assert [json.loads(line)["note"] for line in lines] == ["[CODE]"] * len(rows)
    assert subjects <= len(sizes) <= 3 * subjects and min(sizes) >= visits
