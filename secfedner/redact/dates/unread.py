"""Dates that are found but never read, so that they become their label."""

import re
from collections.abc import Iterator

from secfedner.data.digits import at_numbers
from secfedner.data.tokenise import Offsets
from secfedner.redact.dates.names import DateNames
from secfedner.redact.dates.sentence import Sentence, cue

_NUMERAL = "[〇零一二三四五六七八九十廿元]"
# Chinese numerals, and a year of birth in a Japanese era.
_EAST_ASIAN = re.compile(
    rf"(?:{_NUMERAL}{{1,4}}年)?{_NUMERAL}{{1,2}}月{_NUMERAL}{{1,3}}[日号號]"
    rf"|{_NUMERAL}{{1,4}}年{_NUMERAL}{{1,2}}月|(?:明治|大正|昭和)(?:\d\d?|{_NUMERAL}{{1,3}})年(?=生)"
)
# Each begins with a digit, which makes the search quick.
_IN_DIGITS = re.compile(
    r"\d(?<![\w./].)(?:"
    r"(?:(?<=1)9|(?<=2)0)\d\d-?[Ww][0-5]\d(?:-?[1-7])?"  # ISO's weeks
    r"|\d/(?:0[1-9]|1[0-2])/(?:0\d\d|20\d)(?!/)"  # a year that lacks a digit
    r"|(?P<packed>\d(?P<gap> ?)\d\d(?P=gap)\d\d)(?! \d)"
    r"|\d?(?:st|nd|rd|th)? (?P<month>(?i:jan|feb|apr|aug|sep|oct|nov|dec)[a-z]{1,7})"
    r",? (?:19|20)\d\d"  # a month that is spelt wrongly
    r")\b"
)
_PACKED_CUE = cue(r"dob|d\.o\.b|dod|dos|doa|born|birth|birthdate|date|dated|fecha|nacimiento|geb")
_FEAST = re.compile(
    r"(?:Christmas|Xmas|Boxing|New Year'?s|Thanksgiving|Valentine's) (?:[Dd]ay|[Ee]ve)\b"
)


def unread_dates(text: str, names: DateNames, takes_parts: bool) -> Iterator[Offsets]:
    """With `takes_parts`, also a feast that gives a day of the year."""
    for match in at_numbers(_IN_DIGITS, text):
        if match["packed"]:
            is_unread = Sentence(text, *match.span()).follows(_PACKED_CUE)
        else:
            # The grammar reads a month that is spelt rightly.
            is_unread = not (match["month"] and names.month(match["month"]))
        if is_unread:
            yield match.span()
    if "月" in text or "年" in text:
        yield from (match.span() for match in _EAST_ASIAN.finditer(text))
    if takes_parts:
        yield from (match.span() for match in _FEAST.finditer(text))
