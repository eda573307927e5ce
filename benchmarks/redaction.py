"""The time and the peak memory of `secfedner redact` on one note, and on CSVs of many."""

import argparse
import csv
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import megabytes, report

NOTES_OF_A_SUBJECT = 4


def write_table(path: Path, notes: list[str], rows: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["patient", "note"])
        for number, note in enumerate(itertools.islice(itertools.cycle(notes), rows)):
            table.writerow([f"patient-{number // NOTES_OF_A_SUBJECT}", note])


def timed(model: Path, table: Path, workers: int, commands: int = 1) -> tuple[float, float]:
    """The seconds until all commands have ended, and the peak megabytes of the largest process."""
    flags = ["--text-field", "note", "--subject", "patient", "--workers", str(workers)]
    command, peaks = [sys.executable, "-m", "secfedner", "redact", model, table, *flags], []
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        children = [subprocess.Popen([*command, "--out", f"{out}/{n}"]) for n in range(commands)]
        for child in children:
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit("The redaction failed.")
            peaks.append(megabytes(usage))
        return time.perf_counter() - began, max(peaks)


def one_note(model: Path, note: Path, repeats: int) -> dict[str, float]:
    """The whole command, most of which is its start. The best of the repeats."""
    command, usages = [sys.executable, "-m", "secfedner", "redact", model, note], []
    for _ in range(repeats):
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit("The redaction failed.")
        usages.append(usage)
    return {
        "cpu_seconds": round(min(usage.ru_utime + usage.ru_stime for usage in usages), 2),
        "peak_megabytes": round(min(map(megabytes, usages))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("notes", type=Path, help="a folder of UTF-8 .txt files, which are repeated")
    parser.add_argument("--rows", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument(
        "--apart",
        action="store_true",
        help="also time a command for each worker, on its share of the rows: the machine's limit",
    )
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    paths = sorted(arguments.notes.glob("*.txt"))
    notes = [path.read_text("utf-8-sig") for path in paths]
    figures = {"one_note": one_note(arguments.model, paths[0], max(arguments.repeats, 3))}
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            write_table(table := Path(folder, "notes.csv"), notes, rows)
            figures[f"megabytes_of_{rows}_rows"] = table.stat().st_size / 1e6
            sides = {f"{count}_workers": (table, count) for count in arguments.workers}
            for count in set(arguments.workers) - {1} if arguments.apart else ():
                write_table(share := Path(folder, f"share-{count}.csv"), notes, rows // count)
                sides[f"{count}_commands"] = share, 1, count
            turns = [
                [timed(arguments.model, *side) for side in sides.values()]
                for _ in range(arguments.repeats)
            ]
        for name, runs in zip(sides, zip(*turns, strict=True), strict=True):
            figures[f"{rows}_rows_{name}"] = {
                "seconds": [round(seconds, 1) for seconds, _ in runs],
                "peak_megabytes": round(max(peak for _, peak in runs)),
            }
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
