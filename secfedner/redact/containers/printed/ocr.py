"""A page's picture as lines of text, by Tesseract. The picture and the text go through pipes."""

import io
import itertools
import os
import re
import shutil
import statistics
import subprocess
from collections import Counter
from functools import cache
from typing import NamedTuple

import langcodes
import numpy as np
from PIL import Image, ImageFilter

from secfedner.redact.containers.printed import ink
from secfedner.redact.containers.printed.layout import (
    CELL_GAP,
    DOUBT,
    Line,
    single_rules,
    tabs_between,
)
from secfedner.redact.containers.printed.reading import Refusal
from secfedner.redact.containers.printed.symbols import UNKNOWN
from secfedner.redact.containers.walk import UsageError

PIXELS = 64_000_000
SECONDS = 300
# Tesseract's confidence in a word, out of 100. A wrong digit does more harm than a wrong letter.
_SURE_WORD, _SURE_NUMBER = 60, 80
# A page fails if a greater share of its characters is in words that are not sure.
_MOST_UNSURE = 0.25
_FEW_WORDS = 2
# Dust makes less ink than this share of a page, and one handwritten word more.
_LEAST_INK = 0.0001
# Scanners leave shadows and punched holes at a page's edge.
_EDGE = 0.06
# Left to find the layout, Tesseract takes a column of short numbers for a word on its side.
_ANY_LAYOUT, _AS_ROWS = "3", "6"
_AS_TSV = "-c", "tessedit_create_tsv=1"
_LANGUAGES = {"zh_CN": "chi_sim", "zh_TW": "chi_tra", "nb": "nor"}
# Tesseract's languages have no "µ". It reads these for "µg", and is sure of them.
_PERHAPS_MICRO = re.compile(r"\(?[\d.,]*(?:[py]u?|u[pyu])(?:g|mol|[lL]|UI?|IU)(?:\W\S*)?")
_PAGES_READ = "Pages that were read by OCR, whose numbers and units may be wrong"
_AS_ENGLISH = "Pages that OCR read as English, since the profile has no locale"


class _Word(NamedTuple):
    """A word that Tesseract found, with its box in pixels."""

    line: tuple[object, ...]
    left: int
    top: int
    width: int
    height: int
    confidence: float
    text: str

    @property
    def box(self) -> ink.Box:
        return ink.Box(self.left, self.top, self.left + self.width, self.top + self.height)


def check_pixels(width: float, height: float, page: int) -> None:
    if width * height > PIXELS:
        raise too_many_pixels(page)


def too_many_pixels(page: int) -> Refusal:
    return Refusal(
        f"page {page} has a picture of over {PIXELS // 10**6} million pixels, which is the limit. "
        "Scan it at 300 dpi."
    )


def unreadable(page: int, locale: str | None) -> Refusal:
    return Refusal(
        f"page {page} cannot be read with confidence, by OCR in '{_name(locale)}'. If it is in "
        "another language, set the profile's locale. If it is faint, scan it again at 300 dpi. If "
        "it is handwriting or a picture, take the page out."
    )


def read_page(image: Image.Image, locale: str | None, notices: Counter[str]) -> list[Line] | None:
    """The image is grey. A blank page has no lines, and one that cannot be read gives None."""
    if image.getextrema() == (255, 255):
        return []
    language = _language(locale)
    for angle in 0, 270, 90, 180:
        turned, grids = ink.without_grids(ink.levelled(image.rotate(angle, expand=True)))
        words = _words_beside(grids, turned, language)
        rules = [rule for grid in grids for rule in grid.upright]
        if _is_readable(words):
            notices[_PAGES_READ] += 1
            notices[_AS_ENGLISH] += locale is None
            boxes = ink.tightened(turned, [word.box for word in words])
            words = [
                word._replace(top=box.top, height=box.bottom - box.top)
                for word, box in zip(words, boxes, strict=True)
            ]
            rows = [list(row) for _, row in itertools.groupby(words, key=lambda word: word.line)]
            for box in ink.passed_over(turned, boxes):
                _add_unread(box, rows)
            return [_line(row, rules, turned.height) for row in rows]
        if not angle and _is_blank(image):
            return []
    return None


def words_seen(image: Image.Image, locale: str | None) -> list[str]:
    """However unsure OCR is of them."""
    return [word.text for word in _words(image, _language(locale))]


def _name(locale: str | None) -> str:
    """Tesseract's name for the locale's language."""
    code = (locale or "en").partition("_")[0]
    return _LANGUAGES.get(locale or "") or _LANGUAGES.get(code) or langcodes.get(code).to_alpha3()


def _language(locale: str | None) -> str:
    """With English, since Spanish alone has no "@", and so garbles every address."""
    program, names = shutil.which("tesseract"), list(dict.fromkeys([_name(locale), "eng"]))
    packages = " ".join(f"tesseract-ocr-{name.replace('_', '-')}" for name in names)
    if not program:
        raise UsageError(
            "A scanned page needs the program Tesseract. Install it, as with: "
            f"apt install tesseract-ocr {packages}"
        )
    if missing := [name for name in names if name not in _installed(program)]:
        raise UsageError(
            f"A scanned page needs Tesseract's language '{missing[0]}'. Install it, as with: "
            f"apt install {packages}"
        )
    return "+".join(names)


