"""Whether redaction refuses a model for each corpus: whole, in small samples, and as a stream.

A corpus is a file or a folder that `secfedner.read` opens, or JSON Lines with a `text` in each.
The rates are those of all passages that the check examined.
"""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random

from secfedner import InputError, Profile, read
from secfedner._progress import Progress
from secfedner.redact.fit.checks import JobCheck, StreamCheck
from secfedner.redact.fit.evidence import Tally
from secfedner.redact.model import LoadedModel
from secfedner.redact.spans import Record, Scan
from secfedner.redact.workers import Search

_SAMPLE_SIZES, _SAMPLES = (1, 3, 10), 50
Found = Sequence[tuple[Record, list[Scan]]]


def texts_in(path: Path) -> list[str]:
    if path.suffix == ".jsonl":
        return [json.loads(line)["text"] for line in path.read_bytes().splitlines()]
    return [document.text for document in read(path, subject="none")]


def checked(model: LoadedModel, found: Found) -> JobCheck:
    check = JobCheck(model, Profile())
    for record, scans in found:
        check.add(record, scans)
    return check


def first_refusal(model: LoadedModel, found: Found) -> str:
    """When the texts come one at a time."""
    check = StreamCheck(model, Profile())
    for number, each in enumerate(found, start=1):
        try:
            check.refuse([each])
        except InputError:
            return f"text {number}"
    return "never"


def row(model: LoadedModel, texts: Sequence[str]) -> list[str]:
    records = [Record([text], "a text") for text in texts]
    began = time.process_time()
    scans = Search(model.pipeline, Profile(), None).search(records)
    searched = time.process_time()
    found, random = list(zip(records, scans, strict=True)), Random(0)
    check = checked(model, found)
    misfit, cost = check.misfit(), (time.process_time() - searched) / (searched - began)
    samples = [random.sample(found, min(n, len(found))) for n in _SAMPLE_SIZES * _SAMPLES]
    total = Tally()
    for tally in check.evidence.values():
        total.add(tally)
    return [
        f"{len(total.names_left)}/{len(total.names)}",
        f"{total.commonest_removed / max(total.commonest, 1):.0%}",
        f"{100 * total.doubt / max(total.words, 1):.1f}",
        ", ".join(misfit.signs) if misfit else "no",
        f"{sum(bool(checked(model, each).misfit()) for each in samples)}/{len(samples)}",
        first_refusal(model, found),
        f"{cost:.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model's folder, or starter:LOCALE")
    parser.add_argument("corpora", nargs="+", type=Path)
    arguments = parser.parse_args()
    model = LoadedModel(arguments.model, None, None, "cpu", Progress())
    print(
        "Corpus | Names left | Commonest words removed | Doubt in 100 words | Refused | "
        "Samples refused | A stream is refused at | Time, beside the search's"
    )
    for path in arguments.corpora:
        print(path.name, *row(model, texts_in(path)), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
