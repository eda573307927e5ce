"""How a site's CPU time and the coordinator's memory grow with the sites and with the values."""

import argparse
import os
import statistics
import tracemalloc

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from common import report
from secure_round import TimedFederation

from secfedner.secagg import Round
from secfedner.train.rings import words_for

PAPER_MODEL = 322_690


def site_milliseconds(federation: TimedFederation, values: int) -> float:
    update = np.random.default_rng(0).normal(0, 0.01, values).astype(np.float32)
    # A small federation gets more rounds, so that each figure rests on enough samples.
    samples = []
    for _ in range(max(32 // len(federation.sites), 1)):
        federation.round(np.broadcast_to(update, (len(federation.sites), values)))
        samples += [federation.seconds[name] for name in federation.sites]
    return 1000 * statistics.median(samples)


def coordinator_peak_megabytes(federation: TimedFederation, values: int) -> float:
    """The most that the coordinator holds in a round. Uploads are made one at a time."""
    words = words_for(values, 16)
    round, zeros = Round(federation.rounds + 1, words), np.zeros(words, np.int32)
    tracemalloc.start()
    federation.coordinator.begin(round)
    peak = 0
    for site in federation.sites.values():
        upload = site.begin(round, zeros).send
        tracemalloc.reset_peak()
        federation.coordinator.receive(upload)
        peak = max(peak, tracemalloc.get_traced_memory()[1])
    del upload
    tracemalloc.reset_peak()
    federation.coordinator.close()
    peak = max(peak, tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    figures = {}
    for sites in (8, 32, 64, 128, 256):
        fixed, recovery = TimedFederation(sites, 0), TimedFederation(sites, sites // 4)
        figures[f"site_ms_fixed_{sites}_sites"] = site_milliseconds(fixed, PAPER_MODEL)
        figures[f"site_ms_recovery_{sites}_sites"] = site_milliseconds(recovery, PAPER_MODEL)
        figures[f"coordinator_mb_{sites}_sites"] = coordinator_peak_megabytes(fixed, PAPER_MODEL)
    fixed, recovery = TimedFederation(32, 0), TimedFederation(32, 8)
    for values in (500_000, 1_000_000, 2_500_000, 5_000_000):
        figures[f"site_ms_fixed_{values}_values"] = site_milliseconds(fixed, values)
        figures[f"site_ms_recovery_{values}_values"] = site_milliseconds(recovery, values)
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
