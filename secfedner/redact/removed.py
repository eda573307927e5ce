"""What a job removed, as phrases to seek in all that it releases unchanged: columns and paths."""

import datetime
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from secfedner.data.view import reading_view
from secfedner.redact.dates import Calendar
from secfedner.redact.lexicon import Entry, whole, with_parts
from secfedner.redact.operators import shown_as_it_is
from secfedner.redact.profile import Profile
from secfedner.redact.recognisers import repeats_of
from secfedner.redact.spans import Detection, Record
from secfedner.vocab.patterns import LANGUAGES, PatternRecognisers

_DIGIT = re.compile(r"\d")
# The date net is made for prose. Databases also write 20210203, 202102031230 and 14MAY2021.
_COMPACT = re.compile(r"(?<![\d.])((?:19|20)\d\d)(\d\d)(\d\d)(?:\d\d){0,3}(?!\d)")
_FUSED = re.compile(r"(?<!\d)\d\d?[ /-]?[^\W\d_]{3,10}[ /-]?(?:\d{4}|\d\d)(?!\d)")
_DATE_CHARACTERS = 60
_REMEMBERED = 2**14


class Dates:
    """Finds dates by what they mean, since a column seldom spells one as a note does."""

    def __init__(self, locale: str | None) -> None:
        # A database's dates are often in English, whatever the notes' language is.
        locales = (locale, "en") if locale else ("en_GB", *LANGUAGES)
        self._calendars = list(map(Calendar, locales))
        self._nets = PatternRecognisers((), locales)
        self.of = lru_cache(_REMEMBERED)(self._of)

    def _of(self, text: str) -> frozenset[str]:
        """Each reading of each date, like 2021-02-03. A year or a day that is not given is 0."""
        if not _DIGIT.search(text):
            return frozenset()
        pieces = {text[start:end] for net, (start, end) in self._nets.find(text) if net == "date"}
        pieces.update("-".join(parts) for parts in _COMPACT.findall(text))
        pieces.update(_FUSED.findall(text))
        if len(text) <= _DATE_CHARACTERS:
            pieces.add(text)
        return frozenset(day for piece in pieces for day in self._readings(piece))

    def _readings(self, text: str) -> Iterator[str]:
        for calendar in self._calendars:
            date = calendar.read(text)
            if date is None or "month" not in date.places:
                continue
            has_named_month = not date.pieces[date.places["month"]].isdigit()
            # "12/5" and "1.10" are measurements.
            if date.year or has_named_month:
                month, day = date.values["month"], date.values.get("day", 0)
                yield f"{date.year or 0:04}-{month:02}-{day:02}"


def day_of_epoch(milliseconds: int) -> str:
    return (datetime.date(1970, 1, 1) + datetime.timedelta(milliseconds=milliseconds)).isoformat()


def removed_from(
    record: Record, spans: Sequence[Sequence[Detection]], profile: Profile, dates: Dates
) -> Iterator[Entry]:
    """The phrases that stand for what the record loses, whichever nets the profile has on."""
    for value, label in record.known:
        if not shown_as_it_is(value, label, profile):
            yield from with_parts(value, label, "known")
            yield from _days(value, label, dates)
    for text, own in zip(record.texts, spans, strict=True):
        for span in own:
            value = reading_view(text[span.start : span.end]).text
            if span.source == "doubt":
                # Its label is unreliable, so it is not cut into the parts of a name.
                for entry in repeats_of(value, span.label, is_person=False):
                    yield entry._replace(source="doubt")
            elif not shown_as_it_is(value, span.label, profile):
                yield from repeats_of(value, span.label, is_person=profile.is_person(span.label))
                yield from _days(value, span.label, dates)


def _days(value: str, label: str, dates: Dates) -> Iterator[Entry]:
    for day in dates.of(value):
        yield from whole(day, label, "repeat")
