"""A trained tagger."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from secfedner._files import PathLike
from secfedner._progress import Progress
from secfedner.data import _tokens
from secfedner.data._documents import Entity, Span, sentences_of
from secfedner.data._sources import Source, load
from secfedner.model import _storage
from secfedner.model._blueprint import Blueprint
from secfedner.model._network import Network
from secfedner.model._prediction import predict
from secfedner.model._scoring import Scores, score
from secfedner.model._weights import Weights
from secfedner.vocab import _glove
from secfedner.vocab._features import Features

_WORDS_AT_ONCE = 100_000


class Tagger:
    """Finds named entities in text. Get one from `Tagger.load`."""

    def __init__(self, _blueprint: Blueprint, _weights: Weights) -> None:
        self._labels = _blueprint.labels
        self._vocabulary = _blueprint.vocabulary()
        self._network = Network(_blueprint.layout, _blueprint.tagset())
        self._network.weights[:] = _weights

    @classmethod
    def load(cls, path: PathLike, *, vectors: PathLike | None = None) -> "Tagger":
        """Open a run folder or its model folder. Give `vectors` if their file has moved."""
        return cls._load(Path(path), None if vectors is None else Path(vectors), Progress())

    @property
    def labels(self) -> tuple[str, ...]:
        return self._labels

    def tag(self, text: str) -> list[Entity]:
        """The entities of a raw text of any length, in order."""
        entities = []
        for group in _sentence_groups(text):
            words = [[text[start:end] for start, end in offsets] for offsets in group]
            for offsets, spans in zip(group, self._predict(words), strict=True):
                for first, after, label in spans:
                    start, end = offsets[first][0], offsets[after - 1][1]
                    entities.append(Entity(start, end, label, text[start:end]))
        return entities

    def evaluate(self, data: Source) -> Scores:
        """Score the tagger on annotated files, or on documents from `secfedner.read`."""
        sentences = sentences_of(load(data))
        return score(sentences, self._predict([sentence.words for sentence in sentences]))

    @classmethod
    def _load(cls, path: Path, vectors: Path | None, progress: Progress) -> "Tagger":
        return cls(*_storage.load(path, _glove.resolve(vectors), progress))

    def _predict(self, sentences: Sequence[Sequence[str]]) -> list[tuple[Span, ...]]:
        return predict(self._network, Features(sentences, self._vocabulary))


def _sentence_groups(text: str) -> Iterator[list[list[_tokens.Offsets]]]:
    group: list[list[_tokens.Offsets]] = []
    words = 0
    for sentence in _tokens.sentences(text):
        group.append(sentence)
        words += len(sentence)
        if words >= _WORDS_AT_ONCE:
            yield group
            group, words = [], 0
    if group:
        yield group
