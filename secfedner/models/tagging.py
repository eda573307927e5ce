"""From raw text to entities, with any kind of model.

The model gets a bounded number of words at a time: a long text is cut, and short ones go together.
"""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from secfedner._abandoning import stop_if_abandoned
from secfedner._progress import Progress
from secfedner.data.alignment import on_gold_words, unaided_text
from secfedner.data.document import Document, Entity, Text, Tokenised, in_context, sentences_of
from secfedner.data.options import ReadWarnings
from secfedner.data.reading import retokenise
from secfedner.data.text import check_word
from secfedner.data.tokenise import CutText, Tokeniser, cut_text
from secfedner.data.view import View, reading_view
from secfedner.errors import InputError
from secfedner.models.local_model import ModelSpec, Prediction, Weights
from secfedner.models.scoring import CountTable, Miss, Scores, misses
from secfedner.models.storage import load_model
from secfedner.vocab import named_vectors
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.vector_files import VectorFiles

CHUNK_CHARACTERS = 400_000
CHUNK_WORDS = 120_000
# Decoding holds a whole sentence, at several kilobytes a word.
SENTENCE_WORDS = 15_000
# Where a chunk ends inside a sentence, this much of it is read again with what follows.
_LOOKAHEAD = 2000
_BATCH_DOCUMENTS = 5000
_LEAST_LETTERS = 15
CASELESS = (
    "Texts that are in lower case or in capitals, which this model was not trained on, so that it "
    "misses many of their names (train it again, with the default --variation)"
)

# Threads take turns at any model, since an encoder's pass changes torch's process-wide settings.
_TURN = threading.Lock()

Predict = Callable[[Text], Prediction]
_Cutter = Callable[[str], CutText]


class Guess(NamedTuple):
    """A span that the model takes for an entity, in offsets of the text that it read."""

    start: int
    end: int
    label: str
    confidence: float
    is_doubtful: bool  # only `recall` made it an entity, so its label is unreliable


class Guesses(NamedTuple):
    """All that the model finds in one text."""

    spans: list[Guess]
    misses: float  # the number of other words that the model expects to be in an entity


class Pipeline:
    """A model with its weights, ready to tag and to be scored."""

    def __init__(self, spec: ModelSpec, weights: Weights) -> None:
        self.spec = spec
        self._predictor = spec.model.predictor(spec)
        self._predictor.load(weights)

    @classmethod
    def load(
        cls,
        path: Path,
        vectors: VectorFiles | None,
        encoder: Encoder | str | None,
        progress: Progress,
    ) -> Self:
        spec, weights = load_model(path, named_vectors.file_for(vectors), encoder, progress)
        return cls(spec, weights)

    def guesses(self, texts: Iterable[tuple[str, str]], recall: float | None) -> Iterator[Guesses]:
        """For each text, given with its place, and read just as it is."""
        predict = partial(self._predict, recall=recall)
        batch: list[CutText] = []
        characters = words = 0
        for text, source in texts:
            cutter = partial(_cut, tokeniser=self.spec.tokeniser, source=source)
            window, cut = _window(text, 0, cutter)
            own = sum(map(len, cut.sentences))
            characters, words = characters + len(text), words + own
            is_full = characters > CHUNK_CHARACTERS or words > CHUNK_WORDS
            if batch and (is_full or len(window) < len(text) or len(batch) == _BATCH_DOCUMENTS):
                yield from _guesses_of_each(batch, predict)
                batch, characters, words = [], len(text), own
            if len(window) < len(text):
                yield _in_chunks(text, cutter, predict)
            else:
                batch.append(cut)
        if batch:
            yield from _guesses_of_each(batch, predict)

    def tag(self, text: str, recall: float | None, source: object) -> list[Entity]:
        view = self._view(text)
        return _entities(text, view, next(self.guesses([(view.text, str(source))], recall)))

    def pipe(self, documents: Iterable[Document], recall: float | None) -> Iterator[Document]:
        """Each document, with the entities that its text would get by itself."""
        ahead, behind = itertools.tee((each, self._view(each.text)) for each in documents)
        texts = ((view.text, f"text {number}") for number, (_, view) in enumerate(ahead, start=1))
        for found, (document, view) in zip(self.guesses(texts, recall), behind, strict=True):
            entities = tuple(_entities(document.text, view, found))
            yield Document(text=document.text, entities=entities, subject=document.subject)

    def evaluate(
        self, documents: Sequence[Tokenised], recall: float | None, notices: ReadWarnings
    ) -> tuple[Scores, list[Miss]]:
        return self.evaluate_as_cut(self.cut(documents, notices), recall)

    def cut(self, documents: Sequence[Tokenised], notices: ReadWarnings) -> list[Tokenised]:
        """In the model's own words and sentences. A document with none is left out."""
        return retokenise(documents, self.spec.tokeniser, self.spec.is_varied, notices)

    def evaluate_as_cut(
        self, documents: Sequence[Tokenised], recall: float | None
    ) -> tuple[Scores, list[Miss]]:
        documents = list(map(in_context, documents)) if self.spec.reads_documents else documents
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

    def cannot_read_case(self, text: str) -> bool:
        """Whether the text, or a long line of it, has one case, which the model never saw."""
        if self.spec.is_varied:
            return False
        words = [word for word in text.split() if word.lower() != word.upper()]
        capitals = sum(not word.islower() for word in words)
        is_lower = sum(map(len, words)) >= _LEAST_LETTERS and capitals * 30 < len(words)
        lines = (line for line in text.splitlines() if line.isupper())
        return is_lower or text.isupper() or any(len(line.split()) >= 6 for line in lines)

    def _view(self, text: str) -> View:
        return reading_view(text) if self.spec.is_varied else View(text)

    def _predict(self, text: Text, recall: float | None) -> Prediction:
        stop_if_abandoned()
        with _TURN:
            prediction = self._predictor.prepare(text)(recall)
        stop_if_abandoned()
        return prediction


