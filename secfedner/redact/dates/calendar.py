"""Find a locale's dates in a text."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import filterfalse
from typing import TypeVar

import regex

from secfedner.data.digits import at_digits
from secfedner.data.tokenise import Offsets
from secfedner.data.view import non_ascii
from secfedner.redact.dates.doubts import depends_on_the_order, is_in_other_order, verdict_on
from secfedner.redact.dates.expressions import Expression, expressions
from secfedner.redact.dates.forms import WrittenDate, written_dates
from secfedner.redact.dates.names import DateNames
from secfedner.redact.dates.sentence import Verdict
from secfedner.redact.dates.tokens import (
    DIRECTION_MARKS,
    NUMBERED_MONTH,
    NUMBERED_MONTH_SIGNS,
    Token,
    Tokeniser,
    is_odd,
    odd_words,
)

# Only the text this near to a month or to digits in a date's form is cut into tokens.
_MARGIN = 60
_GAP = rf"[-/.\\|_ {DIRECTION_MARKS}]{{1,3}}"
_NUMERIC = re.compile(
    rf"\d(?:{_GAP}(?:\d\d?|[IVX]{{1,4}}){_GAP}\d|[-/.] ?(?:19|20)\d\d|\d{{3}}[-/]\d|\d{{7}})"
)
_WORDS_LIKE_WEEKDAYS = ("sat", "sun", "wed", "mar", "so", "do", "ma", "man", "min")
_PARTS = re.compile(r"\d(?:[/.]\d|st|nd|rd|th|\d{3}\b)|day(?: the)? \d|d[ií]a \d|\d[日일]")
_WORD = re.compile(r"[^\W\d_]{2,}")
_LETTER_BEYOND_LATIN = re.compile(r"[^\W\d\x00-\xff]")
_LETTERS_ALONE = re.sub(r"[\W\d_]", " ", "".join(map(chr, range(256)))).encode("latin-1")
_WHITE_SPACE = re.compile(r"\s")
_THREE_NUMBERS = re.compile(r"\d[\W_]++\d\d?[\W_]++\d")
_Item = TypeVar("_Item")


class Calendar:
    """Finds and reads the dates of one locale. With none, it cannot tell 03/02 from 02/03."""

    def __init__(self, locale: str | None) -> None:
        self.names = DateNames(locale)
        self._tokeniser = Tokeniser(self.names)
        self._months = {month for month in self.names.months if len(month) > 1}
        odd = list(filter(is_odd, self.names.months))
        self._odd_months = regex.compile(f"{NUMBERED_MONTH}|{odd_words(odd)}")
        # Only a text with one of these is searched for those, which is slow.
        self._odd_signs = {*NUMBERED_MONTH_SIGNS, *map(str.casefold, odd)}

    def find(self, text: str, takes_parts: bool = False) -> list[Expression]:
        """With `takes_parts`, also 3/14, and a month, a day or a year that stands alone."""
        found = []
        for stretch in self.stretches(text, takes_parts):
            found += self.find_in(text, stretch, takes_parts)
        if is_in_other_order(found):
            for expression in filter(depends_on_the_order, found):
                expression.is_sure = False
        return found

    def find_in(self, text: str, stretch: Offsets, takes_parts: bool) -> list[Expression]:
        """Those of one of the `stretches`, whatever the order of the dates in the others."""
        found = []
        tokens = self._tokeniser.tokens(text, *stretch)
        for expression in self._expressions(tokens, takes_parts):
            verdict = verdict_on(text, expression, self.names, takes_parts)
            if verdict is not Verdict.NO_DATE:
                expression.is_sure = verdict is Verdict.SURE
                found.append(expression)
        return found

    def read(self, text: str) -> list[Expression]:
        """The dates of a text that is known to be dates. Empty if any word is not understood."""
        tokens = self._tokeniser.tokens(text, 0, len(text))
        found = list(self._expressions(tokens, takes_parts=True))
        for token in tokens:
            is_read = any(each.start <= token.start < each.end for each in found)
            if not is_read and token.kind not in "ftjY .,-/:()":
                return []
        return found

    def _expressions(self, tokens: list[Token], takes_parts: bool) -> Iterator[Expression]:
        dates = list(written_dates(tokens, self.names, takes_parts))
        for date in dates:
            self._drop_a_false_weekday(date)
        return expressions(dates, tokens)

    def _drop_a_false_weekday(self, date: WrittenDate) -> None:
        """In "she sat 3 March" it is another word, unless the calendar agrees."""
        token = date.written.get("weekday")
        name = self.names.weekday(token.text) if token else None
        if token is None or name is None or token.text not in _WORDS_LIKE_WEEKDAYS:
            return
        if token != date.tokens[0] or date.kinds[1] in ".," or date.falls_on(name.number):
            return
        del date.written["weekday"]
        first = min(each.start for each in date.written.values()) if date.written else token.end
        rest = [each for each in date.tokens if each.start >= first]
        date.first, date.tokens = date.first + len(date.tokens) - len(rest), rest

    def stretches(self, text: str, takes_parts: bool) -> list[Offsets]:
        """Where a date may be, in order and apart."""
        places = [match.span() for match in at_digits(_NUMERIC, text)]
        if takes_parts:
            places += [match.span() for match in _PARTS.finditer(text)]
        # No other letter becomes two in lower case, so offsets hold.
        lower = text.replace("\u0130", "i").lower()
        for month in self._months.intersection(_words_of(lower)):
            places += [match.span() for match in _as_a_word(month).finditer(lower)]
        if not text.isascii() and any(map(lower.casefold().__contains__, self._odd_signs)):
            places += [match.span() for match in self._odd_months.finditer(text)]
        stretches: list[Offsets] = []
        for start, end in sorted(places):
            # A stretch that begins inside a word or a number would misread it.
            gap = _WHITE_SPACE.search(text, max(start - _MARGIN, 0), max(start - _MARGIN // 2, 0))
            start = gap.start() if gap and start > _MARGIN else max(start - _MARGIN, 0)
            if stretches and start <= stretches[-1][1]:
                start = stretches.pop()[0]
            stretches.append((start, min(end + _MARGIN, len(text))))
        return stretches


class DatesOnDemand:
    """What `Calendar.find` gives with `takes_parts`, for the few places that are asked about."""

    def __init__(self, calendar: Calendar, text: str) -> None:
        self._calendar, self._text = calendar, text
        self._found: dict[Offsets, list[Expression]] = {}

    def overlapping(self, start: int, end: int) -> list[Expression]:
        found = []
        for stretch in _overlapping(self._stretches, start, end, lambda stretch: stretch):
            found += _overlapping(self._in(stretch), start, end, lambda e: (e.start, e.end))
        for expression in filter(depends_on_the_order, found):
            expression.is_sure = expression.is_sure and not self._is_in_other_order
        return found

    def _in(self, stretch: Offsets) -> list[Expression]:
        if stretch not in self._found:
            self._found[stretch] = self._calendar.find_in(self._text, stretch, takes_parts=True)
        return self._found[stretch]

    @cached_property
    def _stretches(self) -> list[Offsets]:
        return self._calendar.stretches(self._text, takes_parts=True)

    @cached_property
    def _is_in_other_order(self) -> bool:
        telling = (each for each in self._stretches if _THREE_NUMBERS.search(self._text, *each))
        return any(is_in_other_order(self._in(stretch)) for stretch in telling)


def _overlapping(
    items: list[_Item], start: int, end: int, place: Callable[[_Item], Offsets]
) -> list[_Item]:
    """The items are in order and apart."""
    first = bisect_right(items, start, key=lambda item: place(item)[1])
    return items[first : bisect_left(items, end, first, key=lambda item: place(item)[0])]


def _words_of(text: str) -> Iterable[str]:
    """Its runs of letters. Most stand between spaces, and need no search."""
    if not _LETTER_BEYOND_LATIN.search(non_ascii(text)):
        spaced = text.encode("latin-1", "replace").translate(_LETTERS_ALONE)
        return spaced.decode("latin-1").split()
    pieces = set(text.split())
    others = " ".join(filterfalse(str.isalpha, pieces))
    return {*filter(str.isalpha, pieces), *_WORD.findall(others)}


@cache
def calendar_for(locale: str | None) -> Calendar:
    return Calendar(locale)


@lru_cache(maxsize=1024)
def _as_a_word(month: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(month)}(?![^\W\d_])")
