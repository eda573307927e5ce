"""Find given phrases in a text, whatever their case, accents, spacing and line breaks.

The record's known values, the repeats of found names, and the profile's lists all use this.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, compress, count
from typing import NamedTuple

import regex

from secfedner.data.view import INVISIBLE
from secfedner.redact.spans import Detection

# A longer phrase is no name, and finding it would take time by the square of its length.
PHRASE_CHARACTERS = 300
# A capital after a small letter starts a word, since forms run fields together.
_WORD = regex.compile(
    r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*+"
    r"|(?=\p{L})[\p{Lu}\p{Lt}\p{M}]*+"
    r"[[\p{L}\p{M}]--[\p{Lu}\p{Lt}\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}"
    r"\p{Khmer}\p{Myanmar}]]*+|\p{Nd}++)",
    regex.VERSION1,
)
# The same for text that is all Latin-1, but for punctuation. It is several times quicker.
_LATIN_WORD = re.compile("([a-zªµºß-öø-ÿ]++|[A-ZÀ-ÖØ-Þ]++[a-zªµºß-öø-ÿ]*+|[0-9]++)")
_NOT_LATIN = re.compile(r"[^\x00-\xff\u2000-\u206f\ufeff]")
_PART = regex.compile(r"[\p{L}\p{M}]+|\p{Nd}+")
_NO_SPACE = re.compile(r"[-'.\u2010\u2011\u2019]?|[-\u00ad\u2010\u2011][ \t]*+[\r\n]\s*+")
_PUNCTUATION = re.compile(r"[\W_]{0,3}")
# These letters carry no mark that Unicode could take off.
_BASE_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})
# Before a name, these name nobody. But Anita Das and Thanh Le are people too.
TITLES = frozenset(
    re.split(" ", "mr mrs ms miss dr dra prof sr sra srta jr sir doctor doctora herr frau mme")
)
_GIVEN_NAMES = frozenset(re.split(" ", "al bin da das di do don dona du le ten van"))
PARTICLES = _GIVEN_NAMES | frozenset(
    re.split(" ", "de del la las los el y dos von der den ter zu ibn of the and")
)
_NO_NAME = TITLES | PARTICLES


class Entry(NamedTuple):
    """A phrase to seek, and what a match of it is."""

    phrase: str  # folded words, with a space between them
    label: str
    source: str
    needs_capital: bool = False


class Words(NamedTuple):
    """A text's words, cut once for all lexicons."""

    text: str
    pieces: list[str]  # what stands before the first word, that word, what follows it, and so on
    folded: list[str]

    @classmethod
    def of(cls, text: str) -> "Words":
        pieces = _WORD.split(text) if _NOT_LATIN.search(text) else _LATIN_WORD.split(text)
        return cls(text, pieces, list(map(fold, pieces[1::2])))


@lru_cache(maxsize=2**16)
def fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word).casefold()
    return "".join(c for c in letters if not unicodedata.combining(c)).translate(_BASE_LETTERS)


def whole(value: str, label: str, source: str) -> Iterator[Entry]:
    """The value as one phrase, and as it is typed without umlauts."""
    spellings = [value]
    if not value.isascii():
        value = unicodedata.normalize("NFC", INVISIBLE.sub("", value))
        spellings, spelt_out = [value], value.lower().translate(_UMLAUTS)
        if spelt_out != value.lower():
            spellings.append(spelt_out)
    for spelling in spellings if len(value) <= PHRASE_CHARACTERS else ():
        phrase = " ".join(Words.of(spelling).folded)
        if phrase:
            yield Entry(phrase, label, source)


def with_parts(value: str, label: str, source: str) -> Iterator[Entry]:
    """The value, and each part that could name somebody by itself."""
    value = INVISIBLE.sub("", value)
    for part in {value, *value.split(), *_PART.findall(value)}:
        for entry in whole(part, label, source):
            letters = entry.phrase.replace(" ", "")
            # "He" and "An" are names too, but "he" and "an" are everywhere.
            is_common = len(letters) == 2 and letters.isascii() and source != "known"
            if letters.isdigit():
                is_telling = len(letters) >= (3 if part == value else 5)
            elif letters in _NO_NAME:
                is_surname = _stands_as_surname(part, value)
                is_name = is_surname or letters in _GIVEN_NAMES
                is_telling = is_name and (value.islower() or not part.islower())
                is_telling &= len(letters) > 1 and (source == "known" or letters not in TITLES)
                is_common = source != "known" or not is_surname
            else:
                is_initials = (
                    all(len(word) == 1 for word in entry.phrase.split()) and part.isascii()
                )
                is_telling = len(letters) > 1 and not is_initials
            if part == value and source == "known" and not is_too_short(value):
                yield entry
            elif is_telling:
                yield entry._replace(needs_capital=is_common and not value.islower())


def is_too_short(value: str) -> bool:
    """One letter or digit is everywhere. One character of Chinese or Korean is a surname."""
    letters = "".join(Words.of(value).folded)
    return len(letters) == 1 and unicodedata.category(letters) != "Lo"


def _stands_as_surname(part: str, value: str) -> bool:
    return value.rstrip(" .").endswith(part) or value.startswith(f"{part},")


class Lexicon:
    """Finds its entries among a text's words."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: dict[str, list[Entry]] = {}
        self._joints = set[str]()  # what may stand before a space inside a phrase
        for entry in entries:
            *leading, _ = words = entry.phrase.split(" ")
            self._entries.setdefault("".join(words), []).append(entry)
            self._joints.update(accumulate(leading))
        self._sorted = sorted(self._entries)
        self._openings = {key[:length] for key in self._entries for length in (1, 2, 3)}

    def __bool__(self) -> bool:
        return bool(self._entries)

    def find(self, words: Words) -> Iterator[Detection]:
        """A match begins and ends where a word does."""
        folded, openings = words.folded, self._openings
        firsts = {word for word in set(folded) if word[:3] in openings and self._begins_any(word)}
        ends = list(accumulate(map(len, words.pieces))) if firsts else []
        for first in compress(count(), map(firsts.__contains__, folded)):
            letters, last, start = folded[first], first, ends[2 * first]
            while self._begins_any(letters):
                for entry in self._entries.get(letters, ()):
                    if not (entry.needs_capital and words.text[start].islower()):
                        yield Detection(start, ends[2 * last + 1], entry.label, entry.source)
                last += 1
                if last == len(folded) or not self._may_bridge(words.pieces[2 * last], letters):
                    break
                letters += folded[last]

    def _begins_any(self, letters: str) -> bool:
        index = bisect_left(self._sorted, letters)
        return index < len(self._sorted) and self._sorted[index].startswith(letters)

    def _may_bridge(self, gap: str, letters: str) -> bool:
        shown = gap if gap.isascii() else INVISIBLE.sub("", gap)
        if _NO_SPACE.fullmatch(gap) or _NO_SPACE.fullmatch(shown):
            return True
        is_between_words = letters in self._joints or letters[-1:].isdigit()
        return is_between_words and bool(_PUNCTUATION.fullmatch("".join(shown.split())))
