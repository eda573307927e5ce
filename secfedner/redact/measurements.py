"""Doses, scores, pressures and counts, which stay in a note whatever took them for an identifier.

A number before a unit, or after a measurement's name, is a measurement.
"""

import re
from collections.abc import Sequence

import regex

from secfedner.redact.word_lists import any_of, any_of_backwards

_REACH = 80
_NUMBER = r"(?:[1-9]\d{0,2}(?:[.,]\d{3})+|[1-9]\d*|0)(?:[.,]\d{1,3})?"
_VALUE = re.compile(_NUMBER)
_BETWEEN_VALUES = re.compile(r" ?[-/\u2013] ?|[,;]? +")
_DIGITS = re.compile(r"\d(?:.*\d)?")
_RUN_BEFORE = regex.compile(r"(?:\d+[-/.,\u2013]?)*\Z", regex.REVERSE)
_RUN_AFTER = re.compile(r"(?:[-/.,\u2013]?\d+)*")
# In "3/2/21 mg 2.1" the letters name what was measured.
_NO_UNIT = rf"U ?(?:/S|[&+] ?E)|(?:{any_of('counts')}|hematíes) \d"
_UNIT = re.compile(
    rf" ?(?!{_NO_UNIT}){any_of('units')}"
    r"(?:(?<=[^a-zA-Z])|(?<=/mm)|(?![^\W_]|-\w|:| \d+[.,]\d))"
)
_MORE_VALUES = re.compile(r"(?:,? +[1-9]\d{0,2}(?!\d))*")
_EARLIER_VALUES = r"(?:[1-9]\d{0,2}(?:[./]\d{1,3})?(?:[,;]? {1,3}| (?:and|y|und|et) )){0,12}"
_NAME = regex.compile(
    rf"(?i)\b(?:(?<measure>{any_of_backwards('measures')})|(?<count>{any_of_backwards('counts')})"
    rf"|(?<score>{any_of_backwards('scores')}))(?: {any_of('links')}){{0,3}}[ \t:=]{{1,4}}"
    rf"{_EARLIER_VALUES}\Z",
    regex.REVERSE,
)
_CLINICAL_WORD = regex.compile(
    rf"(?i)\b{any_of_backwards('measures', 'counts', 'scores', 'dosing')}\b[^.;\n]{{0,40}}\Z",
    regex.REVERSE,
)
_PRESSURES = re.compile(r"(?:(?:[12]\d\d|[7-9]\d)/(?:1[0-4]\d|[3-9]\d)(?:[,;]? +|\Z)){2,}")
# No date has a bare 0, which a day's doses often do: 18-0-12.
_SCHEDULE = re.compile(r"(?=(?:.*-)?0(?:-|\Z))\d\d?(?:-\d\d?){2,3}")
_PRESSURE_NAME = re.compile(r"(?i)bp|ta|rr|.*(?:press|tensi|presi|druck).*")
_LONG_NUMBER = re.compile(r"\d{6,}|\d+(?:[.,]\d{3}){2,}")
_SHORT_DATE = re.compile(r"\d\d?/\d\d?/\d\d")
_COUNTED = re.compile(r"(?i) ?(?:\w{0,6}/|[ck]opi|c[eé]l|cfu|ufc|leuc|pla|hemat|x10|steps)")
_VITAL_SIGN = re.compile(r"(?i)bp|ta|rr|hr|fc|temp\w*|puls\w*")
_HIGHEST_READING = 230
_COUNTRY_CODE = re.compile(r"\+(?:\d{1,3} )?\Z")
_USUAL_SCALES = {3, 4, 5, 6, 10, 15, 18, 20, 21, 24, 27, 28, 30, 100}
_YEARS = range(1900, 2100)


