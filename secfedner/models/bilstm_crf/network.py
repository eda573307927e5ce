"""The fast path: the Bi-LSTM-CRF without autograd. reference.py is its plain twin."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from secfedner.models import crf
from secfedner.models.bilstm_crf import characters, lstm
from secfedner.models.bilstm_crf.arithmetic import FAST, Arithmetic, one_thread
from secfedner.models.bilstm_crf.batch import Dropout, WordBatch, Words
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.products import FLOAT32, Products
from secfedner.models.local_model import Weights
from secfedner.models.packing import Packing
from secfedner.models.tagset import Tagset

# A narrower product can round a row differently from batch to batch, which clipping cannot allow.
_LEAST_COLUMNS = 16


@dataclass(frozen=True)
class _Trace:
    """What the backward pass needs from the forward pass."""

    winning_windows: Tensor  # (words, char_filters)
    inputs: Tensor  # (2, words, inputs), as the products take them
    input_weights: Tensor  # likewise
    lstm_trace: lstm.LstmTrace
    outputs: Tensor  # (words, 2 * hidden)


@dataclass(frozen=True)
class Signals:
    """The loss's gradient at each layer's output. With the trace, it gives the weights' own."""

    loss: float
    batch: WordBatch
    trace: _Trace
    pairs: crf.Pairs
    at_emissions: Tensor  # (words, tags)
    at_gates: Tensor  # (2, words, 4 * hidden)
    at_inputs: Tensor  # (words, trained inputs)
    operand: Tensor  # `at_gates` as the products take it. In float32 it is the same tensor.


