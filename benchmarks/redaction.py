"""The peak memory and the speed of `secfedner tag --redact`, on one file of growing size."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import megabytes, report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("notes", type=Path, help="a folder of UTF-8 .txt files, which are repeated")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    notes, figures = [path.read_bytes() for path in sorted(arguments.notes.glob("*.txt"))], {}
    for size in arguments.megabytes:
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "notes.txt").open("wb") as file:
                for note in itertools.cycle(notes):
                    if file.write(note) and file.tell() >= size * 10**6:
                        break
            command = [sys.executable, "-m", "secfedner", "tag", arguments.model, file.name]
            began = time.perf_counter()
            child = subprocess.Popen([*command, "--redact", "--out", Path(folder, "redacted.txt")])
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit("The redaction failed.")
            figures[f"seconds_for_{size}_mb"] = time.perf_counter() - began
            figures[f"cpu_seconds_for_{size}_mb"] = usage.ru_utime + usage.ru_stime
            figures[f"peak_megabytes_for_{size}_mb"] = megabytes(usage)
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
