"""Documents, sentences and entities."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from secfedner._data.tokenise import Tokeniser

# The words of each sentence, and whether it `follows`.
Text = tuple[Sequence[Sequence[str]], Sequence[bool]]


class Span(NamedTuple):
    """An entity as a range of words, end-exclusive."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class Sentence:
    words: tuple[str, ...] = field(repr=False)
    spans: tuple[Span, ...]
    # Words are cut and sentences joined to fit the spans. If that changed anything, this has what
    # the tokeniser alone made: for each of its sentences, the indices in `words` of its edges.
    unaided: tuple[tuple[int, ...], ...] | None = None
    # Whether an encoder reads it on from the sentence before, which must then stay beside it.
    follows: bool = False


@dataclass(frozen=True, slots=True)
class Entity:
    """A named entity. Offsets count code points in the document's text, and `end` is exclusive.

    `confidence` is a tagger's probability of exactly this span and label.
    """

    start: int
    end: int
    label: str
    text: str
    confidence: float | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    """An annotated text, as `secfedner.read` returns it. `subject` names whom it is about."""

    text: str = field(repr=False)
    entities: tuple[Entity, ...] = field(repr=False)
    subject: str | None = field(default=None, repr=False)
    _sentences: tuple[Sentence, ...] = field(repr=False)
    # False where a file marks no documents, so that this may be many of them, or part of one.
    _is_delimited: bool = field(default=True, repr=False)
    # None if the file gave the words.
    _cut_by: Tokeniser | None = field(default=None, repr=False)
    _place: str = field(default="the documents given", repr=False, compare=False)


def join_sentences(
    sentences: Sequence[Sentence], subject: str | None = None, is_delimited: bool = True
) -> Document:
    """The document for tokenised text: a space between words, and a line for each sentence."""
    lines, entities, offset = [], [], 0
    for sentence in sentences:
        before = list(accumulate(map(len, sentence.words), initial=0)) if sentence.spans else []
        for start, end, label in sentence.spans:
            first = offset + before[start] + start
            surface = " ".join(sentence.words[start:end])
            entities.append(Entity(first, first + len(surface), label, surface))
        lines.append(" ".join(sentence.words))
        offset += len(lines[-1]) + 1
    return Document(
        text="\n".join(lines),
        entities=tuple(entities),
        subject=subject,
        _sentences=tuple(sentences),
        _is_delimited=is_delimited,
    )


def sentences_of(documents: Iterable[Document]) -> list[Sentence]:
    return [sentence for document in documents for sentence in document._sentences]


def in_context(document: Document) -> Document:
    """Where a file marks no documents, a sentence's neighbours may have nothing to do with it."""
    if not document._is_delimited:
        return document
    every = enumerate(document._sentences)
    return replace(document, _sentences=tuple(replace(s, follows=n > 0) for n, s in every))


def passages_of(sentences: Sequence[Sentence]) -> list[tuple[Sentence, ...]]:
    firsts = [index for index, sentence in enumerate(sentences) if not sentence.follows]
    return [tuple(sentences[a:b]) for a, b in pairwise([*firsts, len(sentences)])]


def text_of(sentences: Sequence[Sentence]) -> Text:
    return [sentence.words for sentence in sentences], [sentence.follows for sentence in sentences]


def labels_of(sentences: Iterable[Sentence]) -> tuple[str, ...]:
    return tuple(sorted({span.label for sentence in sentences for span in sentence.spans}))
