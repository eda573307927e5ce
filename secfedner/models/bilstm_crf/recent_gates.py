"""The input gates of the words that were tagged lately, since most come again in the next batch.

The C loops give a word the same bits whatever words go with it, so no text changes another's tags.
"""

from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from secfedner.models.bilstm_crf.batch import look_up
from secfedner.models.bilstm_crf.scorer import Scorer
from secfedner.models.local_model import Weights
from secfedner.vocab.words import Features, Vocabulary

_MOST_BYTES = 40_000_000
# The work for this many words stays in the CPU's cache.
_WORDS_AT_ONCE = 192


class RecentGates:
    """A table of bounded size, for one vocabulary and the weights that the scorer has now."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._table = scorer, scorer.room_for_gates(_MOST_BYTES)
        size = len(self._table)
        self._row_of: dict[str, int] = {}
        self._word_in: list[str] = [""] * size
        self._last_turn, self._turn = np.zeros(size, np.int64), 0

    def __reduce__(self) -> tuple[object, ...]:
        """A copy remembers no words."""
        return RecentGates, (self._scorer,)

    def of(self, features: Features, words: NDArray[np.int32]) -> tuple[Weights, NDArray[np.int64]]:
        """A table of gates, and the row of each of these distinct words, until the next call."""
        if len(words) > len(self._table):
            return self._scorer.input_gates(look_up(features, words)), np.arange(len(words))
        spellings = features.spellings(words)
        rows = np.fromiter(map(self._row_of.get, spellings, repeat(-1)), np.int64, len(words))
        new = np.flatnonzero(rows < 0)
        self._turn += 1
        self._last_turn[rows[rows >= 0]] = self._turn
        if not len(new):
            return self._table, rows
        rows[new] = np.argsort(self._last_turn, kind="stable")[: len(new)]
        self._last_turn[rows[new]] = self._turn
        self._fill(rows[new], features.spellings(words[new]), features.vocabulary)
        return self._table, rows

    def _fill(self, rows: NDArray[np.int64], words: list[str], vocabulary: Vocabulary) -> None:
        features = Features([words], vocabulary)
        # In this order, an interruption leaves no word with another's gates.
        for row in rows.tolist():
            self._row_of.pop(self._word_in[row], None)
        for first in range(0, len(words), _WORDS_AT_ONCE):
            part = slice(first, first + _WORDS_AT_ONCE)
            inputs = look_up(features, features.words[part])
            self._table[rows[part]] = self._scorer.input_gates(inputs)
        for word, row in zip(words, rows.tolist(), strict=True):
            self._word_in[row] = word
            self._row_of[word] = row
