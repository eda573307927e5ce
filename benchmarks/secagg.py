"""The CPU time of all parties for one secure round, against Flower's SecAgg+.

Flower pins libraries that this project also uses, so it gets an environment of its own in the
user's cache folder. The first run installs it there.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import platformdirs
from common import report
from secure_round import TimedFederation

from secfedner.secagg._masks import _Keystream

FLOWER = "flwr==1.42.0"


def flower_python() -> Path:
    folder = platformdirs.user_cache_path("secfedner") / FLOWER.replace("==", "-")
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        print(f"Installing {FLOWER} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", FLOWER], check=True, stdout=sys.stderr
        )
        ready.touch()
    return python


def flower_round(python: Path, *numbers: int) -> dict[str, float]:
    quiet = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
    command = [python, Path(__file__).with_name("flower_round.py"), *map(str, numbers)]
    done = subprocess.run(command, env=os.environ | quiet, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def bare_aes_seconds(streams: int, length: int) -> float:
    """Making AES-256-CTR streams of `length` bytes in the quickest way that we know."""
    output, size = memoryview(bytearray((1 << 17) + 16)), 1 << 17
    began = time.process_time()
    for _ in range(streams):
        stream = _Keystream(os.urandom(32))
        for first in range(0, length, size):
            stream.write(min(size, length - first), output)
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=32)
    parser.add_argument("--values", type=int, default=322_690)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--ring-bits", type=int, choices=[16, 32], default=16)
    parser.add_argument("--flower-python", type=Path, help=f"that of an environment with {FLOWER}")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    sites, values, bits = arguments.sites, arguments.values, arguments.ring_bits
    python = arguments.flower_python or flower_python()

    updates = np.random.default_rng(0).normal(0, 0.01, (sites, values)).astype(np.float32)
    allowed = sites // 4
    fixed, recovery = TimedFederation(sites, 0, bits), TimedFederation(sites, allowed, bits)
    set_up = fixed.seconds.total()
    rounds = {"fixed": (fixed, 0), "dropouts": (recovery, sites // 10), "recovery": (recovery, 0)}
    samples = {name: [] for name in (*rounds, "flower", "aes")}

    def timed(federation: TimedFederation, dropouts: int) -> float:
        federation.round(updates, dropouts)
        return federation.seconds.total()

    def speedups(name: str) -> str:
        ratios = [a / b for a, b in zip(samples["flower"], samples[name], strict=True)]
        return f"{min(ratios):.1f} to {max(ratios):.1f}"

    # The sides take turns, so that a change in the machine's speed falls on all of them.
    for _ in range(arguments.repeats):
        flower = flower_round(python, sites, values, sites - allowed)
        samples["flower"].append(flower["seconds"])
        for name, (federation, dropouts) in rounds.items():
            samples[name].append(statistics.median(timed(federation, dropouts) for _ in range(3)))
        samples["aes"].append(bare_aes_seconds(sites * (sites - 1), values * bits // 8))
    seconds = {name: statistics.median(times) for name, times in samples.items()}
    # Each site also makes four pad streams, and seal streams as long as eight masks.
    every_stream = seconds["aes"] * (sites - 1 + 12) / (sites - 1)

    figures = {
        "sites": sites,
        "values": values,
        "ring_bits": bits,
        "flower_seconds": seconds["flower"],
        "fixed_seconds": seconds["fixed"],
        "recovery_seconds": seconds["recovery"],
        "recovery_seconds_with_a_tenth_dropped": seconds["dropouts"],
        "set_up_seconds_once_per_key_epoch": set_up,
        "speedup_fixed": speedups("fixed"),
        "speedup_recovery": speedups("recovery"),
        "bytes_per_value_fixed": fixed.bytes_sent / sites / values,
        "bytes_per_value_recovery": recovery.bytes_sent / sites / values,
        "bytes_per_value_flower": flower["bytes_per_value"],
        "aes_seconds_pair_masks": seconds["aes"],
        "fixed_over_aes_pair_masks": seconds["fixed"] / seconds["aes"],
        "fixed_over_aes_all_streams": seconds["fixed"] / every_stream,
        "recovery_over_aes_pair_masks": seconds["recovery"] / seconds["aes"],
    }
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
