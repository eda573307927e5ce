"""The network's forward pass for tagging, in NumPy. compiled_scorer.py is its fast twin."""

import numpy as np
from numpy.typing import NDArray

from secfedner.models import crf
from secfedner.models.bilstm_crf.batch import Words
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.local_model import Weights
from secfedner.models.packing import Packing
from secfedner.models.tagset import Tagset


class Scorer:
    """Gives each word a score for each tag, with the weights last loaded."""

    def __init__(self, layout: ParameterLayout, tagset: Tagset) -> None:
        self.layout, self.tagset = layout, tagset
        self.load(np.zeros(layout.size, np.float32))

    def load(self, weights: Weights) -> None:
        self.weights = weights.astype(np.float32)
        self._parts = self.layout.split(self.weights)

    def chain(self) -> crf.Chain:
        return self.layout.chain(self._parts, self.tagset)

    def input_gates(self, words: Words) -> Weights:
        """Each word's share of the gates. It does not depend on context."""
        return self._inputs(words) @ self._parts["lstm_input"] + self._parts["lstm_bias"]

    def room_for_gates(self, most_bytes: int) -> Weights:
        """Rows in which to keep words' gates. There are none, since BLAS rounds by the batch."""
        return np.empty((0, 0), np.float32)

    def emissions(
        self, input_gates: Weights, rows: NDArray[np.int64], lengths: NDArray[np.int64]
    ) -> Weights:
        """Shape (words, tags), for the words that have these `rows` of `input_gates`.

        Their sentences lie one after another, longest first.
        """
        packing, hidden = Packing(lengths), self.layout.hidden
        places = packing.gather(np.cumsum(lengths) - lengths)
        outputs = np.empty((len(rows), 2, hidden), np.float32)
        for way, order in enumerate((places, places[packing.mirror])):
            recurrent = self._parts["lstm_recurrent"][way]
            outputs[order, way] = _recur(input_gates[way][rows[order]], recurrent, packing)
        return outputs.reshape(-1, 2 * hidden) @ self._parts["output"] + self._parts["output_bias"]

    def _inputs(self, words: Words) -> Weights:
        layout, count = self.layout, len(words.flags)
        pieces = [self._parts["table"].take(words.table_rows, axis=0).reshape(count, -1)]
        if layout.char_filters:
            pieces.append(self._pooled(words))
        pieces += [words.flags[:, : layout.flags], words.vectors]
        return np.concatenate(pieces, axis=1, dtype=np.float32)

    def _pooled(self, words: Words) -> Weights:
        """Each character filter's best response to each word."""
        windows = self._parts["byte_embedding"][words.windows].reshape(len(words.windows), -1)
        return np.maximum.reduceat(windows @ self._parts["char_filters"], words.window_offsets)


def _recur(gates: Weights, recurrent: Weights, packing: Packing) -> Weights:
    """One direction's output for each packed word. `gates` has the input's share."""
    outputs = np.empty((len(gates), len(recurrent)), np.float32)
    output = cell = np.zeros((packing.count, len(recurrent)), np.float32)
    for offset, size in zip(packing.offsets, packing.sizes, strict=True):
        step = gates[offset : offset + size] + output[:size] @ recurrent
        admit, forget, new, emit = step.reshape(size, 4, -1).swapaxes(0, 1)
        cell = _sigmoid(admit) * np.tanh(new) + _sigmoid(forget) * cell[:size]
        outputs[offset : offset + size] = output = _sigmoid(emit) * np.tanh(cell)
    return outputs


def _sigmoid(values: Weights) -> Weights:
    squashed: Weights = np.tanh(0.5 * values)
    return (squashed + 1) / np.float32(2)
