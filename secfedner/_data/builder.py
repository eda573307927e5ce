"""What every reader hands its findings to. It maps the labels, and makes the documents."""

import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from secfedner._data.alignment import (
    Annotation,
    entities_of,
    fit_sentences,
    in_code_points,
    unreachable,
)
from secfedner._data.document import Document, Sentence, Span, join_sentences
from secfedner._data.options import ReadOptions, ReadWarnings
from secfedner._data.tags import spans_from_tags
from secfedner._data.text import (
    GUESSED,
    LABEL_CHARACTERS,
    check_line,
    check_sentence,
    check_word,
    decode_text,
    detect_encoding,
)
from secfedner._data.tokenise import Offsets, Tokeniser, split_sentences, words_in
from secfedner._files import read_bytes
from secfedner.errors import InputError


def _without_spaces(label: str) -> str:
    return "_".join(label.split())


class DocumentBuilder:
    def __init__(self, options: ReadOptions, notices: ReadWarnings) -> None:
        self.options = options
        self.notices = notices
        self._map = {_without_spaces(old): new for old, new in (options.label_map or {}).items()}

    def text_of(self, path: Path) -> str:
        content = read_bytes(path)
        encoding = self.options.encoding or detect_encoding([content])
        if encoding == "windows-1252" and not self.options.encoding:
            self.notices.add(GUESSED, path)
        return decode_text(content, path, encoding)

    def sentence(self, words: Sequence[str], tags: Sequence[str], place: str) -> Sentence:
        return self.spanned(words, spans_from_tags(tags), place)

    def spanned(self, words: Sequence[str], spans: Sequence[Span], place: str) -> Sentence:
        check_sentence(len(words), place)
        check_word(max(map(len, words)), place)
        mapped = (Span(s.start, s.end, self._label(s.label, place)) for s in spans)
        return Sentence(tuple(map(sys.intern, words)), tuple(s for s in mapped if s.label))

    def from_sentences(
        self, sentences: Sequence[Sentence], subject: str | None, is_delimited: bool, place: str
    ) -> Document:
        self._note_subject(subject, place)
        return replace(join_sentences(sentences, subject, is_delimited), _place=place)

    def from_text(
        self, text: str, annotations: Sequence[Annotation], subject: str | None, place: str
    ) -> Iterator[Document]:
        """The document, unless it is blank."""
        check_line(len(text), place)
        annotations = in_code_points(text, annotations, self.options.offsets, self.notices)
        blank = Document(text=text, entities=(), subject=subject, _sentences=(), _place=place)
        document = self._cut(blank, self._mapped(annotations), "fine")
        if document._sentences:
            self._note_subject(subject, place)
            yield document
        else:
            self.notices.add("Documents left out, since they have no text", place)

    def relabelled(self, document: Document) -> Document:
        """A document that was read earlier, with this reading's label map."""
        if not self._map:
            return document
        place = document._place
        if document._cut_by:
            return self._cut(document, self._mapped(_annotations_of(document)), document._cut_by)
        sentences = [self.spanned(s.words, s.spans, place) for s in document._sentences]
        return self.from_sentences(sentences, document.subject, document._is_delimited, place)

    def retokenise(self, document: Document, tokeniser: Tokeniser) -> Document:
        """The document for a model with this tokeniser. `conll` takes given words as they are."""
        if (document._cut_by or "conll") == tokeniser:
            return document
        return self._cut(document, _annotations_of(document), tokeniser)

    def subject_id(self, value: object, place: str) -> str | None:
        """An id that was read loosely could split one person into many units of privacy."""
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if value is not None and type(value) not in (str, int):
            raise InputError(f"{place}: the subject is not one id. Give a text or a whole number.")
        return None if value is None else unicodedata.normalize("NFC", str(value)).strip() or None

    def _cut(
        self, document: Document, annotations: Sequence[Annotation], tokeniser: Tokeniser
    ) -> Document:
        text, place = document.text, document._place
        entities = entities_of(text, annotations, self.notices)
        has_given_words = document._sentences and not document._cut_by
        cut = _within_given(document, tokeniser) if has_given_words else None
        sentences = fit_sentences(text, entities, cut or split_sentences(text, tokeniser), place)
        self.notices.add(
            f"Entities that the {tokeniser} tokeniser cannot match, since they end inside a word "
            "or span sentences (they are trained on, and count as missed in scores)",
            place,
            sum(map(unreachable, sentences)),
        )
        return replace(
            document, entities=tuple(entities), _sentences=tuple(sentences), _cut_by=tokeniser
        )

    def _mapped(self, annotations: Sequence[Annotation]) -> list[Annotation]:
        mapped = (
            annotation._replace(label=self._label(annotation.label, annotation.place))
            for annotation in annotations
        )
        return [annotation for annotation in mapped if annotation.label]

    def _label(self, given: str, place: str) -> str:
        """Empty for an entity that is to be left out."""
        label = self._map.get(_without_spaces(given), given).strip()
        if label == "O":
            self.notices.add("Entities left out, since their label is mapped to O", place)
            return ""
        if label != (joined := _without_spaces(label)):
            self.notices.add("Entities whose label has spaces, which became _", place)
        if not joined.isprintable() or not 0 < len(joined) <= LABEL_CHARACTERS:
            raise InputError(
                f"{place}: a label is empty, has control codes, or has over "
                f"{LABEL_CHARACTERS} characters. Rename it."
            )
        return sys.intern(joined)

    def _note_subject(self, subject: str | None, place: str) -> None:
        if self.options.subject and subject is None:
            self.notices.add("Documents with nothing in the field that --subject names", place)


def _annotations_of(document: Document) -> list[Annotation]:
    return [
        Annotation([(e.start, e.end)], e.label, None, document._place) for e in document.entities
    ]


def _within_given(document: Document, tokeniser: Tokeniser) -> Iterator[list[Offsets]]:
    start = 0
    for sentence in document._sentences:
        end = start + sum(map(len, sentence.words)) + len(sentence.words) - 1
        if words := list(words_in(document.text, start, end, tokeniser)):
            yield words
        start = end + 1
