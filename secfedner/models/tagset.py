"""The network's tags: O, and for each label B, I, E and S, or B and I alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from secfedner.data.document import Sentence, Span

# pytorch-crf gives NaN for -inf, and exp() of this is exactly zero.
FORBIDDEN = -1e4


def _continues(first: str, then: str) -> bool:
    return first[0] in "BI" and then[0] in "IE" and first[2:] == then[2:]


class Tagset:
    """Tag names, and the penalties that keep every path a well-formed one.

    With `unannotated` labels, row t of `agreeing` marks the tags that may stand where the gold tag
    is t: an O may hide an entity with such a label.
    """

    def __init__(
        self, labels: Sequence[str], prefixes: str = "BIES", unannotated: Sequence[str] = ()
    ) -> None:
        self.labels = labels
        self.names = ["O", *(f"{prefix}-{label}" for label in labels for prefix in prefixes)]
        self._ids = {name: index for index, name in enumerate(self.names)}
        self._labels = [name[2:] for name in self.names]
        self.continues = np.array([[_continues(a, b) for b in self.names] for a in self.names])
        self.agreeing = np.eye(len(self.names), dtype=bool) if unannotated else None
        if self.agreeing is not None:
            self.agreeing[0, 1:] = [label in unannotated for label in self._labels[1:]]
        self._marks_ends = "E" in prefixes
        self.start = self._penalties([self._may_follow("O", tag) for tag in self.names])
        self.end = self._penalties([self._may_follow(tag, "O") for tag in self.names])
        self.transitions = self._penalties(
            [[self._may_follow(first, then) for then in self.names] for first in self.names]
        )

    @classmethod
    def of_size(cls, labels: Sequence[str], size: int, unannotated: Sequence[str] = ()) -> "Tagset":
        """IOB2 if that gives `size` tags, and otherwise IOBES."""
        return cls(labels, "BI" if size == 2 * len(labels) + 1 else "BIES", unannotated)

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

    def spans(self, tags: NDArray[np.int64], starts: NDArray[np.int64]) -> list[tuple[Span, ...]]:
        """The entities of each sentence. `starts` says where in `tags` each one begins."""
        continues = np.zeros(len(tags) + 1, bool)
        continues[1:-1] = self.continues[tags[:-1], tags[1:]]
        continues[starts] = False
        firsts = np.flatnonzero((tags > 0) & ~continues[:-1])
        afters = np.flatnonzero((tags > 0) & ~continues[1:]) + 1
        owners = np.searchsorted(starts, firsts, side="right") - 1
        columns = owners, firsts - starts[owners], afters - starts[owners], tags[firsts]
        found: list[list[Span]] = [[] for _ in starts]
        for owner, first, after, tag in zip(*(c.tolist() for c in columns), strict=True):
            found[owner].append(Span(first, after, self._labels[tag]))
        return list(map(tuple, found))

    def _may_follow(self, first: str, then: str) -> bool:
        if then[0] in "IE":
            return _continues(first, then)
        return not (first[0] in "BI" and self._marks_ends)

    @staticmethod
    def _penalties(allowed: object) -> NDArray[np.float64]:
        return np.where(np.asarray(allowed), 0.0, FORBIDDEN)
