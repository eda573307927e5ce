"""What was annotated in one place is protected wherever else it stands."""

from collections.abc import Iterable, Iterator, Sequence

import regex

from secfedner.data.common_words import folded
from secfedner.data.document import Entity
from secfedner.vocab.stand_ins.blanks import form_of
from secfedner.vocab.stand_ins.rules import Rules
from secfedner.vocab.stand_ins.search import UNSPACED, WRAP, Piece, Search, piece_pattern

_HUMP = regex.compile(r"\p{Lu}?[\p{Ll}\p{M}]++|\p{Lu}[\p{Lu}\p{M}]*(?!\p{Ll})")
_UNSPACED_RUN = regex.compile(rf"(?:[{UNSPACED}]\p{{M}}*+){{2,}}")
# A shorter number, elsewhere in a note, is more likely a dose than the same identifier.
_FEWEST_DIGITS, _SHORTEST_CODE, _LONGEST_CODE = 5, 4, 100
# The parts of a code may have this much white space and punctuation between them.
_WIDEST_GAP = 4
# A name in Chinese, Japanese or Korean has no space, and any two of its characters may be a part.
_LONGEST_UNSPACED_NAME = 4
# A span of these kinds may name a person, so even its common words are sought.
_MAY_NAME_PEOPLE = ("person", "relative", "other", "id", "phone")
_NAMES_NOTHING = ("date", "age")


class Repeats:
    """The words and codes of some protected spans. All are `folded`, and map to their kinds."""

    def __init__(self, spans: Iterable[tuple[Entity, str]], rules: Rules) -> None:
        self._rules = rules
        self._words: dict[str, str] = {}
        self._capitalised: dict[str, str] = {}  # common words, which are names only with a capital
        self._codes: dict[str, str] = {}  # these may be written in several pieces
        self._code_starts: set[str] = set()
        for entity, kind in spans:
            self._add(entity.text, kind)

    def protect_in(self, search: Search, start: int, end: int) -> None:
        if not (self._words or self._capitalised or self._codes):
            return
        pieces = search.free_pieces(start, end)
        for index, piece in enumerate(pieces):
            if folded(piece.text) in self._code_starts:
                for after, code_kind in self._codes_from(pieces, index, search.text):
                    search.protect(piece.start, after, code_kind)
            for first, word in _readings(piece):
                kind = self._kind_of(word)
                if kind:
                    search.protect(first, first + len(word), kind)

    def _add(self, text: str, kind: str) -> None:
        for match in piece_pattern(WRAP).finditer(text):
            if match.lastgroup == "digits":
                self._add_code(match[0], kind)
            elif kind not in _NAMES_NOTHING and not self._rules.is_generic(match[0], kind):
                self._add_word(match[0], kind)
        if kind != "age":
            self._add_code(text, kind)
        for run in _UNSPACED_RUN.findall(text) if kind not in _NAMES_NOTHING else ():
            self._add_pieces(folded(run), kind)
            if kind == "person" and len(run) <= _LONGEST_UNSPACED_NAME:
                for first in range(len(run) - 1):
                    self._add_pieces(folded(run[first : first + 2]), kind)

    def _add_word(self, word: str, kind: str) -> None:
        form = form_of(word)
        if len(form) == 1:
            return
        if not self._rules.is_common(word) or (form, kind) == ("xx", "person"):
            if kind == "person" or folded(word) not in self._words:
                self._words[folded(word)] = kind
        elif kind in _MAY_NAME_PEOPLE and form != "xx":
            self._capitalised[folded(word)] = kind

    def _add_code(self, text: str, kind: str) -> None:
        code = folded(text)
        shortest = _FEWEST_DIGITS if code.isnumeric() else _SHORTEST_CODE
        if len(code) >= shortest and any(map(str.isdigit, code)):
            self._add_pieces(code, kind)

    def _add_pieces(self, code: str, kind: str) -> None:
        if len(code) <= _LONGEST_CODE:
            self._codes.setdefault(code, kind)
            self._code_starts.update(code[:end] for end in range(1, len(code) + 1))

    def _codes_from(self, pieces: Sequence[Piece], first: int, text: str) -> list[tuple[int, str]]:
        """The end and the kind of each code that begins with this piece, the longest first."""
        found, code, end = list[tuple[int, str]](), "", pieces[first].start
        for piece in pieces[first : first + _LONGEST_CODE]:
            code, gap = code + folded(piece.text), text[end : piece.start]
            if code not in self._code_starts or len(gap) > _WIDEST_GAP or folded(gap):
                break
            end = piece.end
            if code in self._codes:
                found.insert(0, (end, self._codes[code]))
        return found

    def _kind_of(self, word: str) -> str | None:
        form = folded(word)
        if form in self._capitalised and word[0].isupper():
            return self._capitalised[form]
        return self._words.get(form)


def _readings(piece: Piece) -> Iterator[tuple[int, str]]:
    """The word, and its parts if it is written like DrSmith, or runs over a line's end."""
    word = piece.text
    yield piece.start, word
    is_plain = word.isalpha() and (word[1:].islower() or word.isupper())
    if piece.sort == "word" and not is_plain:
        for hump in _HUMP.finditer(word):
            yield piece.start + hump.start(), hump[0]
