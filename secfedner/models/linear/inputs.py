"""The linear CRF's features as training takes them: in tensors, and in batches with their tags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from secfedner.data.document import Sentence, text_of
from secfedner.models.linear.features import ENCODER_LENGTH, LinearFeatures, hasher_of, tagset_of
from secfedner.models.linear.layout import WINDOW
from secfedner.models.local_model import ModelSpec
from secfedner.models.packing import Packing
from secfedner.vocab.context import Indices, Marks

_SHARES = torch.tensor(list(WINDOW.values()))[:, None]


class Inputs(LinearFeatures):
    """A text's table rows, and its dense inputs on demand."""

    def dense(self, places: Indices) -> Tensor:
        """Shape (places, dense inputs): the window's vectors, and then the encoder's feature."""
        parts = []
        if self.vectors is not None:
            read = torch.from_numpy(self.window[places].ravel())
            near = torch.from_numpy(self.vectors).index_select(0, read)
            parts.append(near.view(len(places), len(WINDOW), -1).mul_(_SHARES).flatten(1))
        if self.context:
            found = torch.from_numpy(self.context.table[self.context.rows[places]]).float()
            parts.append(torch.nn.functional.normalize(found).mul_(ENCODER_LENGTH))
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
