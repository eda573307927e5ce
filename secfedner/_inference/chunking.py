"""Tag a text that arrives in pieces, holding only a chunk of it at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from secfedner._data.document import Entity
from secfedner._data.text import check_word
from secfedner._data.tokenise import Offsets, Tokeniser, split_sentences
from secfedner._model.bilstm_crf.prediction import Prediction

CHUNK_CHARACTERS = 400_000
# Where a chunk ends inside a sentence, this much of it is read again with what follows.
_LOOKAHEAD = 2000

Predict = Callable[[Sequence[Sequence[str]]], Prediction]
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
    spans, confidences = predict([[text[start:end] for start, end in each] for each in sentences])
    places = (
        (words[first][0], words[after - 1][1], label)
        for words, found in zip(sentences, spans, strict=True)
        for first, after, label in found
    )
    return [
        Entity(offset + start, offset + end, label, text[start:end], confidence)
        for (start, end, label), confidence in zip(places, confidences, strict=True)
    ]
