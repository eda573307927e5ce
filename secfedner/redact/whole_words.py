"""A selection that was made with a mouse, widened to the words that it touches."""

from bisect import bisect_left, bisect_right

import regex

from secfedner.data.tokenise import Offsets
from secfedner.data.view import reading_view
from secfedner.redact.decoding import decoded

# Nothing shows where a word of these scripts ends, so each of their characters stands alone.
_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
_WORD = regex.compile(
    rf"""
      [A-Za-z0-9] [A-Za-z0-9._+\-]{{0,63}}+ @ [A-Za-z0-9\-]++ (?: \. [A-Za-z0-9\-]++ )++
    | {_LETTER} (?:
          {_LETTER} | \p{{M}}
        | ['\u2019] (?! [sS] \b ) (?= {_LETTER} )  # O'Brien, but not Ada's
        | - (?= \p{{Lu}} )                         # Smith-Jones, but not Kelbury-based
        | (?<= \d ) [./\-] (?= \d )                # 03/02/2021
      )*+
    | (?= \S ) \X
    """,
    regex.VERBOSE | regex.VERSION1,
)


class WholeWords:
    """The words that a reader sees in a text, at their places in the text as it is stored.

    So a word goes on over a tag, an escape, an invisible character or a hyphen at a line's end.
    """

    def __init__(self, stored: str) -> None:
        shown = decoded(stored)
        view = reading_view(shown.text)
        words = [shown.original(*view.original(*m.span())) for m in _WORD.finditer(view.text)]
        self._stored = stored
        self._starts = [start for start, _ in words]
        self._ends = [end for _, end in words]

    def around(self, start: int, end: int) -> Offsets:
        """The selection with its words whole, and without white space at its edges."""
        selected = self._stored[start:end]
        start += len(selected) - len(selected.lstrip())
        end = start + len(selected.strip())
        first = bisect_right(self._ends, start)
        last = bisect_left(self._starts, end) - 1
        if start == end or first > last:
            return start, end
        return min(start, self._starts[first]), max(end, self._ends[last])
