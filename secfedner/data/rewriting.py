"""A document with some stretches of its text replaced, and cut into words as it was before."""

import sys
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from secfedner.data.alignment import fit_sentences
from secfedner.data.document import Entity, Sentence, Tokenised
from secfedner.data.tokenise import Offsets, Tokeniser, split_sentences, words_in
from secfedner.data.view import Edit, in_view


def rewritten(document: Tokenised, edits: Sequence[Edit]) -> Tokenised:
    """The edits are in order. None crosses an entity's edge, or that of a word which a file gave.

    Raw text is cut anew, since where a sentence ends depends on the words around the stop.
    """
    if not edits:
        return document
    text, moved = edited(document.text, edits), mover(edits)

    def in_new_text(entities: Iterable[Entity]) -> tuple[Entity, ...]:
        places = [(moved(entity.start), moved(entity.end), entity.label) for entity in entities]
        return tuple(Entity(start, end, label, text[start:end]) for start, end, label in places)

    entities = in_new_text(document.entities)
    if not document.cut_by:
        sentences = list(_with_given_words(document, text, moved))
    elif document.is_cut_by_line:
        sentences = fit_sentences(text, entities, _lines(text, document.cut_by), document.place)
    else:
        read, places = in_view(text, entities) if document.is_viewed else (text, entities)
        cut = split_sentences(read, document.cut_by)
        sentences = fit_sentences(read, places, cut, document.place)
    return replace(
        document,
        text=text,
        entities=entities,
        left_out=in_new_text(document.left_out),
        sentences=tuple(sentences),
        original=None,
    )


def edited(text: str, edits: Iterable[Edit]) -> str:
    parts, done = [], 0
    for start, end, new in edits:
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])


def mover(edits: Sequence[Edit]) -> Callable[[int], int]:
    """From an offset that is inside no edit, to the same place in the edited text."""
    ends = [end for _, end, _ in edits]
    shifts = list(accumulate((len(new) - (end - start) for start, end, new in edits), initial=0))
    return lambda offset: offset + shifts[bisect_right(ends, offset)]


def _with_given_words(
    document: Tokenised, text: str, moved: Callable[[int], int]
) -> Iterator[Sentence]:
    """One character lies between two given words: a space, or a line end."""
    start = 0
    for sentence in document.sentences:
        words = []
        for word in sentence.words:
            words.append(sys.intern(text[moved(start) : moved(start + len(word))]))
            start += len(word) + 1
        yield replace(sentence, words=tuple(words))


def _lines(text: str, tokeniser: Tokeniser) -> Iterator[list[Offsets]]:
    start = 0
    for line in text.split("\n"):
        words = list(words_in(text, start, start + len(line), tokeniser))
        if words:
            yield words
        start += len(line) + 1
