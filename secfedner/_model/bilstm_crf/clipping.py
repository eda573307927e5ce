"""The sum of the units' gradients, each clipped to one norm. A non-finite one counts as zero."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from secfedner._data.document import Sentence, text_of
from secfedner._features.words import Features, Vocabulary
from secfedner._model.bilstm_crf.arithmetic import EVEN
from secfedner._model.bilstm_crf.batch import Batch, length_groups, make_batch
from secfedner._model.bilstm_crf.ghost_clipping import sentence_norms
from secfedner._model.bilstm_crf.isolation import least_safe_rows, padded
from secfedner._model.bilstm_crf.layout import ParameterLayout, Weights
from secfedner._model.bilstm_crf.network import Network, one_thread
from secfedner._model.tagset import Tagset

# Clipping aims this far below the norm, which leaves room for float32's rounding in the sum.
_MARGIN = 1 - 2**-10
# The pairs of a longer sentence's words cost more than forming its gradient does.
_LONGEST_PAIRED = 256

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


def clipped(vector: Floats, norm: float) -> Floats:
    with np.errstate(all="ignore"):
        size = float(np.sqrt(np.square(vector).sum()))
    if not np.isfinite(size):
        return np.zeros_like(vector)
    return vector * (_MARGIN * norm / max(size, _MARGIN * norm))


class Clipper(Protocol):
    def __len__(self) -> int: ...

    def load(self, weights: Weights) -> None: ...

    def clipped_sum(self, units: Indices, norm: float) -> Floats: ...


class UnitClipper:
    """A unit's gradient depends on the weights and on that unit alone: there is no dropout."""

    def __init__(
        self,
        layout: ParameterLayout,
        tagset: Tagset,
        sentences: Sequence[Sentence],
        unit_sizes: Sequence[int],
        vocabulary: Vocabulary,
    ) -> None:
        """The sentences come unit by unit."""
        self.network = Network(layout, tagset, EVEN)
        # None if this machine cannot batch sentences safely. Each then goes by itself.
        self.least_rows = least_safe_rows(layout)
        self._features = Features.of(text_of(sentences), vocabulary)
        self._tags = tagset.encode(sentences)
        self._sizes = np.array(unit_sizes, np.int64)
        self._firsts = np.cumsum(self._sizes) - self._sizes

    def __len__(self) -> int:
        return len(self._sizes)

    def load(self, weights: Weights) -> None:
        self.network.weights[:] = weights

    def clipped_sum(self, units: Indices, norm: float) -> Floats:
        lengths, firsts = self._features.lengths, self._firsts[units]
        longest = _LONGEST_PAIRED if self.least_rows else 0
        is_small = (self._sizes[units] == 1) & (lengths[firsts] <= longest)
        total = np.zeros(self.network.layout.size)
        with one_thread(), np.errstate(all="ignore"):
            small = firsts[is_small]
            for group in length_groups(lengths[small]):
                self._add_sentences(small[group], norm, total)
            for first, size in zip(firsts[~is_small], self._sizes[units][~is_small], strict=True):
                total += clipped(self._whole_gradient(np.arange(first, first + size)), norm)
        return total

    def _add_sentences(self, chosen: Indices, norm: float, total: Floats) -> None:
        while len(chosen):
            batch = self._batch(padded(chosen, self._features.lengths, self.least_rows or 1))
            signals = self.network.signals(batch, self._tags[batch.places], None)
            norms = sentence_norms(self.network, signals)
            copies = len(norms) - len(chosen)
            if np.isfinite(norms).all():
                weights = np.minimum(_MARGIN * norm / norms, 1.0)
                weights[:copies] = 0
                self.network.accumulate(signals, weights)
                self.network.add_gradient_to(total)
                return
            # A weight of zero would not do, since zero times NaN is NaN.
            is_finite = np.isfinite(norms[copies:])
            is_finite[0] &= np.isfinite(norms[:copies]).all()
            chosen = chosen[is_finite]

    def _whole_gradient(self, sentences: Indices) -> Floats:
        gradient = np.zeros(self.network.layout.size)
        for group in length_groups(self._features.lengths[sentences]):
            batch = self._batch(sentences[group])
            self.network.backpropagate(batch, self._tags[batch.places], None)
            self.network.add_gradient_to(gradient)
        return gradient

    def _batch(self, chosen: Indices) -> Batch:
        features = self._features
        return make_batch(features, features.starts[chosen], features.lengths[chosen])
