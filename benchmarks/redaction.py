"""The time and the peak memory of `secfedner redact` on a CSV of notes, by rows and by workers."""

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


def timed(model: Path, table: Path, workers: int) -> dict[str, float]:
    """The peak is that of the largest process."""
    flags = ["--text-field", "note", "--subject", "patient", "--workers", str(workers)]
    out, began = table.with_suffix(".redacted.csv"), time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "secfedner", "redact", model, table, *flags, "--out", out]
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The redaction failed.")
    seconds = time.perf_counter() - began
    out.unlink()
    return {"seconds": round(seconds, 1), "peak_megabytes": round(megabytes(usage))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("notes", type=Path, help="a folder of UTF-8 .txt files, which are repeated")
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    notes, figures = [p.read_text("utf-8-sig") for p in sorted(arguments.notes.glob("*.txt"))], {}
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            write_table(table := Path(folder, "notes.csv"), notes, rows)
            figures[f"megabytes_of_{rows}_rows"] = table.stat().st_size / 1e6
            for workers in arguments.workers:
                figures[f"{rows}_rows_{workers}_workers"] = timed(arguments.model, table, workers)
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
