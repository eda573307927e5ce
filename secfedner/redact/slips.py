"""The slips of OCR: given phrases are found through them, and doubtful words do not stay.

"Norberg" may have become "N0rberg", "Norherg" or "Norb erg". What is found so is never sure.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import regex

from secfedner.data.tokenise import Offsets
from secfedner.redact.lexicon import Entry, fold, is_common, is_written_as
from secfedner.redact.profile import UNREADABLE_LABEL
from secfedner.redact.spans import UNSURE, Detection, outside, ranges_of

_PIECE = regex.compile(r"[\p{L}\p{M}\p{N}]+|[|!$]")
_GAP = re.compile(r"[\W_]{0,3}")
_LOOK_ALIKE = str.maketrans("1i|!05$82", "llllossbz")
_PAIRS = {"rn": "m", "vv": "w", "cl": "d"}
# Shorter ones would match doses and ordinary words.
_LEAST_LETTERS, _LEAST_DIGITS = 3, 5
# In a name or a number this long, any one character may be wrong, missing or added.
_LONG = 6


def _skeleton(folded: str) -> str:
    """The same for all that looks alike."""
    folded = folded.translate(_LOOK_ALIKE)
    for pair, letter in _PAIRS.items():
        folded = folded.replace(pair, letter)
    return folded


def _one_short(word: str) -> set[str]:
    """Two words share one of these if they differ by one character."""
    return {word, *(word[:at] + word[at + 1 :] for at in range(len(word)))}


class SlipLexicon:
    """Finds the misspellings of its entries. A `Lexicon` finds the right ones."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: dict[str, list[Entry]] = {}
        self._near: dict[str, list[Entry]] = {}
        self._openings = set[str]()
        for entry in entries:
            letters = entry.phrase.replace(" ", "")
            least = _LEAST_LETTERS if letters.isalpha() else _LEAST_DIGITS
            if entry.match == "login" or len(letters) < least:
                continue
            key, unsure = _skeleton(letters), entry._replace(is_sure=False)
            self._entries.setdefault(key, []).append(unsure)
            self._openings.update(key[:length] for length in range(1, len(key)))
            is_number = entry.source == "known" and entry.phrase.isdigit()
            if len(letters) >= _LONG and (entry.match == "name" or is_number):
                for short in _one_short(key):
                    self._near.setdefault(short, []).append(unsure)

    def find(self, text: str) -> Iterator[Detection]:
        pieces = list(_PIECE.finditer(text)) if self._entries else []
        for first, piece in enumerate(pieces):
            yield from self._phrases_from(text, pieces, first)
            yield from self._near_misses(piece)

    def _phrases_from(
        self, text: str, pieces: list[regex.Match[str]], first: int
    ) -> Iterator[Detection]:
        letters, start, words = "", pieces[first].start(), list[str]()
        for last in range(first, len(pieces)):
            if words and not _GAP.fullmatch(text, pieces[last - 1].end(), pieces[last].start()):
                return
            words.append(fold(pieces[last][0]))
            letters += words[-1]
            key = _skeleton(letters)
            for entry in self._entries.get(key, ()):
                if _is_a_slip(entry, words) and is_written_as(entry, text, start):
                    yield entry.at(start, pieces[last].end())
            if key not in self._openings:
                return

    def _near_misses(self, piece: regex.Match[str]) -> Iterator[Detection]:
        word = fold(piece[0])
        if not _LONG - 1 <= len(word) <= 40 or piece[0].islower():
            return
        entries = {
            each for short in _one_short(_skeleton(word)) for each in self._near.get(short, ())
        }
        if all(word != entry.phrase for entry in entries):
            slipped = (entry for entry in sorted(entries) if _is_a_slip(entry, [word]))
            yield from (entry.at(*piece.span()) for entry in slipped)


def _is_a_slip(entry: Entry, words: list[str]) -> bool:
    """ "Mail" is no slip for Mall, 501 none for Sol, and "an a" none for Ana."""
    written, right = "".join(words), entry.phrase.replace(" ", "")
    digits = sum(map(str.isdigit, written)) / len(written)
    if right.isalpha() and digits >= 0.5:
        return False
    if right.isdigit() and digits < 0.5:
        return False
    if written == right:
        is_split = len(words) > len(entry.phrase.split()) and len(right) >= _LONG - 1
        return is_split and right.isalpha() and not all(len(w) > 1 and is_common(w) for w in words)
    return " " in entry.phrase or not all(map(is_common, words))


def with_misread(text: str, spans: list[Detection], misread: Sequence[Offsets]) -> list[Detection]:
    """A word that may be misread never stays, and never gets a shifted date or a surrogate.

    The recognisers have seen it, since even a wrong word tells them what its neighbours are.
    """
    words = [Detection(start, end, UNREADABLE_LABEL, "pattern") for start, end in misread]
    doubted, taken = ranges_of(words), ranges_of(spans)
    weighed = [
        span
        if list(outside(text, span, doubted)) == list(outside(text, span, []))
        else span._replace(confidence=min(span.confidence, UNSURE))
        for span in spans
    ]
    rest = (part for word in words for part in outside(text, word, taken))
    return sorted(weighed + [part for part in rest if text[part.start : part.end].strip(".,;:()")])
