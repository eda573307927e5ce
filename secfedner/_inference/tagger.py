"""A trained tagger. `Tagger` is the public face, and checks what a program gives it.

It works in chunks of bounded size: a long text is cut, and short texts are put together.
"""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from secfedner._arguments import as_path, encoder_name, optional_path, wrong_type
from secfedner._data.alignment import on_gold_words, unaided_text
from secfedner._data.document import Document, Entity, Text, Tokenised, in_context, sentences_of
from secfedner._data.options import ReadOptions, ReadWarnings
from secfedner._data.reading import Source, read_source, retokenise
from secfedner._data.text import check_word
from secfedner._data.tokenise import Offsets, Tokeniser, split_sentences
from secfedner._features import glove
from secfedner._features.encoder.encoder import Encoder
from secfedner._files import PathLike
from secfedner._inference.scoring import CountTable, Miss, Scores, misses
from secfedner._model.local_model import ModelSpec, Prediction, Weights
from secfedner._model.storage import load_model
from secfedner._progress import Progress
from secfedner.errors import InputError

CHUNK_CHARACTERS = 400_000
# Where a chunk ends inside a sentence, this much of it is read again with what follows.
_LOOKAHEAD = 2000
_BATCH_DOCUMENTS = 5000

Predict = Callable[[Text], Prediction]
_Sentences = list[list[Offsets]]


class Chunk(NamedTuple):
    """The entities' offsets count from the start of the whole text, as `start` does."""

    start: int
    text: str
    entities: list[Entity]

    def redacted(self) -> str:
        parts, done = [], 0
        for entity in self.entities:
            parts += [self.text[done : entity.start - self.start], f"[{entity.label}]"]
            done = entity.end - self.start
        return "".join([*parts, self.text[done:]])


class Tagger:
    """Finds named entities in text. Get one from `Tagger.load`."""

    def __init__(self, _pipeline: "Pipeline") -> None:
        self._pipeline = _pipeline

    @classmethod
    def load(
        cls, path: PathLike, *, vectors: PathLike | None = None, encoder: PathLike | None = None
    ) -> "Tagger":
        """Open a run folder or its model folder. Give `vectors` or `encoder` if they have moved."""
        moved = optional_path("vectors", vectors), encoder_name(encoder)
        return cls(Pipeline.load(as_path("path", path), *moved, Progress()))

    @property
    def labels(self) -> tuple[str, ...]:
        return self._pipeline.spec.labels

    def tag(self, text: str, *, recall: float | None = None) -> list[Entity]:
        """The entities of a raw text of any length, in order.

        With `recall`, from 0 to 1, a word is left out only if the model is at least that sure.
        """
        return [entity for chunk in self._chunks(text, recall) for entity in chunk.entities]

    def pipe(
        self, texts: Iterable[str | Document], *, recall: float | None = None
    ) -> Iterator[Document]:
        """A document for each text, in order, with the entities that `tag` finds in it.

        Short texts are tagged many at a time, which is several times faster. `texts` is read a
        batch ahead. A document that is given keeps its subject, and its entities are replaced.
        """
        if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
            raise wrong_type("texts", texts, "a list or a stream of strings or of Document")
        check_recall(recall)
        return self._pipeline.pipe(itertools.starmap(_as_document, enumerate(texts)), recall)

    def redact(self, text: str, *, recall: float | None = None) -> str:
        """The text with `[LABEL]` in place of each entity that `tag` finds."""
        return "".join(chunk.redacted() for chunk in self._chunks(text, recall))

    def evaluate(self, data: Source, *, recall: float | None = None) -> Scores:
        """Score the tagger on annotated files, or on documents."""
        check_recall(recall)
        notices = ReadWarnings()
        documents = read_source(data, ReadOptions(), notices)
        scores, _ = self._pipeline.evaluate(documents, recall, notices)
        for warning in notices.warnings():
            warnings.warn(warning, stacklevel=2)
        return scores

    def _chunks(self, text: str, recall: float | None) -> Iterator[Chunk]:
        if not isinstance(text, str):
            raise wrong_type("text", text, "one string (`pipe` takes many, and documents)")
        check_recall(recall)
        return self._pipeline.chunks([text], recall, "the text")


class Pipeline:
    """From raw text to entities, with any kind of model."""

    def __init__(self, spec: ModelSpec, weights: Weights) -> None:
        self.spec = spec
        self._predictor = spec.model.predictor(spec)
        self._predictor.load(weights)

    @classmethod
    def load(
        cls, path: Path, vectors: Path | None, encoder: Encoder | str | None, progress: Progress
    ) -> Self:
        return cls(*load_model(path, glove.file_for(vectors), encoder, progress))

    def chunks(
        self, pieces: Iterable[str], recall: float | None, source: object
    ) -> Iterator[Chunk]:
        return chunks(pieces, self.spec.tokeniser, partial(self._predict, recall=recall), source)

    def pipe(self, documents: Iterable[Document], recall: float | None) -> Iterator[Document]:
        return tagged(documents, self.spec.tokeniser, partial(self._predict, recall=recall))

    def evaluate(
        self, documents: Sequence[Tokenised], recall: float | None, notices: ReadWarnings
    ) -> tuple[Scores, list[Miss]]:
        documents = retokenise(documents, self.spec.tokeniser, notices)
        documents = list(map(in_context, documents)) if self.spec.encoder else documents
        sentences, count = sentences_of(documents), max(len(documents), 1)
        predicted = on_gold_words(sentences, self._predict(unaided_text(sentences), recall).spans)
        missed = list(misses(documents, predicted))
        scores = replace(
            CountTable(sentences, predicted).scores(),
            documents=len(documents),
            share_with_a_miss=len({miss.document for miss in missed}) / count,
            share_with_a_leak=len({miss.document for miss in missed if miss.leaks}) / count,
        )
        return scores, missed

    def _predict(self, text: Text, recall: float | None) -> Prediction:
        return self._predictor.prepare(text)(recall)


