"""The fine words of a text in Latin-1's letters, cut by each character's class.

It gives what `_FINE_WORD` in tokenise.py does, and for a long text is many times quicker.
"""

import re

import numpy as np

_GAP, _SMALL, _CAPITAL, _DIGIT, _MARK = range(5)
_MEMBERS = {
    _GAP: r"[\x00-\x20\x7f-\xa0\xad]",
    _SMALL: "[a-zªµºß-öø-ÿ]",
    _CAPITAL: "[A-ZÀ-ÖØ-Þ]",
    _DIGIT: "[0-9]",
}
_CLASSES = bytes(
    next((kind for kind, members in _MEMBERS.items() if re.match(members, chr(code))), _MARK)
    for code in range(256)
)


def latin_words(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """What lies beyond Latin-1 must be a byte-order mark, or a mark that stands by itself."""
    padded = f" {text[start:end]} ".replace("\ufeff", " ")
    classes = np.frombuffer(padded.encode("latin-1", "replace").translate(_CLASSES), np.uint8)
    before, after = classes[:-1], classes[1:]
    goes_on = ((before == after) & (after != _MARK)) | ((before == _CAPITAL) & (after == _SMALL))
    starts = np.flatnonzero(~goes_on & (after != _GAP)) + start
    ends = np.flatnonzero(~goes_on & (before != _GAP)) + start
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
