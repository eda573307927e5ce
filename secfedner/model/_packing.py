"""A batch without padding: the first word of every sentence, then every second word, and so on."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_BATCH_WORDS = 2048


def length_groups(lengths: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """Indices of sentences of similar length, longest first."""
    order, first = np.argsort(-lengths, kind="stable"), 0
    while first < len(order):
        count = max(_BATCH_WORDS // int(lengths[order[first]]), 1)
        yield order[first : first + count]
        first += count


def word_breaks(lengths: NDArray[np.int64], words: int) -> NDArray[np.int64]:
    """Where to split sentences into runs of about this many words."""
    return np.flatnonzero(np.diff(np.cumsum(lengths) // words)) + 1


class Packing:
    """Index arrays for sentences of these lengths, which must be positive and longest first.

    The sentences that are still running at a step are then the leading ones of the step before.
    """

    def __init__(self, lengths: NDArray[np.int64]) -> None:
        running = np.arange(lengths[0])[:, None] < lengths
        self.lengths = lengths
        self.count = len(lengths)
        self.position, self.sentence = np.nonzero(running)
        sizes = running.sum(axis=1)
        offsets = np.cumsum(sizes) - sizes
        self.size_array = sizes
        self.sizes: list[int] = sizes.tolist()
        self.offsets: list[int] = offsets.tolist()
        # The place of each word in the reversed sentence. Applied twice, it is the identity.
        self.mirror = offsets[lengths[self.sentence] - 1 - self.position] + self.sentence
        # For each word after the first step, the word before it.
        self.previous = (offsets[self.position - 1] + self.sentence)[self.count :]
        self.last = self.mirror[: self.count]

    def gather(self, starts: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each packed word's index in a flat array where the sentences begin at `starts`."""
        return starts[self.sentence] + self.position