def check_recall(recall: object) -> None:
    if recall is not None and not (isinstance(recall, int | float) and 0 <= recall < 1):
        raise InputError("--recall must be at least 0 and below 1. Try 0.99.")


def _entities(text: str, view: View, found: Guesses) -> list[Entity]:
    return [
        Entity(start, end, guess.label, text[start:end], guess.confidence)
        for guess in found.spans
        for start, end in [view.original(guess.start, guess.end)]
    ]


def _window(text: str, start: int, cutter: _Cutter) -> tuple[str, CutText]:
    """As much of the text from `start` on as the model may get at once."""
    window = text[start : start + CHUNK_CHARACTERS]
    cut, room = cutter(window), CHUNK_WORDS
    if len(cut.words) <= min(room, SENTENCE_WORDS):
        return window, cut
    for number, words in enumerate(cut.sentences):
        most = min(room, SENTENCE_WORDS)
        if len(words) > most:
            sentences = cut.sentences[:number] + ([words[:most]] if most else [])
            return window[: cut.starts[words[most]]], cut._replace(sentences=sentences)
        room -= len(words)
    return window, cut


def _in_chunks(text: str, cutter: _Cutter, predict: Predict) -> Guesses:
    spans: list[Guess] = []
    start, expected = 0, 0.0
    while start < len(text):
        window, cut = _window(text, start, cutter)
        if start + len(window) == len(text):
            length, (found,) = len(window), _guesses_of_each([cut], predict)
        else:
            length, found = _leading(window, cut, predict)
        spans += [g._replace(start=start + g.start, end=start + g.end) for g in found.spans]
        start, expected = start + length, expected + found.misses
    return Guesses(spans, expected)


def _leading(text: str, cut: CutText, predict: Predict) -> tuple[int, Guesses]:
    """The length and the entities of as much of the window as what follows cannot change."""
    # The window may end inside a word, and so hide whether the last sentence is one of its own.
    end = cut.starts[cut.sentences[-2].start] if len(cut.sentences) > 2 else 0
    if end > len(text) // 2:
        return end, _guesses_of_each([cut._replace(sentences=cut.sentences[:-2])], predict)[0]
    (found,), end = _guesses_of_each([cut], predict), len(text) - _LOOKAHEAD
    end = next((a for a, b in zip(cut.starts, cut.ends, strict=True) if a < end < b), end) or end
    split = next((g for g in found.spans if g.start < end < g.end), None)
    if split and split.start > len(text) // 2:
        end = split.start
    spans = [g._replace(end=min(g.end, end)) for g in found.spans if g.start < end]
    return end, found._replace(spans=spans)


def _cut(text: str, tokeniser: Tokeniser, source: object) -> CutText:
    cut = cut_text(text, tokeniser)
    for words in cut.sentences:
        if cut.ends[words[-1]] - cut.starts[words[0]] > _LOOKAHEAD:
            check_word(max(map(len, cut.words[words.start : words.stop])), source)
    return cut


def _guesses_of_each(texts: Sequence[CutText], predict: Predict) -> list[Guesses]:
    words = [cut.words[each.start : each.stop] for cut in texts for each in cut.sentences]
    # A document's context never runs from one text into the next.
    follows = [number > 0 for cut in texts for number in range(len(cut.sentences))]
    prediction = predict((words, follows))
    spans, expected = iter(prediction.spans), iter(prediction.misses)
    confidences, doubts = iter(prediction.confidences), iter(prediction.doubtful)
    return [
        Guesses(
            [
                Guess(starts[own[a]], ends[own[b - 1]], label, next(confidences), next(doubts))
                for own in sentences
                for a, b, label in next(spans)
            ],
            sum(itertools.islice(expected, len(sentences))),
        )
        for _, starts, ends, sentences in texts
    ]
