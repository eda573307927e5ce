"""What redaction with a starter removes: of a corpus's identifiers, and of all its other text.

Both are shares of letters and digits. Ages, sex and professions count on neither side. MODEL is a
model's folder, or a locale, whose starter is built anew. With --show, the mistakes are listed.
"""

import argparse
import json
import re
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from secfedner import Document, Redactor, Tagger, read
from secfedner._progress import Progress
from secfedner.models.storage import save_model
from secfedner.starter.building import NOTES, build_starter

UNCOUNTED = re.compile("AGE|SEX|PROFESS?ION|EDAD.*|SEXO.*")
_CONTEXT = 28
# For each document, the start, the end and the label of what was removed.
Removed = Iterable[Sequence[tuple[int, int, str]]]


def documents_in(path: Path) -> list[Document]:
    if path.is_file() and '"entities"' not in path.read_text("utf-8"):
        return [Document(text=json.loads(line)["text"]) for line in path.read_bytes().splitlines()]
    return list(read(path, subject="none"))


def shares(documents: Sequence[Document], removed: Removed, show: bool = False) -> str:
    counts, missed = Counter[tuple[bool, bool]](), Counter[str]()
    for document, spans in zip(documents, removed, strict=True):
        text = document.text
        gold = {at: e.label for e in document.entities for at in range(e.start, e.end)}
        gone = {at: label for start, end, label in spans for at in range(start, end)}
        wrong = [" "] * len(text)
        for at in range(len(text)):
            if not text[at].isalnum() or UNCOUNTED.fullmatch(gold.get(at) or gone.get(at, "")):
                continue
            counts[at in gold, at in gone] += 1
            if (at in gold) != (at in gone):
                wrong[at] = "m" if at in gold else "w"
                missed.update([gold[at]] if at in gold else [])
        for error in re.finditer("m(?: ?m)*|w(?: ?w)*", "".join(wrong)) if show else ():
            start, end = error.span()
            what = f"missed {gold[start]}" if error[0][0] == "m" else f"wrong {gone[start]}"
            before, after = text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT // 2]
            print(f"{what}: {f'{before}«{text[start:end]}»{after}'!r}")
    if show:
        print(f"Letters missed: {missed.most_common(6)}")
    found = counts[True, True] / max(counts[True, True] + counts[True, False], 1)
    other = counts[False, True] / (counts[False, True] + counts[False, False])
    return f"{found:.2%} / {other:.2%}"


def removed_by(
    tagger: Tagger, documents: Sequence[Document], recall: float | None = None
) -> Removed:
    redactor = Redactor(tagger, recall=recall, allow_misfit=True)
    for redacted in redactor.pipe((each.text for each in documents), spans=True):
        yield [(span.start, span.end, span.label) for span in redacted.spans]


def removed_by_presidio(language: str, documents: Sequence[Document]) -> Removed:
    """With its default recognisers. It needs the spaCy model that beside_presidio.py names."""
    from beside_presidio import analyser_for

    texts = [each.text for each in documents]
    for spans in analyser_for(language).analyze_iterator(texts, language, batch_size=32):
        yield [(span.start, span.end, span.entity_type) for span in spans]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("corpora", type=Path, nargs="+")
    parser.add_argument("--quick", action="store_true", help="build from a third of the notes")
    parser.add_argument("--keep", type=Path, help="a new folder for the starter that is built")
    parser.add_argument("--presidio", metavar="LANGUAGE", help="score Presidio too, as in: en")
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()

    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.model)
        if not folder.is_dir():
            began, folder = time.process_time(), arguments.keep or Path(scratch)
            notes = NOTES // 3 if arguments.quick else NOTES
            save_model(folder, *build_starter(arguments.model, Progress(), notes=notes), None)
            print(f"Built in {time.process_time() - began:.0f} s of one core.")
        tagger = Tagger.load(folder)
    for path in arguments.corpora:
        documents = documents_in(path)
        print(f"{path.name}: {shares(documents, removed_by(tagger, documents), arguments.show)}")
        if arguments.presidio:
            removed = removed_by_presidio(arguments.presidio, documents)
            print(f"{path.name}, by Presidio: {shares(documents, removed)}")


if __name__ == "__main__":
    main()
