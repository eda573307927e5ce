"""The text and the vectors that the speed benchmarks run on."""

import os
from pathlib import Path

import numpy as np

from secfedner import read
from secfedner._progress import Progress
from secfedner.data.document import Sentence, Span, iob2, sentences_of
from secfedner.vocab.vectors import Vectors, open_vectors

DIMENSION = 300
LABELS = ("LOC", "MISC", "ORG", "PER")
DATA_HELP = "CoNLL-2003's eng.train. Default: generated text."


def sentences_from(data: Path | None, count: int) -> list[Sentence]:
    """The first of a corpus, which is repeated if it is short, or else generated ones."""
    if data:
        pool = sentences_of(read(data))
        return [pool[index % len(pool)] for index in range(count)]
    # Lengths have CoNLL-2003's mean of 14.5 and its spread, and words recur about as often.
    rng = np.random.default_rng(0)
    lengths = np.ceil(rng.gamma(1.5, 14 / 1.5, count)).astype(int)
    return [
        Sentence(
            tuple(f"W{word}" for word in rng.zipf(1.2, length) % 20_000),
            (Span(0, 1, LABELS[index % len(LABELS)]),),
        )
        for index, length in enumerate(lengths)
    ]


def random_vectors(sentences: list[Sentence], folder: Path) -> Vectors:
    """They are written to folder/vectors.txt, and cached in that folder."""
    os.environ["SECFEDNER_CACHE"] = str(folder)
    rng = np.random.default_rng(0)
    with (folder / "vectors.txt").open("w", encoding="utf-8") as file:
        for word in sorted({word for sentence in sentences for word in sentence.words}):
            file.write(" ".join([word, *map(str, rng.integers(-9, 10, DIMENSION).tolist())]) + "\n")
    return open_vectors(folder / "vectors.txt", Progress())


def write_columns(sentences: list[Sentence], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for sentence in sentences:
            tags = iob2(len(sentence.words), sentence.spans)
            print(*map("{} {}".format, sentence.words, tags), "", sep="\n", file=file)
