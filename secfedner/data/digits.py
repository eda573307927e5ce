"""Try a pattern only where a text has digits. A search looks at every character, once for each.

`at_digits` and `at_numbers` give just what `finditer` does, for the patterns that they describe.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from secfedner.data.view import non_ascii

_DIGIT = re.compile(r"\d")
# One character is found many times quicker than one of a class.
_AS_ZERO, _ZEROS = bytes.maketrans(b"123456789", b"0" * 9), re.compile(b"00*")
# With a digit among fewer characters than this, a search is as quick, and needs no lists.
_SPARSE = 5


class _Places(NamedTuple):
    """Offsets in one text, in order."""

    digits: list[int]
    numbers: list[int]


_LOCATED: ContextVar[dict[str, _Places | None]] = ContextVar("located")


@contextmanager
def digits_located(texts: Iterable[str]) -> Iterator[None]:
    """Find these texts' digits once, for all patterns. Any other text gets a plain search."""
    earlier = _LOCATED.set({text: _places(text) for text in texts})
    try:
        yield
    finally:
        _LOCATED.reset(earlier)


def at_digits(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """For a pattern whose every match begins with a digit."""
    places = _LOCATED.get({}).get(text)
    return _matches(pattern, text, places.digits) if places else pattern.finditer(text)


def at_numbers(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """For one whose matches begin with a digit that follows no digit, or with a "(" before it."""
    places = _LOCATED.get({}).get(text)
    return _matches(pattern, text, places.numbers) if places else pattern.finditer(text)


def _matches(pattern: re.Pattern[str], text: str, places: list[int]) -> Iterator[re.Match[str]]:
    done, match_at = 0, pattern.match
    for place in places:
        if place >= done and (match := match_at(text, place)):
            done = match.end()
            yield match


def _places(text: str) -> _Places | None:
    """None where a plain search must do, as for the digits of another script."""
    if _DIGIT.search(non_ascii(text)):
        return None
    outline = text.encode("latin-1", "replace").translate(_AS_ZERO)
    if outline.count(b"0") * _SPARSE > len(text):
        return None
    places = _Places([], [])
    for start, end in map(re.Match.span, _ZEROS.finditer(outline)):
        if start and text[start - 1] == "(":
            places.numbers.append(start - 1)
        places.numbers.append(start)
        places.digits.extend(range(start, end))
    return places
