"""Refuse a kept column that gives back what redaction took away."""

import re
from collections.abc import Sequence

from secfedner.redact.containers.columns import COMMAND_FLAGS, Flags, bare, typed
from secfedner.redact.containers.walk import Options, UsageError
from secfedner.redact.lexicon import Lexicon, Words, whole
from secfedner.redact.recognisers import PhraseMemory, id_entries
from secfedner.redact.removed import Dates, day_of_epoch, removed_from
from secfedner.redact.spans import Detection, Record, outside, ranges_of

# A measurement such as 20.21 is not the year 2021, nor 1850.5 a month.
_DECIMAL = re.compile(r"-?\d+[.,]\d+")
# pandas writes a date to JSON as milliseconds since 1970.
_MILLISECONDS = re.compile(r"-?[1-9]\d{4,7}00000|1\d{9}000")
# Only its column's name tells a count of days or seconds from any other number.
_COUNT = re.compile(r"-?\d{5,}(?:\.\d+)?")
_DATE_WORD = re.compile(
    r"\w*(?:date|datum|timestamp)|(?:date)?time|dob|dod|dt|ts|at|born|birthday|epoch|fecha"
)


class KeptColumns:
    """`learn` from all of a subject's rows, `check` each row, and then `refuse`."""

    def __init__(self, options: Options, flags: Flags = COMMAND_FLAGS) -> None:
        profile = self._profile = options.profile
        self._flags, self._dates, self._memory = flags, Dates(profile.locale), PhraseMemory()
        self._allowed = Lexicon(e for value in profile.allow.values for e in whole(value, "", ""))
        kept = [*options.keep, *(name for name, fate in profile.columns.items() if fate == "keep")]
        self._keeps_ids = bare(options.subject or "") in map(bare, kept)
        self._problems: dict[str, str] = {}  # the first of each column

    def learn(self, record: Record, spans: Sequence[Sequence[Detection]]) -> None:
        if record.subject:
            self._memory.add(
                record.subject, removed_from(record, spans, self._profile, self._dates)
            )
            if not self._keeps_ids:
                self._memory.add(record.subject, id_entries(record.subject))

    def check(self, record: Record, spans: Sequence[Sequence[Detection]]) -> None:
        if not record.kept:
            return
        if record.subject:
            removed = self._memory.lexicon(record.subject)
        else:
            removed = Lexicon(removed_from(record, spans, self._profile, self._dates))
        for column, value in record.kept:
            if column not in self._problems and (problem := self._problem(column, value, removed)):
                self._problems[column] = (
                    f"{record.place}: the kept column {typed(column)} {problem}"
                )

    def refuse(self) -> None:
        if self._problems:
            raise UsageError("\n".join(self._problems.values()))

    def _problem(self, column: str, value: str, removed: Lexicon) -> str | None:
        flags, is_measurement = self._flags, bool(_DECIMAL.fullmatch(value))
        days = set() if is_measurement else set(self._dates.of(value))
        if _MILLISECONDS.fullmatch(value):
            days.add(day_of_epoch(int(value)))
        if self._profile.shifts and (days or _counts_time(column, value)):
            return date_problem(flags)
        if not is_measurement and any(self._holds(text, removed) for text in (value, *days)):
            return (
                "holds a value that was removed from that person's text or columns. Give the "
                f"column to {flags.drop}, {flags.known} or {flags.text} instead. If the value "
                "identifies nobody, put it under [allow] in the profile."
            )
        return None

    def _holds(self, text: str, removed: Lexicon) -> bool:
        words = Words.of(text)
        allowed = ranges_of(self._allowed.find(words))
        return any(any(outside(text, span, allowed)) for span in removed.find(words))


def date_problem(flags: Flags) -> str:
    return (
        "holds a date, and one true date undoes the shift of all others. Give the column to "
        f"{flags.drop} instead, or shift it too: give it to {flags.known} with a label that the "
        "profile shifts."
    )


def _counts_time(column: str, value: str) -> bool:
    return bool(_COUNT.fullmatch(value)) and any(map(_DATE_WORD.fullmatch, Words.of(column).folded))
