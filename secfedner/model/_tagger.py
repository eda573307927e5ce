"""A trained tagger."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from secfedner._files import PathLike
from secfedner._progress import Progress
from secfedner.data._cutting import on_gold_words, unaided_text
from secfedner.data._documents import (
    Document,
    Entity,
    Sentence,
    Span,
    Text,
    in_context,
    sentences_of,
)
from secfedner.data._reading import Reading
from secfedner.data._sources import Source, load, recut
from secfedner.data._tally import Tally
from secfedner.encoder._encoder import Encoder
from secfedner.errors import InputError
from secfedner.model import _storage
from secfedner.model._blueprint import Blueprint
from secfedner.model._misses import Miss, misses
from secfedner.model._network import Network
from secfedner.model._prediction import Prediction, predict
from secfedner.model._scoring import Scores, score
from secfedner.model._streaming import Stretch, stretches
from secfedner.model._weights import Weights
from secfedner.vocab import _glove
from secfedner.vocab._features import Features


class Tagger:
    """Finds named entities in text. Get one from `Tagger.load`."""

    def __init__(self, _blueprint: Blueprint, _weights: Weights) -> None:
        self._labels = _blueprint.labels
        self._tokeniser = _blueprint.tokeniser
        self._vocabulary = _blueprint.vocabulary()
        self._network = Network(_blueprint.layout, _blueprint.tagset())
        self._network.weights[:] = _weights

    @classmethod
    def load(
        cls, path: PathLike, *, vectors: PathLike | None = None, encoder: PathLike | None = None
    ) -> "Tagger":
        """Open a run folder or its model folder. Give `vectors` or `encoder` if they have moved."""
        moved = (
            None if vectors is None else Path(vectors),
            None if encoder is None else str(encoder),
        )
        return cls._load(Path(path), *moved, Progress())

    @property
    def labels(self) -> tuple[str, ...]:
        return self._labels

    def tag(self, text: str, *, recall: float | None = None) -> list[Entity]:
        """The entities of a raw text of any length, in order.

        With `recall`, from 0 to 1, a word is left out only if the model is at least that sure.
        """
        every = self._stretches([text], recall, "the text")
        return [entity for stretch in every for entity in stretch.entities]

    def redact(self, text: str, *, recall: float | None = None) -> str:
        """The text with `[LABEL]` in place of each entity that `tag` finds."""
        return "".join(each.redacted() for each in self._stretches([text], recall, "the text"))

    def evaluate(self, data: Source, *, recall: float | None = None) -> Scores:
        """Score the tagger on annotated files, or on documents from `secfedner.read`."""
        tally = Tally()
        scores, _ = self._evaluate(load(data, Reading(), tally), recall, tally)
        for warning in tally.warnings():
            warnings.warn(warning, stacklevel=2)
        return scores

    @classmethod
    def _load(
        cls, path: Path, vectors: Path | None, encoder: Encoder | str | None, progress: Progress
    ) -> "Tagger":
        return cls(*_storage.load(path, _glove.resolve(vectors), encoder, progress))

    def _stretches(
        self, pieces: Iterable[str], recall: float | None, source: object
    ) -> Iterator[Stretch]:
        def predict_on(sentences: Sequence[Sequence[str]]) -> Prediction:
            return self._predict((sentences, [True] * len(sentences)), recall)

        return stretches(pieces, self._tokeniser, predict_on, source)

    def _evaluate(
        self, documents: Sequence[Document], recall: float | None, tally: Tally
    ) -> tuple[Scores, list[Miss]]:
        documents = recut(documents, self._tokeniser, tally)
        documents = list(map(in_context, documents)) if self._vocabulary.encoder else documents
        sentences, count = sentences_of(documents), max(len(documents), 1)
        predicted = self._predict_held_out(sentences, recall)
        missed = list(misses(documents, predicted))
        scores = replace(
            score(sentences, predicted),
            documents=len(documents),
            share_with_a_miss=len({miss.document for miss in missed}) / count,
            share_with_a_leak=len({miss.document for miss in missed if miss.leaks}) / count,
        )
        return scores, missed

    def _predict_held_out(
        self, sentences: Sequence[Sentence], recall: float | None
    ) -> list[tuple[Span, ...]]:
        return on_gold_words(sentences, self._predict(unaided_text(sentences), recall).spans)

    def _predict(self, text: Text, recall: float | None) -> Prediction:
        check_recall(recall)
        return predict(self._network, Features.of(text, self._vocabulary), recall)


def check_recall(recall: object) -> None:
    if recall is not None and not (isinstance(recall, int | float) and 0 <= recall < 1):
        raise InputError("--recall must be at least 0 and below 1. Try 0.99.")
