"""Make Table 1 of "Federated Named Entity Recognition", beside the paper's own scores.

    python examples/paper_table.py FOLDER --vectors glove-cased --preset paper-summed

FOLDER holds CoNLL-2003's eng.train, eng.testa and eng.testb. Other flags go to `secfedner compare`:
add --seed 1,2,3 for a mean. Without the preset, --stand-ins off trains on real names as the paper
did. If it is stopped, the same command goes on where it was.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

PAPER_F1 = {
    "centralised": 90.51,
    "8 uniform": 88.57,
    "16 uniform": 88.34,
    "32 uniform": 87.32,
    "32 skewed": 87.39,
}

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
parser.add_argument("folder", type=Path)
parser.add_argument("--vectors", default="glove")
parser.add_argument("--out", type=Path, default="runs/paper-table")
arguments, flags = parser.parse_known_args()
train, dev, test = (arguments.folder / f"eng.{part}" for part in ("train", "testa", "testb"))

rows = []
for split, clients in (("uniform", "1,8,16,32"), ("skewed", "32")):
    command = [sys.executable, "-m", "secfedner", "compare", "--train", train, dev, "--test", test]
    command += ["--vectors", arguments.vectors, "--vocab", "public", "--clients", clients]
    command += ["--split", split, "--out", arguments.out / split, "--resume", "--json", *flags]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(done.returncode)
    rows += json.loads(done.stdout)["rows"]
if len(rows) != len(PAPER_F1):
    sys.exit(f"The flags made another table than the paper's. See {arguments.out}/*/report.html")

print("| Sites | Precision | Recall | F1 | The paper's F1 |", "| --- " * 5 + "|", sep="\n")
for (sites, theirs), row in zip(PAPER_F1.items(), rows, strict=True):
    scores = " | ".join(f"{100 * row[name]:.2f}" for name in ("precision", "recall", "f1"))
    print(f"| {sites} | {scores} | {theirs} |")
