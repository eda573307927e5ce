"""What HL7 and FHIR do alike, so that one patient comes out of both as one."""

import datetime
import re
from collections.abc import Iterable
from decimal import Decimal

from secfedner.redact.ages import OLDEST_AGE
from secfedner.redact.containers.walk import Options
from secfedner.redact.dates.shifting import tells_an_old_age
from secfedner.redact.lexicon import fold, is_common
from secfedner.redact.operators import days_shifted
from secfedner.redact.originals import letters_of
from secfedner.redact.profile import AUTHOR_LABEL, SUBJECT_LABEL, Profile
from secfedner.redact.register import Known, Register
from secfedner.redact.spans import Record

# The most pairs of a subject and a person that a walk remembers having given known values for.
_REMEMBERED = 100_000
# A shorter id would match doses and ordinary words.
_LEAST_LETTERS = 4
# With no unit, a number this long is a date, a telephone number or an id.
_LONG_NUMBER = re.compile(r"(?<![\d.,])\d{7}")
_DAY = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\d{4}|\d{6})?")
AMOUNT = r"[+-]?\d{1,6}(?:[.,]\d{1,3}|\.0\d{1,8})?"
# A number, or a ratio that can be no date, as in a blood pressure or a titre.
_BARE_RESULT = re.compile(rf"(?:[<>]=? ?)?(?:{AMOUNT}|\d{{3}}/\d{{2,3}}|1/\d{{3}})", re.A)
_BIRTH = re.compile("(?i)dob|birth|nacim|geb|naiss")
_UUID = re.compile(r"(?i)(?:urn:uuid:)?[\da-f]{8}(?:-?[\da-f]{4}){3}-?[\da-f]{12}")
# What says that a result is an age: a word, or a code of LOINC or SNOMED CT.
_AGE = re.compile(
    r"(?i)\b(?:age|âge|edad|alter|lebensalter|year of birth|birth year"
    r"|30525-0|21612-7|21611-9|29553-5|63900-5|397669002|424144002)\b"
)
_UNITS_IN_A_YEAR = {
    "a|a_[jgt]|y|yrs?|years?|años?|ans?|jahre?": 1,
    "mo|months?|mes(es)?|mois|monate?": 12,
    "wk|weeks?|semanas?|semaines?|wochen?": 52,
    "d|days?|días?|jours?|tage?": 365,
}
_UNIT_WORDS = re.compile(
    r"(?i)\b(?:beat|breath|cell|copie|unit|drop|tablet|capsule|puff|dose|second|minute|hour|day|week"
    r"|month|year|percent|ratio|titer|titre|index|degree|million|thou|giga|tera)s?\b"
)
# Such as mmol/L, 10*9/L, mm[Hg] and Q6H: with no longer word or number, and nothing like a name.
_SHORT_UNIT = re.compile(r"(?!.*(?:[^\W\d]{5}|[A-Z]{4}|\b[A-Z][a-z]{2}|\d\d\D?\d\d|\s|@)).{0,20}")


def is_a_plain_unit(text: str) -> bool:
    """A model that sees "beats/min" by itself may take it for a name, and the result would go."""
    return bool(_SHORT_UNIT.fullmatch(_UNIT_WORDS.sub("u", text)))


def is_a_bare_result(text: str) -> bool:
    """By itself, no recogniser could tell it from a date or a postcode."""
    return bool(_BARE_RESULT.fullmatch(text.strip()))


def is_a_day(number: str) -> bool:
    """Screening forms send a date as a number, with a unit such as {yyyymmdd}."""
    return bool(_DAY.fullmatch(number))


def new_id(key: str, options: Options) -> str:
    """A patient gets the pseudonym that a table's --subject would give the same id."""
    return options.key.pseudonym(key.removeprefix("Patient/"))


def subject_for(key: str) -> str:
    """A subject is sought in its notes, and an id may be a word such as "example"."""
    own = key.removeprefix("Patient/")
    return key if own.isalpha() and is_common(fold(own)) else own


def alias_of(kind: str, system: str, value: str) -> str:
    return f"{kind}?identifier={system}|{value}"


def known_ids(values: Iterable[str]) -> list[Known]:
    """A net finds any UUID. As a known value, its letters would be sought too: "bd", or "ef"."""
    return [
        (value, SUBJECT_LABEL)
        for value in values
        if sum(map(str.isalnum, value)) >= _LEAST_LETTERS and not _UUID.fullmatch(value)
    ]


