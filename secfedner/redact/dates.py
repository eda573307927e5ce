"""Read a date as people write it, and write another one in the same way."""

import datetime
import re
from itertools import product
from typing import NamedTuple

import babel

from secfedner.redact.lexicon import fold

# In Spanish a year may be written "2.002".
_POINTED_YEAR = re.compile(r"(?<![\d.])(?:1\.9|2\.0)\d\d(?!\d)")
_PIECE = re.compile(r"\d\d?:\d\d(?::\d\d)?|\d+|[^\W\d_]+|.", re.DOTALL)
# The only other words that a date may hold. Anything else may be a name.
_BETWEEN = frozenset(re.split(" ", "de del of the el dia mes ano year le du am den di da do t z"))
_ORDINALS = frozenset(("st", "nd", "rd", "th"))
_MARKS = frozenset(" ,./-'\u2019\u2010\u2011\u2013\xa0\r\n\t")
# A year in which 29 February exists, for a date that has none and no dated neighbour.
_ANY_YEAR = 2000


class _Name(NamedTuple):
    """What the name of a month or a weekday stands for."""

    field: str  # month or weekday
    number: int
    names: dict[int, str]  # all the names of its length


class Date(NamedTuple):
    """A date as it was written, and what its pieces mean."""

    pieces: list[str]
    places: dict[str, int]  # of the day, month, year and weekday among the pieces
    values: dict[str, int]
    has_pointed_year: bool

    @property
    def year(self) -> int | None:
        return self.values.get("year")


class Calendar:
    """Reads and shifts the dates of one locale."""

    def __init__(self, locale: str) -> None:
        known = babel.Locale.parse(locale)
        pattern = known.date_formats["short"].pattern
        self._is_day_first = pattern.index("d") < pattern.index("M")
        self._names: dict[str, _Name] = {}
        # Later ones win: in Spanish "mar" is March before it is Tuesday, and "May" is not short.
        for (field, table), width, context in product(
            (("weekday", known.days), ("month", known.months)),
            ("abbreviated", "wide"),
            ("stand-alone", "format"),
        ):
            names = {number: name.rstrip(".") for number, name in table[context][width].items()}
            for number, name in names.items():
                self._names[fold(name)] = _Name(field, number, names)
                if width == "abbreviated":
                    short = {n: each[:3] for n, each in names.items()}
                    if len(set(short.values())) == len(short):
                        self._names[fold(name[:3])] = _Name(field, number, short)

    def read(self, text: str) -> Date | None:
        """None unless every piece is understood."""
        plain = _POINTED_YEAR.sub(lambda year: year[0].replace(".", ""), text)
        pieces = _PIECE.findall(plain)
        places, values, numbers = dict[str, int](), dict[str, int](), list[int]()
        for index, piece in enumerate(pieces):
            name = self._names.get(fold(piece))
            if piece.isascii() and piece.isdigit():
                numbers.append(index)
            elif name and name.field not in places:
                places[name.field], values[name.field] = index, name.number
            elif not (piece in _MARKS or ":" in piece[1:] or fold(piece) in _BETWEEN | _ORDINALS):
                return None
        fields = self._fields([pieces[index] for index in numbers], "month" in places)
        if fields is None or ("weekday" in places and "day" not in fields):
            return None
        for field, index in zip(fields, numbers, strict=True):
            digits = pieces[index]
            if len(digits) not in ((2, 4) if field == "year" else (1, 2)):
                return None
            places[field], values[field] = index, int(digits)
            if field == "year" and len(digits) == 2:
                values[field] += 2000 if int(digits) < 50 else 1900
        date = Date(pieces, places, values, plain != text)
        return date if _day_of(date, _ANY_YEAR) else None

    def _fields(self, numbers: list[str], has_month: bool) -> tuple[str, ...] | None:
        """What each number is. The locale alone says whether the day or the month comes first."""
        day_and_month = ("day", "month") if self._is_day_first else ("month", "day")
        is_year = [len(number) == 4 for number in numbers]
        match has_month, is_year:
            case True, [False]:
                return ("day",) if 0 < int(numbers[0]) <= 31 else ("year",)
            case _, [True]:
                return ("year",)
            case True, [False, _]:
                return "day", "year"
            case True, [True, False]:
                return "year", "day"
            case False, [False, True]:
                return "month", "year"
            case False, [True, False]:
                return "year", "month"
            case False, [False, False]:
                return day_and_month
            case False, [True, False, False]:
                return "year", "month", "day"
            case False, [False, False, _]:
                return *day_and_month, "year"
        return None

    def shifted(self, date: Date, days: int, usual_year: int | None) -> str | None:
        """A date without a year is taken to be in `usual_year`, so that its intervals hold."""
        day = _day_of(date, usual_year or _ANY_YEAR) or _day_of(date, _ANY_YEAR)
        if day is None:
            return None
        day += datetime.timedelta(days)
        new = {"year": day.year, "month": day.month, "day": day.day, "weekday": day.weekday()}
        pieces = list(date.pieces)
        for field, index in date.places.items():
            pieces[index] = self._spelt(new[field], field, date)
        ending = "th" if 3 < day.day < 21 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
        for index, piece in enumerate(date.pieces):
            if fold(piece) in _ORDINALS:
                pieces[index] = cased_like(pieces[index], ending)
        return "".join(pieces)

    def _spelt(self, value: int, field: str, date: Date) -> str:
        old = date.pieces[date.places[field]]
        if not old.isdigit():
            return cased_like(old, self._names[fold(old)].names[value])
        if field == "year" and date.has_pointed_year:
            return f"{value:,}".replace(",", ".")
        if field == "year":
            return f"{value:04}"[-len(old) :]
        # "12/11" does not say whether it would pad. Numeric dates mostly do, and "12 May" does not.
        own = [date.pieces[date.places[name]] for name in ("day", "month") if name in date.places]
        is_padded = any(p[0] == "0" for p in own) or all(p.isdigit() and len(p) == 2 for p in own)
        return (
            f"{value:02}" if is_padded and (len(old) == 2 or min(map(len, own)) > 1) else str(value)
        )


def _day_of(date: Date, year: int) -> datetime.date | None:
    """A month or a year stands for its middle."""
    values = date.values
    try:
        day = datetime.date(
            values.get("year", year),
            values.get("month", 7),
            values.get("day", 15 if "month" in values else 1),
        )
    except ValueError:
        return None
    return day if 1800 < day.year < 2200 else None


def cased_like(old: str, new: str) -> str:
    if old.isupper() and len(old) > 1:
        return new.upper()
    return new.lower() if old.islower() else new[:1].upper() + new[1:]
