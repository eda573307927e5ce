"""Cut a passage into stretches that an encoder can read at once."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Sentences that are each other's context.
Passage = list[Sequence[str]]


class Window(NamedTuple):
    pieces: NDArray[np.int64]
    words: slice  # of the passage, which take their features from this window
    places: NDArray[np.int64]  # of those words' first pieces


def windows(words: Sequence[Sequence[int]], width: int) -> Iterator[Window]:
    """Every word needs a piece. Windows overlap, so that each word has context on both sides."""
    pieces = np.array([piece for word in words for piece in word], np.int64)
    sizes = np.array([len(word) for word in words], np.int64)
    firsts, margin = np.cumsum(sizes) - sizes, width // 10
    count = 1 if len(pieces) <= width else math.ceil(len(pieces) / (width - 2 * margin))
    for number in range(count):
        begin, end = (len(pieces) * edge // count for edge in (number, number + 1))
        owned = slice(*np.searchsorted(firsts, [begin, end]).tolist())
        start = max(begin - margin, 0)
        if owned.start < owned.stop:
            yield Window(pieces[start : end + margin], owned, firsts[owned] - start)
