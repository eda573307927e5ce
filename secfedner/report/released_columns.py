"""What a release holds in the columns of its tables, beside the redacted text."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from secfedner.redact.containers.columns import Columns, bare
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.spans import Record

_COUNTED_VALUES = 1000
_LISTED_VALUES = 30
_VALUE_CHARACTERS = 500

Fate = Literal["redacted", "kept", "pseudonym", "replaced", "dropped", "unnamed"]


class Cell(NamedTuple):
    """A value outside a record's texts, and what is released in its place."""

    name: str
    before: str
    after: str


class Column(NamedTuple):
    """What becomes of a column. A kept one has its rarest values, each with its count."""

    name: str
    fate: Fate
    values: list[tuple[str, int]]
    has_more: bool


class ReleasedColumns:
    """It counts the kept values of every row, since a sample of rows would miss the rare ones."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._kept: dict[str, Counter[str]] = {}

    def add(self, record: Record) -> None:
        for name, value in record.kept:
            counts = self._kept.setdefault(name, Counter())
            value = _shortened(value)
            if value in counts or len(counts) < _COUNTED_VALUES:
                counts[value] += 1

    def summary(self, remarks: Remarks) -> Iterator[Column]:
        for name in remarks.columns:
            fate = self._fate(name)
            # A column with neither a heading nor a value needs no name.
            if fate == "unnamed" and name not in remarks.unnamed:
                continue
            rarest = sorted(self._kept.get(name, Counter()).items(), key=lambda each: each[1])
            yield Column(name, fate, rarest[:_LISTED_VALUES], len(rarest) > _LISTED_VALUES)

    def cells(self, record: Record) -> Iterator[Cell]:
        """The subject, the known values and the kept values that are released with this row."""
        subject = self._options.subject
        if subject and record.subject and self._fate(subject) == "pseudonym":
            yield Cell(subject, record.subject, self._options.key.pseudonym(record.subject))
        known = zip(self._known_names(record), record.known, record.stand_ins, strict=False)
        for name, (value, _), stand_in in known:
            if value and self._fate(name) == "replaced":
                yield Cell(name, value, stand_in)
        kept: dict[str, list[str]] = {}
        for name, value in record.kept:
            kept.setdefault(name, []).append(value)
        for name, values in kept.items():
            # A record has the values of a nested cell from last to first.
            value = _shortened(", ".join(reversed(values)))
            yield Cell(name, value, value)

    def _known_names(self, record: Record) -> list[str]:
        """A row of JSON may lack a key. Its values then go by their labels, if those differ."""
        known = self._options.known
        if len(known) == len(record.known):
            return [name for name, _ in known]
        by_label = {label: name for name, label in known}
        if len(by_label) < len(known):
            return []
        return [by_label[label] for _, label in record.known]

    def _fate(self, name: str) -> Fate:
        columns = Columns([name], self._options, Remarks())
        if columns.dropped:
            return "dropped"
        if columns.texts:
            return "redacted"
        if columns.kept:
            return "kept"
        if columns.unnamed:
            return "unnamed"
        by_profile = {bare(each): fate for each, fate in self._options.profile.columns.items()}
        if columns.subject or by_profile.get(bare(name)) == "pseudonymise":
            return "pseudonym"
        return "replaced"


def _shortened(value: str) -> str:
    if len(value) <= _VALUE_CHARACTERS:
        return value
    return f"{value[:_VALUE_CHARACTERS]}… (and {len(value) - _VALUE_CHARACTERS:,} more characters)"
