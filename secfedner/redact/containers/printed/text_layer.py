"""The characters that a PDF's page draws, as lines."""

import ctypes
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium

from secfedner.redact.containers.printed.layout import (
    CELL_GAP,
    DOUBT,
    STRUCK,
    Line,
    single_rules,
    tabs_between,
)
from secfedner.redact.containers.printed.strokes import Bounds, strokes_of
from secfedner.redact.containers.printed.symbols import UNKNOWN, drawn, is_private, is_symbol_font

_NAME_BYTES = 128
# What pdfium gives for a hyphen at the end of a line.
_HYPHEN = 2
_LIGATURES = range(0xFB00, 0xFB07)
# Some writers give the key that was typed for a symbol, and not the symbol.
_MAY_BE_A_SYMBOL = re.compile("[A-Za-z\xa3\xb3\xb4\xb8\xb9\xbb]")
# The letters of a word that is spaced out, as a name in a letterhead may be, by the gaps between.
_GUESSED = "\0"
_SPACED_OUT = re.compile(rf"(?<!\w)[^\W\d_](?:{_GUESSED}[^\W\d_](?!\w)){{2,}}")
# A line strikes a letter out if it passes this far above the baseline, in heights of the letter.
_LOWEST_STRIKE, _HIGHEST_STRIKE = 0.12, 0.45
STRUCK_TEXTS = "Struck texts in PDFs that were dropped"


class _Character(NamedTuple):
    """One that is drawn. It is measured as a `Line` is, on a page turned to make it level."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    follows_space: bool  # one that the file has, and not one that a gap suggests
    may_follow_space: bool
    angle: float


def lines_of(page: Any, typed: list[Line], notices: Counter[str]) -> list[Line]:
    """In the order in which they are drawn. Text that is invisible or struck out is left out."""
    strokes, bounds = strokes_of(page), page.get_bbox()
    turned = cache(lambda angle: [_turned(stroke, angle, bounds) for stroke in strokes])
    lines = []
    for run in _runs(_characters(page), typed):
        first = run[0]
        near = [
            (left, top, right, bottom)
            for left, top, right, bottom in turned(first.angle)
            if top < first.baseline and bottom > first.baseline - first.size
        ]
        middle = first.baseline - first.size / 3
        upright = [
            (left + right) / 2
            for left, top, right, bottom in near
            if top < middle < bottom and bottom - top > max(right - left, 0.8 * first.size)
        ]
        if kept := _without_struck(run, near, notices):
            lines.append(_line_of(kept, single_rules(upright, first.size)))
    return lines


def _runs(characters: Iterator[_Character], typed: list[Line]) -> list[list[_Character]]:
    runs: list[list[_Character]] = []
    for each in characters:
        is_level = runs and _as_line(each).is_level_with(_as_line(runs[-1][0]))
        if is_level and not _starts_again(runs[-1][-1], each, typed):
            runs[-1].append(each)
        else:
            runs.append([each])
    return runs


def _as_line(each: _Character) -> Line:
    return Line(each.text, each.left, each.right, each.baseline, each.size)


def _without_struck(
    run: list[_Character], strokes: list[Bounds], notices: Counter[str]
) -> list[_Character]:
    """A line that goes on past the text may cancel it, or be a form's. So that text is doubtful."""
    struck, doubtful = set[int](), set[int]()
    for left, top, right, bottom in strokes:
        if right - left < bottom - top:
            continue
        crossed = [
            at
            for at, each in enumerate(run)
            if left < (each.left + each.right) / 2 < right
            and _LOWEST_STRIKE < (each.baseline - (top + bottom) / 2) / each.size < _HIGHEST_STRIKE
        ]
        if crossed:
            first, last = run[crossed[0]], run[crossed[-1]]
            fits = max(first.left - left, right - last.right) < first.size
            (struck if fits else doubtful).update(crossed)
    notices[STRUCK_TEXTS] += sum(at - 1 not in struck for at in struck)
    kept, follows_space = list[_Character](), False
    for at, each in enumerate(run):
        follows_space = follows_space or each.follows_space
        if at not in struck:
            text = DOUBT + each.text if at in doubtful else each.text
            kept.append(each._replace(text=text, follows_space=follows_space))
            follows_space = False
        elif kept and not follows_space and not each.may_follow_space:
            # Its room is no gap: what follows it takes its place in the word or the number.
            kept[-1] = kept[-1]._replace(text=kept[-1].text + STRUCK, right=each.right)
    return kept


def _line_of(run: list[_Character], rules: list[float]) -> Line:
    gaps = [tabs_between(a.right, b.left, rules) for a, b in itertools.pairwise(run)]
    # A form may have a box for each letter of a name, or for each digit of an id.
    is_boxed = sum(map(bool, gaps)) > max(2, len(gaps) / 2)
    text = run[0].text
    for tabs, (last, each) in zip(gaps, itertools.pairwise(run), strict=True):
        text += (tabs if tabs and not is_boxed else _between(last, each)) + each.text
    text = _SPACED_OUT.sub(lambda word: word[0].replace(_GUESSED, ""), text)
    right = max(each.right for each in run)
    return replace(_as_line(run[0]), text=text.replace(_GUESSED, " "), right=right, rules=rules)


def line_in(box: tuple[float, float, float, float], text: str, page: Any) -> Line:
    """For what was typed into a box on the page."""
    angle = math.radians(page.get_rotation())
    left, top, right, bottom = _turned(box, angle, page.get_bbox())
    size = min(bottom - top, 12 / page.get_height())
    baseline = min(top + 1.2 * size, (top + bottom + size / 2) / 2)
    return Line(text, left, right, baseline, size, is_field=True)


def _starts_again(last: _Character, new: _Character, typed: list[Line]) -> bool:
    """A cell that is drawn apart may belong to another label, which the layout finds.

    A value that is typed into a sentence's blank gets its place there in the same way.
    """
    gap = abs(new.left - last.right) / max(last.size, new.size)
    if gap > CELL_GAP:
        return True
    is_blank = gap > 0.6 or last.text == new.text in "_.…"
    return is_blank and any(
        last.left < (field.left + field.right) / 2 <= new.left
        and field.is_level_with(_as_line(new))
        for field in typed
    )


def _between(last: _Character, new: _Character) -> str:
    """Ten to the ninth must not become 109, nor 5 with a footnote's mark 51."""
    if last.text.isdigit() and (new.text.isdigit() or new.text in "-\N{MINUS SIGN}"):
        rise = (last.baseline - new.baseline) / last.size
        if rise > 0.2:
            return "^"
        if rise < -0.2:
            return " "
    gap = (new.left - last.right) / new.size
    if new.follows_space or gap > 0.6:
        return " "
    return _GUESSED if new.may_follow_space or gap > 0.25 else ""


def _characters(page: Any) -> Iterator[_Character]:
    text_page, bounds = page.get_textpage(), page.get_bbox()
    follows_space = may_follow_space = False
    x, y, matrix = ctypes.c_double(), ctypes.c_double(), pdfium.FS_MATRIX()
    for index in range(text_page.count_chars()):
        text = _text_at(text_page, index)
        if text.isspace():
            # The line ends are pdfium's guesses, and it takes a raised letter for a new line.
            if text not in "\r\n":
                may_follow_space = True
                follows_space = follows_space or not pdfium.FPDFText_IsGenerated(text_page, index)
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
        size = max(bottom - top, 1e-4)
        yield _Character(text, left, right, baseline, size, follows_space, may_follow_space, angle)
        follows_space = may_follow_space = False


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
