"""Every command of the tutorial runs, and prints what the page shows."""

import csv
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import secfedner

ROOT = Path(__file__).parents[1]
# What follows the privacy noise, in a line that `re.escape` has been through.
NOISY = re.compile(r"\d{2,3}\\\.\d+|(?<=replaced:\\ )\d+")


def steps():
    page = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        for step in re.split(r"(?m)^\$ ", block.replace("\\\n", ""))[1:]:
            command, *shown = step.splitlines()
            yield command, shown


def is_printed(line, output, tolerance):
    """Numbers must be as on the page. With a `tolerance`, scores and counts of finds may differ."""
    line, shown = " ".join(line.split()), []

    def number(match):
        shown.append(match[0])
        return r"([\d.,]*\d)"

    def pattern_for(part):
        return NOISY.sub(number, re.escape(part)) if tolerance else re.escape(part)

    # The rules between a table's rows are as wide as its scores.
    pattern = re.sub("─+", "─+", ".*".join(pattern_for(part.strip()) for part in line.split("…")))
    wanted = pytest.approx([float(each.replace("\\", "")) for each in shown], rel=tolerance)
    found = re.finditer(pattern, " ".join(output.split()))
    return any(list(map(float, match.groups())) == wanted for match in found)


def test_a_line_is_not_matched_by_any_number():
    assert is_printed("PER 100.00 510", "PER  97.50  510", 0.08)
    assert not is_printed("PER 100.00 510", "PER 50.00 510", 0.08)
    assert not is_printed("PER 100.00 510", "PER 100.00 511", 0.08)
    assert not is_printed("ε ≤ 3", "ε ≤ 8", 0.08) and not is_printed("x = 10.0", "x = 10.1", 0)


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
        tolerance = 0.08 if re.match("secfedner (run|evaluate|redact)", command) else 0
        # Its names come from a fresh key.
        for line in shown[:1] if command.endswith("3 released.csv") else shown:
            assert is_printed(line, done.stdout, tolerance), (line, done.stdout)
    assert_is_released(folder)


def assert_is_released(folder):
    before, after = (
        list(csv.DictReader((folder / name).read_text("utf-8").splitlines()))
        for name in ("notes.csv", "released.csv")
    )
    assert len(after) == 100
    for old, new in zip(before, after, strict=True):
        assert old["name"] not in new["note"] and old["patient_id"] != new["patient_id"]
    assert "Redacting clinic letters" in (folder / "card.html").read_text("utf-8")


def test_the_tutorial_can_be_done_from_python_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/tutorial", tmp_path / "my-tutorial"))
    runpy.run_path("make_notes.py", run_name="__main__")
    page, made = (ROOT / "docs/python.md").read_text("utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, made)
    assert not made["checked"].refusals and not made["checked"].warnings
    assert "ε ≤ 3" in capsys.readouterr().out
    assert made["result"].f1 > 0.9 and made["measured"].scores.recall > 0.9
    assert "Aaron Baker" in [entity.text for entity in made["entities"]]
    assert made["released"].texts == 100
    assert_is_released(Path.cwd())
    note = made["note"]
    assert "Baker" not in note.text and "4 October 2022" not in note.text
    assert (7, 18, "PER") in [(span.start, span.end, span.label) for span in note.spans]


def test_the_python_page_names_every_public_name():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    assert [name for name in secfedner.__all__ if not re.search(rf"`{name}\b", page)] == []
