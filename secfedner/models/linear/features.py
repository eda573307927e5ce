"""What the linear CRF reads about each word. No value depends on what else is encoded with it."""

import numpy as np

from secfedner.data.document import Text
from secfedner.models.linear.layout import WINDOW
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.models.tagset import Tagset
from secfedner.vocab.context import ContextFeatures, ContextHasher

# The lengths of dense inputs, beside sparse ones of about 1, set their shares of the clip norm.
# A vector's falls with the root of the number of labels, as its noise reaches every label's score.
_VECTOR_LENGTH, ENCODER_LENGTH = 10.0, 4.0


def tagset_of(spec: ModelSpec) -> Tagset:
    return Tagset(spec.labels, "BI", spec.unannotated)


def hasher_of(spec: ModelSpec) -> ContextHasher:
    return ContextHasher(spec.hasher(spec.key or b""), spec.word_classes)


class LinearFeatures:
    """A text's table rows, and what its dense inputs are made from.

    With public vectors, `window` has the rows of `vectors` that each word reads.
    """

    def __init__(self, text: Text, spec: ModelSpec, hasher: ContextHasher) -> None:
        self.features = features = ContextFeatures(text[0], hasher)
        self.rows = features.rows(spec.model.table_size)
        self.context = spec.encoder.context(*text) if spec.encoder else None
        self.vectors: Weights | None = None
        if spec.vectors:
            known = spec.vectors.whitened(spec.vectors.rows(features.distinct))
            known *= _VECTOR_LENGTH / max(len(spec.labels), 4) ** 0.5
            # The last row stands for what lies beyond the sentence.
            self.vectors = np.pad(known, ((0, 1), (0, 0)))
            words = np.append(features.words, len(known))
            self.window = np.stack([words[features.neighbours(o)] for o in WINDOW], axis=1)
