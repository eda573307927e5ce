"""What each element does to the text around it, for HTML files and for HTML inside a text.

A reader of markup puts a mark in place of each tag. `collapsed` then turns each run of marks and
white space into what a browser would show there.
"""

import re

import lxml.html.defs

from secfedner.redact.decoding.layer import Layer

# Unicode keeps these code points for a program's own use.
_PARAGRAPH, _BLOCK, _LINE, _KEPT_LINE, CELL, _ROW, _OPEN, _CLOSE, _FIELD = map(
    chr, range(0xFDD0, 0xFDD9)
)
# Unicode's invisible separator. The first reading takes it for nothing, and the second for a
# space. Before a line end, the first reading has a space, and the second a line end.
PERHAPS_APART = "\u2063"

_INLINE = frozenset(
    re.split(
        " ",
        "a abbr acronym b bdi bdo big cite code data del dfn em font i img ins kbd label mark nobr "
        "output q rb rp rt ruby s samp small span strike strong sub sup time tt u var wbr",
    )
)
HTML_ELEMENTS = _INLINE | lxml.html.defs.tags | {"main", "picture", "template", "dialog"}
# What these hold is neither text nor markup.
CODE = ("script", "style")
VOID = frozenset(lxml.html.defs.empty_tags | {"wbr", "embed", "source", "track"})
PREFORMATTED = ("pre", "textarea")
_MARKS = {
    **dict.fromkeys(HTML_ELEMENTS - _INLINE, _PARAGRAPH),
    # The blocks of a clinical document's (CDA) narrative, and of Word's XML.
    **dict.fromkeys(("paragraph", "item", "list", "text", "w:p"), _PARAGRAPH),
    **dict.fromkeys(("td", "th", "dd", "input", "select", "option", "button", "w:tab"), CELL),
    **dict.fromkeys(("tr", "table", "dt"), _ROW),
    "div": _BLOCK,
    "br": _LINE,
}
_GAP = re.compile(r"[\s\ufdd0-\ufdd8]{2,}|[^\S ]|[\ufdd0-\ufdd8]")
_KEPT = str.maketrans({"\n": _KEPT_LINE, "\r": _KEPT_LINE, "\t": CELL})
_ORDINAL_ENDING = re.compile(r"(?<=\d)\ufdd6+(?i:st|nd|rd|th|er|re|e|o|a|º|ª)\ufdd7")


def mark_of(name: str, *, is_end: bool) -> str:
    """What stands for a tag. The name is in lower case."""
    if name == "br" and is_end:
        return ""
    if name in _MARKS:
        return _MARKS[name]
    # Word's smart tags and a page's custom elements are inline too.
    if name in _INLINE or name == "content" or ":" in name or "-" in name:
        return _CLOSE if is_end else _OPEN
    return _FIELD


def is_block(name: str) -> bool:
    return name in HTML_ELEMENTS and name not in _INLINE and name not in VOID


def preformatted(text: str) -> str:
    """As long as the text, and with line ends and tabs that `collapsed` keeps."""
    return text.replace("\r\n", " \n").translate(_KEPT)


def collapsed(marked: str) -> Layer:
    layer = Layer(marked)
    layer.substitute((*gap.span(), _shown(gap)) for gap in _GAP.finditer(marked))
    return layer


def _shown(match: re.Match[str]) -> str:
    gap, text, (start, end) = match[0], match.string, match.span()
    if start == 0 or end == len(text):
        return ""
    if _ROW in gap:
        return "\n\n"
    # Word puts a paragraph in each cell, which must not part a value from its label.
    if CELL in gap and _KEPT_LINE not in gap:
        return "\t"
    lines = max(gap.count(_LINE) + (_BLOCK in gap), gap.count(_KEPT_LINE))
    if _PARAGRAPH in gap or lines > 1:
        return "\n\n"
    if lines:
        return "\n"
    if gap.count(_FIELD) > 1:
        return "\t"
    if "\n" in gap or "\r" in gap:
        # Many a system wraps a note in one element, and leaves its lines as they were.
        return PERHAPS_APART + "\n"
    if any(map(str.isspace, gap)):
        return " "
    return PERHAPS_APART if _may_be_apart(text, start, end) else ""


def _may_be_apart(text: str, start: int, end: int) -> bool:
    """Only a style sheet knows whether there is a gap between two inline elements."""
    before, after = text[start - 1], text[end]
    if not after.isalnum() or _ORDINAL_ENDING.match(text, start):
        return False
    if _CLOSE + _OPEN in text[start:end]:
        return True
    return before.isalnum() and not (before.islower() and after.islower())
