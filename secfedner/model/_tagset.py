"""The network's tags: O, and B, I, E and S for each label."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from secfedner.data._documents import Sentence, Span
from secfedner.data._schemes import spans_from_tags

# pytorch-crf gives NaN for -inf, and exp() of this is exactly zero.
FORBIDDEN = -1e4


class Tagset:
    """Tag names, and the penalties that keep every path a well-formed one."""

    def __init__(self, labels: Sequence[str], prefixes: str = "BIES") -> None:
        self.names = ["O", *(f"{prefix}-{label}" for label in labels for prefix in prefixes)]
        self._ids = {name: index for index, name in enumerate(self.names)}
        self._marks_ends = "E" in prefixes
        self.start = self._penalties([self._may_follow("O", tag) for tag in self.names])
        self.end = self._penalties([self._may_follow(tag, "O") for tag in self.names])
        self.transitions = self._penalties(
            [[self._may_follow(first, then) for then in self.names] for first in self.names]
        )

    def __len__(self) -> int:
        return len(self.names)

    def encode(self, sentences: Sequence[Sentence]) -> NDArray[np.int16]:
        """The tag of every word, sentence after sentence."""
        tags = np.zeros(sum(len(sentence.words) for sentence in sentences), np.int16)
        offset = 0
        for sentence in sentences:
            for start, end, label in sentence.spans:
                prefixes = "B" + "I" * (end - start - 1)
                if self._marks_ends:
                    prefixes = "S" if end - start == 1 else prefixes[:-1] + "E"
                tags[offset + start : offset + end] = [self._ids[f"{p}-{label}"] for p in prefixes]
            offset += len(sentence.words)
        return tags

    def spans(self, tags: NDArray[np.int64]) -> tuple[Span, ...]:
        return spans_from_tags([self.names[tag] for tag in tags.tolist()])

    def _may_follow(self, first: str, then: str) -> bool:
        is_open = first[0] in "BI"
        if then[0] in "IE":
            return is_open and first[2:] == then[2:]
        return not (is_open and self._marks_ends)

    @staticmethod
    def _penalties(allowed: object) -> NDArray[np.float64]:
        return np.where(np.asarray(allowed), 0.0, FORBIDDEN)
