"""The mean time of a deployed round in several checkouts or transports, which take turns.

python benchmarks/deployed_round.py . ../released [--sites 3] [--turns 5]
python benchmarks/deployed_round.py . --transport nats websocket

Each checkout runs with its own code and test helpers, and needs its C loops built. The plan is that
of transport.py, in which training takes little of the round. The processor time is that of all
parties and nats-server, and means something on a busy machine too. It needs Linux.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
from pathlib import Path

ONE_RUN = """
import itertools, statistics, sys, tempfile, time
from pathlib import Path
from consortium import Consortium
from ports import free_port

def processor_seconds(pids):
    # Linux's id of the clock that counts a process's time.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)

def sums(run):
    return [note["at"] for note in run.trace("coordinator", "kind") if note["kind"] == "Sum"]

def wait_for_sums(run, count, parties):
    def has_come():
        assert not any(party.exitcode for party in parties), run.log("coordinator")
        return len(sums(run)) > count

    run.wait_until(has_come, 900)

if __name__ == "__main__":
    plan = {"sites": int(sys.argv[1]), "table_rows": 92_000, "rounds": 60, "silence_seconds": 120}
    plan["advertise"] = f"{sys.argv[2]}://127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder, Consortium(folder, **plan) as run:
        parties = [run.start("coordinator")]
        for name in run.names:
            words = run.join_words(name)
            parties.append(run.start(name, words=words[: words.index("--test")]))
        wait_for_sums(run, 5, parties)
        pids = [party.pid for party in parties]
        pids.append(int(Path(folder, "coordinator/nats.pid").read_text()))
        first, began = len(sums(run)), processor_seconds(pids)
        wait_for_sums(run, 45, parties)
        work = (processor_seconds(pids) - began) / (len(sums(run)) - first)
        run.run(seconds=900)
        ends = sums(run)[5:]
    print(statistics.mean(later - earlier for earlier, later in itertools.pairwise(ends)), work)
"""
SCHEMES = {"nats": "tls", "websocket": "wss"}


def spread(times: list[float]) -> str:
    return f"{statistics.median(times):.4f} s, from {min(times):.4f} to {max(times):.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path, nargs="+")
    parser.add_argument("--transport", nargs="+", choices=SCHEMES, default=["nats"])
    parser.add_argument("--sites", default="3")
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    arms = list(itertools.product(map(Path.resolve, arguments.checkouts), arguments.transport))
    seconds, work = ({arm: list[float]() for arm in arms} for _ in range(2))
    for _ in range(arguments.turns):
        for path, transport in arms:
            own = os.environ | {"PYTHONPATH": f"{path}:{path / 'tests'}", "OMP_NUM_THREADS": "1"}
            own["no_proxy"] = "127.0.0.1"
            command = [sys.executable, "-c", ONE_RUN, arguments.sites, SCHEMES[transport]]
            elapsed, used = subprocess.check_output(command, cwd=path, env=own).split()
            seconds[path, transport].append(float(elapsed))
            work[path, transport].append(float(used))
    for arm in arms:
        print(*arm, f"{spread(seconds[arm])}; processor time {spread(work[arm])}", sep=": ")


if __name__ == "__main__":
    main()
