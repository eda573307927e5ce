"""Small, quick runs."""

from unittest import mock

from secfedner import Plan
from secfedner._data.demo import generate_demo
from secfedner._data.document import sentences_of
from secfedner._model.tagset import Tagset
from secfedner.federation._site import TrainingSite

DEMO = generate_demo(4)
SITES = [site[: 9 + 4 * index] for index, site in enumerate(DEMO.sites)]
SMALL = {"hidden": 12, "char_filters": 8, "table_rows": 512, "table_dimension": 4}


def small_plan(**settings):
    return Plan(**(SMALL | {"rounds": 4, "local_epochs": 0.5} | settings))


def private_plan(**settings):
    return Plan(**(SMALL | {"rounds": 4, "epsilon": 4.0} | settings))


def fixed_vocabulary_key():
    """Scores vary a little with the key, which no seed controls. For runs with one worker."""
    return mock.patch.object(TrainingSite, "vocabulary_key", lambda _: bytes(range(32)))


def write_conll(path, documents):
    tagset, lines = Tagset(["DATE", "LOC", "ORG", "PER"], "BI"), []
    for document in documents:
        lines.append("-DOCSTART- O\n")
        for sentence in sentences_of([document]):
            tags = [tagset.names[tag] for tag in tagset.encode([sentence])]
            lines += [*map(" ".join, zip(sentence.words, tags, strict=True)), ""]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def write_vectors(path):
    words = ["the", "patient", "in", "on", "at", "clinic", "may", "not-in-any-note"]
    path.write_text(
        "".join(f"{w} {i % 3 - 1} {i / 4 - 1} {(-1) ** i}\n" for i, w in enumerate(words))
    )
    return path
