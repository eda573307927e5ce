"""Tiny networks with every kind of layer, and awkward sentences for them."""

import itertools

import numpy as np

from secfedner._progress import Progress
from secfedner.data.document import Sentence, Span
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.loops import SCORER
from secfedner.models.bilstm_crf.network import Network
from secfedner.models.tagset import Tagset
from secfedner.vocab.hashing import HashedTable, WordHasher
from secfedner.vocab.vectors import open_vectors
from secfedner.vocab.words import FLAGS, Features, Vocabulary

WORDS = ["a", "aaaa", "Köln", "東京", "", "x" * 90, "U.S.", "1990", "the", "The"]
TAGSET = Tagset(["LOC", "PER"])
WITHOUT_LOC = Tagset(["LOC", "PER"], unannotated=["LOC"])


def sentence(length, rng):
    edges = sorted({0, length, *rng.integers(0, length + 1, length).tolist()})
    spans = [Span(a, b, rng.choice(["LOC", "PER"])) for a, b in itertools.pairwise(edges)]
    words = tuple(WORDS[index] for index in rng.integers(len(WORDS), size=length))
    return Sentence(words, tuple(span for span in spans if rng.random() < 0.6))


def build(lengths, mode, tmp_path, char_filters=5, hidden=6, tagset=TAGSET):
    rng = np.random.default_rng(len(lengths))
    (tmp_path / "v.txt").write_text("a 1 2 3\nthe -1 0.5 2\nköln 0 1 -2\n", encoding="utf-8")
    vectors = open_vectors(tmp_path / "v.txt", Progress()) if mode != "hashed" else None
    # A tiny table makes rows repeat within a word and within a batch.
    table = HashedTable(WordHasher(bytes(32)), 11) if mode != "public" else None
    table_shape = (table.size, table.slots, 3) if table else (0, 0, 0)
    layout = ParameterLayout(
        len(TAGSET), hidden, 3 if vectors else 0, FLAGS, char_filters, 4, *table_shape
    )
    sentences = [sentence(length, rng) for length in lengths]
    features = Features([s.words for s in sentences], Vocabulary(vectors, table))
    network = Network(layout, tagset)
    network.weights[:] = rng.normal(0, 0.5, layout.size)
    return network, features, sentences


def scorer_of(network, kind=SCORER):
    """What tags with the network's weights as they now are."""
    scorer = kind(network.layout, network.tagset)
    scorer.load(network.weights)
    return scorer


def flat_gradient(reference):
    """The gradient after `backward`, laid out like the weights."""
    flat = np.zeros(reference.layout.size, np.float32)
    for parameter, part in reference._beside(flat):
        if parameter.grad is not None:
            part.copy_(parameter.grad)
    return flat
