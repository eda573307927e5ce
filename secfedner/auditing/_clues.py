"""What an observer can work out about each guessed name. A clue is one number for each name."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from secfedner._data.document import Sentence
from secfedner._features.hashing import WORD_SLOTS
from secfedner._features.words import Features
from secfedner._model.bilstm_crf.batch import make_batch
from secfedner._model.bilstm_crf.layout import Weights
from secfedner._model.bilstm_crf.network import Network, one_thread
from secfedner._model.bilstm_crf.prediction import emissions_of
from secfedner._model.local_model import ModelSpec
from secfedner.federation._quantise import Integers

Clue = NDArray[np.floating]

_TINY = 1e-12


class UpdateClues:
    """From one update a round. `spec` has the key that the observer would try."""

    def __init__(self, spec: ModelSpec, names: Sequence[str]) -> None:
        self._layout = spec.layout
        vocabulary = spec.vocabulary()
        table, vectors = vocabulary.table, vocabulary.vectors
        self._rows = _RowClues(table.rows(names)[:, :WORD_SLOTS]) if table else None
        self._vectors = _VectorClues(vectors.take(vectors.rows(names))) if vectors else None

    def see(self, update: Integers | None) -> None:
        if update is None:
            return
        parts = self._layout.split(update.astype(np.float32))
        if self._rows:
            self._rows.see(parts["table"])
        if self._vectors:
            first = self._layout.trained_inputs + self._layout.flags
            self._vectors.see(parts["lstm_input"][:, first : first + self._layout.vector_dimension])

    def clues(self) -> list[Clue]:
        return [clue for part in (self._rows, self._vectors) if part for clue in part.clues()]


class _RowClues:
    """A word that is read moves all of its rows, in the same rounds and by like amounts."""

    def __init__(self, rows: NDArray[np.int64]) -> None:
        self._rows, self._rounds = rows, 0
        self._moved, self._sizes, self._squares, self._pairs = np.zeros((4, *rows.shape))
        self._together = np.zeros(len(rows))
        self._total: NDArray[np.floating] | float = 0.0

    def see(self, table: Weights) -> None:
        changes = table[self._rows]
        sizes = np.einsum("nsd,nsd->ns", changes, changes) ** 0.25
        self._rounds += 1
        self._moved += sizes > 0
        self._together += (sizes > 0).all(axis=1)
        self._sizes += sizes
        self._squares += sizes**2
        self._pairs += sizes * np.roll(sizes, 1, axis=1)
        self._total = self._total + changes

    def clues(self) -> list[Clue]:
        if not (rounds := self._rounds):
            return []
        chance = (self._moved / rounds).prod(axis=1)
        excess = (self._together - rounds * chance) / np.sqrt(rounds * chance * (1 - chance) + 0.1)
        mean = self._sizes / rounds
        spread = np.sqrt(np.maximum(self._squares / rounds - mean**2, 0)) + _TINY
        shared = self._pairs / rounds - mean * np.roll(mean, 1, axis=1)
        likeness = shared / (spread * np.roll(spread, 1, axis=1))
        drift = np.linalg.norm(self._total, axis=2)
        summaries = (each(x, axis=1) for x in (likeness, drift) for each in (np.min, np.max))
        return [excess, self._together, likeness.mean(axis=1), mean.min(axis=1), *summaries]


class _VectorClues:
    """The input weights change within the span of the vectors that were read."""

    def __init__(self, vectors: Weights) -> None:
        spread = vectors.T @ vectors / len(vectors)
        ridge = (1e-3 * np.trace(spread) / len(spread) + _TINY) * np.eye(len(spread))
        probes = np.linalg.solve(spread + ridge, vectors.T).T.astype(np.float32)
        self._probes = probes / (np.linalg.norm(probes, axis=1, keepdims=True) + _TINY)
        self._powers = np.zeros((3, len(vectors)))
        self._total: NDArray[np.floating] | float = 0.0

    def see(self, changes: Weights) -> None:
        self._total = self._total + changes
        self._powers += self._energy(changes) ** np.arange(3)[:, None]

    def clues(self) -> list[Clue]:
        rounds, first, second = self._powers
        if not rounds.any():
            return []
        return [first, second / (first**2 + _TINY), self._energy(np.asarray(self._total))]

    def _energy(self, changes: NDArray[np.floating]) -> Clue:
        gram = sum(way @ way.T for way in changes / (np.abs(changes).max() + _TINY))
        energy: Clue = np.einsum("nd,nd->n", self._probes @ gram, self._probes)
        return energy / (float(energy.mean()) + _TINY)


def model_clues(spec: ModelSpec, weights: Weights, names: Sequence[str]) -> list[Clue]:
    """How sure the model is about the bare name, and how far the name's rows are from zero."""
    features = Features([[name] for name in names], spec.vocabulary())
    with one_thread():
        scores = emissions_of(_network(spec, weights), features)
    ranked = np.sort(scores[:, 1:], axis=1)
    clues = [ranked[:, -1] - scores[:, 0], ranked[:, -1] - ranked.mean(axis=1)]
    if spec.layout.table_slots:
        rows = features.table_rows[features.words, :WORD_SLOTS]
        sizes = np.linalg.norm(spec.layout.split(weights)["table"][rows], axis=2)
        clues += [sizes.min(axis=1), sizes.mean(axis=1), sizes.std(axis=1)]
    return clues


def loss_clues(spec: ModelSpec, weights: Weights, canaries: Sequence[list[Sentence]]) -> list[Clue]:
    """Each canary's CRF loss, and how much lower that is than under other names."""
    network, sentences = _network(spec, weights), [s for each in canaries for s in each]
    features = Features([sentence.words for sentence in sentences], spec.vocabulary())
    tags, losses = network.tagset.encode(sentences), []
    with one_thread(), np.errstate(all="ignore"):
        for index in range(len(sentences)):
            batch = make_batch(features, features.starts[[index]], features.lengths[[index]])
            losses.append(network.signals(batch, tags[batch.places], None).loss)
    by_canary = np.reshape(losses, (len(canaries), -1))
    return [by_canary[:, 0], by_canary[:, 1:].mean(axis=1) - by_canary[:, 0]]


def _network(spec: ModelSpec, weights: Weights) -> Network:
    network = Network(spec.layout, spec.tagset())
    network.weights[:] = weights
    return network
