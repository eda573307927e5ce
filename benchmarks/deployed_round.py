"""The mean time of a deployed round in several checkouts, which take turns.

python benchmarks/deployed_round.py . ../released [--sites 3] [--turns 5]

Each checkout runs with its own code and test helpers, and needs its C loops built. The plan is that
of transport.py, in which training takes little of the round.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

ONE_RUN = """
import itertools, statistics, sys, tempfile
from consortium import Consortium

if __name__ == "__main__":
    plan = {"sites": int(sys.argv[1]), "table_rows": 92_000, "rounds": 60, "silence_seconds": 120}
    with tempfile.TemporaryDirectory() as folder, Consortium(folder, **plan) as run:
        for name in run.names:
            words = run.join_words(name)
            run.start(name, words=words[: words.index("--test")])
        run.run(seconds=900)
        ends = [note["at"] for note in run.trace("coordinator", "kind") if note["kind"] == "Sum"]
    print(statistics.mean(later - earlier for earlier, later in itertools.pairwise(ends[5:])))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path, nargs="+")
    parser.add_argument("--sites", default="3")
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    seconds: dict[Path, list[float]] = {path.resolve(): [] for path in arguments.checkouts}
    for _ in range(arguments.turns):
        for path, times in seconds.items():
            own = os.environ | {"PYTHONPATH": f"{path}:{path / 'tests'}", "OMP_NUM_THREADS": "1"}
            command = [sys.executable, "-c", ONE_RUN, arguments.sites]
            times.append(float(subprocess.check_output(command, cwd=path, env=own)))
    for path, times in seconds.items():
        print(
            f"{path}: {statistics.median(times):.4f} s, from {min(times):.4f} to {max(times):.4f}"
        )


if __name__ == "__main__":
    main()
