"""Fresh stand-ins for every step of training, at the cost of a look-up.

A site draws a large pool once, for each sort of blank that it has, and works out those words'
features once. Each time that a sentence is trained on, its blanks pick from the pool anew.
"""

from collections.abc import Sequence
from itertools import chain
from re import Match

import numpy as np
from numpy.typing import ArrayLike, NDArray

from secfedner.data.document import Sentence
from secfedner.vocab.stand_ins.blanks import BLANK, NO_SLOT, has_blank, read_blank
from secfedner.vocab.stand_ins.drawing import Seed, StandIns, random_for
from secfedner.vocab.words import numbered

Indices = NDArray[np.int64]
# A pool has this many stand-ins for each blank of its sort that an epoch takes, within limits.
_DRAWS_A_BLANK, _FEWEST, _MOST = 10, 8, 30_000


class Pool:
    """The stand-ins for some sentences, which lie one after another. `words` lists them."""

    def __init__(
        self, sentences: Sequence[Sentence], shares: ArrayLike, draws: StandIns, seed: Seed
    ) -> None:
        """`shares` says for each sentence how likely an epoch is to take it."""
        lengths = [len(sentence.words) for sentence in sentences]
        distinct, at = numbered(list(chain.from_iterable(s.words for s in sentences)))
        self.is_blank = np.array(list(map(has_blank, distinct)), bool)[at]
        self._slots = np.array(list(map(_slot_of, distinct)), np.int32)[at]
        self._sentences = np.repeat(np.arange(len(sentences), dtype=np.int32), lengths)
        sorts, sort_of_word = numbered([_sort_of(word) for word in distinct])
        self._sorts = sort_of_word.astype(np.int32)[at]
        taken = np.bincount(self._sorts, np.repeat(shares, lengths), len(sorts))
        sizes = np.clip(np.ceil(taken * _DRAWS_A_BLANK), _FEWEST, _MOST).astype(np.int64)
        self._sizes = np.where(list(map(has_blank, sorts)), sizes, 0)
        self._firsts = np.cumsum(self._sizes) - self._sizes
        random = random_for(seed, b"pool")
        self.words = [
            draws.word(sort, random)
            for sort, size in zip(sorts, self._sizes.tolist(), strict=True)
            for _ in range(size)
        ]
        # How often an epoch takes each of them.
        self.counts = np.repeat(taken / np.maximum(self._sizes, 1), self._sizes)

    def draw(self, places: Indices, rng: np.random.Generator) -> Indices:
        """For the blanks at these places, a place in `words`. A sentence's repeats draw alike."""
        slots, sentences = self._slots[places], self._sentences[places].astype(np.int64)
        keys = np.where(slots == NO_SLOT, -1 - places, (sentences << 32) + slots)
        distinct, key_at = np.unique(keys, return_inverse=True)
        sorts, draws = self._sorts[places], rng.random(len(distinct))[key_at]
        picked: Indices = self._firsts[sorts] + (draws * self._sizes[sorts]).astype(np.int64)
        return picked


def _slot_of(word: str) -> int:
    match = None if word.isascii() else BLANK.search(word)
    return read_blank(match[0]).slot if match else NO_SLOT


def _sort_of(word: str) -> str:
    """The word without its slots."""
    return word if word.isascii() else BLANK.sub(_without_slot, word)


def _without_slot(match: Match[str]) -> str:
    return read_blank(match[0])._replace(slot=NO_SLOT).text()
