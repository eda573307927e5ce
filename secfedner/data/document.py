"""Documents, their sentences and their entities."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from numbers import Integral
from typing import NamedTuple

from secfedner._arguments import wrong_type
from secfedner.data.tokenise import Tokeniser

# The words of each sentence, and whether it `follows`.
Text = tuple[Sequence[Sequence[str]], Sequence[bool]]
_TAG = re.compile(r"O|[BIESLU]-\S+")
# The classes keep a notebook from taking the text between two dollar signs for a formula.
_HTML_TEXT = '<div class="tex2jax_ignore mathjax_ignore" style="white-space: pre-wrap">{}</div>'
_HTML_ENTITY = '<mark>{} <b style="font-size: 75%">{}</b></mark>'


class Span(NamedTuple):
    """An entity as a range of words, end-exclusive."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class Sentence:
    """Words, and the entities among them."""

    words: tuple[str, ...] = field(repr=False)
    spans: tuple[Span, ...]
    # Words are cut and sentences joined to fit the spans. If that changed anything, this has what
    # the tokeniser alone made: for each of its sentences, the indices in `words` of its edges.
    unaided: tuple[tuple[int, ...], ...] | None = None
    # Whether an encoder reads it on from the sentence before, which must then stay beside it.
    follows: bool = False
    # At a site, the number of its subject, or else of its document. See `with_owners`.
    owner: int = field(default=0, compare=False)
    drawn: tuple[int, ...] = field(default=(), compare=False)  # the places of its stand-ins
    # Only on the way from a reader to `join_sentences`, which hands them to the document.
    left_out: tuple[Span, ...] = field(default=(), compare=False, repr=False)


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


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Document:
    """A text and its entities. `subject` names whom it is about.

    `id` says which document it is: a row's id, or a file's name. It is no part of the content, so
    equality and training ignore it, and nothing that secfedner writes holds it.

    `secfedner.read` and `Tagger.pipe` give documents, and `run` and `Tagger.evaluate` take them.
    """

    text: str = field(repr=False)
    entities: tuple[Entity, ...] = field(default=(), repr=False)
    subject: str | None = field(default=None, repr=False)
    id: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise wrong_type("text", self.text, "a string")
        for name, value in (("subject", self.subject), ("id", self.id)):
            if not isinstance(value, str | Integral | None):
                raise wrong_type(name, value, "a string or None")
        if not isinstance(self.entities, Iterable):
            raise wrong_type("entities", self.entities, "a list of Entity")
        object.__setattr__(self, "entities", tuple(self.entities))
        for entity in self.entities:
            if not isinstance(entity, Entity):
                raise wrong_type("entities[...]", entity, "an Entity(start, end, label, text)")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Document):
            return NotImplemented
        return self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def _content(self) -> object:
        return self.text, self.entities, self.subject

    def __repr__(self) -> str:
        return "Document()"

    def _repr_html_(self) -> str:
        """For a notebook. Of entities that overlap, the later is marked where the earlier ends."""
        parts, done = [], 0
        for entity in sorted(self.entities, key=lambda entity: entity.start):
            start, end = max(entity.start, done), max(entity.end, done)
            marked = _HTML_ENTITY.format(
                html.escape(self.text[start:end]), html.escape(entity.label)
            )
            parts += [html.escape(self.text[done:start]), marked]
            done = end
        return _HTML_TEXT.format("".join(parts) + html.escape(self.text[done:]))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Tokenised(Document):
    """A document with its sentences, as the readers make it. None of these fields is public."""

    sentences: tuple[Sentence, ...]
    # False where a file marks no documents, so that this may be many of them, or part of one.
    is_delimited: bool = True
    # None if the file gave the words.
    cut_by: Tokeniser | None = None
    is_cut_by_line: bool = False  # the file gave the sentences, and only the words were cut anew
    # What was marked but is not trained on, as it is mapped to O or overlaps. It may be a name.
    left_out: tuple[Entity, ...] = ()
    is_viewed: bool = False  # whether it was cut for a model that takes the reading view
    place: str = "the documents given"
    lacks_named_subject: bool = False  # `--subject` was given, and found nothing for it
    # What the sentences were cut from. `dataclasses.replace` could leave them out of date.
    original: tuple[str, tuple[Entity, ...]] | None = None

    def __post_init__(self) -> None:
        Document.__post_init__(self)
        object.__setattr__(self, "original", self.original or (self.text, self.entities))

    @property
    def is_edited(self) -> bool:
        return self.original != (self.text, self.entities)


