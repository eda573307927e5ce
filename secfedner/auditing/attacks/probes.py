"""Where each kind of model keeps what it learnt about a name. The attacks look there."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secfedner.data.document import Sentence, Text, text_of
from secfedner.errors import InputError
from secfedner.models import crf
from secfedner.models.bilstm_crf.arithmetic import one_thread
from secfedner.models.bilstm_crf.loops import SCORER
from secfedner.models.bilstm_crf.model import BiLstmCrf
from secfedner.models.bilstm_crf.prediction import emissions_of
from secfedner.models.bilstm_crf.scorer import Scorer
from secfedner.models.combined import Combined
from secfedner.models.linear.features import hasher_of, tagset_of
from secfedner.models.linear.inputs import Inputs
from secfedner.models.linear.model import LinearCrf
from secfedner.models.linear.network import LinearNetwork
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.models.packing import Packing, length_groups
from secfedner.vocab.context import ContextFeatures
from secfedner.vocab.hashing import WORD_SLOTS
from secfedner.vocab.words import Features

_UNKNOWN = "The attacks do not know this kind of model. Leave out --measure."
# The linear model's dense inputs take kilobytes a word.
_WORDS_AT_A_TIME = 1024
# From the whole model's weights, or a change to them, those of one of its parts.
Share = Callable[[Weights], Weights]


class Rows(NamedTuple):
    """The table's rows that follow from a name alone. Each is (names, slots)."""

    own: NDArray[np.int64]
    affixes: NDArray[np.int64]  # these may be written when the name's own are not
    context: NDArray[np.int64]  # those that its neighbours read because of it


class BiLstmProbe:
    """Reads a name's rows, scores and losses from a Bi-LSTM-CRF."""

    def __init__(self, spec: ModelSpec, model: BiLstmCrf, share: Share) -> None:
        self._spec, self._model, self._share = spec, model, share

    def split(self, weights: Weights) -> dict[str, Weights]:
        return self._model.split(self._share(weights))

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
        return emissions_of(self._scorer(weights), features)

    def losses(self, weights: Weights, sentences: Sequence[Sentence]) -> crf.Scores:
        features = Features([sentence.words for sentence in sentences], self._spec.vocabulary())
        return self._losses(weights, sentences, features)

    def spelling_losses(
        self, weights: Weights, canaries: Sequence[Sequence[Sentence]]
    ) -> crf.Scores:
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
    ) -> crf.Scores:
        scorer = self._scorer(weights)
        with np.errstate(all="ignore"):
            emissions = emissions_of(scorer, features)
        tags = scorer.tagset.encode(sentences)
        return sentence_losses(emissions, tags, features.lengths, scorer.chain())

    def _scorer(self, weights: Weights) -> Scorer:
        scorer = SCORER(self._model, self._model.tagset(self._spec))
        scorer.load(self._share(weights))
        return scorer


class LinearProbe:
    """Reads the same from a linear model."""

    def __init__(self, spec: ModelSpec, model: LinearCrf, share: Share) -> None:
        self._spec, self._model, self._share = spec, model, share

    def split(self, weights: Weights) -> dict[str, Weights]:
        return self._model.split(self._share(weights))

    def rows(self, names: Sequence[str]) -> Rows:
        sentences = [("a", "a", name, "a", "a") for name in names]
        hasher = hasher_of(self._spec)
        rows = ContextFeatures(sentences, hasher).rows(self._model.table_size)
        by_place = rows.reshape(len(names), 5, -1).astype(np.int64)

        def read(*slots: tuple[str, int]) -> NDArray[np.int64]:
            """Each template's row, at the word that is this far from the name."""
            templates = list(hasher.templates)
            return np.stack([by_place[:, 2 + at, templates.index(t)] for t, at in slots], axis=1)

        affixes = [("prefix", 0), ("stem", 0), ("suffix", 0)]
        context = [("word-1", 1), ("last_word", 1), ("word+1", -1), ("word-2", 2), ("word+2", -2)]
        if self._model.has_word_classes:
            affixes += [("long_suffix", 0), ("compound_head", 0)]
            context += [("next_word", -1)]
        return Rows(read(("word", 0), ("name_tail", 0)), read(*affixes), read(*context))

    def vectors(self, names: Sequence[str]) -> Weights:
        vectors = self._spec.vectors
        return vectors.whitened(vectors.rows(names)) if vectors else np.empty(0, np.float32)

    def vector_weights(self, parts: dict[str, Weights]) -> Weights:
        window = parts["dense"][: self._model.dense_inputs - self._model.encoder_dimension]
        return window.reshape(-1, self._model.vector_dimension, self._model.columns)

    def emissions(self, weights: Weights, names: Sequence[str]) -> Weights:
        text = [[name] for name in names], [False] * len(names)
        return self._emissions(self._network(weights), text)

    def losses(self, weights: Weights, sentences: Sequence[Sentence]) -> crf.Scores:
        network = self._network(weights)
        emissions = self._emissions(network, text_of(sentences))
        lengths = np.array([len(sentence.words) for sentence in sentences])
        return sentence_losses(
            emissions, network.tagset.encode(sentences), lengths, network.chain()
        )

    def _emissions(self, network: LinearNetwork, text: Text) -> Weights:
        inputs = Inputs(text, self._spec, hasher_of(self._spec))
        places = np.arange(len(inputs.rows))
        runs = np.split(places, places[_WORDS_AT_A_TIME::_WORDS_AT_A_TIME])
        with one_thread():
            return np.concatenate(
                [network.emissions(inputs.rows[r], inputs.dense(r)) for r in runs]
            )

    def _network(self, weights: Weights) -> LinearNetwork:
        network = LinearNetwork(self._model, tagset_of(self._spec))
        network.weights[:] = self._share(weights)
        return network


Probe = BiLstmProbe | LinearProbe


def probes_for(spec: ModelSpec) -> list[Probe]:
    """One for each part of the model. All of them take the whole model's weights."""
    model = spec.model
    if isinstance(model, BiLstmCrf):
        return [BiLstmProbe(spec, model, lambda weights: weights)]
    if isinstance(model, LinearCrf):
        return [LinearProbe(spec, model, lambda weights: weights)]
    if not isinstance(model, Combined):
        raise InputError(_UNKNOWN)
    apart = model.apart
    return [
        BiLstmProbe(replace(spec, model=model.network), model.network, lambda w: apart(w)[0]),
        LinearProbe(model.linear_spec(spec), model.linear, lambda w: apart(w)[1]),
    ]


def sentence_losses(
    emissions: Weights, tags: NDArray[np.int16], lengths: NDArray[np.int64], chain: crf.Chain
) -> crf.Scores:
    """The terms of the loss that `crf.loss_and_gradients` sums, for sentences that lie in a row."""
    starts, losses = np.cumsum(lengths) - lengths, np.empty(len(lengths))
    for group in length_groups(lengths):
        packing = Packing(lengths[group])
        places = packing.gather(starts[group])
        scores, transitions = crf.scaled(emissions[places].astype(np.float64), chain, packing)
        gold, after_first = tags[places], slice(packing.count, None)
        with np.errstate(all="ignore"):
            totals = crf.passes(np.exp(scores), np.exp(transitions), packing).totals
            by_word = np.log(totals[:, 0]) - scores[np.arange(len(gold)), gold]
        by_word[after_first] -= transitions[gold[packing.previous], gold[after_first]]
        losses[group] = np.bincount(packing.sentence, by_word)
    return losses
