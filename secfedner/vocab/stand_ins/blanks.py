"""Blanks: what stands where a protected word stood, until a stand-in is drawn for it.

A blank is written in the Deseret alphabet and in Osmanya digits, which no note uses. They are real
letters with two cases, and real digits. So the tokenisers cut a blank as they would cut a name, it
can be put in lower or upper case, and it crosses to a worker like any other word.

    a word        its list, and then its slot: five letters that its repeats in a document share
    an initial    its list alone
    a number      its range, once for each digit
    a character of a script with no spaces, such as Chinese: its list, as a private-use character
"""

import re
from typing import NamedTuple

# What a word's stand-in is drawn from, and what a number's.
LISTS = (
    *("given", "surname", "name", "town", "country", "organisation", "street", "month"),
    *("numeral", "job", "word", "code", "login"),
)
RANGES = ("digits", "day", "month", "year", "age")
NO_SLOT = 0

_CAPITAL, _SMALL, _LETTERS = 0x10400, 0x10428, 40
_DIGIT, _UNSPACED = 0x104A0, 0xF0000
_SLOT_LETTERS = 5
BLANK = re.compile("[\U00010400-\U0001044f]+|[\U000104a0-\U000104a9]+|[\U000f0000-\U000f0027]")
# For patterns that know only Latin letters. It keeps every offset.
AS_LATIN = {_CAPITAL + value: "X" if value < _LETTERS else "x" for value in range(2 * _LETTERS)}


class Blank(NamedTuple):
    """All that is kept of a protected word, or of a run of digits."""

    source: str  # one of LISTS, or for digits one of RANGES
    form: str  # Xx, XX, xx, X, x, `unspaced` or `digits`
    slot: int = NO_SLOT
    digits: int = 0

    def text(self) -> str:
        if self.form == "digits":
            return chr(_DIGIT + RANGES.index(self.source)) * self.digits
        place = LISTS.index(self.source)
        if self.form == "unspaced":
            return chr(_UNSPACED + place)
        slot = [self.slot // _LETTERS**power % _LETTERS for power in range(_SLOT_LETTERS)]
        values = [place] if len(self.form) == 1 else [place, *slot]
        return in_form("".join(chr(_SMALL + value) for value in values), self.form)


def read_blank(text: str) -> Blank:
    """From any match of `BLANK`. The reading view may have joined two blanks into one."""
    first = ord(text[0])
    if first >= _UNSPACED:
        return Blank(LISTS[(first - _UNSPACED) % len(LISTS)], "unspaced")
    if first >= _DIGIT:
        return Blank(RANGES[(first - _DIGIT) % len(RANGES)], "digits", digits=len(text))
    place, *slot = [(ord(letter) - _CAPITAL) % _LETTERS for letter in text[: 1 + _SLOT_LETTERS]]
    number = sum(value * _LETTERS**power for power, value in enumerate(slot))
    return Blank(LISTS[place % len(LISTS)], form_of(text), number)


def has_blank(word: str) -> bool:
    return not word.isascii() and BLANK.search(word) is not None


def form_of(word: str) -> str:
    """The letter case of a word, and whether it is one letter. A script with no case is `xx`."""
    if sum(map(str.isalpha, word)) <= 1:
        return "X" if word.isupper() else "x"
    if word.isupper():
        return "XX"
    return "Xx" if word[0].isupper() else "xx"


def in_form(word: str, form: str) -> str:
    if form in ("X", "x", "unspaced"):
        word = word[0]
    if form in ("X", "XX"):
        return word.upper()
    if form == "Xx":
        return word.capitalize() if word.isupper() else word[0].upper() + word[1:]
    return word.lower()