def is_measurement(text: str, start: int, end: int) -> bool:
    """Whether the stretch holds nothing but a measurement's values, with its name or its unit."""
    digits = _DIGITS.search(text, start, end) if end - start <= _REACH else None
    if digits is None:
        return False
    before = _RUN_BEFORE.match(text, max(digits.start() - _REACH, 0), digits.start())
    after = _RUN_AFTER.match(text, digits.end())
    first, last = before.start() if before else start, after.end() if after else end
    written = text[first:last]
    values = _BETWEEN_VALUES.split(written)
    if not all(map(_VALUE.fullmatch, values)) or _has_a_year(values, written):
        return False
    if len(values) > 2 and _COUNTRY_CODE.search(text, max(first - 5, 0), first):
        return False
    unit = _unit_after(text, last, values, written)
    if any(map(str.isalpha, text[unit.end() if unit else last : end])):
        return False
    name = _NAME.search(text, max(first - _REACH, 0), first)
    if name and not _suits(name, values, written):
        name = None
    if not (unit or name or _PRESSURES.fullmatch(written) or _SCHEDULE.fullmatch(written)):
        return False
    return not any(map(str.isalpha, text[start : name.start() if name else first]))


def has_a_unit(text: str, end: int) -> bool:
    return bool(_UNIT.match(text, end))


def is_a_unit(text: str, start: int, end: int) -> bool:
    """Whether the stretch is the unit of the number before it, as a Mr Ng's name is in "5 ng"."""
    follows_a_number = text[max(start - 2, 0) : start].rstrip()[-1:].isdigit()
    unit = _UNIT.match(text, start) if follows_a_number else None
    return unit is not None and unit.end() == end and unit[0].islower()


def is_in_clinical_clause(text: str, start: int, end: int) -> bool:
    """Whether a unit follows the stretch, or a measurement is named shortly before it."""
    return bool(
        _UNIT.match(text, end) or _CLINICAL_WORD.search(text, max(start - _REACH, 0), start)
    )


def could_be_regimen(numbers: Sequence[int]) -> bool:
    """A day's doses and a test's scores are alike, small or round. A date's parts seldom are."""
    is_round = all(number % 5 == 0 for number in numbers)
    return is_round or max(numbers) <= max(12, 3 * min(numbers))


def _has_a_year(values: Sequence[str], written: str) -> bool:
    """As in 3/2/2021. But 50/2000 and 1000-2000 are doses."""
    if len(values) < 3:
        return False
    is_short = [len(value) <= 2 and value.isdigit() for value in values]
    has_year = any(value.isdigit() and int(value) in _YEARS for value in values)
    return has_year and " " not in written and sum(is_short) >= 2


def _unit_after(text: str, end: int, values: Sequence[str], written: str) -> re.Match[str] | None:
    if " " in written and "/" not in written and "-" not in written:
        if max(map(len, values)) > 3:
            return None
        more = _MORE_VALUES.match(text, end)
        end = more.end() if more else end
    is_short_date = _SHORT_DATE.fullmatch(written)
    if is_short_date and not could_be_regimen(list(map(int, values))):
        return None
    unit = _UNIT.match(text, end)
    if unit is None or not _LONG_NUMBER.fullmatch(values[-1]):
        return unit
    # A lone letter after a long number may be its check letter.
    if unit[0].strip() in ("E", "u", "l", "g") and not values[-1].endswith("000"):
        return None
    # A dose this large is round. Only a laboratory counts to the last digit.
    return unit if values[-1].endswith("00") or _COUNTED.match(text, end) else None


def _suits(name: regex.Match[str], values: Sequence[str], written: str) -> bool:
    """Whether the values are such as that name is followed by. A date may follow it too."""
    wholes = [int(re.split("[.,]", value)[0]) for value in values]
    if name["count"]:
        is_list = "/" not in written and "-" not in written
        return is_list and all(whole < 10**8 and whole not in _YEARS for whole in wholes)
    # Eva is a pain scale, and HR a pulse. But "Eva 612 345 678" is a telephone number.
    is_vital = name["measure"] and _VITAL_SIGN.fullmatch(name["measure"])
    is_row = len(wholes) > 2 and (name["score"] or is_vital)
    if max(wholes) > (_HIGHEST_READING if is_row else 999):
        return False
    if "/" not in written and "-" not in written:
        return True
    if name["score"]:
        is_out_of = len(wholes) == 2 and wholes[0] <= wholes[1] and wholes[1] in _USUAL_SCALES
        return is_out_of or max(wholes) <= 10
    is_pressure = _PRESSURE_NAME.fullmatch(name["measure"]) and len(wholes) % 2 == 0
    return bool(is_pressure) or min(wholes) > 31
