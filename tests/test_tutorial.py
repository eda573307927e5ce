"""Every command of the tutorial runs, and prints what the page shows."""

import csv
import json
import os
import re
import runpy
import secrets
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import secfedner
from secfedner._progress import Progress
from secfedner.starter import building
from secfedner.starter.cache import cached_starter

ROOT = Path(__file__).parents[1]
# What follows the privacy noise, in a line that `re.escape` has been through.
NOISY = re.compile(r"\d+\\\.\d+|(?<=replaced:\\ )\d+")
# An interval over so few patients moves far with one leak. The starter picks the training notes.
UNCHECKED = re.compile(r"[\d.]+ to [\d.]+$|(?<=^train) .*|(?<=^north/train.jsonl) .*")
# In percent. One of the 14 test notes is 7 of them.
TOLERANCE = 15


@pytest.fixture(scope="module", autouse=True)
def small_starter(tmp_path_factory):
    """It is in the cache, in place of the whole one, which takes a minute to build."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECFEDNER_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(building, "build_starter", partial(building.build_starter, notes=300))
        cached_starter("en_GB", Progress())
        yield


def steps():
    page = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        for step in re.split(r"(?m)^\$ ", block.replace("\\\n", ""))[1:]:
            command, *shown = step.splitlines()
            yield command, shown


def is_printed(line, output, tolerance):
    """Numbers must be as on the page. With a `tolerance`, scores and counts of finds may differ."""
    line, shown = UNCHECKED.sub("…", " ".join(line.split())), []

    def number(match):
        shown.append(match[0])
        return r"([\d.,]*\d)"

    def pattern_for(part):
        return NOISY.sub(number, re.escape(part)) if tolerance else re.escape(part)

    # The rules between a table's rows are as wide as its scores.
    pattern = re.sub("─+", "─+", ".*".join(pattern_for(part.strip()) for part in line.split("…")))
    numbers = [float(each.replace("\\", "")) for each in shown]
    wanted = pytest.approx(numbers, rel=tolerance / 100, abs=tolerance)
    found = re.finditer(pattern, " ".join(output.split()))
    return any(
        [float(each.replace(",", "")) for each in match.groups()] == wanted for match in found
    )


def test_a_line_is_not_matched_by_any_number():
    assert is_printed("PER 100.00 510", "PER  97.50  510", TOLERANCE)
    assert not is_printed("PER 100.00 510", "PER 50.00 510", TOLERANCE)
    assert not is_printed("PER 100.00 510", "PER 100.00 511", TOLERANCE)
    assert not is_printed("ε ≤ 3", "ε ≤ 8", TOLERANCE) and not is_printed("x = 10.0", "x = 10.1", 0)


def test_the_tutorial_runs_as_it_is_written(tmp_path):
    shutil.copytree(ROOT / "examples/tutorial", tmp_path / "examples/tutorial")
    path, folder = f"{Path(sys.executable).parent}:{os.environ['PATH']}", tmp_path
    for command, shown in steps():
        done = subprocess.run(
            ["bash", "-ec", f"{command} 2>&1"],
            cwd=folder,
            env=os.environ | {"PATH": path, "COLUMNS": "100"},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, (command, done.stdout)
        folder = tmp_path / "my-tutorial"
        tolerance = TOLERANCE if re.match("secfedner (run|evaluate|redact)", command) else 0
        # Their names come from a fresh key.
        is_redacted = command.endswith(("3 first.csv", "3 released.csv"))
        for line in shown[:1] if is_redacted else shown:
            assert is_printed(line, done.stdout, tolerance), (line, done.stdout)
    assert_is_released(folder)
    first = (folder / "first.csv").read_text("utf-8")
    assert "Aaron Baker" not in first and "katieview" in first and "ofishe" in first


def assert_is_released(folder):
    before, after = (
        list(csv.DictReader((folder / name).read_text("utf-8").splitlines()))
        for name in ("notes.csv", "released.csv")
    )
    assert len(after) == 200
    for old, new in zip(before, after, strict=True):
        assert old["name"] not in new["note"] and old["patient_id"] != new["patient_id"]
    answers = map(json.loads, (folder / "answers.jsonl").read_text("utf-8").splitlines())
    habits_left = [
        answer["text"][start:end] in new["note"]
        for answer, new in zip(answers, after, strict=True)
        for start, end, _ in answer["label"]
        if answer["text"][start:end].islower()
    ]
    assert sum(habits_left) < len(habits_left) / 10
    assert "Redacting clinic letters" in (folder / "card.html").read_text("utf-8")


def test_the_tutorial_can_be_done_from_python_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/tutorial", tmp_path / "my-tutorial"))
    runpy.run_path("make_notes.py", run_name="__main__")
    table = {"text_field": "note", "subject": "patient_id"}
    secfedner.sample_data("starter:en_GB", "notes.csv", out="tasks.json", **table)
    runpy.run_path("correct.py", run_name="__main__")
    secfedner.split_data("export.json", out="north")
    Path("redaction.key").write_text(secrets.token_hex(32))
    page, made = (ROOT / "docs/python.md").read_text("utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, made)
    assert not made["checked"].refusals and not made["checked"].warnings
    assert "ε ≤ 3" in capsys.readouterr().out
    assert made["result"].f1 > 0.9 and made["measured"].scores.recall > 0.9
    assert "Aaron Baker" in [entity.text for entity in made["entities"]]
    assert made["released"].texts == 200
    assert_is_released(Path.cwd())
    note = made["note"]
    assert "Baker" not in note.text and "4 October 2022" not in note.text
    assert (7, 18, "PATIENT") in [(span.start, span.end, span.label) for span in note.spans]


def test_the_python_page_names_every_public_name():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    assert [name for name in secfedner.__all__ if not re.search(rf"`{name}\b", page)] == []
