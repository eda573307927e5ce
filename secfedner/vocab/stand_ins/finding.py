"""Find the protected words of some documents: in annotated spans, in their repeats, by pattern."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import regex

from secfedner.data.common_words import folded
from secfedner.data.document import Entity, Tokenised
from secfedner.data.tokenise import STOP_OR_BREAK, Offsets
from secfedner.vocab.patterns import PatternRecognisers
from secfedner.vocab.stand_ins.blanks import form_of, has_blank
from secfedner.vocab.stand_ins.rules import Rules

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[\p{{L}}--[{_UNSPACED}]]"
# What may stand between two letters of one word: an invisible character, a hyphen at the end of a
# line, and where the tokeniser does not cut there, any hyphen or an apostrophe.
_INVISIBLE = r"\p{Cf}++"
_WRAP = r"[-\u2010\u2011\u00ad]\r?\n[ \t]*+(?=\p{Ll})"
_JOINER = r"-|['\u2019](?=\p{L}{2})"
_ADDRESS = r"(?P<address>\w[\w.%+-]{0,99}+@\w[\w.-]*\w)"
_HUMP = regex.compile(r"\p{Lu}?[\p{Ll}\p{M}]++|\p{Lu}[\p{Lu}\p{M}]*(?!\p{Ll})")
_FREE = re.compile(b"\0+")
# The kind for each pattern. Dates are left to the annotation, since many are doses or scores.
_NETS = {"email": "email", "url": "url", "phone": "phone"}
_NETS |= dict.fromkeys(("ip", "iban", "card", "id", "number"), "id")
# A shorter number, elsewhere in a note, is more likely a dose than the same identifier.
_FEWEST_DIGITS = 5
_PEOPLE = ("person", "relative")
_NOT_NAMES = ("date", "age")


class _Edge:
    """Where a sentence may end, sought in either direction."""

    def __init__(self, marks: str) -> None:
        self.before, self.after = regex.compile(marks, regex.REVERSE), regex.compile(marks)


_BREAK, _STOP_OR_BREAK = _Edge("\n"), _Edge(STOP_OR_BREAK.pattern)


class Piece(NamedTuple):
    """A protected word, or run of digits, and its place in the text."""

    start: int
    end: int
    text: str
    sort: str  # word, digits, unspaced (one character), or address (for e-mail, as one word)


class Mention(NamedTuple):
    """The protected pieces of one span, one repeat or one match."""

    kind: str
    pieces: list[Piece]


@cache
def _pieces(*joiners: str, has_addresses: bool = False) -> regex.Pattern[str]:
    letters = rf"{_LETTER}[{_LETTER}\p{{M}}]*+"
    word = rf"(?P<word>{letters}(?:(?:{'|'.join((_INVISIBLE, *joiners))}){letters})*+)"
    others = rf"(?P<digits>\p{{N}}++)|(?P<unspaced>[{_UNSPACED}]\p{{M}}*+)"
    choices = [_ADDRESS, word, others] if has_addresses else [word, others]
    return regex.compile("|".join(choices), regex.VERSION1)


class _Span(NamedTuple):
    """A protected entity, with its kind and its pieces."""

    entity: Entity
    kind: str
    pieces: list[Piece]


class _Search:
    """One document, and the mentions that have been found in it. No two share a character."""

    def __init__(self, document: Tokenised, rules: Rules) -> None:
        self.text, self.mentions = document.text, list[Mention]()
        self.is_raw = bool(document.cut_by) and not document.is_cut_by_line
        self._rules, self._taken = rules, bytearray(len(document.text))
        self._marked = (*document.entities, *document.left_out)
        self._edges = sorted(
            {edge for entity in self._marked for edge in (entity.start, entity.end)}
        )
        wraps = (_WRAP,) if self.is_raw else ()
        self.plain = self._in_spans = _pieces(*wraps)
        if document.cut_by != "fine":
            self._in_spans = _pieces(*wraps, _JOINER, has_addresses=True)

    def free_pieces(self, pattern: regex.Pattern[str], start: int, end: int) -> Iterator[Piece]:
        for free in _FREE.finditer(self._taken, start, end):
            first, after = free.span()
            inner = self._edges[bisect_right(self._edges, first) : bisect_left(self._edges, after)]
            for stretch in pairwise([first, *inner, after]):
                for match in pattern.finditer(self.text, *stretch):
                    yield Piece(*match.span(), match[0], str(match.lastgroup))

    def sentence_around(self, entity: Entity) -> Offsets:
        """In raw text, as much as is surely in the entity's sentence."""
        edge = _STOP_OR_BREAK if self.is_raw else _BREAK
        before = edge.before.search(self.text, 0, entity.start)
        after = edge.after.search(self.text, entity.end)
        return before.end() if before else 0, after.start() if after else len(self.text)

    def protect_spans(self) -> list[_Span]:
        kinds = [(entity, self._rules.kind_of(entity)) for entity in self._marked]
        return [_Span(e, kind, self.protect(e.start, e.end, kind)) for e, kind in kinds if kind]

    def protect(self, start: int, end: int, kind: str) -> list[Piece]:
        """Take what is still free of this stretch, and return its protected pieces."""
        found = self.free_pieces(self._in_spans, start, end)
        pieces = [piece for piece in found if not self._rules.is_generic(piece.text, kind)]
        self._taken[start:end] = b"\1" * (end - start)
        if pieces:
            self.mentions.append(Mention(kind, pieces))
        return pieces


