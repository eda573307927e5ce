"""One pass of the encoder over passages, in windows that it can read at once."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from secfedner._features.encoder.cache import Passage
from secfedner._features.encoder.files import EncoderFiles
from secfedner._features.encoder.transformer import Transformer

Rows = NDArray[np.float16]

_BATCH_SUBWORDS = 512
# A feature's values get the typical size of a public vector's, and a few huge ones are cut.
_TYPICAL, _LARGEST = 0.32, 1.6


class Window(NamedTuple):
    subwords: NDArray[np.int64]
    words: slice  # of the passage, which take their features from this window
    places: NDArray[np.int64]  # of those words' first subwords


_NumberedWindow = tuple[int, Window]


class EncoderPass:
    def __init__(
        self, files: EncoderFiles, layers: tuple[int, int], precision: str, may_batch: bool = True
    ) -> None:
        self._transformer = Transformer(files, layers, precision)
        # Products of integers are exact. Those of floats round by the batch's shape.
        self.may_batch = may_batch and precision == "int8" and self._batches_evenly()

    def read(self, passages: Sequence[Passage], threads: int) -> list[Rows]:
        """For each passage, a row for each word."""
        texts = [_as_read(passage) for passage in passages]
        distinct = list(dict.fromkeys(chain.from_iterable(texts)))
        subwords = dict(zip(distinct, self._transformer.subwords.of(distinct), strict=True))
        jobs = [
            (number, window)
            for number, text in enumerate(texts)
            for window in windows([subwords[word] for word in text], self._transformer.width)
        ]
        found = [np.empty((len(text), self._transformer.dimension), np.float16) for text in texts]
        batches = list(self._batches(jobs))
        inputs = [np.stack([window.subwords for _, window in batch]) for batch in batches]
        for batch, states in zip(batches, self._states(inputs, threads), strict=True):
            for (number, window), rows in zip(batch, states, strict=True):
                found[number][window.words] = normalised(rows[window.places])
        return found

    def _states(self, batches: list[NDArray[np.int64]], threads: int) -> Iterator[Rows]:
        """Threads take whole batches. Splitting one among them would change its rounding."""
        before = torch.get_num_threads()
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            yield from pool.map(self._transformer.states, batches)
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(before)

    def _batches(self, jobs: list[_NumberedWindow]) -> Iterator[list[_NumberedWindow]]:
        by_length: dict[int, list[_NumberedWindow]] = {}
        for job in jobs:
            by_length.setdefault(len(job[1].subwords), []).append(job)
        for length, alike in sorted(by_length.items(), reverse=True):
            size = max(_BATCH_SUBWORDS // (length + 2), 1) if self.may_batch else 1
            yield from (alike[first : first + size] for first in range(0, len(alike), size))

    def _batches_evenly(self) -> bool:
        """Try on this machine whether a window gets the same bits in a batch as by itself."""
        known = list(chain.from_iterable(self._transformer.subwords.of(list("abcdefghijklmnop"))))
        rng = np.random.default_rng(0)
        for shape in ((21, 1), (3, 6), (3, 19)):
            batch = rng.choice(known, shape)
            together, first, last = self._states([batch, batch[:1], batch[-1:]], 1)
            if not np.array_equal(together[[0, -1]], np.concatenate([first, last])):
                return False
        return True


def normalised(rows: Rows) -> Rows:
    """Each word by its own values, so that no statistic of the data is in a feature."""
    values = rows.astype(np.float32)
    values *= _TYPICAL / np.maximum(np.abs(values).mean(axis=1, keepdims=True), 1e-6)
    return values.clip(-_LARGEST, _LARGEST).astype(np.float16)


def _as_read(passage: Passage) -> list[str]:
    """Encoders have seen few headlines in capitals. The network's flags still show them."""
    text: list[str] = []
    for words in passage:
        text += map(str.capitalize, words) if " ".join(words).isupper() else words
    return text


def windows(words: Sequence[Sequence[int]], width: int) -> Iterator[Window]:
    """Every word needs a subword. Windows overlap, so that each word has context on both sides."""
    subwords = np.array([subword for word in words for subword in word], np.int64)
    sizes = np.array([len(word) for word in words], np.int64)
    firsts, margin = np.cumsum(sizes) - sizes, width // 10
    count = 1 if len(subwords) <= width else math.ceil(len(subwords) / (width - 2 * margin))
    for number in range(count):
        begin, end = (len(subwords) * edge // count for edge in (number, number + 1))
        owned = slice(*np.searchsorted(firsts, [begin, end]).tolist())
        start = max(begin - margin, 0)
        if owned.start < owned.stop:
            yield Window(subwords[start : end + margin], owned, firsts[owned] - start)
