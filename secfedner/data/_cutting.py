"""Cut annotated text into sentences to train on, and back into what `tag` would see."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from secfedner.data._documents import Entity, Sentence, Span, Text
from secfedner.data._limits import check_sentence, check_word
from secfedner.data._tokens import Offsets


def fit_sentences(
    text: str, entities: Sequence[Entity], cut: Iterable[list[Offsets]], place: str
) -> list[Sentence]:
    """Split words and join sentences until each entity is a run of words in one sentence.

    The entities are in order, do not overlap, and begin and end with a visible character.
    """
    starts, ends = [e.start for e in entities], [e.end for e in entities]
    sentences: list[Sentence] = []
    group: list[list[Offsets]] = []
    done = 0
    for words in cut:
        check_sentence(len(words), place)
        group.append(words)
        begun = bisect_left(starts, words[-1][1])
        if begun == bisect_right(ends, words[-1][1]):
            sentences.append(_fit(text, entities[done:begun], group, place))
            group, done = [], begun
    return sentences


def _fit(text: str, entities: Sequence[Entity], group: list[list[Offsets]], place: str) -> Sentence:
    edges = [edge for entity in entities for edge in (entity.start, entity.end)]
    pieces: list[Offsets] = []
    unaided = []
    for words in group:
        bounds = [len(pieces)]
        for start, end in words:
            inside = edges and edges[bisect_right(edges, start) : bisect_left(edges, end)]
            pieces += pairwise([start, *sorted(set(inside)), end]) if inside else [(start, end)]
            bounds.append(len(pieces))
        unaided.append(tuple(bounds))
    check_sentence(len(pieces), place)
    check_word(max(end - start for start, end in pieces), place)
    firsts = [start for start, _ in pieces]
    spans = (
        Span(bisect_left(firsts, e.start), bisect_left(firsts, e.end), e.label) for e in entities
    )
    is_as_cut = len(group) == 1 and len(pieces) == len(group[0])
    return Sentence(
        tuple(sys.intern(text[start:end]) for start, end in pieces),
        tuple(spans),
        None if is_as_cut else tuple(unaided),
    )


def unreachable(sentence: Sentence) -> int:
    """The entities that cannot be found exactly without the help of their own edges."""
    if not sentence.unaided:
        return 0
    starts = {edge: n for n, edges in enumerate(sentence.unaided) for edge in edges[:-1]}
    ends = {edge: n for n, edges in enumerate(sentence.unaided) for edge in edges[1:]}
    return sum(starts.get(span.start, -1) != ends.get(span.end) for span in sentence.spans)


def unaided_words(sentences: Iterable[Sentence]) -> list[Sequence[str]]:
    """The sentences as the tokeniser cut them, with no help from the gold edges."""
    found: list[Sequence[str]] = []
    for sentence in sentences:
        if not sentence.unaided:
            found.append(sentence.words)
        for edges in sentence.unaided or ():
            found.append(["".join(sentence.words[start:end]) for start, end in pairwise(edges)])
    return found


def unaided_text(sentences: Sequence[Sentence]) -> Text:
    follows = [s.follows or n > 0 for s in sentences for n in range(len(s.unaided or [()]))]
    return unaided_words(sentences), follows


def on_gold_words(
    sentences: Iterable[Sentence], predicted: Iterable[tuple[Span, ...]]
) -> list[tuple[Span, ...]]:
    """Spans over `unaided_words`, as spans over the sentences' own words.

    Two spans are then equal exactly if their characters and labels are.
    """
    each: Iterator[tuple[Span, ...]] = iter(predicted)
    return [
        tuple(
            Span(edges[start], edges[end], label)
            for edges in sentence.unaided
            for start, end, label in next(each)
        )
        if sentence.unaided
        else next(each)
        for sentence in sentences
    ]
