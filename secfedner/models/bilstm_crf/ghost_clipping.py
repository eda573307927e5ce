"""The norm of each sentence's whole gradient, without forming that gradient.

For a layer with inputs a and output gradients g, a sentence's squared norm is the sum over its
pairs of words (t, u) of (a_t . a_u)(g_t . g_u). Small and sparse layers are formed outright.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from secfedner.models.bilstm_crf.characters import add_rows
from secfedner.models.bilstm_crf.network import Network, Signals
from secfedner.models.packing import Packing

# Terms that cancel leave float32 errors in proportion to their own size, not to the result's.
# So this share of the squared sum of their sizes is added, to keep the norm an upper bound.
_ROUNDING = 1e-4
# A square below float32's range reads as zero, and it may multiply a huge one.
_UNDERFLOW = 1e-24
_TRANSITIONS_AT_ONCE = 2**20


def sentence_norms(network: Network, signals: Signals) -> NDArray[np.float64]:
    """An upper bound for each sentence, within about 1%. Not finite if the gradient is not.

    The signals must come from a pass without dropout.
    """
    layout, batch = network.layout, signals.batch
    squares = torch.cat([_dense_layers(signals, grids) for grids in _word_grids(batch.packing)])
    squares += _chain(signals, batch.packing)
    if layout.table_inputs:
        at_rows = signals.at_inputs[:, : layout.table_inputs]
        squares += _looked_up(batch.table_rows, at_rows, batch.packing.sentence, len(squares))
    if layout.char_filters:
        squares += _characters(network, signals)
    return squares.double().sqrt().numpy()


class _Grid:
    """Lays rows out as (sentences, places). `index` says which row goes where."""

    def __init__(self, index: NDArray[np.int64], is_real: NDArray[np.bool_]) -> None:
        self.count = len(index)
        # Padding repeats the sentence's own first row, so a NaN never reaches another sentence.
        self._index = torch.from_numpy(np.where(is_real, index, index[:, :1]).ravel())
        self._mask = torch.from_numpy(is_real).float()

    @classmethod
    def by_owner(cls, sentences: NDArray[np.int64], count: int) -> "_Grid":
        """For rows that each name their sentence."""
        sizes = np.bincount(sentences, minlength=count)
        places = np.arange(sizes.max())
        is_real = places < sizes[:, None]
        slots = (np.cumsum(sizes) - sizes)[:, None] + places * is_real
        return cls(np.argsort(sentences, kind="stable")[slots], is_real)

    def padded(self, rows: Tensor) -> Tensor:
        return rows.index_select(0, self._index).view(self.count, -1, rows.shape[1])

    def masked(self, rows: Tensor) -> Tensor:
        return self.padded(rows).mul_(self._mask[:, :, None])

    def gram(self, rows: Tensor) -> Tensor:
        padded = self.padded(rows)
        gram = torch.bmm(padded, padded.transpose(1, 2))
        return gram.mul_(self._mask[:, :, None]).mul_(self._mask[:, None, :])


def _word_grids(packing: Packing) -> Iterator[tuple[_Grid, _Grid]]:
    """For each direction, the words in the sentence's own order, a band of lengths at a time.

    A Gram matrix costs the square of the padded length, so narrow bands save much of it.
    """
    lengths, first = packing.lengths, 0
    while first < packing.count:
        longest = int(lengths[first])
        end = int(np.count_nonzero(lengths >= min(longest * 3 // 4, longest - 6)))
        is_real = np.arange(longest) < lengths[first:end, None]
        index = (np.arange(first, end)[:, None] + packing.offsets[:longest]) * is_real
        yield _Grid(index, is_real), _Grid(packing.mirror[index], is_real)
        first = end


def _from_grams(inputs: Tensor, gradients: Tensor) -> Tensor:
    sizes = [gram.diagonal(dim1=1, dim2=2) + _UNDERFLOW for gram in (inputs, gradients)]
    mass = (sizes[0] * sizes[1]).sqrt().sum(dim=1)
    return gradients.mul_(inputs).sum(dim=(1, 2)) + _ROUNDING * mass.square()


def _dense_layers(signals: Signals, grids: tuple[_Grid, _Grid]) -> Tensor:
    """The LSTM and the output layer. They share the Gram matrices of the states."""
    trace, onward = signals.trace, grids[0]
    # A bias is a weight on an input that is always one.
    inputs = onward.gram(trace.inputs[0]).add_(1)
    states = [
        grid.gram(hidden) for grid, hidden in zip(grids, trace.lstm_trace.hidden, strict=True)
    ]
    read_by_output = (states[0] + states[1]).add_(1)
    squares = _from_grams(read_by_output, onward.gram(signals.at_emissions))
    read_by_gates = inputs.clone(), inputs
    read_by_gates[0][:, 1:, 1:] += states[0][:, :-1, :-1]
    read_by_gates[1][:, :-1, :-1] += states[1][:, 1:, 1:]
    for grid, read, at_gates in zip(grids, read_by_gates, signals.at_gates, strict=True):
        squares += _from_grams(read, grid.gram(at_gates))
    return squares


def _chain(signals: Signals, packing: Packing) -> Tensor:
    """The CRF's start, end and transition scores."""
    ends = signals.at_emissions[: packing.count], signals.at_emissions[packing.last.tolist()]
    pairs, shape = signals.pairs, (packing.count, len(packing.sizes) - 1, len(signals.pairs.moves))
    sentences, places = packing.sentence[packing.count :], packing.position[packing.count :] - 1
    factors = np.zeros((4 if pairs.agreeing else 2, *shape))
    factors[:, sentences, places] = pairs.leaving, pairs.arriving, *(pairs.agreeing or ())
    leaving, arriving = factors[::2].swapaxes(2, 3), factors[1::2]
    squares, stride = np.empty(packing.count), max(_TRANSITIONS_AT_ONCE // pairs.moves.size, 1)
    for first in range(0, packing.count, stride):
        some, theirs = slice(first, first + stride), sentences // stride == first // stride
        transitions = leaving[0, some] @ arriving[0, some] * pairs.moves
        if pairs.agreeing:
            transitions -= leaving[1, some] @ arriving[1, some] * pairs.moves
        else:
            gold = sentences[theirs] - first, pairs.gold[0][theirs], pairs.gold[1][theirs]
            np.subtract.at(transitions, gold, 1)
        squares[some] = np.einsum("sij,sij->s", transitions, transitions)
    return torch.from_numpy(squares).float() + torch.cat(ends, dim=1).square().sum(dim=1)


def _looked_up(
    rows: NDArray[np.int64], gradients: Tensor, sentences: NDArray[np.int64], count: int
) -> Tensor:
    """An embedding table. `rows` is (items, slots), and repeats within a sentence add up."""
    gradients = gradients.reshape(rows.size, -1)
    owners = np.repeat(sentences, rows.shape[1])
    keys, places = np.unique(rows.ravel() * count + owners, return_inverse=True)
    merged = torch.zeros(len(keys), gradients.shape[1])
    add_rows(merged, places, gradients)
    squares, mass = torch.zeros(2, count)
    squares.index_add_(0, torch.from_numpy(keys % count), merged.square().sum(dim=1))
    mass.index_add_(0, torch.from_numpy(owners), gradients.square().sum(dim=1).sqrt())
    return torch.add(squares, (_ROUNDING * mass).square())


def _characters(network: Network, signals: Signals) -> Tensor:
    batch = signals.batch
    counts = np.diff(batch.window_offsets, append=len(batch.windows))
    sentences = np.repeat(batch.packing.sentence, counts)
    windows = _Grid.by_owner(sentences, batch.packing.count)
    window_inputs, at_responses, at_embedded = network.character_signals(signals)
    inputs, gradients = windows.padded(window_inputs), windows.masked(at_responses)
    filters = torch.bmm(inputs.transpose(1, 2), gradients).square().sum(dim=(1, 2))
    mass = (inputs.square().sum(dim=2) * gradients.square().sum(dim=2)).sqrt().sum(dim=1)
    embedding = _looked_up(batch.windows, at_embedded, sentences, windows.count)
    return filters + (_ROUNDING * mass).square() + embedding
