"""A stored text with its markup and escapes decoded, and the way back to what was stored.

Each decoder is a layer over the last one's text, since exports nest them: HTML that was escaped
twice, or RTF inside JSON. What a reader is not shown is removed, unless it is known to be layout.
"""

import re
from bisect import bisect_right
from functools import cached_property

from secfedner.data.rewriting import edited
from secfedner.data.tokenise import Offsets
from secfedner.data.view import Edit
from secfedner.redact.decoding import rtf
from secfedner.redact.decoding.elements import collapsed
from secfedner.redact.decoding.escapes import decoded_escapes, may_have_escapes
from secfedner.redact.decoding.folding import folded, may_fold
from secfedner.redact.decoding.layer import Layer
from secfedner.redact.decoding.tags import decoded_tags, end_of_tag_around

# HTML, escaped once for XML, and once more by mistake.
_DEPTH_OF_HTML = 3
_ANY_RTF = re.compile(r"\{\\(?:\\|E\\)?rtf")  # also escaped for JSON or for HL7


class Decoded:
    """`text` is what a reader is shown. Offsets that methods take are in the stored text."""

    def __init__(self, stored: str, layers: list[Layer]) -> None:
        self._stored, self._layers = stored, layers
        self.text = layers[-1].text if layers else stored
        self._removals: list[Edit] = []
        for layer in reversed(layers):
            self._removals = sorted(layer.in_source(self._removals) + layer.removals)
        # What no reader is shown and no recogniser can read, so that it is always removed.
        self.unreadable: list[Offsets] = [(start, end) for start, end, _ in self._removals]

    @property
    def is_plain(self) -> bool:
        """Whether every offset is the same in both texts."""
        return self.text == self._stored

    @property
    def is_bare(self) -> bool:
        """Whether no decoder found anything in it."""
        return not self._layers

    @cached_property
    def second_reading(self) -> "Decoded | None":
        """Where the text can be read in two ways, the less likely one. Both must be searched."""
        if not any(layer.is_ambiguous for layer in self._layers):
            return None
        return Decoded(self._stored, _layers(self._stored, is_second=True))

    @property
    def readings(self) -> list["Decoded"]:
        return [self, self.second_reading] if self.second_reading else [self]

    def original(self, start: int, end: int) -> Offsets:
        """From offsets in `text` to those in the stored text."""
        for layer in reversed(self._layers):
            start, end = layer.original(start, end)
        return start, end

    def place(self, start: int, end: int) -> Offsets:
        """The inverse of `original`."""
        for layer in self._layers:
            start, end = layer.place(start, end)
        return start, end

    def shown(self, start: int, end: int) -> str:
        start, end = self.place(start, end)
        return self.text[start:end]

    def written(self, start: int, end: int, new: str) -> str:
        """What is stored in place of that stretch, so that a reader is shown `new`.

        Its markup stays, without the hidden parts. A stretch that shows nothing gets no `new`.
        """
        if not self._layers:
            return new
        first, last = start, end
        for layer in self._layers:
            first, last = layer.place(first, last, only_whole=True)
        edits = [(first, last, new)]
        for layer in reversed(self._layers):
            edits = layer.in_source(edits)
        edits = sorted(edits + self._removals_in(start, end))
        return edited(self._stored[start:end], ((a - start, b - start, s) for a, b, s in edits))

    def _removals_in(self, start: int, end: int) -> list[Edit]:
        first = bisect_right(self._removals, start, key=lambda removal: removal[1])
        last = bisect_right(self._removals, end - 1, key=lambda removal: removal[0])
        return [
            (max(a, start), min(b, end), rest if a >= start else "")
            for a, b, rest in self._removals[first:last]
        ]


def decoded(text: str) -> Decoded:
    if not ("<" in text or "&" in text or may_have_escapes(text) or may_fold(text)):
        return Decoded(text, [])
    return Decoded(text, _layers(text, is_second=False))


def _layers(stored: str, *, is_second: bool) -> list[Layer]:
    layers: list[Layer] = []

    def text() -> str:
        return layers[-1].text if layers else stored

    def add(layer: Layer | None) -> None:
        if layer:
            layers.append(layer)

    # In RTF, a backslash is RTF's own. So escapes are either around it or in its text.
    is_rtf = rtf.OPENING in stored
    if not is_rtf:
        add(decoded_escapes(stored, is_second=is_second))
    has_tags = False
    for _ in range(_DEPTH_OF_HTML):
        if rtf.OPENING in text():
            add(rtf.RtfLayer(text()))
        tags = decoded_tags(text())
        if not tags:
            break
        add(tags)
        has_tags = has_tags or tags.has_tags
    if has_tags:
        add(collapsed(text()))
    if is_rtf:
        add(decoded_escapes(text(), is_second=is_second))
    add(folded(text(), is_second=is_second))
    return layers


def end_of_markup_around(text: str, at: int) -> int:
    """The first offset from `at` on where the text can be cut, with no markup in both halves."""
    end = 0
    while (opening := _ANY_RTF.search(text, end)) and opening.start() < at:
        end = rtf.end_of_group(text, opening.start())
    return max(end, end_of_tag_around(text, at))
