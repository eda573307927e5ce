"""Find a locale's dates in a text."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

import regex

from secfedner.data.tokenise import Offsets
from secfedner.redact.dates.doubts import doubt_the_order, verdict_on
from secfedner.redact.dates.expressions import Expression, expressions
from secfedner.redact.dates.forms import WrittenDate, written_dates
from secfedner.redact.dates.names import DateNames
from secfedner.redact.dates.sentence import Verdict
from secfedner.redact.dates.tokens import (
    DIRECTION_MARKS,
    NUMBERED_MONTH,
    Token,
    Tokeniser,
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
_WHITE_SPACE = re.compile(r"\s")


class Calendar:
    """Finds and reads the dates of one locale. With none, it cannot tell 03/02 from 02/03."""

    def __init__(self, locale: str | None) -> None:
        self.names = DateNames(locale)
        self._tokeniser, self._months = Tokeniser(self.names), self.names.months.keys()
        self._odd_months = regex.compile(f"{NUMBERED_MONTH}|{odd_words(self._months)}")

    def find(self, text: str, takes_parts: bool = False) -> list[Expression]:
        """With `takes_parts`, also 3/14, and a month, a day or a year that stands alone."""
        found = []
        for start, end in self._stretches(text, takes_parts):
            for expression in self._expressions(list(self._tokeniser.tokens(text, start, end))):
                verdict = verdict_on(text, expression, self.names, takes_parts)
                if verdict is not Verdict.NO_DATE:
                    expression.is_sure = verdict is Verdict.SURE
                    found.append(expression)
        doubt_the_order(found)
        return found

    def read(self, text: str) -> list[Expression]:
        """The dates of a text that is known to be dates. Empty if any word is not understood."""
        tokens = list(self._tokeniser.tokens(text, 0, len(text)))
        found = list(self._expressions(tokens))
        for token in tokens:
            is_read = any(each.start <= token.start < each.end for each in found)
            if not is_read and token.kind not in "ftjY .,-/:()":
                return []
        return found

    def _expressions(self, tokens: list[Token]) -> Iterator[Expression]:
        dates = list(written_dates(tokens, self.names))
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

    def _stretches(self, text: str, takes_parts: bool) -> list[Offsets]:
        signs = [_NUMERIC, _PARTS] if takes_parts else [_NUMERIC]
        months = self._months & set(_WORD.findall(text.lower()))
        signs += map(_as_a_word, months)
        places = [match.span() for sign in signs for match in sign.finditer(text)]
        if not text.isascii():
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


@cache
def calendar_for(locale: str | None) -> Calendar:
    return Calendar(locale)


@lru_cache(maxsize=1024)
def _as_a_word(month: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(month)}(?![^\W\d_])", re.IGNORECASE)
