"""The words of a text in Latin-1's letters, cut by each character's class.

It gives what `_FINE_WORD` in tokenise.py does, and for a long text is many times quicker.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A pattern cuts a shorter text sooner than the arrays are made.
WORTH_AN_ARRAY = 400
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
_WITHOUT_MARKS = _CLASSES.replace(bytes([_MARK]), bytes([_GAP]))


class LatinWords(NamedTuple):
    """Where each word begins and ends, with no object for each."""

    starts: Sequence[int]
    ends: Sequence[int]
    spaced: bytes  # in Latin-1, each with a space after it. A mark beyond Latin-1 is a "?"

    def as_written(self, text: str) -> list[str]:
        words, at = self.spaced.decode("latin-1").split(), -1
        for _ in range(self.spaced.count(b"?")):
            at = words.index("?", at + 1)
            words[at] = text[self.starts[at]]
        return words


def latin_words(text: str, *, with_marks: bool) -> LatinWords:
    """What lies beyond Latin-1 must be a byte-order mark, or a mark that stands by itself."""
    padded = f" {text} ".replace("\ufeff", " ").encode("latin-1", "replace")
    classes = np.frombuffer(padded.translate(_CLASSES if with_marks else _WITHOUT_MARKS), np.uint8)
    before, after = classes[:-1], classes[1:]
    is_cut = ((before != after) | (after == _MARK)) & ((before != _CAPITAL) | (after != _SMALL))
    is_inside = before != _GAP
    is_last = is_cut & is_inside
    # Each character gets two bytes: itself, and a space if it ends a word. The zeros then go.
    pairs = np.empty((len(before), 2), np.uint8)
    pairs[:, 0] = np.where(is_inside, np.frombuffer(padded, np.uint8)[:-1], 0)
    pairs[:, 1] = np.where(is_last, ord(" "), 0)
    return LatinWords(
        starts=(is_cut & (after != _GAP)).nonzero()[0].data,
        ends=is_last.nonzero()[0].data,
        spaced=pairs.tobytes().translate(None, b"\0"),
    )
