"""The reading view: a text as a person reads it, and the way back to its own offsets.

Invisible characters are dropped, a word that a hyphen splits over two lines is joined, and a hard
wrap becomes a space. The lines of a form or a list stay apart, whatever their letter case.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import regex

from secfedner.data.document import Entity

Edit = tuple[int, int, str]

INVISIBLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]+")
_ASCII = bytes(range(128))
# White space with a line end in it. Quoted mail has ">" there too.
_BREAK = re.compile(r"(?:\r\n|[\n\r\v\f\x85\u2028\u2029])\s*+(?:>[ >]*+(?=\w))?")
_HYPHENS = "-\u2010\u2011\u00ad"
# How much of each line beside a break is looked at.
_REACH = 60
_FIELD = re.compile(r"[^\W\d_]++\.? ?:(?!//)|[*\u2022\u00b7\u2013\u2014#|-]|\d{1,2}[.)] ")
_LONG_FIELD = re.compile(r"[^\W\d_][^.,;:()@\d\r\n]{1,40}+:(?!//)")
_FULL_STOP = re.compile(r"(?:(?<![\w.])[^\W\d_]{5,}\.|[!?\u3002\uff01\uff1f])[\"')\]\u201d]?\Z")
_PUNCTUATION = re.compile(r"[.,;:!?]")
_SHORT_LINE = 28


class View:
    """`text` is what is read. `doubts` are the line ends in it that may be hard wraps after all."""

    def __init__(
        self,
        text: str,
        edits: Iterable[Edit] = (),
        within: "View | None" = None,
        doubts: Iterable[tuple[int, int]] = (),
    ) -> None:
        """The edits are in order. With `within`, `text` is itself a view's."""
        self._within = within
        # Where each stretch that was copied begins, here and in the text that was given.
        self._here, self._there = [0], [0]
        parts, done, length = [], 0, 0
        for start, end, new in edits:
            parts += [text[done:start], new]
            length, done = length + start - done + len(new), end
            if len(new) != end - start:
                self._here.append(length)
                self._there.append(end)
        self.text = "".join([*parts, text[done:]])
        around = (_moved(start - 1, end + 1, self._there, self._here) for start, end in doubts)
        self.doubts = [(start + 1, end - 1) for start, end in around]

    def original(self, start: int, end: int) -> tuple[int, int]:
        """The place of a stretch that begins and ends with a visible character."""
        if len(self._here) > 1:
            start, end = _moved(start, end, self._here, self._there)
        return self._within.original(start, end) if self._within else (start, end)

    def place(self, start: int, end: int) -> tuple[int, int]:
        """The inverse of `original`. It is wrong for an edge that the view has dropped."""
        if self._within:
            start, end = self._within.place(start, end)
        return _moved(start, end, self._there, self._here)


def _moved(start: int, end: int, old: list[int], new: list[int]) -> tuple[int, int]:
    first, last = bisect_right(old, start) - 1, bisect_right(old, end - 1) - 1
    return start - old[first] + new[first], end - old[last] + new[last]


def non_ascii(text: str) -> str:
    """Its other characters, in order. They are mostly few, and so quick to search."""
    return (
        text.encode("utf-8", "surrogatepass")
        .translate(None, _ASCII)
        .decode("utf-8", "surrogatepass")
    )


def visible(text: str) -> View:
    """A soft hyphen at the end of a line is shown, and so stays."""
    if text.isascii() or not INVISIBLE.search(non_ascii(text)):
        return View(text)
    return View(text, (_hidden(text, *match.span()) for match in INVISIBLE.finditer(text)))


def _hidden(text: str, start: int, end: int) -> Edit:
    return start, end, "-" if text[start] == "\u00ad" and _BREAK.match(text, end) else ""


def reading_view(text: str) -> View:
    shown = visible(text)
    if not _BREAK.search(shown.text):
        return shown
    edits, doubts = [], []
    for start, end, is_wrap in _line_ends(shown.text):
        if is_wrap:
            edits.append(_unwrap(shown.text, start, end))
            continue
        if is_wrap is None:
            doubts.append((start, end))
        # The tokeniser ends a sentence at one line end, unless lower case follows.
        if shown.text[end].islower():
            edits.append((start, end, "\n\n"))
    return View(shown.text, edits, shown, doubts)


def _line_ends(text: str) -> Iterator[tuple[int, int, bool | None]]:
    """The white space between each two lines, and whether it is a hard wrap. None is "perhaps"."""
    line = 0
    for match in _BREAK.finditer(text):
        start, end = match.span()
        start = line + len(text[line:start].rstrip())
        before, line = text[max(line, start - _REACH) : start], end
        if before and end < len(text) and len(f"{match[0]}.".splitlines()) == 2:
            yield start, end, _is_wrap(before, text[end : end + _REACH].splitlines()[0])


def _is_wrap(before: str, after: str) -> bool | None:
    if _FULL_STOP.search(before[-20:]) or _FIELD.match(after):
        return False
    if before[-1] in _HYPHENS and before[-2:-1].isalpha() and after[0].islower():
        return True
    if _LONG_FIELD.match(after):
        # "Sexo: M." has ended, but after "Dr." or "J." a name may go on.
        return None if before[-1] != "." or before[-4:-1].replace(" ", "").isalpha() else False
    is_list = max(len(before), len(after)) < _SHORT_LINE and not _PUNCTUATION.search(after)
    return None if is_list else True


def _unwrap(text: str, start: int, end: int) -> Edit:
    last = text[max(start - 2, 0) : start - 1]
    if text[start - 1] not in _HYPHENS or not last.isalnum():
        return start, end, " "
    # "Hal-lam" is one word, but the hyphen of "García-López" or of a number is its own.
    first = text[end]
    is_split = last.isalpha() and first.isalpha() and not (last.islower() and first.isupper())
    return start - is_split, end, ""


def in_view(text: str, entities: Sequence[Entity]) -> tuple[str, Sequence[Entity]]:
    """The text as it is, in the odd case that the view drops an entity's first or last letter."""
    view = reading_view(text)
    places = [view.place(entity.start, entity.end) for entity in entities]
    pairs = list(zip(entities, places, strict=True))
    if any(view.original(*place) != (entity.start, entity.end) for entity, place in pairs):
        return text, entities
    return view.text, [replace(entity, start=start, end=end) for entity, (start, end) in pairs]
