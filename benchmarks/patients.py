"""F1 against the number of patients, on MEDDOCAN at five sites. Other flags go to `secfedner run`.

It trains on train/ and dev/, where each note is one patient's, and scores test/. With --tune it
trains on train/ and scores dev/, which is the only way that settings should be chosen.
"""

import argparse
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import report

DIRECT = "NOMBRE_*,ID_*,CALLE,CORREO_ELECTRONICO,NUMERO_*"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="It holds train/, dev/ and test/.")
    parser.add_argument("--patients", type=int, help="train on a random sample of this many")
    parser.add_argument("--recall", help="also score redaction, at this threshold")
    parser.add_argument("--keep", type=Path, help="a new folder for the run")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--json", action="store_true")
    arguments, flags = parser.parse_known_args()

    *parts, held_out = ("train", "dev") if arguments.tune else ("train", "dev", "test")
    test = arguments.folder / held_out
    notes = [note for part in parts for note in sorted((arguments.folder / part).glob("*.ann"))]
    notes = sorted(random.Random(1).sample(notes, arguments.patients or len(notes)))
    with tempfile.TemporaryDirectory() as scratch:
        (train := Path(scratch, "train")).mkdir()
        for path in (path for note in notes for path in (note, note.with_suffix(".txt"))):
            shutil.copy(path, train)
        out = arguments.keep or Path(scratch, "run")

        def secfedner(*words: object) -> dict:
            # Public data needs no lasting ledger.
            environment = os.environ | {"SECFEDNER_LEDGERS": f"{scratch}/ledgers"}
            command = [sys.executable, "-m", "secfedner", *map(str, words), "--json"]
            done = subprocess.run(command, env=environment, stdout=subprocess.PIPE)
            return sys.exit(done.returncode) if done.returncode else json.loads(done.stdout)

        unit = ["--dp-unit", "document"] if "--epsilon" in flags else []
        data = ["--train", train, "--test", test, "--clients", 5, "--locale", "es_ES"]
        result = secfedner("run", *data, *unit, *flags, "--out", out)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        figures = {name: result[name] for name in ("precision", "recall", "f1")}
        figures["cpu_seconds"] = round(used.ru_utime + used.ru_stime)
        if unit:
            # The audit works ε out again, and checks it with Opacus.
            figures["epsilon"] = secfedner("audit", out, "--fail-on", "never")["privacy"]["epsilon"]
        if arguments.recall:
            asked = ["--recall", arguments.recall, "--direct", DIRECT]
            found = secfedner("evaluate", out, test, *asked)["redaction"]
            figures |= {
                name: found[name] for name in ("documents_clean_of_direct", "word_precision")
            }
    report({"patients": len(notes), "flags": " ".join(flags), **figures}, arguments.json)


if __name__ == "__main__":
    main()
