"""What is sought in a subject's notes, once a value is known or has been found in one of them."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

import phonenumbers
import regex

from secfedner.data.view import INVISIBLE, reading_view
from secfedner.plan.stand_ins import usual_kind
from secfedner.redact.dates.calendar import calendar_for
from secfedner.redact.decoding import decoded
from secfedner.redact.lexicon import (
    GIVEN_NAMES,
    PARTICLES,
    PHRASE_CHARACTERS,
    TITLES,
    Entry,
    Words,
    fold,
    is_common,
    is_too_short,
    phrases_of,
    whole,
)
from secfedner.redact.profile import SUBJECT_LABEL, Profile
from secfedner.redact.word_lists import word_list

# A shorter id or phrase would match measurements and ordinary words.
_LEAST_LETTERS = 4
_LEAST_LOGIN = 5
_LONGEST_REMEMBERED = 80
_PART = regex.compile(r"[\p{L}\p{M}]+|\p{Nd}+")
_TWO_IN_A_WORD = re.compile("[A-Z][A-Za-z]|[a-z][a-z]|[0-9][0-9]")
_NO_VALUE = re.compile(
    r"[0 ]*|9[9 ]{3,}|(?:1899 12 30|1900 01 01|01 01 1900|9999 12 31|0001 01 01)[0t ]*"
)
_PLACES = ("place", "country", "organisation", "street", "postcode", "url", "profession")
_APOSTROPHE = regex.compile(r"(?<=\b\p{L})['\u2019](\p{L}{3,})")
_COUNTRY_CODE = re.compile(r"\s*(?:\+|00)")
_NAMELESS = TITLES | PARTICLES


def is_filler(value: str) -> bool:
    """Whether it stands for no value, as "unknown" and 0000000 do."""
    if len(value) > PHRASE_CHARACTERS:
        return False
    words = Words.of(value).folded
    phrase = " ".join(words)
    if phrase in word_list("fillers") or _NO_VALUE.fullmatch(phrase):
        return True
    return len(words) > 1 and (word_list("filler_words").issuperset(words) or _is_a_denial(value))


def _is_a_denial(value: str) -> bool:
    """As in "No living relatives". No and Sin are surnames too, but a name has capitals."""
    first, *rest = value.rstrip(". ").split()
    is_prose = len(rest) > 1 and all(word.islower() and is_common(fold(word)) for word in rest)
    return is_prose and fold(first) in word_list("denials")


def known_entries(value: str, label: str, profile: Profile) -> Iterator[Entry]:
    """The value of a record's column, its telling parts, and its other spellings."""
    value = INVISIBLE.sub("", decoded(value).text)
    if is_filler(value):
        return
    days = _days_in(value, profile.locale)
    yield from _spellings_of_days(days, label)
    yield from _spellings_of_numbers(value, label)
    if days:
        yield from whole(value, label, "known")
    elif "@" in value:
        yield from whole(value, label, "known")
        mailbox = value.partition("@")[0]
        yield from () if is_filler(mailbox) else _of_a_name(mailbox, label)
    elif profile.is_person(label) or _may_be_a_name(value, label):
        # A login has no apostrophe: O'Neill is "aoneill".
        for spelling in dict.fromkeys([value, _APOSTROPHE.sub(lambda at: at[1].lower(), value)]):
            yield from _of_a_name(spelling, label)
    else:
        yield from _of_a_place(value, label)


def id_entries(subject: str) -> Iterator[Entry]:
    if sum(map(str.isalnum, subject)) >= _LEAST_LETTERS and not is_filler(subject):
        yield from whole(subject, SUBJECT_LABEL, "known")
        yield from _spellings_of_numbers(subject, SUBJECT_LABEL) if subject.isdigit() else ()


def repeats_of(value: str, label: str, *, is_person: bool) -> Iterable[Entry]:
    """What is sought elsewhere, once this value has been found."""
    find = _remembered_repeats if len(value) <= _LONGEST_REMEMBERED else _repeats
    return find(value, label, is_person)


