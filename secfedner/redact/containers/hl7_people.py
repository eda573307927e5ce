"""Whom an HL7 message names, and the values by which the notes may name them too."""

import re
from collections.abc import Iterable
from functools import cache

from secfedner.redact.containers.hl7_reading import Segment, Value, allow_list
from secfedner.redact.containers.patients import (
    alias_of,
    known_birth,
    known_contact,
    known_ids,
)
from secfedner.redact.containers.walk import Options, UsageError
from secfedner.redact.lexicon import Words, fold
from secfedner.redact.profile import AUTHOR_LABEL, Profile
from secfedner.redact.register import Known

TIMESTAMP = re.compile(
    r"(\d{4})(?:(\d\d)(?:(\d\d)(?:(\d\d)(?:(\d\d)(?:(\d\d)(?:\.\d{1,4})?)?)?)?)?)?([+-]\d{4})?",
    re.A,
)


@cache
def _known_kinds() -> dict[str, str]:
    return {at: kind for kind, places in allow_list()["known"].items() for at in places.split()}


class People:
    """Whom one patient's segments name."""

    def __init__(self, segments: list[Segment], place: str, profile: Profile) -> None:
        self._place = place
        self._pid = next((each for each in segments if each.name == "PID"), Segment("PID", {}))
        self.values: list[Known] = []  # of the patient and the relatives
        self.own_ids: list[Known] = []
        self.staff: dict[str, list[Known]] = {}
        for segment in segments:
            for number, values in segment.fields.items():
                at = f"{segment.name}-{number}"
                kind = _known_kinds().get(segment.first(2).part(1) if at == "OBX-5" else at)
                for value in values if kind else ():
                    self._add(value, kind or "", profile)
        self._id = _record_number(self._pid.fields.get(n, []) for n in (3, 2, 4, 18))
        self._name = _name(self._pid.first(5), 1)
        self.is_named = bool(self._id or self._name)
        unnumbered = f"{self._name}, {self._pid.first(7).part(1)}" if self._name else place
        self._key = f"Patient/{self._id.part(1)}" if self._id else f"Patient?{unnumbered}"

    def _add(self, value: Value, kind: str, profile: Profile) -> None:
        if kind.startswith("staff"):
            key, values = member_of_staff(value, has_id=kind == "staff")
            if values:
                self.staff.setdefault(key, []).extend(values)
        elif kind == "own_id":
            ids = [value.inner(1).part(1), value.inner(2).part(1)]
            self.own_ids += [each for each in known_ids(ids) if re.search(r"\d", each[0])]
        else:
            self.values += [each for each in _known_in(value, kind, profile) if each[0]]

    def enrol(self, options: Options, sender: str) -> None:
        """The sending facility gave out a number that names no authority."""
        register = options.register
        register.add(self._key, self.values, is_staff=False)
        for key, values in self.staff.items():
            register.add(key, values, is_staff=True)
        for mother in self._pid.fields.get(21, []):
            if mother.part(1).strip("0"):
                register.relate(self._key, f"Patient/{mother.part(1)}")
                register.relate(f"Patient/{mother.part(1)}", self._key)
        if not self._id:
            return
        register.relate(alias_of("Patient", "", self._id.part(1)), self._key)
        family, born = self._pid.first(5).inner(1).part(1), self._pid.first(7).part(1)[:8]
        holder = self._id.part(4) or sender, fold(family), born
        first = register.holders.setdefault(self._key, holder)
        if all(a and b and a != b for a, b in zip(first, holder, strict=True)):
            raise UsageError(
                f"{self._place}: this patient has the id of another from another authority, and "
                "the two would become one. Redact each hospital's files apart, with its own key."
            )

    def patient(self, options: Options) -> str:
        """The key of the job's FHIR Patient with this record number and name, if there is one."""
        if self._id and not options.register.is_open:
            alias = alias_of("Patient", "", self._id.part(1))
            key = options.register.resolve(alias)
            names = known_words_of([(self._name, AUTHOR_LABEL)])
            if key != alias and names & known_words_of(options.register.own_values(key)):
                return key
        return self._key

    def keys(self, options: Options) -> list[str]:
        return [self.patient(options), self._key, *self.staff]


def known_words_of(values: Iterable[Known]) -> set[str]:
    return {word for value, _ in values for word in Words.of(value).folded if len(word) > 1}


def _record_number(fields: Iterable[list[Value]]) -> Value | None:
    """Senders list a patient's numbers in any order, so the one of type MR comes first."""
    ids = [value for field in fields for value in field if value.part(1).strip("0")]
    return min(ids, key=lambda each: each.part(5) not in ("MR", "MRN"), default=None)


def _name(value: Value, family: int) -> str:
    """The family name stands at that component, and the given names after it."""
    parts = [value.part(family + 1), value.part(family + 2), *value.part(family).split("&")]
    return " ".join(dict.fromkeys(filter(None, map(str.strip, parts))))


def member_of_staff(value: Value, *, has_id: bool) -> tuple[str, list[Known]]:
    """Their key, and their known values."""
    if has_id and value.components and len(value.components[0]) > 1:
        value = value.inner(1)  # as in OBR-32, whose other components are times and places
    own_id, name = (value.part(1), _name(value, 2)) if has_id else ("", _name(value, 1))
    if not name and not re.search(r"\d", own_id):
        own_id, name = "", own_id  # a whole name, where the id belongs
    values = known_ids([own_id])
    if name:
        values.append((name, AUTHOR_LABEL))
    return f"Practitioner/{own_id}" if own_id else f"Practitioner?display={name}", values


def _known_in(value: Value, kind: str, profile: Profile) -> list[Known]:
    match kind:
        case "name":
            return [(_name(value, 1), AUTHOR_LABEL), (value.part(15), AUTHOR_LABEL)]
        case "address":
            lines = [value.part(number).replace("&", " ") for number in (1, 2, 3)]
            postcode = value.part(5), profile.nets.label("postcode") or "POSTCODE"
            return [(", ".join(filter(None, lines)), "ADDRESS"), postcode]
        case "contact":
            local = value.part(7)
            ways = [value.part(1), value.part(4), local, value.part(6) + local, value.part(12)]
            return [known_contact(way, profile) for way, _ in known_ids(ways)]
        case "birth":
            day = as_iso(value.part(1)[:8]) or ""
            return [known_birth(day, profile)] if day.count("-") == 2 else []
    return known_ids([value.part(1)])


def as_iso(value: str) -> str | None:
    found = TIMESTAMP.fullmatch(value)
    if not found:
        return None
    *parts, zone = found.groups()
    day, time = "-".join(filter(None, parts[:3])), ":".join(filter(None, parts[3:]))
    return f"{day}T{time}{zone or ''}" if time else day
