"""Tag sentences of any length."""

import numpy as np
from numpy.typing import NDArray

from secfedner.data._documents import Span
from secfedner.model._batch import look_up
from secfedner.model._network import Network, one_thread
from secfedner.model._packing import Packing, length_groups
from secfedner.vocab._features import Features

# The LSTM reads a longer sentence in overlapping stretches, which bounds its memory.
_STRETCH, _CONTEXT = 384, 64
_RUN_WORDS = 50_000


def predict(network: Network, features: Features) -> list[tuple[Span, ...]]:
    """The entities of each sentence. Decoding sees a sentence whole, so no entity is cut."""
    tags = np.empty(len(features.words), np.int64)
    with one_thread():
        emissions = _emissions(network, features)
        for group in length_groups(features.lengths):
            packing = Packing(features.lengths[group])
            places = packing.gather(features.starts[group])
            tags[places] = network.decode(emissions[places], packing)
    return network.tagset.spans(tags, features.starts)


def _emissions(network: Network, features: Features) -> NDArray[np.float32]:
    stretches = [
        (max(first - _CONTEXT, start), first, min(first + _STRETCH + _CONTEXT, start + length))
        for start, length in zip(features.starts.tolist(), features.lengths.tolist(), strict=True)
        for first in range(start, start + length, _STRETCH)
    ]
    starts, firsts, ends = np.array(stretches, np.int64).reshape(-1, 3).T
    lengths = ends - starts
    emissions = np.empty((len(features.words), network.layout.tags), np.float32)
    # A word's share of the gates is the larger part of the work, so each distinct word's is
    # computed once. Taking a run of the text at a time bounds the memory that they need.
    for run in np.split(np.arange(len(starts)), _run_breaks(lengths)):
        if not len(run):
            continue
        begin = int(starts[run[0]])
        distinct, rows = np.unique(features.words[begin : ends[run[-1]]], return_inverse=True)
        input_gates = network.input_gates(look_up(features, distinct))
        for group in (run[indices] for indices in length_groups(lengths[run])):
            packing = Packing(lengths[group])
            places = packing.gather(starts[group])
            distance = places - firsts[group][packing.sentence]
            owned = (distance >= 0) & (distance < _STRETCH)
            found = network.emissions(input_gates, rows[places - begin], packing)
            emissions[places[owned]] = found[owned]
    return emissions


def _run_breaks(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.flatnonzero(np.diff(np.cumsum(lengths) // _RUN_WORDS)) + 1
