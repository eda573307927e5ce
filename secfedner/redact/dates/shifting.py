"""Move a subject's dates by one number of days, and write each as it was written."""

import datetime
import itertools
import re
from collections.abc import Iterator

from secfedner.data.rewriting import edited
from secfedner.data.view import Edit
from secfedner.redact.ages import OLDEST_AGE
from secfedner.redact.dates.expressions import Expression
from secfedner.redact.dates.forms import ANY_YEAR, WrittenDate, day_of
from secfedner.redact.dates.names import DateNames
from secfedner.redact.dates.tokens import ROMAN, Token
from secfedner.redact.key import Key
from secfedner.redact.lexicon import cased_like

_ENGLISH_ENDINGS = ("st", "nd", "rd", "th")
# Only the first of a month has these.
_FIRST_ENDINGS = ("er", "re", "ère", "º", "°", "o", "ro")


def is_whole_years(days: int) -> bool:
    """Whether a shift by so many days leaves some date its day and its month."""
    years, leap_days = divmod(abs(days), 365)
    # A span of years that crosses 1900 or 2100 has a leap day less.
    return max(years // 4 - 1, 0) <= leap_days <= (years + 3) // 4


def shift_for(subject: str, key: Key, low: int, high: int) -> int:
    """The first draw is that of every release. Only an unsafe one is drawn again."""
    draws = (key.number("shift", subject, attempt) for attempt in itertools.count(1))
    numbers = itertools.chain([key.number("shift", subject)], draws)
    shifts = (low + number % (high - low + 1) for number in numbers)
    return next(days for days in shifts if not is_whole_years(days))


def tells_an_old_age(year: int, latest_year: int | None) -> bool:
    """It may be a birth, and the subject's other notes may be of any day up to today."""
    return max(datetime.date.today().year, latest_year or 0) - year > OLDEST_AGE


def years_of(found: list[Expression]) -> set[int]:
    return {date.values["year"] for each in found for date in each.dates if "year" in date.values}


def only_year(found: list[Expression]) -> str | None:
    """None unless the dates are in one year, which tells no old age."""
    years = years_of(found)
    if len(years) != 1 or not all(each.is_in_the_calendar for each in found):
        return None
    (year,) = years
    return None if tells_an_old_age(year, None) else str(year)


class Shift:
    """One subject's shift, in one note."""

    def __init__(self, names: DateNames, days: int, latest_year: int | None) -> None:
        """A date without a year is taken to be in `latest_year`, so that its intervals hold."""
        self._names = names
        self._days, self._latest_year = days, latest_year

    def of(self, text: str, found: list[Expression]) -> str | None:
        """None unless all that was read in the text can be shifted, and comes out as another."""
        edits: list[Edit] = []
        for expression in found:
            own = self._edits(expression)
            if own is None or all(text[start:end] == new for start, end, new in own):
                return None
            edits += own
        return edited(text, sorted(edits)) if edits else None

    def _edits(self, expression: Expression) -> list[Edit] | None:
        if not expression.is_in_the_calendar:
            return None
        moved: dict[int, datetime.date] = {}
        for date in expression.dates:
            values = expression.values(date)
            is_lone_day = "day" in values and "month" not in values
            if date.form == "run" or date.is_in_other_order or is_lone_day:
                return None
            if "year" in values and tells_an_old_age(values["year"], self._latest_year):
                return None
            day = day_of(values, self._latest_year or ANY_YEAR) or day_of(values)
            if day is None:
                return None
            moved[date.start] = day + datetime.timedelta(self._days)
        for date in expression.dates:
            # "30-31 March" may have moved across the end of a month.
            for name, lender in date.borrowed.items():
                if getattr(moved[date.start], name) != getattr(moved[lender.start], name):
                    return None
        return [
            edit for date in expression.dates for edit in self._respelt(date, moved[date.start])
        ]

    def _respelt(self, date: WrittenDate, day: datetime.date) -> Iterator[Edit]:
        for name, token in date.written.items():
            if name == "year":
                new = _year_like(token, day.year)
            elif name == "ending":
                new = _ending_like(token.text, day.day)
            elif name == "weekday":
                new = self._weekday_like(token.text)
            elif name == "month" and token.kind in "MAR":
                new = self._month_like(date, day.month)
            else:
                new = _number_like(token, getattr(day, name), date)
            yield token.start, token.end, new

    def _weekday_like(self, old: str) -> str:
        name = self._names.weekday(old)
        return cased_like(old, name.names[(name.number + self._days) % 7]) if name else ""

    def _month_like(self, date: WrittenDate, month: int) -> str:
        token = date.written["month"]
        if token.kind == "R":
            return ROMAN[month - 1]
        name = self._names.month(token.text)
        if name is None:
            return re.sub(r"\d+", lambda old: str(month).zfill(1 + (old[0][0] == "0")), token.text)
        # "May" does not say whether it is short, but 14MAY21 does.
        is_short = _is_packed(date) and token.text.lower() == name.short_names[name.number].lower()
        return cased_like(token.text, (name.short_names if is_short else name.names)[month])


def _is_packed(date: WrittenDate) -> bool:
    return len(date.tokens) > 1 and set(date.kinds) <= set("dDyMA-/_")


def _year_like(token: Token, year: int) -> str:
    if "." in token.text:
        return f"{year:,}".replace(",", ".")
    return f"{year:04}"[-len(token.text) :]


def _number_like(token: Token, value: int, date: WrittenDate) -> str:
    """12/11 does not say whether it would pad. Numeric dates mostly do, and 12 May does not."""
    own = [date.written[name] for name in ("day", "month") if name in date.written]
    has_zero = any(each.text[0] == "0" for each in own)
    is_wide = all(each.kind != "d" for each in own) and len(date.fields) > 1
    is_padded = has_zero or (is_wide and (date.form != "named" or _is_packed(date)))
    return f"{value:02}" if is_padded and token.kind == "D" else str(value)


def _ending_like(old: str, day: int) -> str:
    if old.lower() in _ENGLISH_ENDINGS:
        new = "th" if 3 < day < 21 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
        return cased_like(old, new)
    # Any other ending that belongs to one day would give that day away.
    is_for_every_day = not old.isascii() and old.lower() not in _FIRST_ENDINGS
    return old if is_for_every_day or (day == 1 and old.lower() in _FIRST_ENDINGS) else ""
