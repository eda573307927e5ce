"""Align annotations with the text, and then with its words.

A tool's offsets become entities, and the entities become spans of words to train on. For scoring,
the words are joined again into what `tag` would see.
"""

import re
import sys
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from secfedner.data.document import Entity, Sentence, Span, Text
from secfedner.data.options import ReadWarnings
from secfedner.data.text import check_sentence, check_word
from secfedner.data.tokenise import Offsets

_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Cf}]")
_LAST_VISIBLE = regex.compile(_VISIBLE.pattern, regex.REVERSE)
# Tools rewrite the white space in the text that they quote, and some escape it.
_BLANKS = re.compile(r"\s+|\\[nrt]|\ufeff")


class Annotation(NamedTuple):
    """An annotation as its file has it. Several ranges make a discontinuous one."""

    ranges: Sequence[tuple[int, int]]
    label: str
    surface: str | None
    place: str
    is_ignored: bool = False  # its label is mapped to O, or it is another annotator's


def misfit(text: str, annotations: Sequence[Annotation]) -> Annotation | None:
    """The first mark that lies outside the text, or quotes other text than it points at."""
    for each in annotations:
        if not all(0 <= start <= end <= len(text) for start, end in each.ranges):
            return each
        if each.surface is not None:
            found = " ".join(text[start:end] for start, end in each.ranges)
            if found != each.surface and _bare(found) != _bare(each.surface):
                return each
    return None


def _bare(text: str) -> str:
    return unicodedata.normalize("NFC", _BLANKS.sub("", text))


def entities_of(
    text: str, annotations: Sequence[Annotation], notices: ReadWarnings
) -> list[Entity]:
    """Trimmed, and in order. Of two that overlap the longer stays, or else the earlier."""
    candidates = [(entity, m.place) for m in annotations for entity in _trimmed(text, m, notices)]
    candidates.sort(key=lambda placed: (-len(placed[0].text), placed[0].start))
    taken, kept = bytearray(len(text) if candidates else 0), set[Entity]()
    for entity, place in candidates:
        if entity in kept:
            notices.add("Entities that were marked twice, and count once", place)
        elif taken.find(1, entity.start, entity.end) >= 0:
            notices.add("Entities left out, since they overlap a longer or an earlier one", place)
        else:
            taken[entity.start : entity.end] = b"\1" * len(entity.text)
            kept.add(entity)
    return sorted(kept, key=lambda entity: entity.start)


def _trimmed(text: str, given: Annotation, notices: ReadWarnings) -> list[Entity]:
    parts: list[tuple[int, int]] = []
    for start, end in sorted(given.ranges):
        # brat breaks an entity at each line end.
        if parts and not _VISIBLE.search(text, parts[-1][1], max(start, parts[-1][1])):
            parts[-1] = parts[-1][0], max(end, parts[-1][1])
        else:
            parts.append((start, end))
    if len(parts) > 1:
        notices.add("Discontinuous entities, of which each part became an entity", given.place)
    elif len(given.ranges) > 1:
        notices.add("Entities whose parts were joined across white space", given.place)
    found = []
    for start, end in parts:
        first, last = _VISIBLE.search(text, start, end), _LAST_VISIBLE.search(text, start, end)
        if not first or not last:
            notices.add("Entities left out, since they hold only white space", given.place)
            continue
        entity = Entity(first.start(), last.end(), given.label, text[first.start() : last.end()])
        if len(entity.text) < end - start:
            notices.add("Entities with white space at an edge, which was trimmed", given.place)
        found.append(entity)
    return found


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