def check_recall(recall: object) -> None:
    if recall is not None and not (isinstance(recall, int | float) and 0 <= recall < 1):
        raise InputError("--recall must be at least 0 and below 1. Try 0.99.")


def _as_document(index: int, item: object) -> Document:
    if not isinstance(item, str | Document):
        raise wrong_type(f"texts[{index}]", item, "a string or a Document")
    return Document(text=item) if isinstance(item, str) else item


def chunks(
    pieces: Iterable[str], tokeniser: Tokeniser, predict: Predict, source: object
) -> Iterator[Chunk]:
    """They join to the whole text, and do not depend on how it was cut into pieces."""
    held, start = "", 0
    for piece in pieces:
        held, done = held + piece, 0
        while len(held) - done > CHUNK_CHARACTERS:
            window = held[done : done + CHUNK_CHARACTERS]
            yield (chunk := _leading(window, start, tokeniser, predict, source))
            start, done = start + len(chunk.text), done + len(chunk.text)
        held = held[done:]
    yield Chunk(start, held, _entities(held, start, _cut(held, tokeniser, source), predict))


def tagged(
    documents: Iterable[Document], tokeniser: Tokeniser, predict: Predict
) -> Iterator[Document]:
    """Each document, with the entities that its text would get by itself."""
    for batch in _batches(enumerate(documents, start=1)):
        texts = {f"text {number}": document.text for number, document in batch}
        if len(batch) == 1:
            every = chunks(texts.values(), tokeniser, predict, *texts)
            found = [[entity for chunk in every for entity in chunk.entities]]
        else:
            cut = [(text, _cut(text, tokeniser, source)) for source, text in texts.items()]
            found = _entities_of_each(cut, 0, predict)
        for (_, document), entities in zip(batch, found, strict=True):
            yield Document(text=document.text, entities=tuple(entities), subject=document.subject)


def _batches(numbered: Iterable[tuple[int, Document]]) -> Iterator[list[tuple[int, Document]]]:
    """A text that is longer than a chunk is a batch by itself."""
    batch: list[tuple[int, Document]] = []
    size = 0
    for number, document in numbered:
        size += len(document.text)
        if batch and (size > CHUNK_CHARACTERS or len(batch) == _BATCH_DOCUMENTS):
            yield batch
            batch, size = [], len(document.text)
        batch.append((number, document))
    if batch:
        yield batch


def _leading(
    text: str, start: int, tokeniser: Tokeniser, predict: Predict, source: object
) -> Chunk:
    """As much of the window as what follows cannot change."""
    sentences = _cut(text, tokeniser, source)
    # The window may end inside a word, and so hide whether the last sentence is one of its own.
    if len(sentences) > 2 and (end := sentences[-2][0][0]) > len(text) // 2:
        return Chunk(start, text[:end], _entities(text, start, sentences[:-2], predict))
    entities, end = _entities(text, start, sentences, predict), len(text) - _LOOKAHEAD
    end = next((a for words in sentences for a, b in words if a < end < b), end)
    if split := next((e for e in entities if e.start < start + end < e.end), None):
        if split.start - start > len(text) // 2:
            end = split.start - start
        else:
            shorter = replace(split, end=start + end, text=text[split.start - start : end])
            entities[entities.index(split)] = shorter
    return Chunk(start, text[:end], [e for e in entities if e.end <= start + end])


def _cut(text: str, tokeniser: Tokeniser, source: object) -> _Sentences:
    sentences = list(split_sentences(text, tokeniser))
    for words in sentences:
        if words[-1][1] - words[0][0] > _LOOKAHEAD:
            check_word(max(end - start for start, end in words), source)
    return sentences


def _entities(text: str, offset: int, sentences: _Sentences, predict: Predict) -> list[Entity]:
    return _entities_of_each([(text, sentences)], offset, predict)[0]


def _entities_of_each(
    texts: Sequence[tuple[str, _Sentences]], offset: int, predict: Predict
) -> list[list[Entity]]:
    words = [[text[a:b] for a, b in each] for text, sentences in texts for each in sentences]
    # An encoder's context never runs from one text into the next.
    follows = [number > 0 for _, sentences in texts for number in range(len(sentences))]
    prediction = predict((words, follows))
    spans, confidences = iter(prediction.spans), iter(prediction.confidences)
    return [
        [
            Entity(offset + start, offset + end, label, text[start:end], next(confidences))
            for places in sentences
            for first, after, label in next(spans)
            for start, end in [(places[first][0], places[after - 1][1])]
        ]
        for text, sentences in texts
    ]
