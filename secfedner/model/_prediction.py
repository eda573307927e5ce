"""Tag sentences of any length."""

import numpy as np
from numpy.typing import NDArray

from secfedner.data._documents import Span
from secfedner.model import _crf
from secfedner.model._batch import make_batch
from secfedner.model._network import Network, one_thread
from secfedner.model._packing import Packing, length_groups
from secfedner.vocab._features import Features

# The LSTM reads a longer sentence in overlapping stretches, which bounds its memory.
_STRETCH, _CONTEXT = 384, 64


def predict(network: Network, features: Features) -> list[tuple[Span, ...]]:
    """The entities of each sentence. Decoding sees a sentence whole, so no entity is cut."""
    tags = np.empty(len(features.words), np.int64)
    with one_thread():
        emissions, chain = _emissions(network, features), network.chain()
        for group in length_groups(features.lengths):
            packing = Packing(features.lengths[group])
            places = packing.gather(features.starts[group])
            tags[places] = _crf.decode(emissions[places].astype(np.float64), chain, packing)
    ranges = zip(features.starts.tolist(), features.lengths.tolist(), strict=True)
    return [network.tagset.spans(tags[start : start + length]) for start, length in ranges]


def _emissions(network: Network, features: Features) -> NDArray[np.float32]:
    stretches = [
        (max(first - _CONTEXT, start), first, min(first + _STRETCH + _CONTEXT, start + length))
        for start, length in zip(features.starts.tolist(), features.lengths.tolist(), strict=True)
        for first in range(start, start + length, _STRETCH)
    ]
    starts, firsts, ends = np.array(stretches, np.int64).reshape(-1, 3).T
    lengths = ends - starts
    emissions = np.empty((len(features.words), network.layout.tags), np.float32)
    for group in length_groups(lengths):
        batch = make_batch(features, starts[group], lengths[group])
        distance = batch.places - firsts[group][batch.packing.sentence]
        owned = (distance >= 0) & (distance < _STRETCH)
        emissions[batch.places[owned]] = network.emissions(batch)[owned]
    return emissions
