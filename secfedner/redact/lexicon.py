"""Find given phrases in a text, whatever their case, accents, spacing and line breaks.

The record's known values, the repeats of found names, and the profile's lists all use this.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, compress, count
from typing import NamedTuple

import regex

from secfedner.data.latin import WORTH_AN_ARRAY, latin_words
from secfedner.data.view import INVISIBLE, non_ascii
from secfedner.redact.public_lists import common_words
from secfedner.redact.spans import UNSURE, Detection
from secfedner.redact.word_lists import word_list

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
_WORD_BEFORE = regex.compile(r"([\p{L}\p{M}]+)[\s.:,]{1,4}\Z", regex.REVERSE)
_INSIDE_A_SENTENCE = regex.compile(r"[\p{L}\p{N},(] ?\Z", regex.REVERSE)
_NO_SPACE = re.compile(r"[-'.\u2010\u2011\u2019]?|[-\u00ad\u2010\u2011][ \t]*+[\r\n]\s*+")
_PUNCTUATION = re.compile(r"[\W_]{0,3}")
# Each is `_PUNCTUATION` once its white space is gone, and none is `_NO_SPACE`.
_USUAL_GAPS = frozenset([" ", ", ", ". ", ": ", ".\n", "\n", "/"])
# These letters carry no mark that Unicode could take off.
_BASE_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})
_UMLAUT = re.compile(f"[{''.join(map(chr, _UMLAUTS))}]")
# Before a name, these name nobody. But Anita Das and Thanh Le are people too.
TITLES = frozenset(
    re.split(" ", "mr mrs ms miss dr dra prof sr sra srta jr sir doctor doctora herr frau mme")
)
GIVEN_NAMES = frozenset(re.split(" ", "al bin da das di do don dona du le ten van"))
PARTICLES = GIVEN_NAMES | frozenset(
    re.split(" ", "de del la las los el y dos von der den ter zu ibn of the and")
)
_LOCALES = ("en_US", "es_ES", "de_DE", "fr_FR")
# A name this long is inside no other word by chance.
_LONG_NAME = 7
_LONGEST_REMEMBERED = 80
# So few strings are sought in a text sooner than each of its words is looked at.
_FEW_PARTS = 30


class Entry(NamedTuple):
    """A phrase to seek, and what a match of it is. `match` says how it must be written:

    any            in any case
    capital        with a capital, and for `inner capital` not at the start of a sentence
    name           in any case, also with an ending or inside a login
    ordinary name  with a capital or after a title, since it is an everyday word too
    login          as a word that no dictionary has
    date           as any spelling of the day "YEAR MONTH DAY", which the grammar of dates finds
    """

    phrase: str  # folded words, with a space between them
    label: str
    source: str
    match: str = "any"
    is_sure: bool = True

    def at(self, start: int, end: int) -> Detection:
        return Detection(start, end, self.label, self.source, 1.0 if self.is_sure else UNSURE)


class Words(NamedTuple):
    """A text's words, cut once for all lexicons."""

    text: str
    folded: list[str]
    starts: Sequence[int]
    ends: Sequence[int]

    @classmethod
    def of(cls, text: str) -> "Words":
        """The lists may be shared, and must not be changed."""
        return _remembered_words(text) if len(text) <= _LONGEST_REMEMBERED else _words(text)

    @property
    def written(self) -> list[str]:
        return [self.text[start:end] for start, end in zip(self.starts, self.ends, strict=True)]

    def gap_before(self, word: int) -> str:
        return self.text[self.ends[word - 1] : self.starts[word]]


def _words(text: str) -> Words:
    is_latin = text.isascii() or not _NOT_LATIN.search(non_ascii(text))
    if is_latin and len(text) >= WORTH_AN_ARRAY:
        latin = latin_words(text, with_marks=False)
        return Words(text, _folded_latin(latin.spaced), latin.starts, latin.ends)
    # What stands before the first word, that word, what follows it, and so on.
    pieces = _LATIN_WORD.split(text) if is_latin else _WORD.split(text)
    words, edges = pieces[1::2], list(accumulate(map(len, pieces)))
    folded = _folded_latin(" ".join(words).encode("latin-1")) if is_latin else map(fold, words)
    return Words(text, list(folded), edges[:-1:2], edges[1::2])


def _folded_latin(spaced: bytes) -> list[str]:
    """`fold` for all the words at once. In Latin-1, it takes each letter by itself."""
    text = spaced.translate(_FOLDED_BYTES).decode("latin-1")
    if text.isascii():
        return text.split()
    for letter in _NOT_TO_A_BYTE:
        text = text.replace(letter, fold(letter))
    return text.split()


