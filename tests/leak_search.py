"""Search what an observer saw of a run for anything private."""

from typing import NamedTuple

import numpy as np

from secfedner.data.document import sentences_of
from secfedner.secagg import _messages as m
from secfedner.secagg._wire import decode
from secfedner.vocab.hashing import WordHasher


class View(NamedTuple):
    """What the observer holds."""

    everything: bytes
    messages: list[bytes]  # from the sites
    sums: list[np.ndarray]


class Truth(NamedTuple):
    """What only the sites should hold."""

    sites: list
    vocabulary_key: bytes
    keys: list[bytes]
    states: list[bytes]
    vectors: list[np.ndarray]  # round by round, in the order of the view's uploads


def words_of(sites):
    return {word for site in sites for sentence in sentences_of(site) for word in sentence.words}


def leaks_in(view, truth):
    """The kinds of private thing that the view contains."""
    words, vectors, count = words_of(truth.sites), truth.vectors, len(truth.sites)
    hashes = [WordHasher(truth.vocabulary_key).word(word)[:8] for word in words]
    needles = {
        # Shorter words would turn up in random bytes by chance.
        "word": [form.encode() for w in words if len(w) >= 6 for form in (w, w.lower())],
        # The census sends a hash in 16-bit limbs, each widened to 32 bits.
        "word hash": [*hashes, *(np.frombuffer(h, "<u2").astype("<u4").tobytes() for h in hashes)],
        "key": [truth.vocabulary_key, *truth.keys],
        "model digest": [state for state in truth.states if state],
    }
    assert all(needles.values())
    found = {kind for kind, items in needles.items() if any(i in view.everything for i in items)}

    bodies = [decode(message) for message in view.messages]
    uploads = [
        np.frombuffer(b.body.vector[16:], "<i4") for b in bodies if isinstance(b.body, m.Upload)
    ]
    assert len(uploads) == len(vectors) > 0
    # One equal value in a run could be chance, about once in 10,000 runs; two could not.
    if sum((up == plain).sum() for up, plain in zip(uploads, vectors, strict=True)) > 1:
        found.add("unmasked value")
    sizes = [len(sentences_of(site)) for site in truth.sites]
    if any(upload[-1] in sizes for upload in uploads):
        found.add("site size")
    traffic = [
        sum(len(r) for r, b in zip(view.messages, bodies, strict=True) if b.sender == s)
        for s in range(count)
    ]
    if len(set(traffic)) > 1:
        found.add("site size, by length")
    plain_sums = [sum(vectors[first : first + count]) for first in range(0, len(vectors), count)]
    if any(np.array_equal(held, plain) for held in view.sums for plain in plain_sums):
        found.add("sum")
    return found
