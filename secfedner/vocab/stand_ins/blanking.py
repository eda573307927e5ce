"""Take the protected words out of a site's documents, and leave blanks in their places."""

from collections.abc import Iterator, Sequence

from secfedner.data.common_words import folded
from secfedner.data.document import Tokenised
from secfedner.data.rewriting import rewritten
from secfedner.data.view import Edit
from secfedner.vocab.stand_ins.blanks import Blank, form_of
from secfedner.vocab.stand_ins.finding import annotated_mentions, pattern_mentions
from secfedner.vocab.stand_ins.rules import Rules
from secfedner.vocab.stand_ins.search import Mention, Piece

# The list that the words of each kind are drawn from. A person's follow from their places.
_LISTS = {
    "relative": "name",
    "place": "town",
    "country": "country",
    "organisation": "organisation",
    "street": "street",
    "postcode": "code",
    "date": "month",
    "age": "numeral",
    "email": "login",
    "url": "login",
    "phone": "code",
    "id": "code",
    "profession": "job",
    "other": "word",
}
# In these lists a word that is repeated keeps its stand-in.
_NAMES = ("given", "surname", "name", "town", "country", "organisation", "street", "word")
_ADDRESS = "{0}.{0}@{0}.com".format(Blank("login", "xx").text())


def blanked(documents: Sequence[Tokenised], rules: Rules, unit: str | None) -> list[Tokenised]:
    """`unit` is that of differential privacy. One unit's text then never changes another's."""
    done = []
    for document, found in zip(documents, annotated_mentions(documents, rules, unit), strict=True):
        blanks = _Blanks(rules.locale, has_slots=document.is_delimited and unit != "sentence")
        with_blanks = rewritten(document, blanks.edits(found))
        # The patterns read the blanks, so that a match does not depend on the names around it.
        matches = pattern_mentions(with_blanks, rules, unit)
        done.append(rewritten(with_blanks, blanks.edits(matches)))
    return done


class _Blanks:
    """Makes one document's blanks. Where its sentences stand alone, they have no slots."""

    def __init__(self, locale: str, has_slots: bool) -> None:
        self._day_and_month = ("month", "day") if locale == "en_US" else ("day", "month")
        self._has_slots = has_slots
        self._known: dict[str, Blank] = {}  # by the folded word

    def edits(self, mentions: list[Mention]) -> list[Edit]:
        edits = []
        # The longest come first, since a full name shows which of its words is the surname.
        for kind, pieces in sorted(mentions, key=lambda mention: -len(mention.pieces)):
            for piece, source in zip(pieces, self._sources(kind, pieces), strict=True):
                edits.append((piece.start, piece.end, self._text_for(piece, source)))
        return sorted(edits)

    def _text_for(self, piece: Piece, source: str) -> str:
        if piece.sort == "address":
            return _ADDRESS
        if piece.sort == "digits":
            return Blank(source, "digits", digits=len(piece.text)).text()
        form = "unspaced" if piece.sort == "unspaced" else form_of(piece.text)
        if not (self._has_slots and source in _NAMES and form in ("Xx", "XX", "xx")):
            return Blank(source, form).text()
        first = Blank(source, form, len(self._known) + 1)
        return self._known.setdefault(folded(piece.text), first)._replace(form=form).text()

    def _sources(self, kind: str, pieces: list[Piece]) -> Iterator[str]:
        numbers = [len(piece.text) for piece in pieces if piece.sort == "digits"]
        ranges, lists = iter(self._ranges(kind, numbers)), _lists(kind, len(pieces) - len(numbers))
        for piece in pieces:
            yield next(ranges if piece.sort == "digits" else lists)

    def _ranges(self, kind: str, lengths: list[int]) -> list[str]:
        """So that a date's stand-in is a date, whichever way round the real one was."""
        if kind != "date":
            return ["age" if kind == "age" else "digits" for _ in lengths]
        short = iter(self._day_and_month if len(lengths) > 2 else ("day",))
        if lengths[:1] == [4]:
            short = iter(("month", "day"))
        return ["year" if length == 4 else next(short, "year") for length in lengths]


def _lists(kind: str, words: int) -> Iterator[str]:
    if kind != "person":
        return iter([_LISTS[kind]] * words)
    if words == 1:
        return iter(["name"])
    return iter(["given", *["name"] * (words - 3), *["surname"] * min(words - 1, 2)])