@lru_cache(maxsize=2**12)
def _remembered_repeats(value: str, label: str, is_person: bool) -> tuple[Entry, ...]:
    """Towns, hospitals and staff recur from note to note."""
    return tuple(_repeats(value, label, is_person))


def _repeats(value: str, label: str, is_person: bool) -> Iterator[Entry]:
    if not value.isprintable():
        value = reading_view(value).text
    if is_person:
        yield from _with_parts(value, label, "repeat")
    elif sum(map(str.isalnum, value)) >= _LEAST_LETTERS:
        # "Reading" is a town, but "reading" is not.
        match = "capital" if value.isalpha() and value[0].isupper() else "any"
        for phrase in phrases_of(value):
            yield Entry(phrase, label, "repeat", match)


def _may_be_a_name(value: str, label: str) -> bool:
    """A label such as KIN or GP says nothing, so the value's own form must."""
    if usual_kind(label) in _PLACES:
        return False
    words = [word for word in value.split() if fold(word) not in PARTICLES]
    return value.islower() or not any(word.islower() for word in words)


def _of_a_name(value: str, label: str) -> Iterator[Entry]:
    parts = _PART.findall(value[:PHRASE_CHARACTERS])
    remarks = {fold(part) for part in parts if _is_a_remark(part, value)} - {fold(value)}
    yield from (each for each in _with_parts(value, label, "known") if each.phrase not in remarks)
    names = [part for part in parts if part.isalpha() and len(part) > 1]
    names = [name for name in names if fold(name) not in _NAMELESS | remarks]
    # Only the first and the last names make a login, and a long list would make thousands.
    names = list(dict.fromkeys(map(fold, names[:2] + names[-2:])))
    for one, other in itertools.permutations(names, 2):
        yield Entry(f"{one} {other}", label, "known")
        starts = [one[:length] for length in range(4, min(len(one), 9))]
        logins = [other[0] + one, one + other[0], other[:2] + one, one + other[:2]]
        logins += [login for start in starts for login in (other[0] + start, start + other[0])]
        for login in logins:
            is_long_enough = len(login) >= _LEAST_LOGIN + (one not in login)
            if is_long_enough and one.isascii():
                yield Entry(login, label, "known", "login", is_sure=False)


def _is_a_remark(word: str, value: str) -> bool:
    """As in "Norberg, Baby Girl" and "Ada Norberg (lives next door)"."""
    if fold(word) in word_list("roles"):
        return True
    in_brackets = re.search(rf"\([^)]*\b{re.escape(word)}\b", value)
    return bool(in_brackets) and word.islower() and not value.islower() and is_common(fold(word))


def _of_a_place(value: str, label: str) -> Iterator[Entry]:
    """In "12 Mill Lane, Reading", the mill and the lane say nothing by themselves."""
    lines = [line.strip() for line in re.split(r"[,;\n]", value[:PHRASE_CHARACTERS])]
    if len(lines) > 1:
        yield from whole(value, label, "known")
    words = [word for word in value.split() if word.isalpha()]
    is_an_address = any(map(str.isdigit, value)) and len(words) > 1
    town = fold(words[-1]) if is_an_address else ""
    for line in itertools.filterfalse(is_filler, lines):
        for one, other in itertools.pairwise(_PART.findall(line)):
            if one[0].isupper() and other[0].isupper():
                yield Entry(f"{fold(one)} {fold(other)}", label, "known", "capital")
        for entry in _with_parts(line, label, "known" if len(lines) == 1 else "repeat"):
            word = entry.phrase
            if word == fold(value) or not word.isalpha() or not is_common(word):
                match = "capital" if word in word_list("ordinary_names") else "any"
            elif word in word_list("generic_places") or len(word) < _LEAST_LETTERS:
                continue
            elif word in (town, fold(line)) and word not in word_list("ordinary_names"):
                match = "any"
            else:
                match = "capital" if word == fold(line) else "inner capital"
            yield entry._replace(source="known", match=match)


