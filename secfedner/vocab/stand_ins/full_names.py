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
from secfedner.vocab.stand_ins.rules import Rules
from secfedner.vocab.stand_ins.search import WRAP, Piece, Search, piece_pattern

# A full stop is within a name only after an initial.
_WITHIN_A_NAME = regex.compile(r"(?:(?<=\b\p{L})\.)?[\s,'\u2019\p{Pd}]{0,4}")
# As in "Maria de la O. Lucas".
_MOST_BETWEEN = 3


class FullNames:
    """The words that stand together in people's annotated names, in either order."""

    def __init__(self, documents: Iterable[Tokenised], rules: Rules) -> None:
        self._rules = rules
        self._neighbours = defaultdict[str, set[str]](set)
        for document in documents:
            for entity in (*document.left_out, *document.entities):
                if rules.kind_of(entity) == "person":
                    self._add(entity.text)

    def protect_in(self, search: Search) -> None:
        pieces = search.free_pieces(0, len(search.text)) if self._neighbours else []
        for index, piece in enumerate(pieces):
            neighbours = piece.text[0].isupper() and self._neighbours.get(folded(piece.text))
            if neighbours:
                other = self._next_name(pieces[index : index + _MOST_BETWEEN + 2], search.text)
                if other and other.text[0].isupper() and folded(other.text) in neighbours:
                    search.protect(piece.start, other.end, "person")

    def _add(self, name: str) -> None:
        words = (match["word"] for match in piece_pattern(WRAP).finditer(name) if match["word"])
        for one, other in pairwise(map(folded, filter(self._is_telling, words))):
            self._neighbours[one].add(other)
            self._neighbours[other].add(one)

    def _next_name(self, pieces: Sequence[Piece], text: str) -> Piece | None:
        """The word after the first piece, beyond any initials and particles."""
        for before, piece in pairwise(pieces):
            if piece.sort != "word" or not _WITHIN_A_NAME.fullmatch(text, before.end, piece.start):
                return None
            if self._is_telling(piece.text):
                return piece
        return None

    def _is_telling(self, word: str) -> bool:
        is_an_initial = len(form_of(word)) == 1
        return not (is_an_initial or self._rules.is_generic(word, "person"))
