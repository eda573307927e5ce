"""A trained tagger."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from secfedner._data.alignment import on_gold_words, unaided_text
from secfedner._data.document import (
    Document,
    Entity,
    Sentence,
    Span,
    Text,
    in_context,
    sentences_of,
)
from secfedner._data.options import ReadOptions, ReadWarnings
from secfedner._data.reading import Source, read_source, retokenise
from secfedner._features import glove
from secfedner._features.encoder.encoder import Encoder
from secfedner._features.words import Features
from secfedner._files import PathLike
from secfedner._inference.chunking import Chunk, chunks
from secfedner._inference.scoring import Miss, Scores, misses, score
from secfedner._model.bilstm_crf.layout import Weights
from secfedner._model.bilstm_crf.network import Network
from secfedner._model.bilstm_crf.prediction import Prediction, predict
from secfedner._model.local_model import ModelSpec
from secfedner._model.storage import load_model
from secfedner._progress import Progress
from secfedner.errors import InputError


class Tagger:
    """Finds named entities in text. Get one from `Tagger.load`."""

    def __init__(self, _spec: ModelSpec, _weights: Weights) -> None:
        self._labels = _spec.labels
        self._tokeniser = _spec.tokeniser
        self._vocabulary = _spec.vocabulary()
        self._network = Network(_spec.layout, _spec.tagset())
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
        every = self._chunks([text], recall, "the text")
        return [entity for chunk in every for entity in chunk.entities]

    def redact(self, text: str, *, recall: float | None = None) -> str:
        """The text with `[LABEL]` in place of each entity that `tag` finds."""
        return "".join(each.redacted() for each in self._chunks([text], recall, "the text"))

    def evaluate(self, data: Source, *, recall: float | None = None) -> Scores:
        """Score the tagger on annotated files, or on documents from `secfedner.read`."""
        notices = ReadWarnings()
        scores, _ = self._evaluate(read_source(data, ReadOptions(), notices), recall, notices)
        for warning in notices.warnings():
            warnings.warn(warning, stacklevel=2)
        return scores

    @classmethod
    def _load(
        cls, path: Path, vectors: Path | None, encoder: Encoder | str | None, progress: Progress
    ) -> "Tagger":
        return cls(*load_model(path, glove.resolve(vectors), encoder, progress))

    def _chunks(
        self, pieces: Iterable[str], recall: float | None, source: object
    ) -> Iterator[Chunk]:
        def predict_on(sentences: Sequence[Sequence[str]]) -> Prediction:
            return self._predict((sentences, [True] * len(sentences)), recall)

        return chunks(pieces, self._tokeniser, predict_on, source)

    def _evaluate(
        self, documents: Sequence[Document], recall: float | None, notices: ReadWarnings
    ) -> tuple[Scores, list[Miss]]:
        documents = retokenise(documents, self._tokeniser, notices)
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