# Each step cuts a found value into words again.
_remembered_words = lru_cache(maxsize=2**12)(_words)


@lru_cache(maxsize=2**16)
def fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word).casefold()
    return "".join(c for c in letters if not unicodedata.combining(c)).translate(_BASE_LETTERS)


_NOT_TO_A_BYTE = "ßæÆµ"
_FOLDED_BYTES = bytes(
    ord(fold(each) if each.isalpha() and each not in _NOT_TO_A_BYTE else each)
    for each in map(chr, range(256))
)


def whole(value: str, label: str, source: str) -> Iterator[Entry]:
    return (Entry(phrase, label, source) for phrase in phrases_of(value))


def phrases_of(value: str) -> list[str]:
    """The value as one phrase, and as it is typed without umlauts."""
    spellings = [value]
    if not value.isascii():
        value = unicodedata.normalize("NFC", INVISIBLE.sub("", value))
        spellings = [value]
        if _UMLAUT.search(value.lower()):
            spellings.append(value.lower().translate(_UMLAUTS))
    return list(filter(None, map(_phrase, spellings))) if len(value) <= PHRASE_CHARACTERS else []


def _phrase(text: str) -> str:
    """Its folded words, with a space between them."""
    if text.isascii():
        return " ".join(_LATIN_WORD.findall(text)).lower()
    if _NOT_LATIN.search(text):
        return " ".join(Words.of(text).folded)
    return " ".join(_folded_latin(" ".join(_LATIN_WORD.findall(text)).encode("latin-1")))


def is_too_short(value: str) -> bool:
    """One letter or digit is everywhere. One character of Chinese or Korean is a surname."""
    letters = "".join(Words.of(value).folded)
    return len(letters) == 1 and unicodedata.category(letters) != "Lo"


def is_common(word: str) -> bool:
    """Whether a folded word is a frequent one in a large language. Some names are."""
    return any(word in common_words(locale) for locale in _LOCALES)


def word_before(text: str, start: int) -> str:
    word = _WORD_BEFORE.search(text, max(start - 30, 0), start)
    return fold(word[1]) if word else ""


def cased_like(old: str, new: str) -> str:
    if old.isupper() and len(old) > 1:
        return new.upper()
    return new.lower() if old.islower() else new[:1].upper() + new[1:]


