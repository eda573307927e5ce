"""What every reader hands its findings to. It maps the labels, and makes the documents."""

import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from secfedner._arguments import WrongTypeError, wrong_type
from secfedner._files import read_bytes
from secfedner.data.alignment import Annotation, entities_of, fit_sentences, unreachable
from secfedner.data.choices import Annotators, Layers
from secfedner.data.document import Document, Entity, Sentence, Span, Tokenised, join_sentences
from secfedner.data.offsets import OffsetCheck
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.subject_reader import SubjectReader
from secfedner.data.tags import STACKED, bare_tags, spans_from_stacked_tags, spans_from_tags
from secfedner.data.text import (
    LABEL_CHARACTERS,
    check_line,
    check_sentence,
    check_size,
    check_word,
    decode_text,
)
from secfedner.data.tokenise import Offsets, Tokeniser, split_sentences, words_in
from secfedner.data.view import in_view
from secfedner.errors import InputError


class Provenance(NamedTuple):
    """Where a document was read, whom it is about, and the id that its file gives it."""

    place: str
    subject: str | None = None
    id: str | None = None


def _without_spaces(label: str) -> str:
    return "_".join(label.split())


def bytes_of(path: Path) -> bytes:
    if path.is_file():
        check_size(path.stat().st_size, path)
    return read_bytes(path)


