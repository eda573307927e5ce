"""What a faulty site costs a real federation, and whether the gate skips an honest round.

python benchmarks/faulty_site.py --train eng.train --test eng.testb --faults none noise scaled
python benchmarks/faulty_site.py --site a b c --test f --epsilon 8 --dp-unit sentence

It needs the `dev` extra and nats-server. Every party is a process, and the plan has the defaults.
`--train` is dealt out to five sites. The second site is faulty in rounds 5, 15, 25 and so on.
"""

import argparse
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from consortium import Consortium
from party_process import Spoiling
from runs import SMALL

from secfedner.data.formats.writers import _jsonl
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import read_source
from secfedner.deploy.status import _log_bytes
from secfedner.train.schedule import Schedule

ROUNDS = tuple(range(5, 10**4, 10))
FAULTS = {
    "none": None,
    "noise": Spoiling("noise", ROUNDS, 1000),
    "scaled": Spoiling("scaled", ROUNDS, -100),
    "weight": Spoiling("weight", ROUNDS),
}


def read(path: Path) -> list:
    return read_source(path, ReadOptions(), ReadWarnings())


def measure(sites: list[list], test: Path, fault: str, settings: dict) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Consortium(
            folder, len(sites), **dict.fromkeys(SMALL.keys() - {"locale"}) | settings
        ) as federation,
    ):
        usual, first, began = federation.join_words, federation.names[0], time.monotonic()
        for name, documents in zip(federation.names, sites, strict=True):
            Path(folder, f"{name}.jsonl").write_text("".join(_jsonl(documents, ReadWarnings())))
        federation.join_words = lambda name: [
            *usual(name)[: usual(name).index("--train")],
            *("--train", f"{name}.jsonl"),
            *("--test", str(test.absolute())) * (name == first),
        ]
        sizes, ended = [], threading.Event()

        def watch() -> None:
            while not ended.wait(0.1):
                sizes.append(_log_bytes(federation.hub))

        threading.Thread(target=watch, daemon=True).start()
        results = federation.run({federation.names[1]: FAULTS[fault]}, 3600)
        ended.set()
        federation.check_invariants(results)
        alarms = [name for name in federation.names if ": its own update" in federation.log(name)]
        result, one_round = results[0], 4 * Schedule(federation.plan).update_words(0)
    print(
        f"{fault}: F1 {100 * result['f1']:.2f}, {result['skipped_rounds']} of {result['rounds']} "
        f"rounds skipped, own alarms at {alarms}. The server's store peaked at "
        f"{max(sizes) / one_round:.1f} rounds of {one_round / 1e6:.1f} MB. "
        f"{time.monotonic() - began:.0f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path)
    parser.add_argument("--site", type=Path, nargs="+")
    parser.add_argument("--test", type=Path, required=True)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=["none"])
    parser.add_argument("--gate", type=float, help="0 is the control")
    parser.add_argument("--epsilon", type=float)
    parser.add_argument("--dp-unit", choices=["sentence", "document"], default="document")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.train:
        sites = [read(arguments.train)[first::5] for first in range(5)]
    else:
        sites = [read(path) for path in arguments.site]
    documents = [document for site in sites for document in site]
    labels = sorted({entity.label for document in documents for entity in document.entities})
    settings = {"labels": labels, "rounds": None, "gate": arguments.gate, "silence_seconds": 60}
    if arguments.epsilon:
        sentences = sum(len(document.sentences) for document in documents)
        units = sentences if arguments.dp_unit == "sentence" else len(documents)
        settings |= {"epsilon": arguments.epsilon, "dp_unit": arguments.dp_unit, "dp_units": units}
    for fault in arguments.faults:
        measure(sites, arguments.test, fault, settings)


if __name__ == "__main__":
    main()
