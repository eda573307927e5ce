"""What a job removed, as phrases to seek in all that it releases unchanged: columns and paths."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from secfedner.data.view import reading_view
from secfedner.redact.dates.calendar import calendar_for
from secfedner.redact.dates.expressions import Expression
from secfedner.redact.dates.tokens import COMPACT
from secfedner.redact.decoding import decoded
from secfedner.redact.lexicon import Entry, fold, whole
from secfedner.redact.operators import shown_as_it_is
from secfedner.redact.phrases import is_filler, known_entries, repeats_of
from secfedner.redact.profile import UNREADABLE_LABEL, Profile
from secfedner.redact.spans import Record, Scan

_DIGIT = re.compile(r"\d")
_COMPACT = re.compile(rf"(?<![\d.]){COMPACT}(?!\d)")
# A measurement such as 20.21 is not the year 2021, nor 1850.5 a month.
DECIMAL = re.compile(r"-?\d+[.,]\d+")
_NUMBER = re.compile(r"\d(?:[ ().-]{0,2}\d){4,}")
# A telephone number ends in these, with or without its country's code and its leading zero.
_LAST_DIGITS = 9
_PART = re.compile(r"\d{5,}|[^\W\d_]{4,}|\b(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z\d]{3,}\b")
# Words that a span takes in beside the identifier, and that a column may well hold.
_GENERIC = re.compile(
    r"(?:tele)?(?:phone|fon|fono)|mobile|home|work|e?mail|https?|number|numero|record|date|born"
    r"|years?|months?|weeks?|days|anos|meses|dias|patient|paciente|doctora?|hospital|clinic[ao]?"
    r"|cent(?:er|re|ro)|general|medical|health|salud|universit(?:y|ari[ao])|department|servicio"
    r"|unit|unidad|ward|street|road|lane|avenue|calle|avenida|plaza|north|south|east|west|with|from"
)
_DATE_CHARACTERS = 60
_REMEMBERED = 2**14


class Dates:
    """Finds dates by what they mean, since a column seldom spells one as a note does."""

    def __init__(self, locale: str | None) -> None:
        self._calendar = calendar_for(locale)
        self.of = lru_cache(_REMEMBERED)(self._of)

    def _of(self, text: str) -> frozenset[str]:
        """Each reading of each date, like 2021-02-03. A year or a day that is not given is 0."""
        if not _DIGIT.search(text):
            return frozenset()
        found = self._calendar.find(text)
        pieces = _COMPACT.findall(text) + ([text] if len(text) <= _DATE_CHARACTERS else [])
        found += [expression for piece in pieces for expression in self._calendar.read(piece)]
        return frozenset(day for expression in found for day in _days_of(expression))


def _days_of(expression: Expression) -> Iterator[str]:
    for date in expression.dates:
        for reading in date.readings if date.form != "run" else ():
            values = expression.values(date) | reading
            # "12/5" and "1.10" are measurements.
            if "month" in values and len(values) > 1 and ("year" in values or date.form == "named"):
                yield f"{values.get('year', 0):04}-{values['month']:02}-{values.get('day', 0):02}"


def numbers_in(text: str) -> Iterator[str]:
    """The digits of each long number, however they are grouped."""
    for number in _NUMBER.findall(text):
        if not DECIMAL.fullmatch(number):
            digits = "".join(_DIGIT.findall(number))
            yield from {digits, digits[-_LAST_DIGITS:]}


def removed_from(
    record: Record,
    scans: Sequence[Scan],
    profile: Profile,
    dates: Dates,
    in_parts: bool = False,
) -> Iterator[Entry]:
    """The phrases that stand for what the record loses, whichever nets the profile has on.

    `in_parts` adds a span's telling words, such as the town in an address. That suits a search
    among one person's values. Among everybody's, some word would match by chance.
    """
    for value, label in record.known:
        if not (shown_as_it_is(value, label, profile) or is_filler(value)):
            yield from (
                each for each in known_entries(value, label, profile) if each.match != "date"
            )
            yield from _days_or_numbers(value, label, dates)
    for text, own in zip(record.texts, scans, strict=True):
        shown = decoded(text)
        for span in (each for each in own.spans if each.label != UNREADABLE_LABEL):
            value = reading_view(shown.shown(span.start, span.end)).text
            if span.source == "doubt":
                # Its label is unreliable, so it is not cut into the parts of a name.
                for entry in repeats_of(value, span.label, is_person=False):
                    yield entry._replace(source="doubt")
            elif not shown_as_it_is(value, span.label, profile):
                is_person = profile.is_person(span.label)
                yield from repeats_of(value, span.label, is_person=is_person)
                yield from _days_or_numbers(value, span.label, dates)
                if in_parts and not is_person:
                    yield from _telling_parts(value, span.label)


def _days_or_numbers(value: str, label: str, dates: Dates) -> Iterator[Entry]:
    """A span may take in a word beside them, as in "Phone 07700 900123"."""
    days = dates.of(value)
    for day in days:
        yield from whole(day, label, "repeat")
    for number in numbers_in(value):
        # The digits of 3.2.21 say nothing by themselves.
        if not days or len(number) >= _LAST_DIGITS:
            yield Entry(number, label, "repeat")


def _telling_parts(value: str, label: str) -> Iterator[Entry]:
    has_capitals = not value.islower()
    for part in _PART.findall(value):
        # Beside capitals, a word in lower case is an ordinary one.
        if not (has_capitals and part.islower()) and not _GENERIC.fullmatch(fold(part)):
            yield from whole(part, label, "repeat")
