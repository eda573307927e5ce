"""What the network reads about the words of a packed batch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from secfedner.models.packing import Packing
from secfedner.vocab.words import Features


@dataclass
class Words:
    """Every array has one row a word, except `windows`."""

    table_rows: NDArray[np.int64]
    windows: NDArray[np.int64]
    window_offsets: NDArray[np.int64]
    flags: NDArray[np.float32]
    vectors: NDArray[np.float32]


@dataclass
class WordBatch(Words):
    """The words of some sentences, in packed order."""

    packing: Packing
    places: NDArray[np.int64]  # each word's index in the flat arrays that it came from
    # Like `table_rows`: which of them get a gradient. The others are only read. None means all.
    writes: NDArray[np.bool_] | None = None


@dataclass(frozen=True)
class Dropout:
    """Factors for the LSTM's input and output: zero, or one over the share that is kept."""

    inputs: NDArray[np.float32]
    outputs: NDArray[np.float32]

    @classmethod
    def draw(
        cls, rate: float, words: int, inputs: int, outputs: int, rng: np.random.Generator
    ) -> "Dropout":
        # One byte a value is several times cheaper than a float, and as good.
        threshold = round(rate * 256)
        count = words * (inputs + outputs)
        draws = rng.bit_generator.random_raw(count // 8 + 1).view(np.uint8)[:count]
        factors = (draws >= threshold).astype(np.float32)
        factors *= np.float32(256 / (256 - threshold))
        first, second = factors[: words * inputs], factors[words * inputs :]
        return cls(first.reshape(words, inputs), second.reshape(words, outputs))


def make_batch(
    features: Features, starts: NDArray[np.int64], lengths: NDArray[np.int64]
) -> WordBatch:
    """A batch of the word ranges that begin at `starts`, which must come longest first."""
    packing = Packing(lengths)
    places = packing.gather(starts)
    return WordBatch(**vars(words_at(features, places)), packing=packing, places=places)


def words_at(features: Features, places: NDArray[np.int64]) -> Words:
    """An encoder's features go after the public vectors."""
    words = look_up(features, features.words[places])
    context = features.context
    if context:
        words.vectors = np.hstack([words.vectors, context.table[context.rows[places]]])
    return words


def look_up(features: Features, words: NDArray[np.int32]) -> Words:
    """`words` point at the features' distinct words."""
    public = features.vocabulary.vectors
    vectors = (
        public.take(features.vector_rows[words])
        if public
        else np.empty((len(words), 0), np.float32)
    )
    windows, offsets = features.windows(words)
    return Words(features.table_rows[words], windows, offsets, features.flags[words], vectors)
