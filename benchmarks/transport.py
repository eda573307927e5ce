"""What a deployment adds to a round, against the same plan in `secfedner run`.

python benchmarks/transport.py [--sites 3 32] [--delay 0.05]

All parties share this machine's cores. Each site has a few sentences and a 1.5 MB upload, so that
training takes little of the round. The difference includes each site's own checkpoint. With a
delay, every site reaches the server through a relay that holds each direction back for that long.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from consortium import Consortium
from ports import free_port
from proxy import Proxy

from secfedner._progress import Progress
from secfedner.runs.folder import RunFolder
from secfedner.train.compute import ComputeOptions
from secfedner.train.request import RunRequest
from secfedner.train.run import run_in
from secfedner.train.sources import DataPaths

PLAN = {"table_rows": 92_000, "rounds": 16, "silence_seconds": 120}


class Stopwatch(Progress):
    def __init__(self) -> None:
        self.times: dict[int, float] = {}

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        self.times.setdefault(done, time.monotonic())


def median_gap(times: list[float]) -> float:
    return statistics.median(later - earlier for earlier, later in pairwise(times[3:]))


def measure(sites: int, delay: float) -> None:
    with contextlib.ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        dialled = stack.enter_context(Proxy(port, delay)).port if delay else port
        places = {"advertise": f"127.0.0.1:{dialled}", "listen": f"127.0.0.1:{port}"}
        federation = stack.enter_context(Consortium(folder, sites, **places, **PLAN))
        # Without held-out data, no round is slowed by scoring.
        for name in federation.names:
            words = federation.join_words(name)
            federation.start(name, words=words[: words.index("--test")])
        federation.run(seconds=900)
        deployed = median_gap(
            [n["at"] for n in federation.trace("coordinator", "kind") if n["kind"] == "Sum"]
        )
        sources, watch = (
            DataPaths(sites=[folder / f"{n}.conll" for n in federation.names]),
            Stopwatch(),
        )
        run = RunFolder(folder / "simulated")
        asked = federation.plan.as_request().replace(min_subjects=1)
        run_in(run, RunRequest(asked, sources), False, ComputeOptions(), watch)
        simulated = median_gap(list(watch.times.values()))
    print(
        f"{sites} sites, {1000 * delay:.0f} ms each way: a round takes {deployed:.3f} s deployed "
        f"and {simulated:.3f} s simulated, so the transport adds {deployed - simulated:.3f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="+", default=[3, 32])
    parser.add_argument("--delay", type=float, default=0.05, help="for one more run; 0 for none")
    arguments = parser.parse_args()
    for sites in arguments.sites:
        measure(sites, 0)
    if arguments.delay:
        measure(arguments.sites[0], arguments.delay)


if __name__ == "__main__":
    main()