def join_sentences(
    sentences: Sequence[Sentence], subject: str | None = None, is_delimited: bool = True
) -> Tokenised:
    """The document for tokenised text: a space between words, and a line for each sentence."""
    entities: list[Entity] = []
    left_out: list[Entity] = []
    lines, offset = [], 0
    for sentence in sentences:
        entities += _placed(sentence.spans, sentence.words, offset)
        left_out += _placed(sentence.left_out, sentence.words, offset)
        lines.append(" ".join(sentence.words))
        offset += len(lines[-1]) + 1
    return Tokenised(
        text="\n".join(lines),
        entities=tuple(entities),
        subject=subject,
        sentences=tuple(replace(s, left_out=()) if s.left_out else s for s in sentences),
        left_out=tuple(left_out),
        is_delimited=is_delimited,
    )


def _placed(spans: Sequence[Span], words: Sequence[str], offset: int) -> Iterator[Entity]:
    before = list(accumulate(map(len, words), initial=0)) if spans else []
    for start, end, label in spans:
        first, surface = offset + before[start] + start, " ".join(words[start:end])
        yield Entity(first, first + len(surface), label, surface)


def bare_text(document: Document) -> str:
    """What two savings of one note have in common."""
    return "".join(filter(str.isalnum, document.text)).casefold()


def sentences_of(documents: Iterable[Tokenised]) -> list[Sentence]:
    return [sentence for document in documents for sentence in document.sentences]


def in_context(document: Tokenised) -> Tokenised:
    """Where a file marks no documents, a sentence's neighbours may have nothing to do with it."""
    if not document.is_delimited:
        return document
    every = enumerate(document.sentences)
    return replace(document, sentences=tuple(replace(s, follows=n > 0) for n, s in every))


def with_owners(documents: Iterable[Tokenised]) -> list[Tokenised]:
    """Number whom each sentence is about: its subject, else its document, else it alone.

    A copy of a text gets the original's number, so that it does not make its names common.
    """
    numbers: dict[object, int] = {}
    first_owners: dict[object, int] = {}

    def owned(sentence: Sentence, document: Tokenised) -> Sentence:
        whole = document.text if document.is_delimited else sentence.words
        key = ("subject", document.subject) if document.subject else ("text", whole)
        owner = numbers.setdefault(key, len(numbers))
        return replace(sentence, owner=first_owners.setdefault(whole, owner))

    return [replace(d, sentences=tuple(owned(s, d) for s in d.sentences)) for d in documents]


def passages_of(sentences: Sequence[Sentence]) -> list[tuple[Sentence, ...]]:
    firsts = [index for index, sentence in enumerate(sentences) if not sentence.follows]
    return [tuple(sentences[a:b]) for a, b in pairwise([*firsts, len(sentences)])]


def text_of(sentences: Sequence[Sentence]) -> Text:
    return [sentence.words for sentence in sentences], [sentence.follows for sentence in sentences]


def labels_of(sentences: Iterable[Sentence]) -> tuple[str, ...]:
    return tuple(sorted({span.label for sentence in sentences for span in sentence.spans}))


def is_tag(text: str) -> bool:
    return _TAG.fullmatch(text) is not None and text.isprintable()


def iob2(length: int, spans: Iterable[Span]) -> list[str]:
    tags = ["O"] * length
    for start, end, label in spans:
        tags[start:end] = [f"B-{label}"] + [f"I-{label}"] * (end - start - 1)
    return tags


def lookalike_warnings(labels: Iterable[str]) -> list[str]:
    """For labels that differ only in case, width or punctuation."""
    groups: dict[str, list[str]] = {}
    for label in sorted(labels):
        bare = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", label).casefold())
        groups.setdefault(bare or label, []).append(label)
    return [
        f"The labels {' and '.join(group)} are different types. To join them, add a label map."
        for group in groups.values()
        if len(group) > 1
    ]
