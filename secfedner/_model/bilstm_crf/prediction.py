"""Tag sentences of any length."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from secfedner._data.document import Text
from secfedner._features.words import Features, Vocabulary
from secfedner._model.bilstm_crf.batch import Packing, length_groups, look_up, word_breaks, words_at
from secfedner._model.bilstm_crf.crf import Posterior
from secfedner._model.bilstm_crf.layout import ParameterLayout
from secfedner._model.bilstm_crf.network import Network, one_thread
from secfedner._model.local_model import Prediction, Weights
from secfedner._model.tagset import Tagset

# The LSTM reads a longer sentence in overlapping windows, which bounds its memory.
_WINDOW, _CONTEXT = 384, 64
_RUN_WORDS = 50_000


class NetworkPredictor:
    def __init__(self, layout: ParameterLayout, tagset: Tagset, vocabulary: Vocabulary) -> None:
        self._network, self._vocabulary = Network(layout, tagset), vocabulary

    def load(self, weights: Weights) -> None:
        self._network.weights[:] = weights

    def prepare(self, text: Text) -> Callable[[float | None], Prediction]:
        return partial(predict, self._network, Features.of(text, self._vocabulary))


def predict(network: Network, features: Features, recall: float | None = None) -> Prediction:
    """Decoding sees a sentence whole, so no entity is cut.

    With `recall`, a word stays outside the entities only if it is at least that likely to be so.
    """
    tags, log_factors = np.empty(len(features.words), np.int64), np.empty(len(features.words))
    is_doubtful, inside = np.empty(len(tags), bool), np.empty(len(tags))
    with one_thread(), np.errstate(all="ignore"):
        emissions = emissions_of(network, features)
        for group in length_groups(features.lengths):
            packing = Packing(features.lengths[group])
            places = packing.gather(features.starts[group])
            scores = emissions[places]
            best, posterior = network.decode(scores, packing), network.posterior(scores, packing)
            is_doubtful[places], inside[places] = best == 0, 1 - posterior.outside()
            if recall:
                allowed = _widened(best, posterior, recall, network.tagset.continues)
                best = network.decode(np.where(allowed, scores, -np.inf), packing)
            tags[places] = best
            log_factors[places] = posterior.log_factors(best, network.tagset.continues)
    spans = network.tagset.spans(tags, features.starts)
    lengths = np.array([span.end - span.start for each in spans for span in each], np.int64)
    firsts = np.cumsum(lengths) - lengths
    sums = np.add.reduceat(log_factors[tags > 0], firsts)
    misses = np.add.reduceat(np.where(tags > 0, 0, np.nan_to_num(inside, nan=1)), features.starts)
    doubtful = is_doubtful[tags > 0][firsts]
    return Prediction(spans, np.exp(sums).tolist(), doubtful.tolist(), misses.tolist())


def _widened(
    best: NDArray[np.int64], posterior: Posterior, recall: float, continues: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The tags that each word may take: the best path's entities stay, and doubts make new ones."""
    packing, allowed = posterior.packing, np.eye(len(continues), dtype=bool)[best]
    is_doubtful = (best == 0) & ~(posterior.outside() >= recall)
    entity_tags = np.ones_like(allowed)
    entity_tags[packing.count :] = ~continues[best[packing.previous]]
    entity_tags[:, 0] = False
    return np.where(is_doubtful[:, None], entity_tags, allowed)


def emissions_of(network: Network, features: Features) -> NDArray[np.float32]:
    """Shape (words, tags). Call it under `one_thread`."""
    windows = [
        (max(first - _CONTEXT, start), first, min(first + _WINDOW + _CONTEXT, start + length))
        for start, length in zip(features.starts.tolist(), features.lengths.tolist(), strict=True)
        for first in range(start, start + length, _WINDOW)
    ]
    starts, firsts, ends = np.array(windows, np.int64).reshape(-1, 3).T
    lengths = ends - starts
    emissions = np.empty((len(features.words), network.layout.tags), np.float32)
    # A word's share of the gates is the larger part of the work, so each distinct word's is
    # computed once, unless an encoder makes it depend on context. Taking a run of the text at a
    # time bounds the memory that they need.
    for run in np.split(np.arange(len(starts)), word_breaks(lengths, _RUN_WORDS)):
        if not len(run):
            continue
        begin = int(starts[run[0]])
        distinct, rows = np.unique(features.words[begin : ends[run[-1]]], return_inverse=True)
        if not features.context:
            input_gates = network.input_gates(look_up(features, distinct))
        for group in (run[indices] for indices in length_groups(lengths[run])):
            packing = Packing(lengths[group])
            places = packing.gather(starts[group])
            distance = places - firsts[group][packing.sentence]
            owned = (distance >= 0) & (distance < _WINDOW)
            own_rows = rows[places - begin]
            if features.context:
                input_gates = network.input_gates(words_at(features, places))
                own_rows = np.arange(len(places))
            found = network.emissions(input_gates, own_rows, packing)
            emissions[places[owned]] = found[owned]
    return emissions
