"""Documents, sentences and entities."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Span(NamedTuple):
    """An entity as a range of words, end-exclusive."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class Sentence:
    words: tuple[str, ...] = field(repr=False)
    spans: tuple[Span, ...]


@dataclass(frozen=True, slots=True)
class Entity:
    """A named entity. Offsets count code points in the document's text, and `end` is exclusive."""

    start: int
    end: int
    label: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    """An annotated text, as `secfedner.read` returns it. `subject` names whom it is about."""

    text: str = field(repr=False)
    entities: tuple[Entity, ...] = field(repr=False)
    subject: str | None = field(default=None, repr=False)
    _sentences: tuple[Sentence, ...] = field(repr=False)
    # False for a whole file that marks no documents, and so may hold any number of them.
    _is_delimited: bool = field(default=True, repr=False)


def join_sentences(
    sentences: Sequence[Sentence], subject: str | None = None, is_delimited: bool = True
) -> Document:
    """The document for tokenised text: a space between words, and a line for each sentence."""
    lines, entities, offset = [], [], 0
    for sentence in sentences:
        for start, end, label in sentence.spans:
            first = offset + sum(map(len, sentence.words[:start])) + start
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


def labels_of(sentences: Iterable[Sentence]) -> tuple[str, ...]:
    return tuple(sorted({span.label for sentence in sentences for span in sentence.spans}))
