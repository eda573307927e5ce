"""What every reader hands its findings to. It maps the labels, and makes the documents."""

import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from secfedner._files import read_bytes
from secfedner.data import _limits, _text, _tokens
from secfedner.data._cutting import fit_sentences, unreachable
from secfedner.data._documents import Document, Sentence, Span, join_sentences
from secfedner.data._marks import Mark, entities_of, in_code_points
from secfedner.data._reading import Reading
from secfedner.data._schemes import spans_from_tags
from secfedner.data._tally import Tally
from secfedner.errors import InputError


def _without_spaces(label: str) -> str:
    return "_".join(label.split())


class Intake:
    def __init__(self, reading: Reading, tally: Tally) -> None:
        self.reading = reading
        self.tally = tally
        self._map = {_without_spaces(old): new for old, new in (reading.label_map or {}).items()}

    def text_of(self, path: Path) -> str:
        content = read_bytes(path)
        encoding = self.reading.encoding or _text.detect([content])
        if encoding == "windows-1252" and not self.reading.encoding:
            self.tally.add(_text.GUESSED, path)
        return _text.decode(content, path, encoding)

    def sentence(self, words: Sequence[str], tags: Sequence[str], place: str) -> Sentence:
        return self.spanned(words, spans_from_tags(tags), place)

    def spanned(self, words: Sequence[str], spans: Sequence[Span], place: str) -> Sentence:
        _limits.check_sentence(len(words), place)
        _limits.check_word(max(map(len, words)), place)
        mapped = (Span(s.start, s.end, self._label(s.label, place)) for s in spans)
        return Sentence(tuple(map(sys.intern, words)), tuple(s for s in mapped if s.label))

    def from_sentences(
        self, sentences: Sequence[Sentence], subject: str | None, is_delimited: bool, place: str
    ) -> Document:
        self._note_subject(subject, place)
        return replace(join_sentences(sentences, subject, is_delimited), _place=place)

    def from_text(
        self, text: str, marks: Sequence[Mark], subject: str | None, place: str
    ) -> Iterator[Document]:
        """The document, unless it is blank."""
        _limits.check_line(len(text), place)
        marks = in_code_points(text, marks, self.reading.offsets, self.tally)
        blank = Document(text=text, entities=(), subject=subject, _sentences=(), _place=place)
        document = self._cut(blank, self._mapped(marks), "fine")
        if document._sentences:
            self._note_subject(subject, place)
            yield document
        else:
            self.tally.add("Documents left out, since they have no text", place)

    def relabelled(self, document: Document) -> Document:
        """A document that was read earlier, with this reading's label map."""
        if not self._map:
            return document
        place = document._place
        if document._cut_by:
            return self._cut(document, self._mapped(_marks_of(document)), document._cut_by)
        sentences = [self.spanned(s.words, s.spans, place) for s in document._sentences]
        return self.from_sentences(sentences, document.subject, document._is_delimited, place)

    def recut(self, document: Document, tokeniser: _tokens.Tokeniser) -> Document:
        """The document for a model with this tokeniser. `conll` takes given words as they are."""
        if (document._cut_by or "conll") == tokeniser:
            return document
        return self._cut(document, _marks_of(document), tokeniser)

    def subject_id(self, value: object, place: str) -> str | None:
        """An id that was read loosely could split one person into many units of privacy."""
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if value is not None and type(value) not in (str, int):
            raise InputError(f"{place}: the subject is not one id. Give a text or a whole number.")
        return None if value is None else unicodedata.normalize("NFC", str(value)).strip() or None

    def _cut(
        self, document: Document, marks: Sequence[Mark], tokeniser: _tokens.Tokeniser
    ) -> Document:
        text, place = document.text, document._place
        entities = entities_of(text, marks, self.tally)
        has_given_words = document._sentences and not document._cut_by
        cut = _within_given(document, tokeniser) if has_given_words else None
        sentences = fit_sentences(text, entities, cut or _tokens.sentences(text, tokeniser), place)
        self.tally.add(
            f"Entities that the {tokeniser} tokeniser cannot match, since they end inside a word "
            "or span sentences (they are trained on, and count as missed in scores)",
            place,
            sum(map(unreachable, sentences)),
        )
        return replace(
            document, entities=tuple(entities), _sentences=tuple(sentences), _cut_by=tokeniser
        )

    def _mapped(self, marks: Sequence[Mark]) -> list[Mark]:
        mapped = (mark._replace(label=self._label(mark.label, mark.place)) for mark in marks)
        return [mark for mark in mapped if mark.label]

    def _label(self, given: str, place: str) -> str:
        """Empty for an entity that is to be left out."""
        label = self._map.get(_without_spaces(given), given).strip()
        if label == "O":
            self.tally.add("Entities left out, since their label is mapped to O", place)
            return ""
        if label != (joined := _without_spaces(label)):
            self.tally.add("Entities whose label has spaces, which became _", place)
        if not joined.isprintable() or not 0 < len(joined) <= _limits.LABEL_CHARACTERS:
            raise InputError(
                f"{place}: a label is empty, has control codes, or has over "
                f"{_limits.LABEL_CHARACTERS} characters. Rename it."
            )
        return sys.intern(joined)

    def _note_subject(self, subject: str | None, place: str) -> None:
        if self.reading.subject and subject is None:
            self.tally.add("Documents with nothing in the field that --subject names", place)


def _marks_of(document: Document) -> list[Mark]:
    return [Mark([(e.start, e.end)], e.label, None, document._place) for e in document.entities]


def _within_given(
    document: Document, tokeniser: _tokens.Tokeniser
) -> Iterator[list[_tokens.Offsets]]:
    start = 0
    for sentence in document._sentences:
        end = start + sum(map(len, sentence.words)) + len(sentence.words) - 1
        if words := list(_tokens.words_in(document.text, start, end, tokeniser)):
            yield words
        start = end + 1
