"""F1, time and peak memory of `secfedner run` on CoNLL-2003. Other flags are passed on to it.

It trains on eng.train and eng.testa, and scores eng.testb. With --tune it trains on eng.train and
scores eng.testa, which is the only way that settings should be chosen.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from common import peak_megabytes, report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="It holds eng.train, eng.testa and eng.testb.")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--json", action="store_true")
    arguments, flags = parser.parse_known_args()

    train, dev, test = (arguments.folder / f"eng.{part}" for part in ("train", "testa", "testb"))
    data = ["--dev", dev] if arguments.tune else ["--train", dev, "--test", test]
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "secfedner", "run", "--train", train, *data, *flags]
        command += ["--locale", "en_US"]
        # Public data needs no lasting ledger.
        environment = os.environ | {"SECFEDNER_LEDGERS": f"{out}/ledgers"}
        command += ["--out", f"{out}/run", "--json"]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(done.returncode)
    result = json.loads(done.stdout)
    names = ("precision", "recall", "f1", "epochs", "seconds", "skipped_rounds", "privacy")
    peak = peak_megabytes(resource.RUSAGE_CHILDREN)
    figures = {name: result[name] for name in names}
    report({"flags": " ".join(flags), **figures, "peak_megabytes": peak}, arguments.json)


if __name__ == "__main__":
    main()
