"""One step of decoding, and the way back from it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from enum import Enum, auto

from secfedner.data.tokenise import Offsets
from secfedner.data.view import Edit


class _Kind(Enum):
    """How a piece of the decoded text came from the source."""

    COPIED = auto()  # character for character
    DECODED = auto()  # as a whole, like an entity
    MARKUP = auto()  # white space that stands for a tag, which no edit may remove


class Layer:
    """A decoder adds pieces in order, and calls `finish`. What lies between them is markup."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.text = ""
        # Edits of the source that take out what no reader is shown.
        self.removals: list[Edit] = []
        # Whether the decoder had a choice, which the other reading would make the other way.
        self.is_ambiguous = False
        self._parts: list[str] = []
        self._kinds: list[_Kind] = []
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._here = [0]  # where each piece begins in `text`, and where the last one ends

    def copy(self, start: int, end: int, same_length: str | None = None) -> None:
        self._add(start, end, same_length or self.source[start:end], _Kind.COPIED)

    def decode(self, start: int, end: int, text: str) -> None:
        self._add(start, end, text, _Kind.DECODED)

    def separate(self, start: int, end: int, gap: str) -> None:
        self._add(start, end, gap, _Kind.MARKUP)

    def _add(self, start: int, end: int, text: str, kind: _Kind) -> None:
        if text:
            self._parts.append(text)
            self._kinds.append(kind)
            self._starts.append(start)
            self._ends.append(end)
            self._here.append(self._here[-1] + len(text))

    def substitute(self, edits: Iterable[Edit]) -> None:
        """Add all pieces at once: the source, with these stretches decoded."""
        done = 0
        for start, end, text in edits:
            self.copy(done, start)
            self.decode(start, end, text)
            done = end
        self.copy(done, len(self.source))
        self.finish()

    def finish(self) -> None:
        self.text, self._parts = "".join(self._parts), []

    def escaped(self, new: str, at: int) -> str:
        """How `new` is spelt at that offset of the source."""
        return new

    def original(self, start: int, end: int) -> Offsets:
        """The stretch of the source, with each decoded character whole."""
        if start >= len(self.text):
            return len(self.source), len(self.source)
        first = bisect_right(self._here, start) - 1
        if end <= start:
            return self._share(first, start, start)[0], self._share(first, start, start)[0]
        last = bisect_left(self._here, min(end, len(self.text))) - 1
        return self._share(first, start, end)[0], self._share(last, start, end)[1]

    def _share(self, index: int, start: int, end: int) -> Offsets:
        """The source of what one piece has of that stretch of `text`."""
        if self._kinds[index] is not _Kind.COPIED:
            return self._starts[index], self._ends[index]
        shift = self._starts[index] - self._here[index]
        return max(start + shift, self._starts[index]), min(end + shift, self._ends[index])

    def place(self, start: int, end: int, *, only_whole: bool = False) -> Offsets:
        """The inverse of `original`. A character that an edge cuts is in, unless `only_whole`."""
        first, last = bisect_right(self._ends, start), bisect_left(self._starts, end) - 1
        new_start, new_end = self._here[first], self._here[last + 1]
        if first > last:
            return new_start, new_start
        if self._kinds[first] is _Kind.COPIED:
            new_start += max(start - self._starts[first], 0)
        elif only_whole and start > self._starts[first]:
            new_start = self._here[first + 1]
        if self._kinds[last] is _Kind.COPIED:
            new_end -= max(self._ends[last] - end, 0)
        elif only_whole and end < self._ends[last]:
            new_end = self._here[last]
        return new_start, max(new_start, new_end)

    def in_source(self, edits: Iterable[Edit]) -> list[Edit]:
        """Edits of `text` as edits of the source, which go around its markup."""
        found: list[Edit] = []
        for start, end, new in edits:
            for stretch_start, stretch_end in self._stretches(start, end):
                found.append((stretch_start, stretch_end, self.escaped(new, stretch_start)))
                new = ""
        return found

    def _stretches(self, start: int, end: int) -> list[Offsets]:
        stretches: list[Offsets] = []
        if start >= end:
            return stretches
        for index in range(bisect_right(self._here, start) - 1, bisect_left(self._here, end)):
            if self._kinds[index] is _Kind.MARKUP:
                continue
            share_start, share_end = self._share(index, start, end)
            if stretches and stretches[-1][1] == share_start:
                share_start = stretches.pop()[0]
            stretches.append((share_start, share_end))
        return stretches
