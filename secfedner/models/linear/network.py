"""The fast path: the linear CRF's scores, and its sparse gradient. reference.py is its twin."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from secfedner.models import crf
from secfedner.models.bilstm_crf.arithmetic import FAST
from secfedner.models.linear.inputs import Inputs, RowBatch
from secfedner.models.linear.layout import LinearLayout
from secfedner.models.local_model import Weights
from secfedner.models.tagset import Tagset
from secfedner.vocab.context import Indices

# A word whose tags' probabilities are all this near to right adds nothing. Most words are so.
SETTLED = 0.01
# Values above this grow as their square root, so that no common feature takes the whole clip norm.
KNEE = 0.3


class Gradient(NamedTuple):
    """Of the table, only these distinct `rows` are not zero."""

    transitions: Tensor
    dense: Tensor
    table: Tensor
    rows: Indices

    def norm(self) -> float:
        """In float64, where no square overflows or vanishes."""
        squares = (torch.linalg.vector_norm(part, dtype=torch.float64) ** 2 for part in self[:3])
        return float(sum(squares) ** 0.5)

    def add_to(self, parts: dict[str, np.ndarray], factor: float) -> None:
        for name, part in (("transitions", self.transitions), ("dense", self.dense)):
            torch.from_numpy(parts[name]).add_(part, alpha=factor)
        table = torch.from_numpy(parts["table"])
        table.index_add_(0, torch.from_numpy(self.rows), self.table.to(table.dtype), alpha=factor)


class LinearNetwork:
    """Call its methods under `one_thread`."""

    def __init__(self, layout: LinearLayout, tagset: Tagset) -> None:
        self.layout, self.tagset = layout, tagset
        # torch aligns its memory, and the rounding of a matrix product can depend on alignment.
        self.weights: Weights = torch.zeros(layout.size).numpy()
        self.parts = layout.split(self.weights)
        self._table, self._dense = (torch.from_numpy(self.parts[n]) for n in ("table", "dense"))
        self._strengths = torch.tensor(layout.strengths)
        self._to_tags = torch.from_numpy(layout.tags_of_columns()).clone()

    def chain(self) -> crf.Chain:
        tagset = self.tagset
        return crf.Chain(tagset.start, tagset.end, self.parts["transitions"] + tagset.transitions)

    def emissions(self, rows: NDArray[np.int32], dense: Tensor) -> NDArray[np.float32]:
        """Shape (words, tags)."""
        strengths = self._strengths.expand(rows.shape).contiguous()
        columns = embedding_bag(
            torch.from_numpy(rows), self._table, mode="sum", per_sample_weights=strengths
        )
        return (columns.addmm_(dense, self._dense) @ self._to_tags).numpy()

    def errors(self, batch: RowBatch, dense: Tensor) -> tuple[float, crf.Scores, crf.Pairs]:
        """The summed loss, and its gradient at the words' scores and at the transitions."""
        scores = self.emissions(batch.rows, dense).astype(np.float64)
        return crf.loss_and_gradients(
            scores, batch.tags, self.chain(), batch.packing, FAST.crf_passes, self.tagset.agreeing
        )

    def gradient(self, batch: RowBatch, inputs: Inputs) -> Gradient:
        """That of the summed loss, less the `SETTLED` words, and bent at the `KNEE`."""
        dense = inputs.dense(batch.places)
        _, errors, pairs = self.errors(batch, dense)
        # NaN is not settled, so that it reaches the norm.
        words = np.flatnonzero(~(np.abs(errors).max(axis=1) <= SETTLED))
        arrivals = words[words >= batch.packing.count] - batch.packing.count
        transitions = torch.from_numpy(pairs.at(arrivals).gradient(np.ones(len(arrivals)))).float()
        at_columns = torch.from_numpy(errors[words]).float() @ self._to_tags.T
        at_dense = dense.index_select(0, torch.from_numpy(words)).T @ at_columns
        table, rows = self._at_rows(batch, words, at_columns)
        for part in (transitions, table):
            part.div_(part.abs().div_(KNEE).clamp_(min=1).sqrt_())
        return Gradient(transitions, at_dense, table, rows)

    def _at_rows(
        self, batch: RowBatch, words: Indices, at_columns: Tensor
    ) -> tuple[Tensor, Indices]:
        read = batch.rows[words].ravel()
        # NumPy sorts the narrowest integers several times quicker.
        order = np.argsort(read.astype(np.min_scalar_type(self.layout.table_size - 1)), stable=True)
        if batch.writes is not None:
            order = order[batch.writes[words].ravel()[order]]
        firsts = np.flatnonzero(np.diff(read[order], prepend=-1))
        word, template = map(torch.from_numpy, np.divmod(order, len(self._strengths)))
        sums = embedding_bag(
            word,
            at_columns,
            torch.from_numpy(firsts),
            mode="sum",
            per_sample_weights=self._strengths.index_select(0, template),
        )
        return sums, read[order[firsts]].astype(np.int64)
