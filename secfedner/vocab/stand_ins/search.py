"""A search through one document for protected words, which it takes one stretch at a time."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import regex

from secfedner.data.document import Entity, Tokenised
from secfedner.data.tokenise import STOP_OR_BREAK, Offsets
from secfedner.vocab.stand_ins.rules import Rules

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[\p{{L}}--[{UNSPACED}]]"
# What may stand between two letters of one word: an invisible character, a hyphen at a line's end
# that the reading view takes out, and where the tokeniser does not cut, any hyphen or apostrophe.
_INVISIBLE = r"[\p{Cf}\p{Default_Ignorable_Code_Point}]++"
_LINE_END = r"[-\u2010\u2011\u00ad][ \t]*+(?:\r\n|[\n\r\v\f\x85\u2028\u2029])[ \t>]*+"
WRAP = rf"(?<!\p{{Ll}}){_LINE_END}|{_LINE_END}(?!\p{{Lu}})"
_JOINER = r"-|['\u2019](?=\p{L}{2})"
_ADDRESS = r"(?P<address>\w[\w.%+-]{0,99}+@\w[\w.-]*\w)"
_FREE = re.compile(b"\0+")


class Piece(NamedTuple):
    """A word, or a run of digits, and its place in the text."""

    start: int
    end: int
    text: str
    sort: str  # word, digits, unspaced (one character), or address (for e-mail, as one word)


class Mention(NamedTuple):
    """The protected pieces of one span, one repeat or one match."""

    kind: str
    pieces: list[Piece]


@cache
def piece_pattern(*joiners: str, has_addresses: bool = False) -> regex.Pattern[str]:
    letters = rf"{_LETTER}[{_LETTER}\p{{M}}]*+"
    word = rf"(?P<word>{letters}(?:(?:{'|'.join((*joiners, _INVISIBLE))}){letters})*+)"
    others = rf"(?P<digits>\p{{N}}++)|(?P<unspaced>[{UNSPACED}]\p{{M}}*+)"
    choices = [_ADDRESS, word, others] if has_addresses else [word, others]
    return regex.compile("|".join(choices), regex.VERSION1)


class Search:
    """One document, and the mentions that have been found in it. No two share a character."""

    def __init__(self, document: Tokenised, rules: Rules) -> None:
        self.text, self.mentions = document.text, list[Mention]()
        self.is_raw = bool(document.cut_by) and not document.is_cut_by_line
        self._rules, self._taken = rules, bytearray(len(document.text))
        self._marked = (*document.left_out, *document.entities)
        self._staying: list[Entity] = []
        self._edges = sorted({edge for each in self._marked for edge in (each.start, each.end)})
        wraps = (WRAP,) if self.is_raw else ()
        self._plain = self._in_spans = piece_pattern(*wraps)
        if document.cut_by != "fine":
            self._in_spans = piece_pattern(*wraps, _JOINER, has_addresses=True)

    def protect_spans(self, even_if_common: Collection[Entity]) -> list[tuple[Entity, str]]:
        """Returns the protected entities, each with its kind."""
        kinds = [(e, self._rules.kind_of(e, e not in even_if_common)) for e in self._marked]
        spans = [(entity, kind) for entity, kind in kinds if kind]
        self._staying = [entity for entity, kind in kinds if not kind]
        # People come first: inside an address, Mary Lane's surname would pass for a generic word.
        for entity, kind in sorted(spans, key=lambda span: span[1] != "person"):
            self.protect(entity.start, entity.end, kind)
        return spans

    def partly_protected(self) -> set[Entity]:
        """The places and organisations that stayed for being common, yet hold a protected word."""
        touched = (each for each in self._staying if any(self._taken[each.start : each.end]))
        return {each for each in touched if self._rules.kind_of(each, may_be_common=False)}

    def protect(self, start: int, end: int, kind: str) -> None:
        """Take what is still free of this stretch."""
        found = self._free(self._in_spans, start, end)
        pieces = [piece for piece in found if not self._rules.is_generic(piece.text, kind)]
        self._taken[start:end] = b"\1" * (end - start)
        if pieces:
            self.mentions.append(Mention(kind, pieces))

    def free_pieces(self, start: int, end: int) -> list[Piece]:
        return list(self._free(self._plain, start, end))

    def free_words(self, start: int, end: int) -> list[Piece]:
        """Cut as a span is, so a compound is one piece if the tokeniser leaves it whole."""
        return list(self._free(self._in_spans, start, end))

    def sentence_around(self, entity: Entity) -> Offsets:
        """In raw text, as much as is surely in the entity's sentence."""
        edge = STOP_OR_BREAK.pattern if self.is_raw else "\n"
        before = regex.search(edge, self.text, regex.REVERSE, endpos=entity.start)
        after = regex.search(edge, self.text, pos=entity.end)
        return before.end() if before else 0, after.start() if after else len(self.text)

    def _free(self, pattern: regex.Pattern[str], start: int, end: int) -> Iterator[Piece]:
        for free in _FREE.finditer(self._taken, start, end):
            first, after = free.span()
            inner = self._edges[bisect_right(self._edges, first) : bisect_left(self._edges, after)]
            for stretch in pairwise([first, *inner, after]):
                for match in pattern.finditer(self.text, *stretch):
                    yield Piece(*match.span(), match[0], str(match.lastgroup))
