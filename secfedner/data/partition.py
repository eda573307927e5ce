"""Group sentences into units of privacy, and split pooled data among simulated sites."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from secfedner.data.document import Sentence, Tokenised, labels_of, sentences_of
from secfedner.errors import InputError

Unit = tuple[Sentence, ...]
# The paper's skewed sites grow from 200 to 872 sentences.
_SKEW = 872 / 200


def units_of(documents: Sequence[Tokenised], kind: str) -> list[Unit]:
    """`kind` is sentence, document or subject. Data with no such boundaries is refused."""
    if kind == "sentence":
        return [(sentence,) for sentence in sentences_of(documents)]
    if kind == "document":
        if not all(document.is_delimited for document in documents):
            raise InputError(
                "--dp-unit document needs document boundaries, and a training file has none. "
                "Begin each document with a -DOCSTART- line, give it a row of JSONL, "
                "or use --dp-unit sentence."
            )
        return [document.sentences for document in documents]
    return [tuple(sentences_of(each)) for each in by_subject(documents).values()]


def by_subject(documents: Sequence[Tokenised]) -> dict[str, list[Tokenised]]:
    nameless = [document for document in documents if not document.subject]
    if nameless:
        raise InputError(
            f"This run needs every document's subject, and {len(nameless)} of {len(documents)} "
            f"have none (first in {nameless[0].place}). Name the field that holds it with "
            "--subject, or begin each document with a line such as '-DOCSTART- subject=1234'. "
            "For text that is about nobody, --dp-unit document or sentence gives an ε that "
            "protects no person."
        )
    subjects: dict[str, list[Tokenised]] = {}
    for document in documents:
        subjects.setdefault(document.subject or "", []).append(document)
    return subjects


def split(sentences: Sequence[Sentence], sites: int, kind: str, seed: int) -> list[list[Sentence]]:
    _require_enough(len(sentences), sites, "sentences")
    shuffled = [sentences[index] for index in _shuffled_order(len(sentences), seed)]
    owners = _balanced(shuffled, sites) if kind == "uniform" else _skewed(len(shuffled), sites)
    shares: list[list[Sentence]] = [[] for _ in range(sites)]
    for sentence, owner in zip(shuffled, owners, strict=True):
        shares[owner].append(sentence)
    return shares


def split_subjects(
    subjects: Sequence[Unit], sites: int, kind: str, seed: int, things: str = "subjects"
) -> list[list[Sentence]]:
    """Each subject, or document, goes whole to the site that is furthest below its share."""
    _require_enough(len(subjects), sites, things)
    wanted, held = _proportions(sites, kind), np.zeros(sites)
    shares: list[list[Sentence]] = [[] for _ in range(sites)]
    for index in _shuffled_order(len(subjects), seed):
        owner = int(np.argmin(held / wanted))
        shares[owner] += subjects[index]
        held[owner] += len(subjects[index])
    return shares


def split_units(
    units: Sequence[Unit], sites: int, kind: str, seed: int, subjects: Sequence[str] = ()
) -> list[list[Unit]]:
    """Each unit's site follows from that unit alone, so adding a unit moves no other.

    A balanced split could move them all, and the privacy guarantee would not cover that. With
    `subjects`, one for each unit, the site follows from the unit's subject.
    """
    _require_enough(len(units), sites, "units of privacy")
    ends = np.cumsum(_proportions(sites, kind))
    shares: list[list[Unit]] = [[] for _ in range(sites)]
    for index, unit in enumerate(units):
        key = subjects[index] if subjects else [sentence.words for sentence in unit]
        digest = hashlib.sha256(json.dumps([seed, key]).encode()).digest()
        shares[np.searchsorted(ends, int.from_bytes(digest[:6]) / 2**48 * ends[-1])].append(unit)
    return shares


def _shuffled_order(count: int, seed: int) -> NDArray[np.int64]:
    """Raw draws are the one stream that NumPy keeps stable, and resuming needs the same split."""
    return np.argsort(np.random.PCG64(seed).random_raw(count), kind="stable")


def _proportions(sites: int, kind: str) -> NDArray[np.float64]:
    return np.linspace(1, 1 if kind == "uniform" else _SKEW, sites)


def _require_enough(count: int, sites: int, things: str) -> None:
    if sites > count:
        raise InputError(
            f"There are {sites} sites but only {count} training {things}. "
            "Lower --clients, or give more data."
        )


def _balanced(sentences: Sequence[Sentence], sites: int) -> NDArray[np.int64]:
    """Sizes differ by one at most, and each sentence goes where its entity types are scarcest."""
    columns = {label: index for index, label in enumerate(labels_of(sentences))}
    counts = np.zeros((len(sentences), len(columns)), np.int64)
    for row, sentence in enumerate(sentences):
        for span in sentence.spans:
            counts[row, columns[span.label]] += 1
    rarity = counts.sum() // np.maximum(counts.sum(axis=0), 1)
    room = np.bincount(np.arange(len(sentences)) % sites)
    held = np.zeros((sites, len(columns)), np.int64)
    owners = np.empty(len(sentences), np.int64)
    # Sentences with many entities go first, so that the light ones can even out the rest.
    for row in np.argsort(-(counts @ rarity), kind="stable"):
        crowding = np.where(room > 0, held @ (counts[row] * rarity), np.iinfo(np.int64).max)
        owner = owners[row] = np.lexsort((-room, crowding))[0]
        held[owner] += counts[row]
        room[owner] -= 1
    return owners


def _skewed(count: int, sites: int) -> NDArray[np.int64]:
    """Sizes rise in a straight line, and no site is empty."""
    shares = np.cumsum(_proportions(sites, "skewed"))
    ends = np.rint(shares / shares[-1] * (count - sites)).astype(np.int64)
    return np.repeat(np.arange(sites), np.diff(ends, prepend=0) + 1)