@contextmanager
def through_a_library(path: Path, what: str) -> Iterator[None]:
    """A library's own errors and warnings may quote the text, and are of any class."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # cassis only warns of an offset that it cannot convert.
            warnings.filterwarnings("error", "Not mapping")
            yield
    except (InputError, MemoryError):
        raise
    except Exception:
        raise InputError(f"{path}: this is not {what}, or is damaged. Export it again.") from None


class DocumentBuilder:
    """One serves one path. `conclude` makes the refusals that need all of its files."""

    def __init__(
        self, options: ReadOptions, notices: ReadWarnings, subjects: SubjectReader | None = None
    ) -> None:
        self.options, self.subjects = options, subjects or SubjectReader(options)
        self.notices, self.count = notices, notices.add
        self.layers = Layers(options.layer, notices)
        self.annotators = Annotators(options.annotator, notices)
        self.offsets = OffsetCheck(options.offsets, notices)
        self._map = {_without_spaces(old): new for old, new in (options.label_map or {}).items()}

    def conclude(self, path: Path) -> None:
        self.offsets.conclude()
        self.layers.conclude(path)
        self.annotators.conclude(path)

    def text_of(self, path: Path) -> str:
        return decode_text(bytes_of(path), path, self.options.encoding)

    def bare_tags(self, cells: Iterable[str]) -> dict[str, str]:
        return bare_tags(cells, (*self._map, *(self.options.tag_names or ())))

    def sentence(self, words: Sequence[str], tags: Sequence[str], place: str) -> Sentence:
        if not STACKED.search(" ".join(tags)):
            return self.spanned(words, spans_from_tags(tags), place)
        stacked = self.spanned(words, spans_from_stacked_tags(tags), place)
        # The rule for overlaps counts characters, so each word stands in as one.
        kept = entities_of("x" * len(words), _as_annotations(stacked.spans, place), self.notices)
        spans = tuple(Span(e.start, e.end, e.label) for e in kept)
        overlapping = (span for span in stacked.spans if span not in spans)
        return replace(stacked, spans=spans, left_out=(*stacked.left_out, *overlapping))

    def spanned(self, words: Sequence[str], spans: Sequence[Span], place: str) -> Sentence:
        check_sentence(len(words), place)
        check_word(max(map(len, words)), place)
        labelled = [(span, self._label(span.label, place)) for span in spans]
        return Sentence(
            tuple(map(sys.intern, words)),
            tuple(Span(span.start, span.end, label) for span, label in labelled if label),
            left_out=tuple(span for span, label in labelled if not label),
        )

    def from_sentences(
        self, sentences: Sequence[Sentence], provenance: Provenance, is_delimited: bool
    ) -> Tokenised:
        joined = join_sentences(sentences, provenance.subject, is_delimited)
        return self._noting_subject(replace(joined, place=provenance.place, id=provenance.id))

    def from_text(
        self, text: str, annotations: Sequence[Annotation], provenance: Provenance
    ) -> Iterator[Tokenised]:
        """The document, unless it is blank."""
        checked = self.offsets.fitted(text, annotations)
        return iter(()) if checked is None else self.from_code_points(text, checked, provenance)

    def from_document(self, document: Document, place: str) -> Iterator[Tokenised]:
        """One that a program gave, with these options' label map, unless it is blank."""
        text, given = document.text, document.subject
        subject = self.subjects.normalised(None if given is None else str(given), place)
        if isinstance(document, Tokenised) and not document.is_edited:
            yield self._relabelled(replace(document, subject=subject))
            return
        annotations = [_annotation_of(entity, text, place) for entity in document.entities]
        is_delimited = not isinstance(document, Tokenised) or document.is_delimited
        left_out = _found_again(document.left_out, text) if isinstance(document, Tokenised) else ()
        for made in self.from_code_points(
            text, annotations, Provenance(place, subject, document.id)
        ):
            yield replace(made, is_delimited=is_delimited, left_out=(*made.left_out, *left_out))

    def retokenise(self, document: Tokenised, tokeniser: Tokeniser, is_viewed: bool) -> Tokenised:
        """The document for a model with this tokeniser. `conll` takes given words as they are."""
        is_as_cut = not document.cut_by or document.is_viewed == is_viewed
        if is_as_cut and (document.cut_by or "conll") == tokeniser:
            return document
        annotations = _as_annotations(document.entities, document.place)
        return self._cut(replace(document, is_viewed=is_viewed), annotations, tokeniser)

    def merged(self, copies: Sequence[Tokenised]) -> Tokenised:
        """One document with what any of the copies marks. Overlaps are settled as usual."""
        first, marked = copies[0], dict.fromkeys(e for copy in copies for e in copy.entities)
        self.count("Copies of a text, which were merged into one", copies[1].place, len(copies) - 1)
        what = "Merged texts whose copies mark different entities, of which all were taken"
        self.count(what, first.place, len({copy.entities for copy in copies} - {()}) > 1)
        first = replace(first, left_out=tuple(e for copy in copies for e in copy.left_out))
        if len(marked) == len(first.entities):
            return first
        return self._cut(first, _as_annotations(marked, first.place), "fine")

    def from_code_points(
        self, text: str, annotations: Sequence[Annotation], provenance: Provenance
    ) -> Iterator[Tokenised]:
        place, subject, id = provenance
        check_line(len(text), place)
        blank = Tokenised(text=text, subject=subject, id=id, sentences=(), place=place)
        document = self._cut(blank, self._mapped(annotations), "fine")
        if document.sentences:
            yield self._noting_subject(document)
        else:
            self.count("Documents left out, since they have no text", place)

    def _relabelled(self, document: Tokenised) -> Tokenised:
        if not self._map:
            return document
        place = document.place
        if document.cut_by:
            annotations = self._mapped(_as_annotations(document.entities, place))
            return self._cut(document, annotations, document.cut_by)
        sentences = [self.spanned(s.words, s.spans, place) for s in document.sentences]
        provenance = Provenance(place, document.subject, document.id)
        made = self.from_sentences(sentences, provenance, document.is_delimited)
        return replace(made, left_out=(*document.left_out, *made.left_out))

    def _cut(
        self, document: Tokenised, annotations: Sequence[Annotation], tokeniser: Tokeniser
    ) -> Tokenised:
        text, place = document.text, document.place
        kept = [each for each in annotations if not each.is_ignored]
        entities = entities_of(text, kept, self.notices)
        has_given_words = document.sentences and not document.cut_by
        cut = _within_given(document, tokeniser) if has_given_words else None
        is_in_view = document.is_viewed and not has_given_words
        read, places = in_view(text, entities) if is_in_view else (text, entities)
        sentences = fit_sentences(read, places, cut or split_sentences(read, tokeniser), place)
        self.count(
            f"Entities that the {tokeniser} tokeniser cannot match, since they end inside a word "
            "or span sentences (they are trained on, and count as missed in scores)",
            place,
            sum(map(unreachable, sentences)),
        )
        return replace(
            document,
            entities=tuple(entities),
            sentences=tuple(sentences),
            left_out=(*document.left_out, *_left_out(text, annotations, entities)),
            cut_by=tokeniser,
            is_cut_by_line=bool(has_given_words),
            original=None,
        )

    def _mapped(self, annotations: Sequence[Annotation]) -> list[Annotation]:
        labels = ["" if a.is_ignored else self._label(a.label, a.place) for a in annotations]
        return [
            each._replace(label=label or _without_spaces(each.label), is_ignored=not label)
            for each, label in zip(annotations, labels, strict=True)
        ]

    def _label(self, given: str, place: str) -> str:
        """Empty for an entity that is to be left out."""
        label = self._map.get(_without_spaces(given), given).strip()
        if label == "O":
            self.count("Entities left out, since their label is mapped to O", place)
            return ""
        joined = _without_spaces(label)
        if label != joined:
            self.count("Entities whose label has spaces, which became _", place)
        if not joined.isprintable() or not 0 < len(joined) <= LABEL_CHARACTERS:
            raise InputError(
                f"{place}: a label is empty, has control codes, or has over "
                f"{LABEL_CHARACTERS} characters. Rename it."
            )
        return sys.intern(joined)

    def _noting_subject(self, document: Tokenised) -> Tokenised:
        if document.subject or not self.subjects.is_expected:
            return document
        self.count("Documents with nothing in the field that --subject names", document.place)
        return replace(document, lacks_named_subject=True)


