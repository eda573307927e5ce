"""HTML, and the runs of text that any marked-up file is read as.

Only the text, and markup that is known to hold none, comes out. The rest is removed and counted.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import lxml.html
from lxml import etree
from w3lib.encoding import html_body_declared_encoding, read_bom

from secfedner.data.rewriting import edited
from secfedner.data.text import BOM, Note, decode_text
from secfedner.data.view import Edit
from secfedner.errors import InputError
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.decoding import elements
from secfedner.redact.decoding.harmless import is_layout, plain_declaration
from secfedner.redact.spans import Record

DOCUMENT_BYTES = 50_000_000
_REMOVED = "Scripts, styles, comments, metadata, links, objects and unknown tags that were removed"
# The parser reads no deeper than 2,048.
NESTING = 2000
_NO_TEXT = (
    *elements.CODE,
    "meta",
    "link",
    "base",
    "svg",
    "math",
    "object",
    "embed",
    "iframe",
    "xml",
)
# The parser drops whatever follows these, but a browser shows it.
_LAST_TAGS = re.compile(r"(?i)</(?:body|html)\b[^<>]*>")
_TEXT_ATTRIBUTES = ("alt", "title", "value", "placeholder", "label", "summary")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Runs:
    """A text that lies in several places of a tree, such as a name that is half in bold."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._slots: list[tuple[Any, str]] = []
        self._starts: list[int] = []
        self._sizes: list[int] = []  # lxml would copy a text each time that it is asked for
        self._length = 0

    @property
    def text(self) -> str:
        return "".join(self._parts)

    def add(self, element: Any, side: str, read_as: Callable[[str], str] = str) -> None:
        """`side` is `text` or `tail`. `read_as` keeps a text's length."""
        if text := getattr(element, side):
            self._slots.append((element, side))
            self._starts.append(self._length)
            self._sizes.append(len(text))
            self.separate(read_as(text))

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
                offset, size = self._starts[index], self._sizes[index]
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
        fatal = [error for error in parser.error_log if error.level_name == "FATAL"]
        if any("depth" in error.message for error in fatal):
            raise _too_deep(place)
        if self._root is None or fatal:
            raise InputError(f"{place}: the HTML cannot be read whole. Save it as plain text.")
        hidden = (etree.Comment, etree.ProcessingInstruction, *_NO_TEXT)
        removed = sum(1 for _ in self._root.iter(*hidden))
        etree.strip_elements(self._root, *hidden, with_tail=False)
        self._runs, self._attributes = Runs(), list[tuple[Any, str]]()
        removed += self._read_tree(place)
        remarks.notices.add(_REMOVED, place, removed)
        self._shown = elements.collapsed(self._runs.text)
        self.texts = [self._shown.text, *(element.get(name) for element, name in self._attributes)]

    def _read_tree(self, place: str) -> int:
        """Returns how many attributes and tags' names were removed."""
        removed = depth = preformatted = 0
        for event, element in etree.iterwalk(self._root, events=("start", "end")):
            is_end, tag = event == "end", str(element.tag)
            step = -1 if is_end else 1
            depth += step
            if depth > NESTING:
                raise _too_deep(place)
            if tag in elements.PREFORMATTED:
                preformatted += step
            self._runs.separate(elements.mark_of(tag, is_end=is_end))
            read_as = elements.preformatted if preformatted else str
            self._runs.add(element, "tail" if is_end else "text", read_as)
            if not is_end:
                removed += self._sort_attributes(element)
            elif tag not in elements.HTML_ELEMENTS:
                # A parser takes "<ada@example.org>" for a tag, so no other tag's name comes out.
                element.tag = "span"
                removed += 1
        return removed

    def _sort_attributes(self, element: Any) -> int:
        """A link, an id or a class may name somebody too."""
        given = {name: _CONTROL.sub(" ", value) for name, value in element.items()}
        element.attrib.clear()
        for name, value in given.items():
            if name in _TEXT_ATTRIBUTES:
                element.set(name, value)
                self._attributes.append((element, name))
            elif is_layout(name, value):
                element.set(name, value)
            elif name == "style":
                # A line through a dose is part of the note.
                style = ";".join(filter(None, map(plain_declaration, value.split(";"))))
                if style.strip("; "):
                    element.set(name, style)
        return len(given.items() - element.attrib.items())

    def redacted(self, edits: list[list[Edit]]) -> str:
        """In ASCII, with character references, so that it needs no declared encoding."""
        self._runs.edit(
            (*self._shown.original(start, end), new.replace(elements.PERHAPS_APART, ""))
            for start, end, new in edits[0]
        )
        for (element, name), own in zip(self._attributes, edits[1:], strict=True):
            element.set(name, edited(element.get(name), own))
        page: bytes = etree.tostring(
            self._root, method="html", encoding="ascii", doctype="<!DOCTYPE html>"
        )
        return page.decode()


def _too_deep(place: str) -> InputError:
    return InputError(
        f"{place}: the HTML has elements nested over {NESTING:,} deep, which is the limit. "
        "Save it as plain text."
    )


def page_encoding(content: bytes) -> str | None:
    """What the page declares, as a browser understands it. A byte-order mark overrules that."""
    declared = None if read_bom(content)[0] else html_body_declared_encoding(content)
    return declared if declared and is_charset(declared) else None


def is_charset(name: str) -> bool:
    """Python also has codecs that give no text, such as "hex"."""
    try:
        "".encode(name)
    except (LookupError, ValueError):
        return False
    return True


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
    with note.binary() as file:
        content = file.read()
    html = decode_text(content, note.name, options.encoding or page_encoding(content))
    page = Page(html, note.name, remarks)
    record = Record(page.texts, note.name)
    yield record
    if out:
        out.write(page.redacted(record.edits).encode() + b"\n")
