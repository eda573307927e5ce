"""The linear CRF's weights, as named parts of one flat float32 vector."""

import math
from dataclasses import dataclass

import numpy as np

from secfedner.models.local_model import Weights
from secfedner.vocab.context import templates_for

# The public vectors that a word reads: each neighbour's offset, and its share of the score.
WINDOW = {0: 1.0, -1: 0.5, 1: 0.5}
_POSITION_SHARE = 0.7


@dataclass(frozen=True)
class LinearLayout:
    """Tags are IOB2. A row has a column for O, one for each label, one for B and one for I.

    B-PER and I-PER then learn from the same words, and fewer weights take noise.
    """

    labels: int
    table_size: int
    vector_dimension: int = 0
    encoder_dimension: int = 0
    has_word_classes: bool = False

    @property
    def strengths(self) -> Weights:
        """That of each template."""
        templates = templates_for(has_word_classes=self.has_word_classes)
        return np.array(list(templates.values()), np.float32)

    @property
    def tags(self) -> int:
        return 1 + 2 * self.labels

    @property
    def columns(self) -> int:
        return self.labels + 3

    @property
    def dense_inputs(self) -> int:
        return len(WINDOW) * self.vector_dimension + self.encoder_dimension

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        return {
            "transitions": (self.tags, self.tags),
            "dense": (self.dense_inputs, self.columns),
            "table": (self.table_size, self.columns),
        }

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def head(self) -> slice:
        return slice(0)

    def split(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Views of `weights`, by name."""
        ends = np.cumsum(list(map(math.prod, self.shapes.values())))
        parts = zip(self.shapes.items(), np.split(weights, ends[:-1]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def initial_weights(self, seed: int, input_scale: float = 1.0) -> Weights:
        return np.zeros(self.size, np.float32)

    def tags_of_columns(self) -> Weights:
        """Shape (columns, tags): what each column adds to each tag's score."""
        matrix = np.zeros((self.columns, self.tags), np.float32)
        entity_tags = np.arange(1, self.tags)
        label, is_inside = np.divmod(entity_tags - 1, 2)
        matrix[0, 0] = matrix[1 + label, entity_tags] = 1
        matrix[1 + self.labels + is_inside, entity_tags] = _POSITION_SHARE
        return matrix
