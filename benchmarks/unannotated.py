"""What declaring an unannotated type gains. Other flags are passed on to `secfedner run`.

CoNLL-2003's train and dev sets are split among four sites, and each site loses every entity of one
type. Two runs on those files are scored on the whole test set: one whose plan declares the missing
types, and one whose plan does not.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import tomli_w
from common import report
from corpus import write_columns

from secfedner import read
from secfedner.data.document import Sentence, labels_of, sentences_of
from secfedner.data.partition import split


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="It holds eng.train, eng.testa and eng.testb.")
    parser.add_argument("--json", action="store_true")
    arguments, flags = parser.parse_known_args()
    train, dev, test = (arguments.folder / f"eng.{part}" for part in ("train", "testa", "testb"))
    sentences = sentences_of(read(train) + read(dev))
    labels, figures = labels_of(sentences), {}

    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, f"without-{label}.conll") for label in labels]
        shares = split(sentences, len(labels), "uniform", 1)
        for label, path, share in zip(labels, paths, shares, strict=True):
            kept = [Sentence(s.words, tuple(e for e in s.spans if e.label != label)) for s in share]
            write_columns(kept, path)
        sites = {f"site-{n}": {"unannotated": [label]} for n, label in enumerate(labels, start=1)}
        for case, settings in (("declared", {"sites": sites}), ("undeclared", {})):
            (plan := Path(name, f"{case}.toml")).write_text(tomli_w.dumps(settings))
            command = [sys.executable, "-m", "secfedner", "run", "--site", *paths, "--test", test]
            command += ["--plan", plan, "--out", Path(name, case), "--json", *flags]
            result = json.loads(subprocess.check_output(command))
            figures |= {f"{case}_{score}": result[score] for score in ("precision", "recall", "f1")}
    report(figures | {"gain": figures["declared_f1"] - figures["undeclared_f1"]}, arguments.json)


if __name__ == "__main__":
    main()
