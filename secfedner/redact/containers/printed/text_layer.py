"""The characters that a PDF's page draws, as lines."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium

from secfedner.redact.containers.printed.layout import CELL_GAP, Line
from secfedner.redact.containers.printed.symbols import UNKNOWN, drawn, is_private, is_symbol_font

_NAME_BYTES = 128
# What pdfium gives for a hyphen at the end of a line.
_HYPHEN = 2
_LIGATURES = range(0xFB00, 0xFB07)
# Some writers give the key that was typed for a symbol, and not the symbol.
_MAY_BE_A_SYMBOL = re.compile("[A-Za-z\xa3\xb3\xb4\xb8\xb9\xbb]")


class _Character(NamedTuple):
    """One that is drawn. It is measured as a `Line` is, on a page turned to make it level."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    follows_space: bool


def lines_of(page: Any) -> list[Line]:
    """In the order in which they are drawn. Text that is marked as invisible is left out."""
    lines: list[Line] = []
    last = None
    for each in _characters(page):
        own = Line(each.text, each.left, each.right, each.baseline, each.size)
        if last and own.is_level_with(lines[-1]) and not _starts_again(last, each):
            lines[-1].text += _between(last, each) + each.text
            lines[-1].right = max(lines[-1].right, each.right)
        else:
            lines.append(own)
        last = each
    return lines


def line_in(box: tuple[float, float, float, float], text: str, page: Any) -> Line:
    """For what was typed into a box on the page."""
    angle = math.radians(page.get_rotation())
    left, top, right, bottom = _turned(box, angle, page.get_bbox())
    size = min(bottom - top, 12 / page.get_height())
    baseline = min(top + 1.2 * size, (top + bottom + size / 2) / 2)
    return Line(text, left, right, baseline, size, is_field=True)


def _starts_again(last: _Character, new: _Character) -> bool:
    """A cell that is drawn apart may belong to another label, which the layout finds."""
    return abs(new.left - last.right) > CELL_GAP * max(last.size, new.size)


def _between(last: _Character, new: _Character) -> str:
    """Ten to the ninth must not become 109, nor 5 with a footnote's mark 51."""
    if last.text.isdigit() and (new.text.isdigit() or new.text in "-\N{MINUS SIGN}"):
        rise = (last.baseline - new.baseline) / last.size
        if rise > 0.2:
            return "^"
        if rise < -0.2:
            return " "
    return " " if new.follows_space or new.left - last.right > 0.25 * new.size else ""


def _characters(page: Any) -> Iterator[_Character]:
    text_page, bounds, follows_space = page.get_textpage(), page.get_bbox(), False
    x, y, matrix = ctypes.c_double(), ctypes.c_double(), pdfium.FS_MATRIX()
    for index in range(text_page.count_chars()):
        text = _text_at(text_page, index)
        if text.isspace():
            # The line ends are pdfium's guesses, and it takes a raised letter for a new line.
            follows_space = follows_space or text not in "\r\n"
            continue
        drawing = pdfium.FPDFText_GetTextObject(text_page, index)
        is_hidden = (
            pdfium.FPDFTextObj_GetTextRenderMode(drawing) == pdfium.FPDF_TEXTRENDERMODE_INVISIBLE
        )
        pdfium.FPDFText_GetMatrix(text_page, index, matrix)
        pdfium.FPDFText_GetCharOrigin(text_page, index, x, y)
        if is_hidden or not _is_on(bounds, x.value, y.value):
            continue
        angle = math.atan2(matrix.b, matrix.a)
        box = text_page.get_charbox(index, loose=True)
        left, top, right, bottom = _turned(box, angle, bounds)
        baseline = _turned((x.value, y.value, x.value, y.value), angle, bounds)[1]
        yield _Character(text, left, right, baseline, max(bottom - top, 1e-4), follows_space)
        follows_space = False


def _is_on(bounds: tuple[float, ...], x: float, y: float) -> bool:
    """What was cropped away is not shown."""
    return bounds[0] - 2 <= x <= bounds[2] and bounds[1] - 2 <= y <= bounds[3]


def _text_at(text_page: Any, index: int) -> str:
    code = pdfium.FPDFText_GetUnicode(text_page, index)
    if pdfium.FPDFText_HasUnicodeMapError(text_page, index) == 1 or code > 0x10FFFF:
        return UNKNOWN
    if code == _HYPHEN and pdfium.FPDFText_IsHyphen(text_page, index):
        return "-"
    text = chr(code)
    if code in _LIGATURES:
        return unicodedata.normalize("NFKC", text)
    if is_private(text) or _MAY_BE_A_SYMBOL.fullmatch(text):
        name = ctypes.create_string_buffer(_NAME_BYTES)
        pdfium.FPDFText_GetFontInfo(text_page, index, name, _NAME_BYTES, None)
        font = name.value.decode("latin-1").rpartition("+")[2]
        if is_private(text) or is_symbol_font(font):
            return drawn(text, font)
    is_known = text in "\t\r\n" or unicodedata.category(text) not in ("Cc", "Cs", "Cn")
    return text if is_known else UNKNOWN


def _turned(
    box: tuple[float, ...], angle: float, page: tuple[float, ...]
) -> tuple[float, float, float, float]:
    """From a PDF's left, bottom, right and top to a `Line`'s left, top, right and bottom."""
    cos, sin = math.cos(angle), math.sin(angle)

    def extent(of: tuple[float, ...]) -> tuple[float, float, float, float]:
        corners = [(x, y) for x in (of[0], of[2]) for y in (of[1], of[3])]
        along = [x * cos + y * sin for x, y in corners]
        down = [x * sin - y * cos for x, y in corners]
        return min(along), min(down), max(along), max(down)

    page_left, page_top, _, page_bottom = extent(page)
    left, top, right, bottom = extent(box)
    height = page_bottom - page_top
    return (
        (left - page_left) / height,
        (top - page_top) / height,
        (right - page_left) / height,
        (bottom - page_top) / height,
    )
