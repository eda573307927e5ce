"""Every command of the tutorial runs, and prints what the page shows."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def steps():
    page = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        for step in re.split(r"(?m)^\$ ", block.replace("\\\n", ""))[1:]:
            command, *shown = step.splitlines()
            yield command, shown


def pattern_for(line):
    """Scores vary with the noise, and the widths of columns with the scores."""
    parts = (re.sub(r"[\d.,]*\d", "#", " ".join(part.split())) for part in line.split("…"))
    return ".*".join(map(re.escape, parts))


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
        folder, printed = tmp_path / "my-tutorial", re.sub(r"[\d.,]*\d", "#", done.stdout)
        # Its names come from a fresh key.
        for line in shown[:1] if command.endswith("3 released.csv") else shown:
            assert re.search(pattern_for(line), " ".join(printed.split())), (line, done.stdout)
    before, after = (
        list(csv.DictReader((folder / name).read_text("utf-8").splitlines()))
        for name in ("notes.csv", "released.csv")
    )
    assert len(after) == 100
    for old, new in zip(before, after, strict=True):
        assert old["name"] not in new["note"] and old["patient_id"] != new["patient_id"]
    assert "Redacting clinic letters" in (folder / "card.html").read_text("utf-8")