class Network:
    """Call its methods under `one_thread`."""

    def __init__(
        self,
        layout: ParameterLayout,
        tagset: Tagset,
        arithmetic: Arithmetic = FAST,
        products: Products = FLOAT32,
    ) -> None:
        self.arithmetic, self._products = arithmetic, products
        self.layout = layout
        self.tagset = tagset
        # torch aligns its memory, and the rounding of a matrix product can depend on alignment.
        self.weights: Weights = torch.zeros(layout.size).numpy()
        self._views, self._parts = layout.split(self.weights), self._tensors(self.weights)
        self._encoder = self._parts["byte_embedding"], self._parts["char_filters"]
        gradient = torch.zeros(layout.size).numpy()
        self._gradients = self._tensors(gradient)
        dense = layout.size - self._parts["table"].numel()
        self._dense = torch.from_numpy(self.weights[:dense])
        self._dense_gradient = torch.from_numpy(gradient[:dense])
        # The table's gradient is sparse: these rows, and one row of values for each.
        self._rows = torch.empty(0, dtype=torch.int64)
        self._row_gradients = self._parts["table"][:0]

    def training(self) -> AbstractContextManager[None]:
        return one_thread()

    def chain(self) -> crf.Chain:
        return self.layout.chain(self._views, self.tagset)

    def backpropagate(
        self, batch: WordBatch, tags: NDArray[np.int16], dropout: Dropout | None
    ) -> float:
        """Return the loss summed over sentences, and keep its gradient."""
        signals = self.signals(batch, tags, dropout)
        self.accumulate(signals, None)
        return signals.loss

    def signals(
        self, batch: WordBatch, tags: NDArray[np.int16], dropout: Dropout | None
    ) -> Signals:
        """The forward pass, and the backward pass as far as it treats each sentence by itself."""
        parts, packing, arithmetic = self._parts, batch.packing, self.arithmetic
        emissions, trace = self._forward(batch, dropout)
        loss, at_scores, pairs = crf.loss_and_gradients(
            emissions.numpy().astype(np.float64),
            tags,
            self.chain(),
            packing,
            arithmetic.crf_passes,
            self.tagset.agreeing,
        )
        at_emissions, mirror = torch.from_numpy(at_scores).float(), torch.from_numpy(packing.mirror)
        at_outputs = at_emissions @ parts["output"].T
        if dropout:
            at_outputs.mul_(torch.from_numpy(dropout.outputs))
        onward, mirrored = at_outputs.chunk(2, dim=1)
        at_hidden = torch.stack([onward, mirrored.index_select(0, mirror)])
        at_gates = arithmetic.lstm_backward(
            at_hidden, trace.lstm_trace, parts["lstm_recurrent"], packing
        )

        # The frozen inputs need no gradient, which saves most of one large product.
        trained = self.layout.trained_inputs
        operand, back = self._products.words(at_gates), trace.input_weights[:, :trained].mT
        both = self._products.applied(operand, back, len(mirror))
        at_inputs = both[0].add_(both[1].index_select(0, mirror))
        if dropout:
            at_inputs.mul_(torch.from_numpy(dropout.inputs[:, :trained]))
        return Signals(loss, batch, trace, pairs, at_emissions, at_gates, at_inputs, operand)

    def accumulate(self, signals: Signals, weights: NDArray[np.float64] | None) -> None:
        """Keep the sum of the sentences' gradients, each times its weight. Uses `signals` up.

        Weights need products in float32.
        """
        gradients, trace, packing = self._gradients, signals.trace, signals.batch.packing
        at_emissions, at_gates = signals.at_emissions, signals.at_gates
        by_word = np.ones(len(at_emissions)) if weights is None else weights[packing.sentence]
        if weights is not None:
            for signal in (at_emissions, at_gates, signals.at_inputs):
                signal.mul_(torch.from_numpy(by_word).float()[:, None])

        transitions = signals.pairs.gradient(by_word[packing.count :])
        gradients["transitions"].copy_(torch.from_numpy(transitions))
        if self.layout.end_scores:
            torch.sum(at_emissions[: packing.count], dim=0, out=gradients["start"])
            torch.sum(at_emissions[torch.from_numpy(packing.last)], dim=0, out=gradients["end"])
        torch.mm(trace.outputs.T, at_emissions, out=gradients["output"])
        torch.sum(at_emissions, dim=0, out=gradients["output_bias"])
        self._products.gradient(trace.inputs, signals.operand, gradients["lstm_input"])
        before = lstm.before_each(trace.lstm_trace.hidden, packing)
        self._products.later_gradient(
            before, signals.operand, packing.count, gradients["lstm_recurrent"]
        )
        torch.sum(at_gates, dim=1, keepdim=True, out=gradients["lstm_bias"])
        if self.layout.table_inputs:
            self._backward_table(signals.at_inputs[:, : self.layout.table_inputs], signals.batch)
        if self.layout.char_filters:
            at_pooled = signals.at_inputs[:, self.layout.table_inputs :]
            at_embedding, at_filters = self.arithmetic.character_gradients(
                *self._encoder, signals.batch, trace.winning_windows, at_pooled
            )
            gradients["byte_embedding"].copy_(at_embedding)
            gradients["char_filters"].copy_(at_filters)

    def character_signals(self, signals: Signals) -> tuple[Tensor, Tensor, Tensor]:
        """For each byte window: its input, and the gradient at its responses and at that input."""
        (embedding, filters), batch = self._encoder, signals.batch
        at_pooled = signals.at_inputs[:, self.layout.table_inputs :]
        at_responses = characters.at_responses(batch, signals.trace.winning_windows, at_pooled)
        return characters.window_inputs(embedding, batch), at_responses, at_responses @ filters.T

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

    def _forward(self, batch: WordBatch, dropout: Dropout | None) -> tuple[Tensor, _Trace]:
        inputs = torch.empty(2, len(batch.places), self.layout.inputs)
        winners = self._embed(batch, inputs[0])
        if dropout:
            inputs[0].mul_(torch.from_numpy(dropout.inputs))
        products, mirror = self._products, torch.from_numpy(batch.packing.mirror)
        inputs = products.both_ways(inputs, mirror)
        weights = products.weights(self._parts["lstm_input"])
        gates = products.applied(inputs, weights, len(batch.places))
        lstm_trace, outputs = self._recur(gates, batch.packing)
        if dropout:
            outputs.mul_(torch.from_numpy(dropout.outputs))
        return self._emit(outputs), _Trace(winners, inputs, weights, lstm_trace, outputs)

    def _embed(self, words: Words, inputs: Tensor) -> Tensor:
        """Fill `inputs`, and return the windows that won the character encoder's pooling."""
        layout, count = self.layout, len(words.flags)
        pooled = winners = torch.empty(count, 0)
        if layout.char_filters:
            pooled, winners = self.arithmetic.encode_characters(*self._encoder, words)
        looked_up = self._parts["table"].index_select(0, torch.from_numpy(words.table_rows.ravel()))
        pieces = [
            looked_up.view(count, layout.table_inputs),
            pooled,
            torch.from_numpy(words.flags[:, : layout.flags]),
            torch.from_numpy(words.vectors),
        ]
        torch.cat(pieces, dim=1, out=inputs)
        return winners

    def _recur(self, gates: Tensor, packing: Packing) -> tuple[lstm.LstmTrace, Tensor]:
        weights = self._parts["lstm_bias"], self._parts["lstm_recurrent"]
        lstm_trace = self.arithmetic.lstm_forward(gates, *weights, packing)
        mirrored = lstm_trace.hidden[1].index_select(0, torch.from_numpy(packing.mirror))
        return lstm_trace, torch.cat([lstm_trace.hidden[0], mirrored], dim=1)

    def _emit(self, outputs: Tensor) -> Tensor:
        tags, weights = self.layout.tags, self._parts["output"]
        if tags < _LEAST_COLUMNS:
            weights = torch.nn.functional.pad(weights, (0, _LEAST_COLUMNS - tags))
        return (outputs @ weights)[:, :tags] + self._parts["output_bias"]

    def _backward_table(self, at_rows: Tensor, batch: WordBatch) -> None:
        read, at_rows = batch.table_rows.ravel(), at_rows.reshape(batch.table_rows.size, -1)
        if batch.writes is not None:
            kept = np.flatnonzero(batch.writes)
            read, at_rows = read[kept], at_rows.index_select(0, torch.from_numpy(kept))
        rows, owners = np.unique(read, return_inverse=True)
        self._rows = torch.from_numpy(rows)
        self._row_gradients = torch.zeros(len(rows), self.layout.table_dimension)
        characters.add_rows(self._row_gradients, owners, at_rows)
