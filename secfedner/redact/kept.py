"""Refuse a released column that gives back what redaction took away, or that falsifies a shift."""

import itertools
from collections import Counter
from collections.abc import Sequence

from secfedner.redact.containers.columns import COMMAND_FLAGS, Flags, bare, typed
from secfedner.redact.containers.walk import Options, UsageError
from secfedner.redact.date_columns import counts_time, date_part, day_of_milliseconds, days_counted
from secfedner.redact.lexicon import Entry, Lexicon, Words, whole
from secfedner.redact.memory import PhraseMemory
from secfedner.redact.phrases import id_entries
from secfedner.redact.removed import DECIMAL, Dates, numbers_in, removed_from
from secfedner.redact.spans import Record, Scan, outside, ranges_of

# A row's number equals one of that person's days by chance, but far less often than this.
_TELLING_SHARE = 0.01


class KeptColumns:
    """`learn` from all of a subject's rows, `check` each row, and then `refuse`."""

    def __init__(self, options: Options, flags: Flags = COMMAND_FLAGS) -> None:
        profile = self._profile = options.profile
        self._dates, self._memory = Dates(profile.locale), PhraseMemory()
        self._allowed = Lexicon(e for value in profile.allow.values for e in whole(value, "", ""))
        kept = [*options.keep, *(name for name, fate in profile.columns.items() if fate == "keep")]
        self._keeps_ids = bare(options.subject or "") in map(bare, kept)
        self._gives_back = (
            "holds a value that was removed from that person's text or columns. Give the "
            f"column to {flags.drop}, {flags.known} or {flags.text} instead. If the value "
            "identifies nobody, put it under [allow] in the profile."
        )
        self._gives_date = date_problem(flags) if profile.shifts else self._gives_back
        self._problems: dict[str, str] = {}  # the first of each column
        # For each column, its numbers that could count a removed day, and where one does.
        self._numbers, self._matches = Counter[str](), Counter[str]()
        self._first_match: dict[str, str] = {}

    def learn(self, record: Record, scans: Sequence[Scan]) -> None:
        if record.subject:
            self._memory.add(record.subject, self._removed(record, scans))

    def check(self, record: Record, scans: Sequence[Scan]) -> None:
        if not record.kept:
            return
        if record.subject:
            removed = self._memory.lexicon(record.subject)
        else:
            removed = Lexicon(self._removed(record, scans))
        for column, value in record.kept:
            if column not in self._problems:
                self._check_value(column, value, removed, record.place)
                self._check_count(column, value, removed, record, scans)
        self._check_date_parts(record, removed)

    def refuse(self) -> None:
        for column, matches in self._matches.items():
            if matches >= _TELLING_SHARE * self._numbers[column]:
                self._note(column, self._first_match[column], self._gives_date)
        if self._problems:
            raise UsageError("\n".join(self._problems.values()))

    def _removed(self, record: Record, scans: Sequence[Scan]) -> list[Entry]:
        entries = list(removed_from(record, scans, self._profile, self._dates, in_parts=True))
        if record.subject and not self._keeps_ids:
            entries += id_entries(record.subject)
        return entries

    def _note(self, column: str, place: str, problem: str) -> None:
        self._problems.setdefault(column, f"{place}: the kept column {typed(column)} {problem}")

    def _check_value(self, column: str, value: str, removed: Lexicon, place: str) -> None:
        if self._profile.shifts and counts_time(column, value):
            self._note(column, place, self._gives_date)
        if DECIMAL.fullmatch(value):
            return
        days = [*self._dates.of(value), *day_of_milliseconds(value)]
        if self._profile.shifts and days:
            self._note(column, place, self._gives_date)
        elif not self._is_allowed(value):
            spellings = {value, *days, *numbers_in(value)}
            if any(self._holds(text, removed) for text in spellings):
                self._note(column, place, self._gives_back)

    def _check_count(
        self, column: str, value: str, removed: Lexicon, record: Record, scans: Sequence[Scan]
    ) -> None:
        days = days_counted(value)
        if any(self._holds(day, removed) for day in days):
            self._matches[column] += 1
            self._numbers[column] += 1
            self._first_match.setdefault(column, record.place)
        elif days and self._loses_a_date(record, scans):
            self._numbers[column] += 1

    def _loses_a_date(self, record: Record, scans: Sequence[Scan]) -> bool:
        pairs = zip(record.texts, scans, strict=True)
        values = [text[span.start : span.end] for text, own in pairs for span in own.spans]
        return any(map(self._dates.of, [*values, *(value for value, _ in record.known)]))

    def _check_date_parts(self, record: Record, removed: Lexicon) -> None:
        """Columns such as `year`, `month` and `day`. Under a shift, each gives some of it away."""
        found: dict[str, list[tuple[str, int]]] = {"year": [], "month": [], "day": []}
        for column, value in record.kept:
            part = date_part(column, value, self._dates)
            if part and self._profile.shifts:
                self._note(column, record.place, self._gives_date)
            elif part:
                found[part.field].append((column, part.number))
        for (_, year), (_, month), (column, day) in itertools.product(*found.values()):
            if self._holds(f"{year}-{month:02}-{day:02}", removed):
                self._note(column, record.place, self._gives_back)

    def _is_allowed(self, value: str) -> bool:
        allowed = ranges_of(self._allowed.find(Words.of(value))) if self._allowed else []
        return (0, len(value)) in allowed

    def _holds(self, text: str, removed: Lexicon) -> bool:
        words = Words.of(text)
        allowed = ranges_of(self._allowed.find(words)) if self._allowed else []
        return any(any(outside(text, span, allowed)) for span in removed.find(words))


def date_problem(flags: Flags) -> str:
    return (
        "holds a date or a part of one, and one true date undoes the shift of all others. Give the "
        f"column to {flags.drop} instead, or shift a whole date too: give it to {flags.known} with "
        "a label that the profile shifts."
    )


class LinkedRows:
    """The rows that a released id links must share one shift."""

    def __init__(self) -> None:
        self._subjects: dict[tuple[str, str], str | None] = {}

    def check(self, record: Record) -> None:
        for column, value in record.ids:
            link = bare(column), value
            is_seen = bool(value) and link in self._subjects
            if is_seen and (not record.subject or self._subjects[link] != record.subject):
                raise shifts_apart(column)
            self._subjects[link] = record.subject


def shifts_apart(column: str, flags: Flags = COMMAND_FLAGS) -> UsageError:
    """A reader would link a patient's rows by their id, and take false intervals for true."""
    return UsageError(
        f"The column {typed(column)} looks like a patient's id, but rows that share an id would "
        f"get different date shifts. Give it to {flags.subject}, or say {flags.no_subject}."
    )
