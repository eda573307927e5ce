"""The `Scorer` on the C loops, with its weights laid out as those read them."""

import math

import numpy as np
from numpy.typing import NDArray

import secfedner.models.bilstm_crf._kernels as _kernels
from secfedner.models.bilstm_crf.batch import Words
from secfedner.models.bilstm_crf.scorer import Scorer
from secfedner.models.local_model import Weights
from secfedner.vocab.words import WINDOW

# These are _scoring.h's. A strip of the LSTM has the four gates of this many units side by side.
_UNITS, _PLAIN_STRIP = 16, 48
_CACHE_LINE = 64


class _Layer:
    """Multiplies rows by a matrix, and adds a bias."""

    def __init__(self, matrix: Weights, bias: Weights) -> None:
        padded = np.pad(matrix, ((0, 0), (0, -len(bias) % _PLAIN_STRIP)))
        self._strips = _aligned_copy(padded.reshape(len(matrix), -1, _PLAIN_STRIP).swapaxes(0, 1))
        self.bias = bias.copy()

    def __call__(self, rows: Weights) -> Weights:
        out = _aligned((len(rows), len(self.bias)))
        _kernels.layer(rows.shape[1], self.bias, self._strips, rows, out)
        return out


class CompiledScorer(Scorer):
    """Its input gates have the bias in them, and lie in strips."""

    def load(self, weights: Weights) -> None:
        super().load(weights)
        parts, layout = self._parts, self.layout
        by_input = np.moveaxis(_in_strips(parts["lstm_input"]), 2, 0).reshape(layout.inputs, -1)
        self._input_layer = _Layer(by_input, _in_strips(parts["lstm_bias"]).ravel())
        self._recurrent = _aligned_copy(_in_strips(parts["lstm_recurrent"]))
        self._output_layer = _Layer(parts["output"], parts["output_bias"])
        # A response is a sum of one term for each byte of the window, so the terms are tabulated.
        filters = parts["char_filters"].reshape(WINDOW, layout.char_dimension, layout.char_filters)
        self._terms = _aligned_copy(parts["byte_embedding"] @ filters)

    def input_gates(self, words: Words) -> Weights:
        return self._input_layer(self._inputs(words))

    def room_for_gates(self, most_bytes: int) -> Weights:
        row = self._input_layer.bias
        return _aligned((most_bytes // row.nbytes, len(row)))

    def emissions(
        self, input_gates: Weights, rows: NDArray[np.int64], lengths: NDArray[np.int64]
    ) -> Weights:
        outputs = np.empty((len(rows), 2 * self.layout.hidden), np.float32)
        _kernels.lstm_outputs(
            self.layout.hidden, lengths, rows, input_gates, self._recurrent, outputs
        )
        return self._output_layer(outputs)

    def _pooled(self, words: Words) -> Weights:
        pooled = np.empty((len(words.flags), self.layout.char_filters), np.float32)
        _kernels.best_responses(
            pooled.shape[1], words.windows, words.window_offsets, self._terms, pooled
        )
        return pooled


def _in_strips(weights: Weights) -> Weights:
    """From (2, rows, 4 * hidden) to (2, strips, rows, 4, _UNITS), with zeros for spare units."""
    by_gate = weights.reshape(2, weights.shape[1], 4, -1)
    padded = np.pad(by_gate, ((0, 0), (0, 0), (0, 0), (0, -by_gate.shape[3] % _UNITS)))
    return np.moveaxis(padded.reshape(*by_gate.shape[:3], -1, _UNITS), 3, 1)


def _aligned(shape: tuple[int, ...]) -> Weights:
    """An empty array that begins a cache line. A vector that straddles two is slower to read."""
    size = 4 * math.prod(shape)
    room = np.empty(size + _CACHE_LINE, np.uint8)
    first = -room.ctypes.data % _CACHE_LINE
    return room[first : first + size].view(np.float32).reshape(shape)


def _aligned_copy(values: Weights) -> Weights:
    copy = _aligned(values.shape)
    copy[...] = values
    return copy
