"""What takes a span's place. Whatever an operator cannot read becomes `[LABEL]`, never itself."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from secfedner.data.options import ReadWarnings
from secfedner.data.view import Edit, reading_view
from secfedner.models.tagging import CASELESS
from secfedner.redact.ages import capped_age
from secfedner.redact.dates.calendar import calendar_for
from secfedner.redact.dates.expressions import Expression
from secfedner.redact.dates.shifting import Shift, only_year, shift_for, tells_an_old_age, years_of
from secfedner.redact.decoding import Decoded, decoded
from secfedner.redact.key import Key
from secfedner.redact.lexicon import Words, is_too_short
from secfedner.redact.phrases import is_filler
from secfedner.redact.profile import Profile
from secfedner.redact.spans import UNSURE, Detection, Record, Scan
from secfedner.redact.surrogates import Surrogates

_BIRTH = re.compile("(?i)dob|birth|nacim|geb|naiss")
UNREAD = "Dates, ages or other spans that their operator could not read, and that became [LABEL]"
_HIDDEN = "Hidden parts of markup that were removed, such as attributes, comments and pictures"
_UNSOUGHT = "Known values of one letter or digit, which are too short to be sought in the text"


class Operators:
    """Gives each span what the profile puts in its place. It takes one record at a time."""

    def __init__(self, profile: Profile, key: Key, notices: ReadWarnings) -> None:
        self._profile, self._key, self._notices = profile, key, notices
        self._calendar = calendar_for(profile.locale)
        self._surrogates = Surrogates(profile, profile.locale, key) if profile.locale else None
        self._numbers: dict[str, dict[frozenset[str], int]] = {}
        self._read: dict[str, list[Expression]] = {}
        # Only a shift or a surrogate depends on the subject.
        self._is_keyed, self._subject = profile.is_keyed, ""
        self._latest_year: int | None = None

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
        shown = [scan.shown(text) for text, scan in zip(record.texts, scans, strict=True)]
        if not record.offset:
            self._begin(record, shown, spans)
            if self._surrogates:
                self._surrogates.begin(record, scans, self._subject)
        record.edits = [
            [self._edit(text, span, record.place) for span in own]
            for text, own in zip(shown, spans, strict=True)
        ]
        self._notices.add(_HIDDEN, record.place, sum(len(each.unreadable) for each in shown))
        self._notices.add(_UNSOUGHT, record.place, sum(is_too_short(v) for v, _ in record.known))
        record.stand_ins = [self._stand_in(*each, record.place) for each in record.known]
        self._notices.add(CASELESS, record.place, sum(scan.is_unreadable_case for scan in scans))

    def _begin(
        self, record: Record, shown: Sequence[Decoded], spans: Sequence[Sequence[Detection]]
    ) -> None:
        # A note with no subject stands for itself, so that notes do not all share one shift.
        if self._is_keyed:
            subject = f"subject {record.subject}" if record.subject else f"text {record.texts}"
            self._subject = _disguised(subject, self._key)
        self._numbers, self._read = {}, {}
        years = (
            year
            for text, own in zip(shown, spans, strict=True)
            for span in own
            if self._profile.operator(span.label) == "shift" and not span.is_unsure
            for year in years_of(self._dates_in(text.shown(span.start, span.end)))
        )
        # Not a birth date's: dates with no year are recent ones.
        self._latest_year = max(years, default=None)

    def _dates_in(self, value: str) -> list[Expression]:
        """Each is asked for twice: for the record's latest year, and to be replaced."""
        if value not in self._read:
            self._read[value] = self._calendar.read(value)
        return self._read[value]

    def _stand_in(self, value: str, label: str, place: str) -> str:
        """For a known column. A surrogate for "unknown" would make up a fact."""
        span = Detection(0, len(value), label, "known", UNSURE if is_filler(value) else 1.0)
        return self._new(decoded(value).text, span, place)

    def _edit(self, text: Decoded, span: Detection, place: str) -> Edit:
        new = self._new(text.shown(span.start, span.end), span, place)
        return span.start, span.end, text.written(span.start, span.end, new)

    def _new(self, old: str, span: Detection, place: str) -> str:
        operator = self._profile.operator(span.label)
        # A number of its own hides a span as well as its label does.
        is_doubted = span.source == "doubt" or (
            span.is_unsure and operator not in ("number", "keep")
        )
        if operator == "label" or (is_doubted and not self._stays(old, span)):
            return f"[{span.label}]"
        new = self._replacement(reading_view(old).text, span.label, operator)
        self._notices.add(UNREAD, place, new is None)
        return f"[{span.label}]" if new is None else new

    def _stays(self, old: str, span: Detection) -> bool:
        """An age of 45 that is written back falsifies nothing, however unsure the model is."""
        return span.source != "doubt" and shown_as_it_is(old, span.label, self._profile)

    def _replacement(self, old: str, label: str, operator: str) -> str | None:
        if operator == "keep":
            return old
        if operator == "number":
            return f"[{label} {self._number(old, label)}]"
        if operator == "age":
            return capped_age(old)
        if operator.startswith("surrogate:"):
            kind = operator.partition(":")[2]
            return self._surrogates.of(old, kind) if self._surrogates else None
        dates = self._dates_in(old)
        if _BIRTH.search(label) and any(each.may_be_a_century_old for each in dates):
            return None
        if operator == "year":
            return only_year(dates)
        days = shift_for(self._subject, self._key, *self._profile.shift_days)
        return Shift(self._calendar.names, days, self._latest_year).of(old, dates)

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


def _disguised(subject: str, key: Key) -> str:
    return f"{key.number('subject', subject):x}"


def days_shifted(subject: str, profile: Profile, key: Key) -> int:
    """By how much the dates in a subject's notes move, for dates that stand outside any text."""
    return shift_for(_disguised(f"subject {subject}", key), key, *profile.shift_days)


def shown_as_it_is(value: str, label: str, profile: Profile) -> bool:
    """Whether the label's operator writes the value back unchanged."""
    match profile.operator(label):
        case "age":
            return capped_age(value) == value
        case "year":
            is_year = len(value) == 4 and value.isdecimal()
            return is_year and not tells_an_old_age(int(value), None)
        case operator:
            return operator == "keep"
