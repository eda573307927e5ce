"""The sum of the units' gradients, each clipped to one norm. A non-finite one counts as zero.

A sentence's arithmetic must be the same, to the last bit, whatever else is in its batch.
Large recurrent weights can blow up one changed bit into a different gradient. One more sentence in
a batch could then move all the others, and so the sum by far more than the clip norm.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from secfedner.data.document import Sentence, text_of
from secfedner.models.bilstm_crf.arithmetic import EVEN, one_thread
from secfedner.models.bilstm_crf.batch import WordBatch, make_batch
from secfedner.models.bilstm_crf.ghost_clipping import sentence_norms
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.network import Network
from secfedner.models.local_model import Weights
from secfedner.models.packing import length_groups
from secfedner.models.tagset import Tagset
from secfedner.privacy.noise import CLIP_MARGIN, Floats, clipped
from secfedner.vocab.words import Features, Vocabulary

# The pairs of a longer sentence's words cost more than forming its gradient does.
_LONGEST_PAIRED = 256


Indices = NDArray[np.int64]
_ROWS_TO_TRY = (4, 8, 16)
# Each step of a staircase has one sentence fewer, and a crowd makes the first steps wide.
_STAIRS, _CROWD = 40, 600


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
        self.is_batched = bool(self.least_rows)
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
                weights = np.minimum(CLIP_MARGIN * norm / norms, 1.0)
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

    def _batch(self, chosen: Indices) -> WordBatch:
        features = self._features
        return make_batch(features, features.starts[chosen], features.lengths[chosen])


def padded(chosen: Indices, lengths: Indices, rows: int) -> Indices:
    """Copies of the longest sentence, in front, so that every step has at least `rows` rows.

    Libraries multiply matrices of very few rows by other code, which rounds differently.
    """
    longest = int(np.count_nonzero(lengths[chosen] == lengths[chosen[0]]))
    return np.concatenate([np.full(max(rows - longest, 0), chosen[0]), chosen])


@functools.cache
def least_safe_rows(layout: ParameterLayout) -> int | None:
    """Try this machine on invented sentences. None if their bits always depend on the batch."""
    probe = _Probe(layout)
    return next((rows for rows in _ROWS_TO_TRY if probe.is_even(rows)), None)


class _Probe:
    """A network with random weights, which shows whether a batch changes a sentence's bits."""

    def __init__(self, layout: ParameterLayout) -> None:
        # The table's size is in no product, and a large one would only take memory.
        layout = replace(layout, table_size=min(layout.table_size, 64))
        rng = np.random.default_rng(0)
        lengths = [*range(_STAIRS, 1, -1), *[2] * (_CROWD // 2), *[1] * (_CROWD // 2)]
        sentences = [list(map(str, rng.integers(1000, size=length))) for length in lengths]
        self._features = Features(sentences, Vocabulary(None, None))
        words = sum(lengths)
        self._vectors = rng.normal(size=(words, layout.public_inputs)).astype(np.float32)
        self._table_rows = rng.integers(layout.table_size or 1, size=(words, layout.table_slots))
        labels = [str(number) for number in range(layout.tags)]
        prefixes = "BIES" if layout.tags % 4 == 1 else "BI"
        tagset = Tagset(labels[: layout.tags // len(prefixes)], prefixes)
        self._network = Network(layout, tagset, EVEN)
        self._network.weights[:] = rng.normal(0, layout.hidden**-0.5, layout.size)

    def is_even(self, rows: int) -> bool:
        everyone = np.arange(len(self._features.lengths))
        stairs = everyone[:_STAIRS]
        expected = self._signals(everyone, rows)[1]
        for chosen in (stairs, stairs[1:], stairs[::3], stairs[20:21], everyone[-1:]):
            places, found = self._signals(chosen, rows)
            if not torch.equal(found[places], expected[places]):
                return False
        return True

    def _signals(self, chosen: Indices, rows: int) -> tuple[Tensor, Tensor]:
        """The places of these sentences' words, and a row for each word of every sentence."""
        features = self._features
        chosen = padded(chosen, features.lengths, rows)
        batch = make_batch(features, features.starts[chosen], features.lengths[chosen])
        batch.vectors = self._vectors[batch.places]
        batch.table_rows = self._table_rows[batch.places]
        with one_thread():
            signals = self._network.signals(batch, np.zeros(len(batch.places), np.int16), None)
            parts = [signals.trace.outputs, signals.at_emissions, signals.at_inputs]
            # The CRF works in float64, and a cast to float32 would hide its last bits.
            chain = np.hstack([signals.pairs.leaving, signals.pairs.arriving])
            chain = np.pad(chain, ((len(chosen), 0), (0, 0)))
            packed = torch.cat([*parts, *signals.at_gates, torch.from_numpy(chain)], dim=1)
            by_place = packed.new_zeros(len(features.words), packed.shape[1])
            by_place[torch.from_numpy(batch.places)] = packed
        return torch.from_numpy(batch.places), by_place