def _annotation_of(entity: Entity, text: str, place: str) -> Annotation:
    start, end = entity.start, entity.end
    if not (isinstance(start, Integral) and isinstance(end, Integral)):
        raise WrongTypeError(f"{place}: an entity's `start` and `end` must be whole numbers.")
    if not isinstance(entity.label, str):
        raise wrong_type("label", entity.label, "a string")
    if not 0 <= start <= end <= len(text) or text[start:end] != entity.text:
        raise InputError(
            f"{place}: an entity's `text` is not text[start:end]. Offsets count code points in "
            "the document's text, and `end` is exclusive."
        )
    return Annotation([(int(start), int(end))], entity.label, None, place)


def _as_annotations(marked: Iterable[Entity | Span], place: str) -> list[Annotation]:
    return [Annotation([(each.start, each.end)], each.label, None, place) for each in marked]


def _within_given(document: Tokenised, tokeniser: Tokeniser) -> Iterator[list[Offsets]]:
    start = 0
    for sentence in document.sentences:
        end = start + sum(map(len, sentence.words)) + len(sentence.words) - 1
        if words := list(words_in(document.text, start, end, tokeniser)):
            yield words
        start = end + 1


def _left_out(
    text: str, annotations: Sequence[Annotation], entities: Sequence[Entity]
) -> Iterator[Entity]:
    """What was marked and is no entity, since it is mapped to O or overlaps another."""
    kept = {(entity.start, entity.end, entity.label) for entity in entities}
    for annotation in annotations:
        for start, end in annotation.ranges:
            if annotation.is_ignored or (start, end, annotation.label) not in kept:
                yield Entity(start, end, annotation.label, text[start:end])


def _found_again(entities: Sequence[Entity], text: str) -> list[Entity]:
    """In a text that a program has edited since it was read."""
    return [
        Entity(*match.span(), label, match[0])
        for label, old in dict.fromkeys((each.label, each.text.strip()) for each in entities)
        for match in re.finditer(rf"(?<!\w){re.escape(old)}(?!\w)", text)
    ]
