"""What the linear CRF reads about each word. No value depends on what else is encoded with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from secfedner.data.document import Sentence, Text, text_of
from secfedner.models.linear.layout import WINDOW
from secfedner.models.local_model import ModelSpec
from secfedner.models.packing import Packing
from secfedner.models.tagset import Tagset
from secfedner.vocab.context import ContextFeatures, ContextHasher, Indices, Marks

# The lengths of dense inputs, beside sparse ones of about 1, set their shares of the clip norm.
# A vector's falls with the root of the number of labels, as its noise reaches every label's score.
_VECTOR_LENGTH, _ENCODER_LENGTH = 10.0, 4.0


def tagset_of(spec: ModelSpec) -> Tagset:
    return Tagset(spec.labels, "BI", spec.unannotated)


def hasher_of(spec: ModelSpec) -> ContextHasher:
    return ContextHasher(spec.hasher(spec.key or b""))


class Inputs:
    """A text's table rows, and its dense inputs on demand."""

    def __init__(self, text: Text, spec: ModelSpec, hasher: ContextHasher) -> None:
        self.features = features = ContextFeatures(text[0], hasher)
        self.rows = features.rows(spec.model.table_size)
        self._context = spec.encoder.context(*text) if spec.encoder else None
        self._vectors: Tensor | None = None
        if spec.vectors:
            known = spec.vectors.whitened(spec.vectors.rows(features.distinct))
            known *= _VECTOR_LENGTH / max(len(spec.labels), 4) ** 0.5
            # The last row stands for what lies beyond the sentence.
            self._vectors = torch.from_numpy(np.pad(known, ((0, 1), (0, 0))))
            words = np.append(features.words, len(known))
            self._window = np.stack([words[features.neighbours(o)] for o in WINDOW], axis=1)
            self._shares = torch.tensor(list(WINDOW.values()))[:, None]

    def dense(self, places: Indices) -> Tensor:
        """Shape (places, dense inputs): the window's vectors, and then the encoder's feature."""
        parts = []
        if self._vectors is not None:
            near = self._vectors.index_select(0, torch.from_numpy(self._window[places].ravel()))
            parts.append(near.view(len(places), len(WINDOW), -1).mul_(self._shares).flatten(1))
        if self._context:
            found = torch.from_numpy(self._context.table[self._context.rows[places]]).float()
            parts.append(torch.nn.functional.normalize(found).mul_(_ENCODER_LENGTH))
        return parts[0] if len(parts) == 1 else torch.cat([torch.empty(len(places), 0), *parts], 1)


@dataclass
class RowBatch:
    """Some sentences, packed. `rows` and `writes` have a column for each template."""

    packing: Packing
    places: Indices
    rows: NDArray[np.int32]
    tags: NDArray[np.int16]
    writes: Marks | None = None  # None means that every row which is read gets a gradient


class Examples(Inputs):
    """Inputs with their gold tags."""

    def __init__(self, sentences: Sequence[Sentence], spec: ModelSpec) -> None:
        super().__init__(text_of(sentences), spec, hasher_of(spec))
        self._tags = tagset_of(spec).encode(sentences)

    def batch(self, chosen: Indices) -> RowBatch:
        lengths = self.features.lengths
        chosen = chosen[np.argsort(-lengths[chosen], kind="stable")]
        packing = Packing(lengths[chosen])
        places = packing.gather(self.features.starts[chosen])
        return RowBatch(packing, places, self.rows[places], self._tags[places])
