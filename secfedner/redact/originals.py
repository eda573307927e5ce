"""The values that a subject's notes lose, and whether a surrogate would show a part of one."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from secfedner.data.view import reading_view
from secfedner.redact.decoding import decoded
from secfedner.redact.lexicon import PARTICLES, TITLES, Words, fold
from secfedner.redact.profile import Profile
from secfedner.redact.spans import Record, Scan

# In these scripts, one character can be a surname.
SYLLABLES = regex.compile(r"[\p{Han}\p{Hangul}]+")
_RUN = regex.compile(r"[\p{L}\p{M}]+|\p{N}+")
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})
# Fewer letters than this are inside any word by chance.
_TELLING_LETTERS = 3
# A longer word is no name, and the stretches grow by the square of its length.
_LONGEST_WORD = 40
_NAMELESS_OPERATORS = ("keep", "shift", "year", "age")


class Original(NamedTuple):
    """A value that is removed. `kind` is that of its surrogate, and empty if it gets none."""

    text: str
    kind: str
    is_person: bool


def originals_of(record: Record, scans: Sequence[Scan], profile: Profile) -> set[Original]:
    """Each value is read as the operators will read it."""
    values = {(decoded(value).text, label, True) for value, label in record.known}
    for text, scan in zip(record.texts, scans, strict=True):
        if scan.spans:
            shown = decoded(text).shown
            values.update((shown(s.start, s.end), s.label, not s.is_unsure) for s in scan.spans)
    found = set()
    for value, label, is_sure in values:
        operator = profile.operator(label)
        if not is_sure or operator not in _NAMELESS_OPERATORS:
            kind = operator.partition(":")[2]
            is_person = kind == "name" or profile.is_person(label)
            found.add(Original(reading_view(value).text, kind if is_sure else "", is_person))
    return found


def spelt_out(word: str) -> str:
    """As it is typed without umlauts."""
    return word.lower().translate(_SPELT_OUT)


def letters_of(text: str) -> str:
    """Its letters and digits, with no case and no accent."""
    return "".join(Words.of(text).folded)


@lru_cache(maxsize=2**14)
def words_of(text: str) -> frozenset[str]:
    """Folded, in each way in which they may be cut and spelt: "McDonald" also gives "donald"."""
    text = unicodedata.normalize("NFC", text)
    words = {*_RUN.findall(text), *(word for word in Words.of(text).written if word[1:])}
    if not text.isascii():
        from faker.decode import unidecode

        for run in SYLLABLES.findall(text):
            words.update(run[at : at + 2] for at in range(len(run) - 1))
        words |= set(map(spelt_out, words))
        # An e-mail address has its owner's name in Latin letters.
        words |= {"".join(_RUN.findall(unidecode(word))) for word in words}
    return frozenset(_plain(word) for word in words if word)


def _plain(word: str) -> str:
    """Folding takes a Korean syllable apart, and this puts it together again."""
    return unicodedata.normalize("NFC", fold(word))


@lru_cache(maxsize=2**12)
def _stretches(word: str, least: int) -> tuple[str, ...]:
    """All that lies inside the word, and has at least so many letters."""
    word = word[:_LONGEST_WORD]
    ends = range(least, len(word) + 1)
    return tuple(word[start:end] for end in ends for start in range(end - least + 1))


class Parts:
    """What no surrogate may show of some values, whatever the case and the accents.

    No word of a surrogate may be a word of the `values`, or lie inside one: "John" is a part of
    "Johnson". A word of the `names` may not lie inside the surrogate either.
    """

    def __init__(self, values: Iterable[str], names: Iterable[str]) -> None:
        self._as_word, self._anywhere = set[str](), set[str]()
        for word in {word for value in values for word in words_of(value)}:
            if len(word) > 1:
                self._as_word.add(word)
            if not word.isdigit():
                self._as_word.update(_stretches(word, _TELLING_LETTERS))
        for word in {word for name in names for word in words_of(name)}:
            if len(word) >= _TELLING_LETTERS or SYLLABLES.fullmatch(word):
                self._anywhere.add(word)
        self._anywhere -= TITLES | PARTICLES

    def add_characters(self, name: str) -> None:
        """Each character of a Chinese, Japanese or Korean name is a part of it."""
        self._anywhere.update(_plain(char) for run in SYLLABLES.findall(name) for char in run)

    def shown_by(self, surrogate: str) -> set[str]:
        """The parts that it shows."""
        words = words_of(surrogate)
        shown = self._as_word.intersection(words)
        for word in words:
            shown.update(self._anywhere.intersection(_stretches(word, 1)))
        return shown
