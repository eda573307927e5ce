"""Tag sentences of any length."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from secfedner.data.document import Text
from secfedner.models.bilstm_crf.batch import look_up, words_at
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.loops import LOOPS, SCORER
from secfedner.models.bilstm_crf.recent_gates import RecentGates
from secfedner.models.bilstm_crf.scorer import Scorer
from secfedner.models.decoding import decode
from secfedner.models.local_model import Prediction, Weights
from secfedner.models.memory import with_memory
from secfedner.models.packing import length_groups, word_breaks
from secfedner.models.tagset import Tagset
from secfedner.vocab.words import Features, Vocabulary

# The LSTM reads a longer sentence in overlapping windows, which bounds its memory.
_WINDOW, _CONTEXT = 384, 64
_RUN_WORDS = 50_000


class NetworkPredictor:
    """The Bi-LSTM-CRF's `Predictor`."""

    def __init__(
        self, layout: ParameterLayout, tagset: Tagset, vocabulary: Vocabulary, memory: float = 0.0
    ) -> None:
        self._scorer, self._vocabulary, self._memory = SCORER(layout, tagset), vocabulary, memory
        self._recent: RecentGates | None = None
        self._has_had_a_text = False

    def load(self, weights: Weights) -> None:
        self._recent = None
        self._scorer.load(weights)

    def prepare(
        self, text: Text, votes: Callable[[], Weights] | None = None
    ) -> Callable[[float | None], Prediction]:
        """`votes` gives another model's share of each word's scores."""
        # One text alone, such as a site's dev set, is not worth the memory.
        if self._has_had_a_text and not self._recent:
            self._recent = RecentGates(self._scorer)
        self._has_had_a_text = True
        return partial(self._predict, Features.of(text, self._vocabulary), votes)

    def _predict(
        self, features: Features, votes: Callable[[], Weights] | None, recall: float | None
    ) -> Prediction:
        return predict(self._scorer, features, recall, self._memory, votes, self._recent)


def predict(
    scorer: Scorer,
    features: Features,
    recall: float | None = None,
    memory: float = 0.0,
    votes: Callable[[], Weights] | None = None,
    recent: RecentGates | None = None,
) -> Prediction:
    with np.errstate(all="ignore"):
        emissions, chain = emissions_of(scorer, features, recent), scorer.chain()
        if votes:
            emissions += votes()
        emissions = with_memory(emissions, features, chain, scorer.tagset, memory, LOOPS)
        return decode(emissions, features.lengths, chain, scorer.tagset, recall, LOOPS)


def emissions_of(
    scorer: Scorer, features: Features, recent: RecentGates | None = None
) -> NDArray[np.float32]:
    """Shape (words, tags)."""
    windows = [
        (max(first - _CONTEXT, start), first, min(first + _WINDOW + _CONTEXT, start + length))
        for start, length in zip(features.starts.tolist(), features.lengths.tolist(), strict=True)
        for first in range(start, start + length, _WINDOW)
    ]
    starts, firsts, ends = np.array(windows, np.int64).reshape(-1, 3).T
    lengths = ends - starts
    emissions = np.empty((len(features.words), scorer.layout.tags), np.float32)
    # A word's share of the gates is the larger part of the work, so each distinct word's is
    # computed once, unless an encoder makes it depend on context. Taking a run of the text at a
    # time bounds the memory that they need.
    for run in np.split(np.arange(len(starts)), word_breaks(lengths, _RUN_WORDS)):
        if not len(run):
            continue
        begin = int(starts[run[0]])
        if not features.context:
            words = features.words[begin : ends[run[-1]]]
            input_gates, rows = _gates_of(words, scorer, features, recent)
        for group in (run[indices] for indices in length_groups(lengths[run])):
            sizes = lengths[group]
            places = np.repeat(starts[group] - (np.cumsum(sizes) - sizes), sizes)
            places += np.arange(len(places))
            distance = places - np.repeat(firsts[group], sizes)
            owned = (distance >= 0) & (distance < _WINDOW)
            if features.context:
                input_gates = scorer.input_gates(words_at(features, places))
                own_rows = np.arange(len(places))
            else:
                own_rows = rows[places - begin]
            found = scorer.emissions(input_gates, own_rows, sizes)
            emissions[places[owned]] = found if owned.all() else found[owned]
    return emissions


def _gates_of(
    words: NDArray[np.int32], scorer: Scorer, features: Features, recent: RecentGates | None
) -> tuple[Weights, NDArray[np.int64]]:
    """The input gates of the distinct words, and each word's row of them."""
    is_present = np.bincount(words) > 0
    distinct = np.flatnonzero(is_present).astype(np.int32)
    among_distinct = (np.cumsum(is_present) - 1)[words]
    if not recent:
        return scorer.input_gates(look_up(features, distinct)), among_distinct
    input_gates, rows = recent.of(features, distinct)
    return input_gates, rows[among_distinct]
