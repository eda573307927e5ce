"""An epoch's time and the data's memory, on a corpus and on ten times that corpus.

Each size is a run of the default recipe at 8 sites, in a process of its own with one worker. The
data's memory is that process's peak, less the peak of a run on a tiny corpus.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from common import peak_megabytes, report
from corpus import DATA_HELP, random_vectors, sentences_from, write_columns
from rounds import round_seconds

from secfedner import Plan

PLAN = Plan(model="bilstm", clients=8, rounds=4)
TINY = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help=DATA_HELP)
    parser.add_argument("--sentences", type=int, default=10_000, help="in the smaller corpus")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if folder := arguments.child:
        seconds = round_seconds(PLAN, folder / "train.conll", folder / "vectors.txt", 1)
        print(json.dumps([statistics.mean(seconds) / PLAN.local_epochs, peak_megabytes()]))
        return

    measured = []
    with tempfile.TemporaryDirectory() as name:
        sentences = sentences_from(arguments.data, 10 * arguments.sentences)
        random_vectors(sentences, Path(name))
        for count in (TINY, arguments.sentences, len(sentences)):
            write_columns(sentences[:count], Path(name) / "train.conll")
            child = subprocess.check_output([sys.executable, __file__, "--child", name])
            measured.append(json.loads(child))
    (_, base), (small_time, small_peak), (large_time, large_peak) = measured
    figures = {
        "epoch_seconds": small_time,
        "epoch_seconds_at_ten_times": large_time,
        "time_ratio": large_time / small_time,
        "data_megabytes": small_peak - base,
        "data_megabytes_at_ten_times": large_peak - base,
        "memory_ratio": (large_peak - base) / (small_peak - base),
        "base_megabytes": base,
    }
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
