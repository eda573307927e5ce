"""The fast path: the Bi-LSTM-CRF without autograd. `_reference.py` is its plain twin."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from secfedner.model import _crf, _lstm
from secfedner.model._arithmetic import FAST, Arithmetic
from secfedner.model._batch import Batch, Dropout
from secfedner.model._tagset import Tagset
from secfedner.model._weights import Layout, Weights

_MAX_POOLING = 2  # torch.embedding_bag's number for its "max" mode
# A narrower product can round a row differently from batch to batch, which clipping cannot allow.
_LEAST_COLUMNS = 16


@contextmanager
def one_thread() -> Iterator[None]:
    """Small batches gain little from threads, and a fixed count keeps results reproducible."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # Denormals slow the products down. The global step must see the default, so this is undone.
    torch.set_flush_denormal(True)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


@dataclass(frozen=True)
class _Trace:
    window_inputs: Tensor  # (windows, WINDOW * char_dimension)
    winning_windows: Tensor  # (words, char_filters)
    inputs: Tensor  # (2, words, inputs)
    lstm: _lstm.LstmTrace
    outputs: Tensor  # (words, 2 * hidden)


@dataclass(frozen=True)
class Signals:
    """The loss's gradient at each layer's output. With the trace, it gives the weights' own."""

    loss: float
    batch: Batch
    trace: _Trace
    pairs: _crf.Pairs
    at_emissions: Tensor  # (words, tags)
    at_gates: Tensor  # (2, words, 4 * hidden)
    at_inputs: Tensor  # (words, trained inputs)