@cache
def _installed(program: str) -> list[str]:
    listed = subprocess.run([program, "--list-langs"], capture_output=True, text=True, check=False)
    return listed.stdout.splitlines()[1:]


def _words_beside(grids: list[ink.Grid], image: Image.Image, language: str) -> list[_Word]:
    """Each table is read by itself, and goes before the first word that is below it."""
    words = _words(ink.without(image, [grid.box for grid in grids]), language)
    for grid in grids:
        below = (at for at, word in enumerate(words) if word.top >= grid.box.bottom)
        at = next(below, len(words))
        words[at:at] = _words_in(grid, image, language)
    return words


def _words_in(grid: ink.Grid, image: Image.Image, language: str) -> list[_Word]:
    """Cell by cell, so that a name stays whole where it wraps."""
    words = []
    for found in _words(image.crop(grid.box), language, _AS_ROWS):
        word = found._replace(left=found.left + grid.box.left, top=found.top + grid.box.top)
        middle = word.top + word.height / 2
        row = sum(rule.top < middle for rule in grid.level)
        column = sum(r.left < word.left and r.top < middle < r.bottom for r in grid.upright)
        words.append(word._replace(line=(grid.box, row, column, word.line)))
    return sorted(words, key=lambda word: word.line[1:3])


def _words(image: Image.Image, language: str, layout: str = _ANY_LAYOUT) -> list[_Word]:
    picture = io.BytesIO()
    image.save(picture, "PPM")
    try:
        done = subprocess.run(
            ["tesseract", "stdin", "stdout", "-l", language, "--psm", layout, *_AS_TSV],
            input=picture.getvalue(),
            capture_output=True,
            # Its threads cost more time than they save.
            env=os.environ | {"OMP_THREAD_LIMIT": "1"},
            timeout=SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise Refusal(
            f"OCR of a page took over {SECONDS} seconds, which is the limit. Scan it at 300 dpi."
        ) from None
    except subprocess.CalledProcessError as error:
        raise Refusal(
            f"Tesseract failed on a page, with status {error.returncode}. Check that it runs."
        ) from None
    rows = (line.split("\t") for line in done.stdout.decode().split("\n")[1:] if line)
    return [
        _Word(tuple(line), int(left), int(top), int(width), int(height), float(sure), text.strip())
        for *line, _, left, top, width, height, sure, text in rows
        if text.strip()
    ]


def _is_readable(words: list[_Word]) -> bool:
    """Tesseract also reads some lines that run down the page, but then their places are wrong."""
    sure = [word for word in words if word.confidence >= _SURE_WORD]
    upright = [word.text for word in sure if len(word.text) < 4 or word.width > word.height]
    if not any(sum(map(str.isalnum, text)) > 1 for text in upright):
        return False
    # A letter's last page may hold one line, half of which is an address that OCR doubts.
    if len(words) - len(upright) <= min(_FEW_WORDS, sum(len(text) > 3 for text in upright)):
        return True
    return sum(map(len, upright)) >= (1 - _MOST_UNSURE) * sum(len(word.text) for word in words)


def _is_blank(image: Image.Image) -> bool:
    across, down = round(_EDGE * image.width), round(_EDGE * image.height)
    inner = image.crop((across, down, image.width - across, image.height - down))
    grey = np.asarray(inner.filter(ImageFilter.MedianFilter(3)))
    paper = np.median(grey)
    return bool(paper > 128 and np.mean(grey < paper - ink.CONTRAST) < _LEAST_INK)


def _add_unread(box: ink.Box, rows: list[list[_Word]]) -> None:
    """Tesseract often skips a lone digit, and a reader must see that one is missing."""
    word = _Word((), box.left, box.top, box.right - box.left, box.bottom - box.top, 0, UNKNOWN)
    middle = (box.top + box.bottom) / 2
    level = [
        (abs(each.left - box.left), at)
        for at, row in enumerate(rows)
        for each in row
        if each.top < middle < each.top + each.height
    ]
    if level:
        row = rows[min(level)[1]]
        row.insert(sum(each.left < box.left for each in row), word)
    else:
        rows.append([word])


def _line(words: list[_Word], grid: list[ink.Box], page_height: int) -> Line:
    # A box reaches over about three quarters of the letters' size.
    size = max(word.height for word in words) / 0.75
    middle = words[0].top + words[0].height / 2
    rules = single_rules((rule.left for rule in grid if rule.top < middle < rule.bottom), size)
    text = _marked(words[0])
    for before, word in itertools.pairwise(words):
        is_apart = word.left - before.box.right > CELL_GAP * size
        tabs = tabs_between(before.box.right, word.left, rules)
        text += (tabs or ("\t" if is_apart else " ")) + _marked(word)
    return Line(
        text,
        left=words[0].left / page_height,
        right=(words[-1].left + words[-1].width) / page_height,
        baseline=statistics.median(word.top + word.height for word in words) / page_height,
        size=size / page_height,
        is_field=all(word.text == UNKNOWN for word in words),
        rules=[rule / page_height for rule in rules],
    )


def _marked(word: _Word) -> str:
    least = _SURE_NUMBER if any(map(str.isdigit, word.text)) else _SURE_WORD
    is_sure = word.confidence >= least and not _PERHAPS_MICRO.fullmatch(word.text)
    return word.text if is_sure else DOUBT + word.text
