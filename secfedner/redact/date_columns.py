"""Dates that a table holds as plain numbers: counted from an epoch, or a column for each part."""

import datetime
import re
from functools import lru_cache
from typing import NamedTuple

from secfedner.redact.lexicon import Words
from secfedner.redact.removed import Dates

# pandas writes a date to JSON as milliseconds since 1970.
_MILLISECONDS = re.compile(r"-?[1-9]\d{4,7}00000|1\d{9}000")
_COUNT = re.compile(r"-?[1-9]\d{4,18}(?:[.,]\d+)?")
_UNIX = datetime.date(1970, 1, 1)
# Where Excel, Excel for old Macs, SAS and Stata, and R and Spark begin to count days.
_EPOCHS = datetime.date(1899, 12, 30), datetime.date(1904, 1, 1), datetime.date(1960, 1, 1), _UNIX
_DAY_SECONDS = 86_400
# A smaller number is a count of days, or an instant too near 1970 to be told from other numbers.
_MOST_DAYS, _LEAST_SECONDS, _MOST_SECONDS = 60_000, 10**7, 3 * 10**9
_DATE_WORD = re.compile(
    r"\w*(?:date|datum|timestamp)|(?:date)?time|dob|dod|dt|ts|at|born|birthday|epoch|fecha"
)
_PART_WORDS = {
    "year": re.compile(r"\w*(?:year|jahr)|yr|yyyy|yob|yod|ano|anio|anno|annee|jaar"),
    "month": re.compile(r"\w*(?:month|monat)|mon|mes|mese|mois|maand"),
    "day": re.compile(r"(?:birth|week|admit|admission|visit)?day|dia|jour|giorno|dag"),
}
_PART_RANGES = {"year": range(1900, 2100), "month": range(1, 13), "day": range(1, 32)}
# As in `study_day` and `age_month`, which count from something that a shift moves too.
_RELATIVE = re.compile(r"study|trial|cycle|treatment|stay|(?:post)?op|post|follow(?:up)?|age|per")


class DatePart(NamedTuple):
    """A year, a month or a day of the month."""

    field: str
    number: int


def day_of_milliseconds(value: str) -> list[str]:
    """The day, if the number can hardly be anything else."""
    if not _MILLISECONDS.fullmatch(value):
        return []
    return [str(_UNIX + datetime.timedelta(milliseconds=int(value)))]


def counts_time(column: str, value: str) -> bool:
    """Whether the column's name says that this number counts days or seconds."""
    return bool(_COUNT.fullmatch(value)) and any(map(_DATE_WORD.fullmatch, Words.of(column).folded))


def days_counted(value: str) -> set[str]:
    """Each day, like 2021-02-03, that the number would stand for in some program."""
    if not _COUNT.fullmatch(value):
        return set()
    count = int(re.split("[.,]", value)[0])
    if abs(count) < _MOST_DAYS:
        return {str(epoch + datetime.timedelta(count)) for epoch in _EPOCHS}
    seconds = (count // unit for unit in (1, 10**3, 10**6, 10**9))
    # A note gives the local day, which may be the one before or after that in UTC.
    return {
        str(_UNIX + datetime.timedelta((each + hours * 3600) // _DAY_SECONDS))
        for each in seconds
        if _LEAST_SECONDS < abs(each) < _MOST_SECONDS
        for hours in (-12, 0, 14)
    }


def date_part(column: str, value: str, dates: Dates) -> DatePart | None:
    field = _field_named(column)
    if field is None:
        return None
    if re.fullmatch("[0-9]{1,4}", value):
        number = int(value)
        if field == "year" and len(value) == 2:
            number += 2000 if number < 50 else 1900
        return DatePart(field, number) if number in _PART_RANGES[field] else None
    if field == "month" and value.isalpha():
        for day in dates.of(f"{value} 2000"):
            return DatePart(field, int(day.split("-")[1]))
    return None


@lru_cache(maxsize=4096)
def _field_named(column: str) -> str | None:
    words = Words.of(column).folded
    if any(map(_RELATIVE.fullmatch, words)):
        return None
    return next((name for name, own in _PART_WORDS.items() if any(map(own.fullmatch, words))), None)
