"""What takes a span's place. Whatever an operator cannot read becomes `[LABEL]`, never itself."""

import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from secfedner.data.options import ReadWarnings
from secfedner.data.view import Edit, reading_view
from secfedner.models.tagging import CASELESS
from secfedner.redact.dates import Calendar
from secfedner.redact.key import Key
from secfedner.redact.lexicon import Words, fold, is_too_short
from secfedner.redact.profile import Profile
from secfedner.redact.spans import Detection, Record, Scan
from secfedner.redact.surrogates import Surrogates

_OLDEST = 89
_AGE = re.compile(r"(\d{1,3})(?:[.,]\d)?((?:[ -]*[^\W\d_]+[./]?){0,3})")
_SHORT_UNIT = re.compile(
    r"months?|mes(es|i)?|mois|monate|weeks?|sema(na|ine)s?|wochen|days?|dias?|jours?|tage"
)
_AGE_WORDS = re.compile(
    r"a|y|o|yo|yrs?|years?|old|anos?|ans?|anni|jahren?|alt|jaar|de|edad|of|age"
    f"|{_SHORT_UNIT.pattern}"
)
UNREAD = "Dates, ages or other spans that their operator could not read, and that became [LABEL]"
_UNSOUGHT = "Known values of one letter or digit, which are too short to be sought in the text"


class Operators:
    """Gives each span what the profile puts in its place. It takes one record at a time."""

    def __init__(self, profile: Profile, key: Key, notices: ReadWarnings) -> None:
        self._profile, self._key, self._notices = profile, key, notices
        self._calendar = Calendar(profile.locale) if profile.locale else None
        self._surrogates = Surrogates(profile, profile.locale, key) if profile.locale else None
        self._numbers: dict[str, dict[frozenset[str], int]] = {}
        self._subject = ""
        self._usual_year: int | None = None

    def learn(self, record: Record, scans: Sequence[Scan]) -> None:
        """Give it all of a subject's records, with their settled scans, before any is finished."""
        if self._surrogates:
            self._surrogates.learn(record, scans)

    @contextmanager
    def knowing(self, records: Iterable[Record], found: Iterable[Sequence[Scan]]) -> Iterator[None]:
        """`learn` from all the records of some subjects, and forget them afterwards."""
        try:
            for record, scans in zip(records, found, strict=True):
                self.learn(record, scans)
            yield
        finally:
            if self._surrogates:
                self._surrogates.forget()

    def finish(self, record: Record, scans: Sequence[Scan]) -> None:
        """Fill in the record's edits and stand-ins, from its settled scans."""
        spans = [scan.spans for scan in scans]
        if not record.offset:
            self._begin(record, spans)
            if self._surrogates:
                self._surrogates.begin(record, scans, self._subject)
        record.edits = [
            [self._edit(text, span, record.place) for span in own]
            for text, own in zip(record.texts, spans, strict=True)
        ]
        self._notices.add(_UNSOUGHT, record.place, sum(is_too_short(v) for v, _ in record.known))
        record.stand_ins = [
            self._edit(value, Detection(0, len(value), label, "known"), record.place)[2]
            for value, label in record.known
        ]
        self._notices.add(CASELESS, record.place, sum(scan.is_unreadable_case for scan in scans))

    def _begin(self, record: Record, spans: Sequence[Sequence[Detection]]) -> None:
        # A note with no subject stands for itself, so that notes do not all share one shift.
        self._subject = f"subject {record.subject}" if record.subject else f"text {record.texts}"
        if self._profile.is_keyed:
            self._subject = f"{self._key.number('subject', self._subject):x}"
        self._numbers = {}
        dates = (
            self._calendar.read(text[span.start : span.end])
            for text, own in zip(record.texts, spans, strict=True)
            for span in own
            if self._calendar and self._profile.operator(span.label) == "shift"
        )
        # Not a birth date's: dates with no year are recent ones.
        self._usual_year = max((date.year for date in dates if date and date.year), default=None)

    def _edit(self, text: str, span: Detection, place: str) -> Edit:
        operator = "label" if span.source == "doubt" else self._profile.operator(span.label)
        new = None
        if operator != "label":
            old = reading_view(text[span.start : span.end]).text
            new = self._replacement(old, span.label, operator)
            self._notices.add(UNREAD, place, new is None)
        return span.start, span.end, f"[{span.label}]" if new is None else new

    def _replacement(self, old: str, label: str, operator: str) -> str | None:
        if operator == "keep":
            return old
        if operator == "number":
            return f"[{label} {self._number(old, label)}]"
        if operator == "age":
            return _capped_age(old)
        if not (self._calendar and self._surrogates):
            return None
        if operator.startswith("surrogate:"):
            return self._surrogates.of(old, operator.partition(":")[2])
        date = self._calendar.read(old)
        if date is None:
            return None
        if operator == "year":
            # An earlier year could be a birth date that gives away an age over 89.
            age = datetime.date.today().year - (date.year or 0)
            # "31" may be 2031, but is more likely 1931.
            is_unsure = age < 0 and str(date.year) not in date.pieces
            return None if age > _OLDEST or is_unsure else str(date.year)
        low, high = self._profile.shift_days
        days = low + self._key.number("shift", self._subject) % (high - low + 1)
        new = self._calendar.shifted(date, days, self._usual_year)
        return new if new != old else None

    def _number(self, old: str, label: str) -> int:
        """A part of a name gets the name's number, if it is part of no other."""
        numbers, words = self._numbers.setdefault(label, {}), frozenset(Words.of(old).folded)
        if not self._profile.is_person(label):
            words = frozenset(["".join(Words.of(old).folded)])
        elif words not in numbers:
            owners = {number for name, number in numbers.items() if words < name}
            if len(owners) == 1:
                return owners.pop()
        return numbers.setdefault(words, len(numbers) + 1)


def shown_as_it_is(value: str, label: str, profile: Profile) -> bool:
    """Whether the label's operator writes the value back unchanged."""
    match profile.operator(label):
        case "age":
            return _capped_age(value) == value
        case "year":
            is_year = len(value) == 4 and value.isdecimal()
            return is_year and datetime.date.today().year - int(value) <= _OLDEST
        case operator:
            return operator == "keep"


def _capped_age(old: str) -> str | None:
    match = _AGE.fullmatch(old)
    if not match or not all(_AGE_WORDS.fullmatch(word) for word in Words.of(match[2]).folded):
        return None
    if int(match[1]) <= _OLDEST:
        return old
    # "100 days" is no old age.
    return None if _SHORT_UNIT.search(fold(match[2])) else f"{_OLDEST + 1}+{match[2]}"