class _Sought:
    """What was annotated in some documents, and so is protected wherever else it stands in them."""

    def __init__(self, spans: Iterable[_Span], rules: Rules) -> None:
        self._rules = rules
        self._words: dict[str, str] = {}  # the kind of each, by its folded form
        self._capitalised: dict[str, str] = {}  # common words, which are names only with a capital
        # Whole spans by their first piece, each with its kind and the place of that piece.
        self._phrases = defaultdict[str, dict[str, tuple[str, int]]](dict)
        for span in spans:
            self._add(*span)

    def _add(self, entity: Entity, kind: str, pieces: Sequence[Piece]) -> None:
        plain = _pieces(_WRAP)
        parts = [match[0] for piece in pieces for match in plain.finditer(piece.text)]
        for part in parts:
            self._add_word(part, kind)
        is_unspaced = len(pieces) > 1 and pieces[0].sort == "unspaced"
        is_long = len(parts) > 1 and sum(map(len, parts)) >= _FEWEST_DIGITS
        has_digits = any(part.isnumeric() for part in parts)
        first = plain.search(entity.text)
        if first and (is_unspaced or (is_long and has_digits)):
            self._phrases[first[0]].setdefault(entity.text, (kind, first.start()))

    def _add_word(self, word: str, kind: str) -> None:
        if word.isnumeric():
            if len(word) >= _FEWEST_DIGITS:
                self._words.setdefault(folded(word), kind)
        elif len(form_of(word)) == 1 or kind in _NOT_NAMES:
            return
        elif kind in _PEOPLE:
            is_plainly_a_name = form_of(word) == "xx" and kind == "person"
            if is_plainly_a_name or not self._rules.is_common(word):
                self._words[folded(word)] = kind
            elif word[0].isupper():
                self._capitalised[folded(word)] = kind
        elif not self._rules.is_common(word):
            self._words.setdefault(folded(word), kind)

    def protect_in(self, search: _Search, first: int, after: int) -> None:
        if not (self._words or self._capitalised or self._phrases):
            return
        text = search.text
        for piece in list(search.free_pieces(search.plain, first, after)):
            for phrase, (kind, offset) in self._phrases.get(piece.text, {}).items():
                start = piece.start - offset
                end = start + len(phrase)
                runs_on = text[end : end + 1].isdigit() and phrase[-1].isdigit()
                if start >= first and text.startswith(phrase, start, after) and not runs_on:
                    search.protect(start, end, kind)
            for start, word in self._readings(piece):
                found = self._kind_of(word)
                if found:
                    search.protect(start, start + len(word), found)

    def _kind_of(self, word: str) -> str | None:
        if word[0].isupper() and folded(word) in self._capitalised:
            return self._capitalised[folded(word)]
        return self._words.get(folded(word))

    def _readings(self, piece: Piece) -> Iterator[tuple[int, str]]:
        """The word, and its humps if it is written like DrSmith."""
        yield piece.start, piece.text
        if piece.sort == "word" and not (piece.text[1:].islower() or piece.text.isupper()):
            for hump in _HUMP.finditer(piece.text):
                yield piece.start + hump.start(), hump[0]


def annotated_mentions(
    documents: Sequence[Tokenised], rules: Rules, unit: str | None
) -> list[list[Mention]]:
    """For each document, its protected spans and their repeats.

    Repeats are sought in all of a subject's documents. Under differential privacy they are sought
    only within the `unit`, so that one unit's text never changes another's.
    """
    searches = [_Search(document, rules) for document in documents]
    spans = [search.protect_spans() for search in searches]
    if unit == "sentence":
        for search, own in zip(searches, spans, strict=True):
            for span in own:
                _Sought([span], rules).protect_in(search, *search.sentence_around(span.entity))
        return [search.mentions for search in searches]
    scopes = defaultdict[str | int, list[int]](list)
    for index, document in enumerate(documents):
        subject = None if unit == "document" else document.subject
        scopes[subject or index].append(index)
    for scope in scopes.values():
        sought = _Sought([span for index in scope for span in spans[index]], rules)
        for index in scope:
            sought.protect_in(searches[index], 0, len(documents[index].text))
    return [search.mentions for search in searches]


def pattern_mentions(document: Tokenised, rules: Rules) -> list[Mention]:
    """The addresses, telephone numbers and ids that nobody annotated, in a text with blanks."""
    search, offset = _Search(document, rules), 0
    # A sentence that a file gave is read by itself, since it may be a unit of privacy.
    for text in [document.text] if search.is_raw else document.text.split("\n"):
        for net, (start, end) in _recognisers(rules.locale).find(text):
            if net in _NETS:
                search.protect(offset + start, offset + end, _NETS[net])
        offset += len(text) + 1
    left = [Mention(kind, list(_without_blanks(pieces))) for kind, pieces in search.mentions]
    return [mention for mention in left if mention.pieces]


def _without_blanks(pieces: Iterable[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        if not all(map(has_blank, filter(str.isalnum, piece.text))):
            yield piece


@cache
def _recognisers(locale: str) -> PatternRecognisers:
    return PatternRecognisers((locale.partition("_")[2],), (locale,))
