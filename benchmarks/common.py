"""What the benchmarks share."""

import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any


def report(figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(figures))
        return
    for name, value in figures.items():
        print(f"{name}: {value:,.3f}" if isinstance(value, float) else f"{name}: {value}")


def peak_megabytes(who: int = resource.RUSAGE_SELF) -> float:
    return megabytes(resource.getrusage(who))


def megabytes(usage: resource.struct_rusage) -> float:
    # The figure is in kibibytes on Linux, and in bytes on macOS.
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def median_seconds(
    sides: dict[str, Callable[[], object]],
    repeats: int,
    prepare: Callable[[], object] | None = None,
) -> dict[str, float]:
    """The sides take turns, so that a change in the machine's speed falls on all of them."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(repeats + 1):
        for name, side in sides.items():
            if prepare:
                prepare()
            began = time.perf_counter()
            side()
            seconds[name].append(time.perf_counter() - began)
    # The first turn warms the caches up.
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}
