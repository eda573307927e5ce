"""`secfedner redact` beside another checkout's, in CPU time, with one model that both can open.

It times one note and a table of all the notes, each of them once, with one worker: first with
no subjects, and then with four notes for each. It also says how far the two agree on the spans.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from common import megabytes, report
from redaction import write_table

HERE = Path(__file__).resolve().parent
TABLE_FLAGS = ("--text-field", "note", "--workers", "1")


class Checkout:
    """Runs the command of the package that lies first in these folders."""

    def __init__(self, folders: list[Path]) -> None:
        path = os.pathsep.join(str(folder.resolve()) for folder in folders)
        # An installed package has its modules compiled.
        self._environment = os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""}

    def cost(self, *words: object) -> tuple[float, float]:
        """CPU seconds and peak megabytes."""
        command = [sys.executable, "-Pm", "secfedner", *map(str, words)]
        with tempfile.TemporaryFile() as messages:
            child = subprocess.Popen(
                command, env=self._environment, stdout=subprocess.DEVNULL, stderr=messages
            )
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                messages.seek(0)
                sys.exit(messages.read().decode())
        return usage.ru_utime + usage.ru_stime, megabytes(usage)

    def spans(self, key: str, flag: str, *words: object) -> list[list[dict[str, Any]]]:
        """Those of each text, from the file of JSON lines that `flag` names."""
        with tempfile.TemporaryDirectory() as folder:
            self.cost(*words, flag, lines := Path(folder, "spans.jsonl"))
            return [json.loads(line)[key] for line in lines.read_bytes().splitlines()]


def timed(sides: dict[str, Checkout], repeats: int, *words: object) -> dict[str, Any]:
    """Medians. The sides take turns, so that a change in the machine's speed falls on both."""
    turns = [[side.cost(*words) for side in sides.values()] for _ in range(repeats)]
    figures: dict[str, Any] = {}
    for name, costs in zip(sides, zip(*turns, strict=True), strict=True):
        seconds, peak = map(statistics.median, zip(*costs, strict=True))
        figures[name] = {"cpu_seconds": round(seconds, 2), "peak_megabytes": round(peak)}
    this, other = figures.values()
    figures["speedup"] = round(other["cpu_seconds"] / this["cpu_seconds"], 2)
    figures["share_of_memory"] = round(this["peak_megabytes"] / other["peak_megabytes"], 2)
    return figures


def compared(this: list[list[dict[str, Any]]], other: list[list[dict[str, Any]]]) -> dict[str, Any]:
    """A span of one side alone is counted by whether the other side covers it, and by its label."""
    alike, alone = 0, {"this": Counter[str](), "other": Counter[str]()}
    for ours, theirs in zip(this, other, strict=True):
        for name, own, rest in ("this", ours, theirs), ("other", theirs, ours):
            places = {(span["start"], span["end"], span["label"]) for span in rest}
            covered = {at for start, end, _ in places for at in range(start, end)}
            for span in own:
                if (span["start"], span["end"], span["label"]) in places:
                    alike += name == "this"
                elif covered.issuperset(range(span["start"], span["end"])):
                    alone[name]["covered otherwise"] += 1
                else:
                    alone[name][span["label"]] += 1
    return {"alike": alike} | {f"only_in_{name}": dict(own) for name, own in alone.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("notes", type=Path, help="a folder with UTF-8 .txt files, at any depth")
    parser.add_argument(
        "other",
        type=Path,
        nargs="+",
        help="the other checkout with its C loops built, and any folder of libraries that it needs",
    )
    parser.add_argument(
        "--presidio", metavar="LANGUAGE", help="also run beside_presidio.py, on NOTES/test"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    sides = {"this": Checkout([HERE.parent]), "other": Checkout(arguments.other)}
    model, paths = arguments.model, sorted(arguments.notes.rglob("*.txt"))
    figures: dict[str, Any] = {"notes": len(paths)}
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "notes.csv")
        notes = [path.read_text("utf-8-sig") for path in paths]
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([each] for each in ("note", *notes))
        write_table(by_subject := Path(folder, "subjects.csv"), notes, len(notes))
        whole = "redact", model, table, *TABLE_FLAGS
        # These come first, since they also compile each side's modules.
        tagged = (side.spans("entities", "--out", "tag", model, *paths) for side in sides.values())
        figures["tagged_spans"] = compared(*tagged)
        redacted = (side.spans("spans", "--spans", *whole) for side in sides.values())
        figures["redacted_spans"] = compared(*redacted)
        figures["one_note"] = timed(sides, arguments.repeats, "redact", model, paths[0])
        figures["table"] = timed(sides, arguments.repeats, *whole)
        grouped = "redact", model, by_subject, *TABLE_FLAGS, "--subject", "patient"
        figures["table_with_subjects"] = timed(sides, arguments.repeats, *grouped)
    if arguments.presidio:
        command = [sys.executable, HERE / "beside_presidio.py", model, arguments.notes / "test"]
        command += ["--language", arguments.presidio, f"--repeats={arguments.repeats}", "--json"]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        figures["beside_presidio"] = json.loads(done.stdout)
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
