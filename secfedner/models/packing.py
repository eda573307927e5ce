"""Which sentences go together, and how they lie with no padding.

A packed batch has the first word of every sentence, then every second word, and so on.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from secfedner.data.variation import forms_for
from secfedner.models.local_model import Seed, generator
from secfedner.plan.sections import TrainingConfig

# Batches are cut from this many shuffled sentences after sorting them by length.
_POOL = 1000
# A step's memory grows with its words, so very long sentences make smaller batches.
_STEP_WORDS = 50_000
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


def length_batches(
    pool: NDArray[np.int64], lengths: NDArray[np.int64], size: int, rng: np.random.Generator
) -> list[NDArray[np.int64]]:
    """Batches of similar length, in random order. Each has its longest sentence first."""
    ordered = pool[np.argsort(-lengths[pool], kind="stable")]
    batches = [
        part
        for batch in np.array_split(ordered, math.ceil(len(pool) / size))
        for part in np.split(batch, word_breaks(lengths[batch], _STEP_WORDS))
    ]
    return [batches[index] for index in rng.permutation(len(batches))]


def pools(
    seed: Seed, size: int, config: TrainingConfig, round_number: int
) -> Iterator[NDArray[np.int64]]:
    """A round's stretch of an endless stream of shuffled epochs, over `size` sentences."""
    quota = config.sentences_per_round(size)
    position, end = (round_number - 1) * quota, round_number * quota
    while position < end:
        epoch, first = divmod(position, size)
        stretch = generator(seed, 1, epoch).permutation(size)[first : first + end - position]
        yield from np.array_split(stretch, math.ceil(len(stretch) / _POOL))
        position += len(stretch)


def round_batches(
    seed: Seed,
    size: int,
    lengths: NDArray[np.int64],
    config: TrainingConfig,
    round_number: int,
    rng: np.random.Generator,
) -> Iterator[NDArray[np.int64]]:
    """With variation, `lengths` has every form of the `size` sentences, and each gets one."""
    for pool in pools(seed, size, config, round_number):
        if config.variation:
            pool = pool + size * forms_for(rng.random(len(pool)), config.variation)
        yield from length_batches(pool, lengths, config.batch_size, rng)