def _with_parts(value: str, label: str, source: str) -> Iterator[Entry]:
    """The value, and each part that could name somebody by itself."""
    value = INVISIBLE.sub("", value)
    for part in {value, *value.split(), *_PART.findall(value)}:
        for phrase in phrases_of(part):
            letters = phrase.replace(" ", "")
            if part == value and source == "known":
                is_telling = not is_too_short(value)
            else:
                is_telling = _is_telling(part, letters, value, source)
            if is_telling:
                yield Entry(phrase, label, source, _match_of(phrase, source, part, value))


def _is_telling(part: str, letters: str, value: str, source: str) -> bool:
    if letters.isdigit():
        return len(letters) >= (3 if part == value else 5)
    if letters in _NAMELESS:
        is_name = _stands_as_surname(part, value) or letters in GIVEN_NAMES
        is_written_as_one = value.islower() or not part.islower()
        is_title = source != "known" and letters in TITLES
        return is_name and is_written_as_one and len(letters) > 1 and not is_title
    is_initials = part.isascii() and not _TWO_IN_A_WORD.search(part)
    return len(letters) > 1 and not is_initials


def _match_of(word: str, source: str, part: str, value: str) -> str:
    """Will and He are names too, but "will" and "he" are everywhere."""
    if not word.isalpha():
        return "any"
    if source == "known":
        is_particle = word in _NAMELESS and not _stands_as_surname(part, value)
        is_ordinary = is_particle or word in word_list("ordinary_names")
        return "ordinary name" if is_ordinary else "name"
    is_ordinary = word in _NAMELESS or (len(word) == 2 and word.isascii())
    return "ordinary name" if is_ordinary and not value.islower() else "name"


def _stands_as_surname(part: str, value: str) -> bool:
    return value.rstrip(" .").endswith(part) or value.startswith(f"{part},")


def _days_in(value: str, locale: str | None) -> set[tuple[int, int, int]]:
    """Each reading, since a database's order is seldom that of the notes."""
    if len(value) > PHRASE_CHARACTERS or not any(map(str.isdigit, value)):
        return set()
    dates = [date for each in calendar_for(locale).read(value) for date in each.dates]
    readings = (values for date in dates if date.form != "run" for values in date.readings)
    return {(each["year"], each["month"], each["day"]) for each in readings if len(each) == 3}


def _spellings_of_days(days: set[tuple[int, int, int]], label: str) -> Iterator[Entry]:
    """The grammar finds most. These are for 140351 and 14 03 51, which only this value tells."""
    for year, month, day in days:
        yield Entry(f"{year} {month} {day}", label, "known", "date")
        for years in (str(year), str(year)[2:]):
            mm, dd = f"{month:02}", f"{day:02}"
            for parts in (dd, mm, years), (mm, dd, years), (years, mm, dd):
                yield Entry(" ".join(parts), label, "known")


def _spellings_of_numbers(value: str, label: str) -> Iterator[Entry]:
    """Without leading zeros, which a spreadsheet drops, and without a country's code."""
    numbers = re.findall(r"\d{5,}", value[:PHRASE_CHARACTERS])
    if re.fullmatch(r"[\d ()/.-]{5,30}", value) and not calendar_for(None).read(value):
        numbers.append(re.sub(r"\D", "", value))
    if _COUNTRY_CODE.match(value):
        with suppress(phonenumbers.NumberParseException):
            parsed = phonenumbers.parse(_COUNTRY_CODE.sub("+", value, 1))
            numbers.append(str(parsed.national_number))
    for number in numbers:
        if len(number.lstrip("0")) >= _LEAST_LETTERS:
            yield Entry(number.lstrip("0"), label, "known")