class Network:
    """Call its methods under `one_thread`."""

    def __init__(self, layout: Layout, tagset: Tagset, arithmetic: Arithmetic = FAST) -> None:
        self._arithmetic = arithmetic
        self.layout = layout
        self.tagset = tagset
        # torch aligns its memory, and the rounding of a matrix product can depend on alignment.
        self.weights: Weights = torch.zeros(layout.size).numpy()
        self._parts = self._tensors(self.weights)
        gradient = torch.zeros(layout.size).numpy()
        self._gradients = self._tensors(gradient)
        dense = layout.size - self._parts["table"].numel()
        self._dense = torch.from_numpy(self.weights[:dense])
        self._dense_gradient = torch.from_numpy(gradient[:dense])
        # The table's gradient is sparse: these rows, and one row of values for each.
        self._rows, self._row_gradients = (
            torch.empty(0, dtype=torch.int64),
            self._parts["table"][:0],
        )

    def chain(self) -> _crf.Chain:
        """The CRF's scores, with ill-formed paths ruled out."""
        return _crf.Chain(
            self._parts["start"].numpy() + self.tagset.start,
            self._parts["end"].numpy() + self.tagset.end,
            self._parts["transitions"].numpy() + self.tagset.transitions,
        )

    def emissions(self, batch: Batch) -> NDArray[np.float32]:
        """Shape (words, tags)."""
        return self._forward(batch, None)[0].numpy()

    def backpropagate(
        self, batch: Batch, tags: NDArray[np.int16], dropout: Dropout | None
    ) -> float:
        """Return the loss summed over sentences, and keep its gradient."""
        signals = self.signals(batch, tags, dropout)
        self.accumulate(signals, None)
        return signals.loss

    def signals(self, batch: Batch, tags: NDArray[np.int16], dropout: Dropout | None) -> Signals:
        """The forward pass, and the backward pass as far as it treats each sentence by itself."""
        parts, packing = self._parts, batch.packing
        emissions, trace = self._forward(batch, dropout)
        loss, at_scores, pairs = _crf.loss_and_gradients(
            emissions.numpy().astype(np.float64), tags, self.chain(), packing, self._arithmetic
        )
        at_emissions, mirror = torch.from_numpy(at_scores).float(), torch.from_numpy(packing.mirror)
        at_outputs = at_emissions @ parts["output"].T
        if dropout:
            at_outputs.mul_(torch.from_numpy(dropout.outputs))
        onward, mirrored = at_outputs.chunk(2, dim=1)
        at_hidden = torch.stack([onward, mirrored.index_select(0, mirror)])
        at_gates = _lstm.backward(at_hidden, trace.lstm, parts["lstm_recurrent"], packing)

        # The frozen inputs need no gradient, which saves most of one large product.
        trained = self.layout.trained_inputs
        both = torch.bmm(at_gates, parts["lstm_input"][:, :trained].transpose(1, 2))
        at_inputs = both[0].add_(both[1].index_select(0, mirror))
        if dropout:
            at_inputs.mul_(torch.from_numpy(dropout.inputs[:, :trained]))
        return Signals(loss, batch, trace, pairs, at_emissions, at_gates, at_inputs)

    def accumulate(self, signals: Signals, weights: NDArray[np.float64] | None) -> None:
        """Keep the sum of the sentences' gradients, each times its weight. Uses `signals` up."""
        gradients, trace, packing = self._gradients, signals.trace, signals.batch.packing
        at_emissions, at_gates = signals.at_emissions, signals.at_gates
        by_word = np.ones(len(at_emissions)) if weights is None else weights[packing.sentence]
        if weights is not None:
            for signal in (at_emissions, at_gates, signals.at_inputs):
                signal.mul_(torch.from_numpy(by_word).float()[:, None])

        transitions = signals.pairs.gradient(by_word[packing.count :])
        gradients["transitions"].copy_(torch.from_numpy(transitions))
        torch.sum(at_emissions[: packing.count], dim=0, out=gradients["start"])
        torch.sum(at_emissions[torch.from_numpy(packing.last)], dim=0, out=gradients["end"])
        torch.mm(trace.outputs.T, at_emissions, out=gradients["output"])
        torch.sum(at_emissions, dim=0, out=gradients["output_bias"])
        torch.bmm(trace.inputs.transpose(1, 2), at_gates, out=gradients["lstm_input"])
        torch.bmm(
            _lstm.before_each(trace.lstm.hidden, packing).transpose(1, 2),
            at_gates[:, packing.count :],
            out=gradients["lstm_recurrent"],
        )
        torch.sum(at_gates, dim=1, keepdim=True, out=gradients["lstm_bias"])
        if self.layout.table_inputs:
            self._backward_table(signals.at_inputs[:, : self.layout.table_inputs], signals.batch)
        if self.layout.char_filters:
            at_responses, at_embedded = self.character_signals(signals)
            torch.mm(trace.window_inputs.T, at_responses, out=gradients["char_filters"])
            symbols = signals.batch.windows.ravel()
            add_rows(gradients["byte_embedding"].zero_(), symbols, at_embedded)

    def character_signals(self, signals: Signals) -> tuple[Tensor, Tensor]:
        """For each byte window, the gradient at the filters' responses and at their input."""
        at_pooled = signals.at_inputs[:, self.layout.table_inputs :]
        at_responses = torch.zeros(len(signals.batch.windows), self.layout.char_filters)
        at_responses.scatter_(0, signals.trace.winning_windows, at_pooled)
        return at_responses, at_responses @ self._parts["char_filters"].T

    def add_gradient_to(self, total: NDArray[np.float64]) -> None:
        """Add the kept gradient to a vector that is laid out like the weights."""
        dense = len(self._dense_gradient)
        total[:dense] += self._dense_gradient.numpy()
        table = total[dense:].reshape(self._parts["table"].shape)
        table[self._rows.numpy()] += self._row_gradients.numpy()

    def gradient_norm(self) -> float:
        dense, rows = self._dense_gradient, self._row_gradients.flatten()
        return float((dense.dot(dense) + rows.dot(rows)).sqrt())

    def descend(self, step: float) -> None:
        self._dense.sub_(self._dense_gradient, alpha=step)
        table = self._parts["table"]
        moved = table.index_select(0, self._rows).sub_(self._row_gradients, alpha=step)
        table.index_copy_(0, self._rows, moved)

    def _tensors(self, flat: Weights) -> dict[str, Tensor]:
        return {name: torch.from_numpy(view) for name, view in self.layout.split(flat).items()}

    def _forward(self, batch: Batch, dropout: Dropout | None) -> tuple[Tensor, _Trace]:
        parts, words = self._parts, len(batch.places)
        mirror = torch.from_numpy(batch.packing.mirror)
        window_inputs, winners, characters = self._encode_characters(batch)
        looked_up = parts["table"].index_select(0, torch.from_numpy(batch.table_rows.ravel()))
        pieces = [
            looked_up.view(words, self.layout.table_inputs),
            characters,
            torch.from_numpy(batch.flags[:, : self.layout.flags]),
            torch.from_numpy(batch.vectors),
        ]
        inputs = torch.empty(2, words, self.layout.inputs)
        torch.cat(pieces, dim=1, out=inputs[0])
        if dropout:
            inputs[0].mul_(torch.from_numpy(dropout.inputs))
        torch.index_select(inputs[0], 0, mirror, out=inputs[1])

        gates = torch.baddbmm(parts["lstm_bias"], inputs, parts["lstm_input"])
        lstm = _lstm.forward(
            gates, parts["lstm_recurrent"], batch.packing, self._arithmetic.sigmoid
        )
        outputs = torch.cat([lstm.hidden[0], lstm.hidden[1].index_select(0, mirror)], dim=1)
        if dropout:
            outputs.mul_(torch.from_numpy(dropout.outputs))
        tags = self.layout.tags
        widened = torch.nn.functional.pad(parts["output"], (0, max(_LEAST_COLUMNS - tags, 0)))
        emissions = (outputs @ widened)[:, :tags] + parts["output_bias"]
        return emissions, _Trace(window_inputs, winners, inputs, lstm, outputs)

    def _encode_characters(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """A convolution over each word's bytes, and the largest response of each filter."""
        if not self.layout.char_filters:
            nothing = torch.empty(len(batch.places), 0)
            return nothing, nothing, nothing
        symbols = torch.from_numpy(batch.windows.ravel())
        embedded = self._parts["byte_embedding"].index_select(0, symbols)
        window_inputs = embedded.view(len(batch.windows), -1)
        pooled, _, _, winners = torch.embedding_bag(
            window_inputs @ self._parts["char_filters"],
            torch.arange(len(batch.windows)),
            torch.from_numpy(batch.window_offsets),
            mode=_MAX_POOLING,
        )
        return window_inputs, winners, pooled

    def _backward_table(self, at_rows: Tensor, batch: Batch) -> None:
        rows, owners = np.unique(batch.table_rows.ravel(), return_inverse=True)
        self._rows = torch.from_numpy(rows)
        self._row_gradients = torch.zeros(len(rows), self.layout.table_dimension)
        add_rows(self._row_gradients, owners, at_rows)


def add_rows(target: Tensor, rows: NDArray[np.int64], values: Tensor) -> None:
    """target[rows] += values, with repeated rows added up."""
    target.index_add_(0, torch.from_numpy(rows), values.reshape(len(rows), -1))
