"""The network's weights, as named parts of one flat float32 vector."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from secfedner.models import crf
from secfedner.models.local_model import Weights
from secfedner.models.tagset import Tagset
from secfedner.vocab.words import BYTE_SYMBOLS, WINDOW


class Part(NamedTuple):
    """One named array of weights."""

    shape: tuple[int, ...]
    spread: float  # initial values are uniform between -spread and spread


@dataclass(frozen=True)
class ParameterLayout:
    """The input is the table's rows, the character filters, the flags, and the public features."""

    tags: int
    hidden: int
    vector_dimension: int = 0
    flags: int = 0
    char_filters: int = 0
    char_dimension: int = 0
    table_size: int = 0
    table_slots: int = 0
    table_dimension: int = 0
    end_scores: bool = True  # whether the CRF scores a sentence's first and last tag
    encoder_dimension: int = 0
    has_word_classes: bool = False  # if so, the last of the flags are theirs

    @property
    def public_inputs(self) -> int:
        return self.vector_dimension + self.encoder_dimension

    @property
    def table_inputs(self) -> int:
        return self.table_slots * self.table_dimension

    @property
    def trained_inputs(self) -> int:
        return self.table_inputs + self.char_filters

    @property
    def inputs(self) -> int:
        return self.trained_inputs + self.flags + self.public_inputs

    @property
    def parts(self) -> dict[str, Part]:
        """LSTM parts hold both directions, with gates in torch's order. The table comes last."""
        gates, window = 4 * self.hidden, WINDOW * self.char_dimension
        ends = self.tags if self.end_scores else 0
        return {
            "byte_embedding": Part((BYTE_SYMBOLS, self.char_dimension), 1.0),
            "char_filters": Part((window, self.char_filters), math.sqrt(1 / max(window, 1))),
            "lstm_input": Part((2, self.inputs, gates), math.sqrt(3 / self.inputs)),
            "lstm_recurrent": Part((2, self.hidden, gates), math.sqrt(1 / self.hidden)),
            "lstm_bias": Part((2, 1, gates), 0.0),
            "output": Part((2 * self.hidden, self.tags), math.sqrt(1.5 / self.hidden)),
            "output_bias": Part((self.tags,), 0.0),
            "start": Part((ends,), 0.0),
            "end": Part((ends,), 0.0),
            "transitions": Part((self.tags, self.tags), 0.0),
            "table": Part((self.table_size, self.table_dimension), 0.0),
        }

    @property
    def size(self) -> int:
        return sum(math.prod(part.shape) for part in self.parts.values())

    @property
    def head(self) -> slice:
        """Where the output layer and the CRF lie in the flat vector."""
        sizes = [math.prod(part.shape) for part in self.parts.values()]
        return slice(sum(sizes[: list(self.parts).index("output")]), sum(sizes[:-1]))

    def split(self, weights: Weights) -> dict[str, Weights]:
        """Views of `weights`, by name."""
        views, offset = {}, 0
        for name, (shape, _) in self.parts.items():
            views[name] = weights[offset : offset + math.prod(shape)].reshape(shape)
            offset += math.prod(shape)
        return views

    def chain(self, parts: dict[str, Weights], tagset: Tagset) -> crf.Chain:
        """The CRF's scores, with ill-formed paths ruled out."""
        start, end = tagset.start, tagset.end
        if self.end_scores:
            start, end = start + parts["start"], end + parts["end"]
        return crf.Chain(start, end, parts["transitions"] + tagset.transitions)

    def initial_weights(self, seed: int, input_scale: float = 1.0) -> Weights:
        """Bit-identical on every CPU: raw draws and element-wise arithmetic only."""
        weights = np.zeros(self.size, np.float32)
        draws = np.random.PCG64(seed)
        views = self.split(weights)
        for name, (shape, spread) in self.parts.items():
            if spread:
                uniform = (draws.random_raw(shape) >> np.uint64(40)) / 2.0**23 - 1.0
                views[name][...] = uniform * spread
        views["lstm_input"] *= np.float32(input_scale)
        # Forget gates start open, so that early gradients reach far.
        views["lstm_bias"][:, :, self.hidden : 2 * self.hidden] = 1.0
        return weights
