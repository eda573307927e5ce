"""The time that a local cluster of two executors takes to redact notes, by their number.

With --kill, an executor is killed half-way through one more run, whose rows are then compared.
"""

import argparse
import itertools
import os
import secrets
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from common import report

from secfedner.spark import redact

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cluster import cluster, executors

NOTES_OF_A_SUBJECT = 4


def write_table(path: Path, notes: list[str], rows: int) -> None:
    patients = [f"patient-{number // NOTES_OF_A_SUBJECT}" for number in range(rows)]
    texts = list(itertools.islice(itertools.cycle(notes), rows))
    table = pa.table({"id": range(rows), "patient": patients, "note": texts})
    pq.write_table(table, path, row_group_size=1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("notes", type=Path, help="a folder of UTF-8 .txt files, which are repeated")
    parser.add_argument("--profile", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--kill", action="store_true")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    notes, figures = [p.read_text("utf-8-sig") for p in sorted(arguments.notes.glob("*.txt"))], {}
    settings = {"spark.sql.shuffle.partitions": "16", "spark.sql.adaptive.enabled": "false"}
    with tempfile.TemporaryDirectory() as name, cluster(folder := Path(name), settings) as spark:
        (key := folder / "key").write_text(secrets.token_hex(32))

        def timed(rows: int, out: str) -> float:
            write_table(path := folder / f"{out}.parquet", notes, rows)
            began, frame = time.perf_counter(), spark.read.parquet(str(path))
            given = {"subject": "patient", "profile": arguments.profile, "key": key, "keep": "id"}
            redact(frame, "note", arguments.model, **given).write.parquet(str(folder / out))
            return time.perf_counter() - began

        figures["seconds_to_load_and_warm_up"] = timed(500, "warm")
        for rows in arguments.rows:
            figures[f"seconds_for_{rows}_rows"] = timed(rows, str(rows))
        logs = (path.read_text() for path in folder.glob("home/work/*/*/stderr"))
        figures["loads_by_executor"] = [log.count("secfedner loaded its model") for log in logs]
        if arguments.kill:
            rows, victim = arguments.rows[0], executors(folder)[0]
            half = figures[f"seconds_for_{rows}_rows"] / 2
            threading.Timer(half, os.kill, (victim, signal.SIGKILL)).start()
            figures["seconds_with_a_kill"] = timed(rows, "killed")
            before, after = (pq.read_table(folder / o).sort_by("id") for o in (str(rows), "killed"))
            figures["executor_was_killed"] = victim not in executors(folder)
            figures["rows_after_the_kill"] = len(after)
            figures["same_rows_after_the_kill"] = before.equals(after)
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
