"""Cut a text into the tokens of dates. Each has a kind of one character, which `forms` matches.

d  one digit           D  two digits        y  a year          c  a date in one number
n  any other number    t  a time of day     w  a day in words  o  an ordinal's ending
M  a month             R  a Roman month     Y  the sign for "year" in Chinese, Japanese, Korean
W  a weekday           V  a short weekday   A  a month or a short weekday, as Spanish "mar"
f  a filler, as "of"   j  a joiner, as "to" u  a unit, or a length of time
x  anything else       White space and punctuation stand for themselves.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import regex

from secfedner.redact.dates.names import DateNames
from secfedner.redact.measurements import has_a_unit
from secfedner.redact.word_lists import word_list

ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
YEARS = range(1801, 2200)
# The years of the Buddhist, Persian and Islamic calendars are found, but cannot be shifted.
_OTHER_YEARS = {"th": range(2400, 2700), "fa": range(1300, 1500), "ar": range(1300, 1500)}
# Arabic writes these invisible marks inside a date.
DIRECTION_MARKS = "\u200e\u200f"
NUMBERED_MONTH = r"(?<!\d)\d\d? ?[月월]|(?i:tháng|thg) ?\d\d?(?!\d)"
NUMBERED_MONTH_SIGNS = ("月", "월", "tháng", "thg")
COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?"
_TIME = (
    r"(?:T|(?<!\d))(?:[01]?\d|2[0-4]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?!\d)(?: ?(?i:[ap]m)\b)?"
    r"(?:Z| ?[+-]\d\d:?[03]0\b| (?:UTC|GMT|[A-Z]{1,2}[SDE]T)\b)?|(?<=\d)T\d{4,6}Z?"
)
# These hold the signs for a day, a month and a year, which also name weekdays.
_LENGTH_OF_TIME = "[ヶかカヵケ个個同翌今来先]月|[日年][間间]|日[目分後前]|개월|일간"
_DAY_IN_WORDS = (
    r"\b(?i:(?:(?:twenty|thirty)[- ]?)?(?:first|second|third|(?:four|fif|six|seven|eigh|nin)th)"
    r"|(?:ten|eleven|twelf|twentie|thirtie|(?:thir|four|fif|six|seven|eigh|nine)teen)th"
    r"|(?:primero|(?:treinta y )?uno|dos|tres|cuatro|cinco|seis|siete|ocho|nueve|diez|once|doce"
    r"|trece|catorce|quince|dieci\w+|veint\w+|treinta)(?= de )|premier"
    r"|(?:ers|zwei|drit|vier|fünf|sechs|sieb|ach|neun|elf|zwölf|\w*zehn|\w*(?:zwanz|drei[ßs]+)igs)"
    r"te[nr]?)\b"
)
# Trying those at every word is slow. Each of them ends so, or has "de" or a second word after it.
_MAY_BE_A_DAY = r"(?=\w++(?i:(?<=st|[nr]d|t[hye]|te[nr]|ier|nta)| de ))"
# In other scripts, words may have no spaces between them, or take a prefix.
_SPACED_WORD = regex.compile(r"[[\p{Latin}\p{Cyrillic}\p{Greek}\p{Inherited}]--[ºª]]+", regex.V1)
_MARKS = {mark: mark for mark in ".,/\\|_:()-'"} | dict.fromkeys(
    "\u2010\u2011\u2012\u2013\u2014", "-"
)
_MARKS |= {"\u2212": "-", "\u2019": "'", "\u2018": "'", "\u060c": ",", "\u3001": ",", "&": "j"}
_MARKS |= {"~": "j", "\u301c": "j", "年": "Y", "년": "Y"}
# No form looks past an x, and none begins with one of these. So after an x they are left out.
_PROSE = "x fj:"


@dataclass(slots=True)
class Token:
    """A number, a word or a mark, and where it lies in the text."""

    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Tokeniser:
    """Knows one locale's words for dates."""

    def __init__(self, names: DateNames) -> None:
        self._names = names
        self._fillers = names.fillers | word_list("date_fillers")
        words = [*names.months, *names.weekdays, *self._fillers, *word_list("date_joiners")]
        self._token = regex.compile(
            rf"\s+|(?<t>{_TIME})|(?<u>{_LENGTH_OF_TIME})|(?<M>{NUMBERED_MONTH})"
            r"|(?<y>(?<![\d.])(?:1\.9|2\.0)\d\d(?!\d|\.\d))|\d+"
            rf"|{_MAY_BE_A_DAY}(?<w>{_DAY_IN_WORDS})|{odd_words(words)}|{_SPACED_WORD.pattern}|.",
            regex.V1,
        )
        self._kind = lru_cache(2**14)(self._kind_of)

    def tokens(self, text: str, start: int, end: int) -> list[Token]:
        endings, units, kind = word_list("ordinal_endings"), word_list("units"), "x"
        tokens, is_in_prose = [], False
        for match in self._token.finditer(text, start, end, concurrent=False):
            word = match[0]
            if word in DIRECTION_MARKS:
                continue
            is_ending = kind in "dD" and word.lower() in endings
            kind = "o" if is_ending else match.lastgroup or self._kind(word)
            if kind == "u" and word in units:
                # In "2021 platelets 140" it names what was measured.
                kind = "u" if has_a_unit(text, match.start()) else "x"
            if not (is_in_prose and kind in _PROSE):
                tokens.append(Token(kind, word, match.start()))
                is_in_prose = kind == "x"
        return tokens

    def _kind_of(self, text: str) -> str:
        if text.isdecimal():
            return self._kind_of_number(text)
        if text.isspace():
            # A tab ends a table's cell, and an empty line a paragraph.
            return "x" if "\t" in text or text.count("\n") > 1 else " "
        month, weekday = self._names.month(text), self._names.weekday(text)
        if weekday and weekday.is_short and weekday.is_foreign:
            weekday = None
        if month and not (weekday and month.is_foreign):
            return "A" if weekday else "M"
        if text in ROMAN:
            return "R"
        if text in _MARKS:
            return _MARKS[text]
        # "Do" is a German Thursday, and the Japanese for "day" is also Sunday.
        if text.lower() in self._fillers and not weekday:
            return "f"
        if weekday:
            return "V" if weekday.is_short else "W"
        if text.lower() in word_list("date_joiners"):
            return "j"
        is_unit = text in word_list("units") or text in word_list("durations")
        return "u" if is_unit else "x"

    def _kind_of_number(self, digits: str) -> str:
        if len(digits) <= 2:
            return "d" if len(digits) == 1 else "D"
        if len(digits) == 4:
            other_years = _OTHER_YEARS.get(self._names.language, ())
            return "y" if int(digits) in YEARS or int(digits) in other_years else "n"
        return "c" if re.fullmatch(COMPACT, digits) else "n"


def is_odd(word: str) -> bool:
    """Whether it is anything but one run of a spaced script's letters."""
    return not _SPACED_WORD.fullmatch(word)


def odd_words(words: Iterable[str]) -> str:
    """An expression for those that are odd."""
    odd = sorted(set(filter(is_odd, words)))
    odd.sort(key=len, reverse=True)
    return f"(?i:{'|'.join(map(regex.escape, odd))})" if odd else "(?!)"