def known_contact(address: str, profile: Profile) -> Known:
    net = "email" if "@" in address else "phone"
    return address, profile.nets.label(net) or net.upper()


def known_birth(day: str, profile: Profile) -> Known:
    """`day` is as in 1971-03-14."""
    is_old = tells_an_old_age(int(day[:4]), None)
    return day, "DOB" if is_old else _date_label(profile, is_birth=True)


def _date_label(profile: Profile, *, is_birth: bool) -> str:
    """A profile may treat birth dates apart from others."""
    births = filter(_BIRTH.search, profile.operators if is_birth else ())
    return next(births, profile.nets.label("date") or "DATE")


class Introductions:
    """Gives one file's records their known values."""

    def __init__(self, register: Register, file_name: str) -> None:
        self._register, self._file_name = register, file_name
        self._introduced = set[tuple[str, str]]()

    def add_people(self, record: Record, people: Iterable[str]) -> None:
        """A subject's notes share their known values, so giving them once saves much time."""
        register = self._register
        if len(self._introduced) > _REMEMBERED:
            self._introduced.clear()
        for key in () if register.is_open else map(register.resolve, people):
            pair = record.subject or "", key
            if pair not in self._introduced and (values := register.values(key)):
                self._introduced.add(pair)
                record.known += values

    def add_mentions(self, record: Record, own_ids: Iterable[Known]) -> None:
        """Only what is there, since each known value takes memory until the job ends."""
        found = [each for text in record.texts for each in self._register.found_in(text)]
        texts = [text.casefold() for text in (self._file_name, *record.texts)]
        for value, label in own_ids:
            if any(value.casefold() in text for text in texts):
                found.append((value, label))
        record.known = list(dict.fromkeys(record.known + found))


class Secrets:
    """A person's known values, for checking the codes and numbers that no recogniser reads."""

    def __init__(self, values: Iterable[Known] = ()) -> None:
        self._values = set[str]()
        for value, label in values:
            parts = [value, *value.split()] if label == AUTHOR_LABEL else [value]
            if day := re.fullmatch(r"\d\d(\d\d)-(\d\d)-(\d\d)", value):
                yy, mm, dd = day.groups()
                parts += [dd + mm + yy, mm + dd + yy, yy + mm + dd]
            self._values.update(p for p in map(letters_of, parts) if len(p) >= _LEAST_LETTERS)

    def __contains__(self, value: str) -> bool:
        return letters_of(value) in self._values

    def may_hold(self, number: str) -> bool:
        """For a number with no unit. A postcode or a record number may be stored as a result."""
        return number in self._values or bool(_LONG_NUMBER.search(number))


def released_date(value: str, subject: str, options: Options, *, is_birth: bool) -> str | None:
    """In ISO 8601, as `value` is. None if the profile leaves nothing that is true."""
    profile = options.profile
    operator = profile.operator(_date_label(profile, is_birth=is_birth))
    try:
        # A year or a month is filled up only to be checked.
        moment = datetime.datetime.fromisoformat(value + "0000-01-01"[len(value) :])
        if tells_an_old_age(moment.year, None):
            return None
        if operator in ("keep", "year"):
            return value if operator == "keep" else value[:4]
        if operator != "shift" or value.count("-") < 2:
            return None
        moment += datetime.timedelta(days_shifted(subject, profile, options.key))
        if moment.tzinfo:
            # In UTC, since summer time would tell the true season.
            return moment.astimezone(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (ValueError, OverflowError):
        return None
    return moment.date().isoformat() + value[10:]


def is_an_old_age(number: int | Decimal, units: Iterable[str], name: str) -> bool:
    """Ninety years or more; or a bare ninety or more, if the result's `name` says "age"."""
    for unit in units:
        for pattern, in_a_year in _UNITS_IN_A_YEAR.items():
            if re.fullmatch(f"(?i)(?:{pattern})(?: old)?", unit):
                return number >= (OLDEST_AGE + 1) * in_a_year
    return number >= OLDEST_AGE + 1 and bool(_AGE.search(name))


def has_an_old_age(result: str, units: Iterable[str], name: str) -> bool:
    numbers = re.findall(r"(?<![\d.,])\d{2,5}", result)
    return any(is_an_old_age(int(number), units, name) for number in numbers)
