"""Telephone numbers that no numbering plan at hand has, but that can hardly be anything else."""

import re
from collections.abc import Iterator

from secfedner.data.digits import at_numbers
from secfedner.data.tokenise import Offsets

_FORM = re.compile(
    # No measurement begins with a zero.
    r"[0(](?<![\w.,/:-].)(?:(?<=\()0\d{1,4}\) ?|(?<=0)\d{1,4}[ /.-])"
    r"\d{2,8}(?:[ .-]\d{2,4}){0,3}(?![\w/:])"
    # North America's forms.
    r"|\((?<!\w.)[2-9]\d\d\) ?\d{3}[ .-]\d{4}(?!\d)"
    r"|[2-9](?<![\w.-].)\d\d([.-])\d{3}\1\d{4}(?![\d-])"
)
_TIMES = re.compile(r"(?:[0-2]\d\.?[03]0(?:\W|\Z)){2,}|(?:[0-2]\d(?:\W|\Z)){5,}")
_READINGS = re.compile(r"[1-9]\d{0,3}(?: +\d{1,4}\b)+")
_FEWEST_DIGITS, _LONG_ROW, _REACH = 9, 12, 60


def telephones(text: str) -> Iterator[Offsets]:
    for match in at_numbers(_FORM, text):
        if sum(map(str.isdigit, match[0])) >= _FEWEST_DIGITS:
            yield match.span()


def is_no_telephone(text: str, start: int, end: int) -> bool:
    """The hours 0800 1200 1800 are none, nor is a stretch of a long row of readings."""
    number = text[start:end]
    groups = re.findall(r"\d+", number)
    if groups == sorted(groups) and _TIMES.fullmatch(number):
        return True
    if not _READINGS.fullmatch(number):
        return False
    rows = _READINGS.finditer(text, max(start - _REACH, 0), end + _REACH)
    row = next((each[0] for each in rows if each.end() >= end), "")
    # Several telephone numbers in a row are all grouped alike.
    lengths = [len(group) for group in row.split()]
    return len(lengths) >= _LONG_ROW and lengths[len(groups) :] != lengths[: -len(groups)]
