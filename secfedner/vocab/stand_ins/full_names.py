"""A person who is annotated in one subject's notes is protected in every other's.

A doctor is in many subjects' notes. If the only real mentions were those that the annotation
missed, the model would learn by heart that this is no name. One word alone is too often another
word, so two must stand together.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import regex

from secfedner.data.common_words import folded
from secfedner.data.document import Tokenised
from secfedner.vocab.stand_ins.blanks import form_of
from secfedner.vocab.stand_ins.rules import Rules, generic_words
from secfedner.vocab.stand_ins.search import Piece, Search

_WITHIN_A_NAME = regex.compile(r"[\s,'\u2019\p{Pd}]{0,4}")
_AFTER_AN_INITIAL = regex.compile(r"[\s.'\u2019\p{Pd}]{0,4}")
# As in "Maria de la O. Lucas".
_MOST_BETWEEN = 3


class FullNames:
    """The words that stand together in people's annotated names, in either order."""

    def __init__(self, documents: Iterable[Tokenised], rules: Rules) -> None:
        self._rules = rules
        self._neighbours = defaultdict[str, set[str]](set)
        for document in documents:
            search = Search(document, rules)
            for entity in (*document.left_out, *document.entities):
                if rules.kind_of(entity) == "person":
                    self._add(search.free_words(entity.start, entity.end))

    def protect_in(self, search: Search) -> None:
        pieces = search.free_words(0, len(search.text)) if self._neighbours else []
        for index, piece in enumerate(pieces):
            neighbours = piece.text[0].isupper() and self._neighbours.get(folded(piece.text))
            if neighbours:
                other = self._next_name(pieces[index : index + _MOST_BETWEEN + 2], search.text)
                if other and other.text[0].isupper() and folded(other.text) in neighbours:
                    search.protect(piece.start, other.end, "person")

    def _add(self, name: Sequence[Piece]) -> None:
        words = [folded(piece.text) for piece in name if self._is_telling(piece)]
        for one, other in pairwise(words):
            # In a note that is all capitals, "DE LA" is everywhere.
            if not generic_words("particles").issuperset((one, other)):
                self._neighbours[one].add(other)
                self._neighbours[other].add(one)

    def _next_name(self, pieces: Sequence[Piece], text: str) -> Piece | None:
        """The word after the first piece, beyond any initials and particles."""
        for before, piece in pairwise(pieces):
            gap = _AFTER_AN_INITIAL if _is_an_initial(before) else _WITHIN_A_NAME
            if piece.sort != "word" or not gap.fullmatch(text, before.end, piece.start):
                return None
            if self._is_telling(piece):
                return piece
        return None

    def _is_telling(self, piece: Piece) -> bool:
        if piece.sort != "word" or _is_an_initial(piece):
            return False
        return not self._rules.is_generic(piece.text, "person")


def _is_an_initial(piece: Piece) -> bool:
    return len(form_of(piece.text)) == 1
