"""The time of whole rounds of the default recipe at 8 sites: by workers, and with masks off."""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

from secfedner import Plan
from secfedner._progress import Progress
from secfedner.data.document import Sentence, join_sentences
from secfedner.data.reading import Source
from secfedner.runs.folder import RunFolder
from secfedner.train.assets import AssetPaths
from secfedner.train.compute import ComputeOptions
from secfedner.train.request import RunRequest
from secfedner.train.run import run_in
from secfedner.train.sources import DataPaths


class _Stopwatch(Progress):
    def __init__(self) -> None:
        self.ends: dict[int, float] = {}

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if task == "Round" and done:
            self.ends[done] = time.perf_counter()


def round_seconds(plan: Plan, train: Source, vectors: Path, workers: int) -> list[float]:
    """Each round but the first, which holds the start-up, and the last, which ends differently."""
    watch = _Stopwatch()
    with tempfile.TemporaryDirectory() as out:
        request = RunRequest(plan, DataPaths(train), AssetPaths(vectors))
        run_in(RunFolder(Path(out)), request, False, ComputeOptions(workers), watch)
    return [end - start for start, end in itertools.pairwise(watch.ends.values())][:-1]


def measure(sentences: list[Sentence], vectors: Path, repeats: int) -> dict[str, float]:
    plan, train = Plan(model="bilstm", clients=8, rounds=8), [join_sentences(sentences)]
    sides = {"one": (plan, 1), "two": (plan, 2), "clear": (plan.replace(secure_agg=False), 2)}
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(repeats):
        for name, (settings, workers) in sides.items():
            seconds[name] += round_seconds(settings, train, vectors, workers)
    one, two, clear = (statistics.median(seconds[name]) for name in sides)
    return {
        "round_seconds_one_worker": one,
        "round_seconds_two_workers": two,
        "round_seconds_two_workers_unmasked": clear,
        "two_worker_speedup": one / two,
        "secure_aggregation_overhead": two / clear - 1,
    }
