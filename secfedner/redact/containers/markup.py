"""HTML, and the runs of text that any marked-up file is read as.

Only the text, and markup that is known to hold none, comes out. The rest is removed and counted.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import lxml.html.defs
from lxml import etree

from secfedner.data.rewriting import edited
from secfedner.data.text import BOM, Note
from secfedner.data.view import Edit
from secfedner.errors import InputError
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.spans import Record

DOCUMENT_BYTES = 50_000_000
_REMOVED = "Scripts, styles, comments, metadata, links, objects and unknown tags that were removed"
_NO_TEXT = re.split(" ", "script style meta link base svg math object embed iframe xml")
_INLINE = re.compile(
    r"a|abbr|b|bdi|bdo|big|cite|code|data|del|dfn|em|font|i|ins|kbd|mark|nobr|q|s|samp|small|span"
    r"|strike|strong|time|tt|u|var|wbr"
)
# A parser takes "<ada@example.org>" for a tag, so no other tag's name comes out.
_TAGS = lxml.html.defs.tags | {"main", "picture", "template", "dialog", "nobr"}
# The parser drops whatever follows these, but a browser shows it.
_LAST_TAGS = re.compile(r"(?i)</(?:body|html)\b[^<>]*>")
_LINES = {"br": "\n", "td": "\t", "th": "\t", "dd": "\t", "sub": " ", "sup": " "}
_TEXT_ATTRIBUTES = ("alt", "title", "value", "placeholder", "label", "summary")
_MEASURE = re.compile(r"\d{1,4}(%|px)?")
_CHOICE = re.compile(r"left|right|center|justify|top|middle|bottom|ltr|rtl|[a-z]{2}(-[A-Z]{2})?")
_LAYOUT = dict.fromkeys(("colspan", "rowspan", "width", "height", "border", "start"), _MEASURE)
_LAYOUT |= dict.fromkeys(("align", "valign", "dir", "lang"), _CHOICE)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Runs:
    """A text that lies in several places of a tree, such as a name that is half in bold."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._slots: list[tuple[Any, str]] = []
        self._starts: list[int] = []
        self._length = 0

    @property
    def text(self) -> str:
        return "".join(self._parts)

    def add(self, element: Any, side: str, keeps_lines: bool = True) -> None:
        """`side` is `text` or `tail`."""
        if text := getattr(element, side):
            self._slots.append((element, side))
            self._starts.append(self._length)
            self.separate(text if keeps_lines else re.sub(r"[\r\n]", " ", text))

    def separate(self, gap: str) -> None:
        self._parts.append(gap)
        self._length += len(gap)

    def edit(self, edits: Iterable[Edit]) -> None:
        """The first run that an edit touches takes the new text. The others lose their share."""
        shares: dict[int, list[Edit]] = {}
        for start, end, new in edits:
            for index in range(
                max(bisect_right(self._starts, start) - 1, 0), bisect_right(self._starts, end - 1)
            ):
                offset, size = self._starts[index], len(getattr(*self._slots[index]))
                if start < offset + size:
                    shares.setdefault(index, []).append((max(start - offset, 0), end - offset, new))
                    new = ""
        for index, own in shares.items():
            setattr(
                *self._slots[index], _CONTROL.sub(" ", edited(getattr(*self._slots[index]), own))
            )


class Page:
    """`texts` has the page's running text, and then the attributes that hold text."""

    def __init__(self, html: str, place: str, remarks: Remarks) -> None:
        parser = lxml.html.HTMLParser(encoding="utf-8", no_network=True, huge_tree=True)
        html = _LAST_TAGS.sub("", html.removeprefix(BOM))
        content = _CONTROL.sub(" ", html).encode(errors="replace")
        self._root: Any = etree.fromstring(content.strip() or b"<p></p>", parser)
        if self._root is None or any(e.level_name == "FATAL" for e in parser.error_log):
            raise InputError(f"{place}: the HTML cannot be read whole. Save it as plain text.")
        hidden = (etree.Comment, etree.ProcessingInstruction, *_NO_TEXT)
        removed = sum(1 for _ in self._root.iter(*hidden))
        etree.strip_elements(self._root, *hidden, with_tail=False)
        self._runs, self._attributes = Runs(), list[tuple[Any, str]]()
        preformatted = 0
        for event, element in etree.iterwalk(self._root, events=("start", "end")):
            is_start, tag = event == "start", str(element.tag)
            if tag in ("pre", "textarea"):
                preformatted += 1 if is_start else -1
            if not _INLINE.fullmatch(tag):
                self._runs.separate(
                    _LINES.get(tag, "\n\n") if is_start or tag not in _LINES else " "
                )
            self._runs.add(element, "text" if is_start else "tail", preformatted > 0)
            removed += self._sort_attributes(element) if is_start else 0
            if not (is_start or tag in _TAGS or _INLINE.fullmatch(tag)):
                element.tag, removed = "span", removed + 1
        remarks.notices.add(_REMOVED, place, removed)
        self.texts = [self._runs.text, *(element.get(name) for element, name in self._attributes)]

    def _sort_attributes(self, element: Any) -> int:
        """A link, an id or a class may name somebody too."""
        given = dict(element.attrib)
        element.attrib.clear()
        for name, value in given.items():
            if name in _TEXT_ATTRIBUTES or (name in _LAYOUT and _LAYOUT[name].fullmatch(value)):
                element.set(name, value)
            if name in _TEXT_ATTRIBUTES:
                self._attributes.append((element, name))
        return len(given) - len(element.attrib)

    def redacted(self, edits: list[list[Edit]]) -> str:
        """In ASCII, with character references, so that it needs no declared encoding."""
        self._runs.edit(edits[0])
        for (element, name), own in zip(self._attributes, edits[1:], strict=True):
            element.set(name, edited(element.get(name), own))
        page: bytes = etree.tostring(
            self._root, method="html", encoding="ascii", doctype="<!DOCTYPE html>"
        )
        return page.decode()


def check_size(size: int, place: str) -> None:
    if size > DOCUMENT_BYTES:
        raise InputError(
            f"{place}: a marked-up file is held whole, and this one has over "
            f"{DOCUMENT_BYTES // 10**6} MB. Split it, or save it as plain text."
        )


def walk_html(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    check_size(note.size(), note.name)
    page = Page("".join(note.open(options.encoding)[1]), note.name, remarks)
    record = Record(page.texts, note.name)
    yield record
    if out:
        out.write(page.redacted(record.edits).encode() + b"\n")