class Lexicon:
    """Finds its entries among a text's words."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: dict[str, list[Entry]] = {}
        self._joints = set[str]()  # what may stand before a space inside a phrase
        self._names: dict[str, list[Entry]] = {}  # by their first three letters
        # By their month and their day.
        self.dates: dict[tuple[int | None, int | None], list[Entry]] = {}
        for entry in entries:
            words = entry.phrase.split(" ")
            if entry.match == "date":
                self.dates.setdefault((int(words[1]), int(words[2])), []).append(entry)
                continue
            self._entries.setdefault("".join(words), []).append(entry)
            if len(words) > 1:
                self._joints.update(accumulate(words[:-1]))
            if entry.match in ("name", "ordinary name") and len(entry.phrase) >= 3:
                self._names.setdefault(entry.phrase[:3], []).append(entry)
        self._sorted = sorted(self._entries)
        firsts = {key[:3] for key in self._entries}
        self._openings = {first[:length] for first in firsts for length in (1, 2, 3)}

    def __bool__(self) -> bool:
        return bool(self._entries)

    def entries(self) -> Iterator[Entry]:
        """All but the dates."""
        return chain.from_iterable(self._entries.values())

    def find(self, words: Words) -> Iterator[Detection]:
        """A match begins and ends where a word does."""
        if not self._entries:
            return
        distinct, openings = set(words.folded), self._openings
        likely = [word for word in distinct if word[:3] in openings or word.startswith("0")]
        firsts = set(filter(self._may_begin, likely))
        inflected = self._inflected(_holding(self._names, distinct)) if self._names else {}
        wanted = firsts.union(inflected)
        # Most are such as "a" in a search for "Ada": with a space after them, they begin nothing.
        fragments = set(filter(self._is_only_a_fragment, firsts)).difference(inflected)
        text, folded, starts, ends = words
        for first in compress(count(), map(wanted.__contains__, folded)):
            word, end = folded[first], ends[first]
            if word in fragments and text[end : end + 1] == " ":
                is_last = first + 1 == len(folded)
                if is_last or starts[first + 1] == end + 1:
                    continue
            if word in firsts:
                yield from self._phrases_from(words, first, word)
                if word[0] == "0" and word.strip("0"):
                    yield from self._phrases_from(words, first, word.lstrip("0"))
            for entry in inflected.get(word, ()):
                if _is_inflected(entry, word, text[starts[first]].isupper()):
                    # A surrogate could not take the ending.
                    yield entry._replace(is_sure=False).at(starts[first], end)

    def _is_only_a_fragment(self, word: str) -> bool:
        return word.isalpha() and word not in self._entries and word not in self._joints

    def _may_begin(self, word: str) -> bool:
        if self._begins_any(word):
            return True
        # One system writes an id with leading zeros, and another without.
        return word[0] == "0" and bool(word.strip("0")) and self._begins_any(word.lstrip("0"))

    def _inflected(self, distinct: set[str]) -> dict[str, list[Entry]]:
        """The names that each word may hold, after at most two initials."""
        names, found = self._names, dict[str, list[Entry]]()
        for word in distinct:
            if word[:3] in names or word[1:4] in names or word[2:5] in names:
                entries = (entry for at in range(3) for entry in names.get(word[at : at + 3], ()))
                held = [each for each in entries if each.phrase[:-1] in word != each.phrase]
                if held:
                    found[word] = held
        return found

    def _phrases_from(self, words: Words, first: int, letters: str) -> Iterator[Detection]:
        last, start = first, words.starts[first]
        while (entries := self._entries.get(letters, ())) or self._begins_any(letters):
            for entry in entries:
                # Ada Norberg's login may be "adano", but "Ada. No fever" must keep its "No".
                is_no_login = entry.match == "login" and _are_apart(words, first, last)
                if is_written_as(entry, words.text, start) and not is_no_login:
                    yield entry.at(start, words.ends[last])
            last += 1
            if last == len(words.folded) or not self._may_bridge(words.gap_before(last), letters):
                break
            letters += words.folded[last]

    def _begins_any(self, letters: str) -> bool:
        index = bisect_left(self._sorted, letters)
        return index < len(self._sorted) and self._sorted[index].startswith(letters)

    def _may_bridge(self, gap: str, letters: str) -> bool:
        is_between_words = letters in self._joints or letters[-1:].isdigit()
        if gap in _USUAL_GAPS:
            return is_between_words
        shown = gap if gap.isascii() else INVISIBLE.sub("", gap)
        if _NO_SPACE.fullmatch(gap) or _NO_SPACE.fullmatch(shown):
            return True
        return is_between_words and bool(_PUNCTUATION.fullmatch("".join(shown.split())))


def _holding(parts: Collection[str], words: set[str]) -> set[str]:
    """At least the words that hold one of the parts, none of which is empty."""
    if len(parts) > _FEW_PARTS:
        return words
    # No word has a line end, though folding may give it a space.
    joined, found = "\n".join(words) + "\n", set()
    for part in parts:
        at = joined.find(part)
        while at >= 0:
            end = joined.find("\n", at)
            found.add(joined[joined.rfind("\n", 0, at) + 1 : end])
            at = joined.find(part, end + 1)
    return found


def _are_apart(words: Words, first: int, last: int) -> bool:
    """Whether white space stands between these words, and neither end is an initial."""
    gaps = "".join(map(words.gap_before, range(first + 1, last + 1)))
    return any(map(str.isspace, gaps)) and min(map(len, words.folded[first : last + 1])) > 1


def is_written_as(entry: Entry, text: str, start: int) -> bool:
    has_capital = not text[start].islower()
    match entry.match:
        case "capital":
            return has_capital
        case "inner capital":
            is_inside = _INSIDE_A_SENTENCE.search(text, max(start - 2, 0), start)
            return has_capital and bool(is_inside) and not text[start : start + 2].isupper()
        case "ordinary name":
            return has_capital or word_before(text, start) in word_list("name_cues")
        case "login":
            return not is_common(entry.phrase)
    return True


def _is_inflected(entry: Entry, word: str, has_capital: bool) -> bool:
    """As in "Halvorsens", "Kowalskiej" and "tquillfeather"."""
    name = entry.phrase
    if word in (f"{name}s", f"{name}ns", f"{name}ens"):
        return has_capital or (entry.match == "name" and len(name) > 3)
    if entry.match != "name":
        return False
    if len(name) >= _LONG_NAME and name in word:
        return len(word) - len(name) <= 6 and not is_common(word)
    stems = [name, name[:-1]] if name[-1] in "aeioy\u0430\u044f\u0438" else [name]
    endings = (word.removeprefix(stem) for stem in stems if word.startswith(stem))
    has_ending = len(name) > 3 and not word_list("name_endings").isdisjoint(endings)
    return has_ending and (has_capital or len(name) > 5) and not is_common(word)
