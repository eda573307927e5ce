"""Telephone numbers that no numbering plan at hand has, but that can hardly be anything else."""

import re
from collections.abc import Iterator

from secfedner.data.tokenise import Offsets

_FORM = re.compile(
    # No measurement begins with a zero.
    r"[0(](?<![\w.,/:-].)(?:(?<=\()0\d{1,4}\) ?|(?<=0)\d{1,4}[ /.-])"
    r"\d{2,8}(?:[ .-]\d{2,4}){0,3}(?![\w/:])"
    # North America's forms.
    r"|\((?<!\w.)[2-9]\d\d\) ?\d{3}[ .-]\d{4}(?!\d)"
    r"|[2-9](?<![\w.-].)\d\d([.-])\d{3}\1\d{4}(?![\d-])"
)
# The hours at which a drug is given.
_TIMES = re.compile(r"(?:(?:[0-2]\d\.?[03]0|[0-2]\d)\W?)+")
_FEWEST_DIGITS = 9


def telephones(text: str) -> Iterator[Offsets]:
    for match in _FORM.finditer(text):
        groups = re.findall(r"\d+", match[0])
        is_rising = groups == sorted(groups) and len(set(map(len, groups))) == 1
        if len("".join(groups)) >= _FEWEST_DIGITS and not (
            is_rising and _TIMES.fullmatch(match[0])
        ):
            yield match.span()
