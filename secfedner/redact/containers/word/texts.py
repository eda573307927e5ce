"""The texts of a cleaned Word file as a reader meets them, and the way back for their edits."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from lxml import etree

from secfedner.data.view import Edit
from secfedner.redact.containers.markup import Runs
from secfedner.redact.containers.word.names import TEXTS, VAL, M, W, tags
from secfedner.redact.containers.word.package import STORIES, Part

_READINGS = "Ruby readings that were removed with the word beneath them"
_GAPS = {
    **dict.fromkeys(tags(W, "tab ptab"), "\t"),
    **dict.fromkeys(tags(W, "br cr"), "\n"),
    **dict.fromkeys(tags(W, "sym") | tags(M, "oMath e num sub sup deg lim"), " "),
    f"{M}den": "/",
}
# One line break could be a wrap, and a name would then swallow the next paragraph's first word.
_BLOCK = "\n\n"
_HYPHEN = f"{W}noBreakHyphen"
_COUNTER = re.compile(r"(%[1-9])")


class WordTexts:
    """`texts` has each story, then its ruby readings, and then each list label with words."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._runs: list[Runs] = []
        self._hyphens: list[Any] = []
        self._labels: list[tuple[Any, list[Any]]] = []
        self._rubies: list[tuple[Any, str]] = []  # each with the text of its base
        for kind, root, _ in parts:
            # No other part should have text, but none may go unsearched.
            if kind in STORIES or next(root.iter(*TEXTS), None) is not None:
                self._read_story(root)
        for part in parts:
            for label in part.root.iter(f"{W}lvlText"):
                self._read_label(label)
        self.texts = [runs.text for runs in self._runs]

    def _read_story(self, root: Any) -> None:
        for hyphen in root.iter(_HYPHEN):
            # As text, it can be replaced with the name or the date that it is a part of.
            hyphen.tag, hyphen.text = f"{W}t", "-"
            self._hyphens.append(hyphen)
        self._rubies += [(ruby, _base_of(ruby)) for ruby in root.iter(f"{W}ruby")]
        self._runs.append(_running_text(root))
        readings = Runs()
        for reading in root.iter(f"{W}rt"):
            for text in reading.iter(*TEXTS):
                readings.add(text, "text")
            readings.separate(_BLOCK)
        if readings.text:
            self._runs.append(readings)

    def _read_label(self, label: Any) -> None:
        """In "Step %1:", Word puts a number in the place of %1."""
        pieces = _COUNTER.split(label.get(VAL, ""))
        if sum(map(str.isalnum, "".join(pieces[::2]))) <= 1:
            return  # a bullet may be a letter in a font of symbols
        runs, holders = Runs(), []
        for piece in pieces:
            holder = etree.Element("piece")
            holder.text = piece
            holders.append(holder)
            if _COUNTER.fullmatch(piece):
                runs.separate(" ")
            else:
                runs.add(holder, "text")
        self._runs.append(runs)
        self._labels.append((label, holders))

    def edit(self, edits: Sequence[Sequence[Edit]], removed: Counter[str]) -> None:
        for runs, own in zip(self._runs, edits, strict=True):
            runs.edit(own)
        for label, holders in self._labels:
            label.set(VAL, "".join(holder.text or "" for holder in holders))
        for ruby, base in self._rubies:
            # The reading of a name is that name, in a script in which it may not be found.
            if _base_of(ruby) != base:
                removed[_READINGS] += 1
                for reading in ruby.iterfind(f"{W}rt"):
                    reading.clear()
        for hyphen in self._hyphens:
            if hyphen.text == "-":
                hyphen.tag, hyphen.text = _HYPHEN, None
            else:
                hyphen.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")


def _base_of(ruby: Any) -> str:
    return "".join(text for base in ruby.iterfind(f"{W}rubyBase") for text in base.itertext())


def _running_text(root: Any) -> Runs:
    """A row is a line with a tab between its cells, so that a label stands before its value."""
    runs = Runs()
    readings = {text for reading in root.iter(f"{W}rt") for text in reading.iter(*TEXTS)}
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if event == "end":
            if element.tag == f"{M}oMath":
                runs.separate(" ")
        elif element.tag not in TEXTS:
            gap = _gap_before(element)
            if gap:
                runs.separate(gap)
        elif element not in readings:
            runs.add(element, "text")
    return runs


def _gap_before(element: Any) -> str:
    tag = element.tag
    if tag == f"{W}tc":
        is_first = next(element.itersiblings(tag, preceding=True), None) is None
        return _BLOCK if is_first else "\t"
    if tag == f"{W}p":
        if element.getparent().tag != f"{W}tc":
            return _BLOCK
        # Empty paragraphs only pad a cell.
        earlier = element.itersiblings(preceding=True)
        return _BLOCK if _has_text(element) and any(map(_has_text, earlier)) else ""
    if tag in _GAPS and element.getparent().tag != f"{W}tabs":
        return _GAPS[tag]
    return ""


def _has_text(element: Any) -> bool:
    return any(text.text for text in element.iter(*TEXTS))
