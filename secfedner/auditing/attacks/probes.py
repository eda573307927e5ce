"""Where each kind of model keeps what it learnt about a name. The attacks look there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secfedner.data.document import Sentence
from secfedner.errors import InputError
from secfedner.models.bilstm_crf.arithmetic import one_thread
from secfedner.models.bilstm_crf.batch import make_batch
from secfedner.models.bilstm_crf.model import BiLstmCrf
from secfedner.models.bilstm_crf.network import Network
from secfedner.models.bilstm_crf.prediction import emissions_of
from secfedner.models.linear.inputs import Examples, Inputs, hasher_of, tagset_of
from secfedner.models.linear.model import LinearCrf
from secfedner.models.linear.network import LinearNetwork
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.vocab.context import TEMPLATES, ContextFeatures
from secfedner.vocab.hashing import WORD_SLOTS
from secfedner.vocab.words import Features

_UNKNOWN = "The attacks do not know this kind of model. Leave out --measure."


class Rows(NamedTuple):
    """The table's rows that follow from a name alone. Each is (names, slots)."""

    own: NDArray[np.int64]
    affixes: NDArray[np.int64]  # these may be written when the name's own are not
    context: NDArray[np.int64]  # those that its neighbours read because of it


class BiLstmProbe:
    """Reads a name's rows, scores and losses from a Bi-LSTM-CRF."""

    def __init__(self, spec: ModelSpec) -> None:
        if not isinstance(spec.model, BiLstmCrf):
            raise InputError(_UNKNOWN)
        self._spec, self._model = spec, spec.model

    def rows(self, names: Sequence[str]) -> Rows:
        table = self._spec.vocabulary().table
        rows = table.rows(names) if table else np.empty((len(names), 0), np.int64)
        return Rows(rows[:, :WORD_SLOTS], rows[:, WORD_SLOTS : WORD_SLOTS + 2], rows[:, :0])

    def vectors(self, names: Sequence[str]) -> Weights:
        vectors = self._spec.vectors
        return vectors.take(vectors.rows(names)) if vectors else np.empty(0, np.float32)

    def vector_weights(self, parts: dict[str, Weights]) -> Weights:
        """Shape (ways, dimension, outputs)."""
        first = self._model.trained_inputs + self._model.flags
        return parts["lstm_input"][:, first : first + self._model.vector_dimension]

    def emissions(self, weights: Weights, names: Sequence[str]) -> Weights:
        features = Features([[name] for name in names], self._spec.vocabulary())
        with one_thread():
            return emissions_of(self._network(weights), features)

    def losses(self, weights: Weights, sentences: Sequence[Sentence]) -> list[float]:
        features = Features([sentence.words for sentence in sentences], self._spec.vocabulary())
        return self._losses(weights, sentences, features)

    def spelling_losses(
        self, weights: Weights, canaries: Sequence[Sequence[Sentence]]
    ) -> NDArray[np.float64]:
        """Shape (canaries, twins), where twins differ only for the character encoder."""
        sentences = [sentence for twins in canaries for sentence in twins]
        features = Features([sentence.words for sentence in sentences], self._spec.vocabulary())
        starts = features.starts.reshape(len(canaries), -1)
        for twins, firsts in zip(canaries, starts, strict=True):
            pairs = zip(twins[0].words, twins[1].words, strict=True)
            names = features.words[firsts + [a == b for a, b in pairs].index(False)]
            for looked_up in (features.table_rows, features.vector_rows, features.flags):
                looked_up[names] = looked_up[names[-1]]
        return np.reshape(self._losses(weights, sentences, features), starts.shape)

    def _losses(
        self, weights: Weights, sentences: Sequence[Sentence], features: Features
    ) -> list[float]:
        network = self._network(weights)
        tags, losses = network.tagset.encode(sentences), []
        with one_thread(), np.errstate(all="ignore"):
            for index in range(len(sentences)):
                batch = make_batch(features, features.starts[[index]], features.lengths[[index]])
                losses.append(network.signals(batch, tags[batch.places], None).loss)
        return losses

    def _network(self, weights: Weights) -> Network:
        network = Network(self._model, self._model.tagset(self._spec))
        network.weights[:] = weights
        return network


class LinearProbe:
    """Reads the same from a linear model."""

    def __init__(self, spec: ModelSpec, model: LinearCrf) -> None:
        self._spec, self._model = spec, model

    def rows(self, names: Sequence[str]) -> Rows:
        sentences = [("a", "a", name, "a", "a") for name in names]
        rows = ContextFeatures(sentences, hasher_of(self._spec)).rows(self._model.table_size)
        by_place = rows.reshape(len(names), 5, -1).astype(np.int64)

        def read(*slots: tuple[str, int]) -> NDArray[np.int64]:
            """Each template's row, at the word that is this far from the name."""
            return np.stack([by_place[:, 2 + at, [*TEMPLATES].index(t)] for t, at in slots], axis=1)

        return Rows(
            read(("word", 0), ("name_tail", 0)),
            read(("prefix", 0), ("stem", 0), ("suffix", 0)),
            read(("word-1", 1), ("last_word", 1), ("word+1", -1), ("word-2", 2), ("word+2", -2)),
        )

    def vectors(self, names: Sequence[str]) -> Weights:
        vectors = self._spec.vectors
        return vectors.whitened(vectors.rows(names)) if vectors else np.empty(0, np.float32)

    def vector_weights(self, parts: dict[str, Weights]) -> Weights:
        window = parts["dense"][: self._model.dense_inputs - self._model.encoder_dimension]
        return window.reshape(-1, self._model.vector_dimension, self._model.columns)

    def emissions(self, weights: Weights, names: Sequence[str]) -> Weights:
        text = [[name] for name in names], [False] * len(names)
        inputs = Inputs(text, self._spec, hasher_of(self._spec))
        with one_thread():
            return self._network(weights).emissions(
                inputs.rows, inputs.dense(np.arange(len(names)))
            )

    def losses(self, weights: Weights, sentences: Sequence[Sentence]) -> list[float]:
        network, examples = self._network(weights), Examples(sentences, self._spec)
        batches = map(examples.batch, np.arange(len(sentences))[:, None])
        with one_thread(), np.errstate(all="ignore"):
            return [network.errors(batch, examples.dense(batch.places))[0] for batch in batches]

    def _network(self, weights: Weights) -> LinearNetwork:
        network = LinearNetwork(self._model, tagset_of(self._spec))
        network.weights[:] = weights
        return network


def probe_for(spec: ModelSpec) -> BiLstmProbe | LinearProbe:
    model = spec.model
    return LinearProbe(spec, model) if isinstance(model, LinearCrf) else BiLstmProbe(spec)
