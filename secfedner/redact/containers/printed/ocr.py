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

from secfedner.redact.containers.printed.layout import CELL_GAP, DOUBT, Line
from secfedner.redact.containers.printed.reading import Refusal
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
_INK_CONTRAST = 40
# Scanners leave shadows and punched holes at a page's edge.
_EDGE = 0.06
_LANGUAGES = {"zh_CN": "chi_sim", "zh_TW": "chi_tra", "nb": "nor"}
# Tesseract's languages have no "µ". It reads these for "µg", and is sure of them.
_PERHAPS_MICRO = re.compile(r"\(?[\d.,]*(?:[py]u?|u[pyu])(?:g|mol|[lL]|UI?|IU)(?:\W\S*)?")
_PAGES_READ = "Pages that were read by OCR, whose numbers and units may be wrong"
_AS_ENGLISH = "Pages that OCR read as English, since the profile has no locale"


class _Word(NamedTuple):
    """A word that Tesseract found, with its box in pixels."""

    line: tuple[str, ...]
    left: int
    top: int
    width: int
    height: int
    confidence: float
    text: str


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
        turned = image.rotate(angle, expand=True)
        words = _words(turned, language)
        if _is_readable(words):
            notices[_PAGES_READ] += 1
            notices[_AS_ENGLISH] += locale is None
            rows = itertools.groupby(words, key=lambda word: word.line)
            return [_line(list(row), turned.height) for _, row in rows]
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


def _words(image: Image.Image, language: str) -> list[_Word]:
    picture = io.BytesIO()
    image.save(picture, "PPM")
    try:
        done = subprocess.run(
            ["tesseract", "stdin", "stdout", "-l", language, "-c", "tessedit_create_tsv=1"],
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
    return bool(paper > 128 and np.mean(grey < paper - _INK_CONTRAST) < _LEAST_INK)


def _line(words: list[_Word], page_height: int) -> Line:
    # A box reaches over about three quarters of the letters' size.
    size = max(word.height for word in words) / 0.75
    text = _marked(words[0])
    for before, word in itertools.pairwise(words):
        is_apart = word.left - before.left - before.width > CELL_GAP * size
        text += ("\t" if is_apart else " ") + _marked(word)
    return Line(
        text,
        left=words[0].left / page_height,
        right=(words[-1].left + words[-1].width) / page_height,
        baseline=statistics.median(word.top + word.height for word in words) / page_height,
        size=size / page_height,
    )


def _marked(word: _Word) -> str:
    least = _SURE_NUMBER if any(map(str.isdigit, word.text)) else _SURE_WORD
    is_sure = word.confidence >= least and not _PERHAPS_MICRO.fullmatch(word.text)
    return word.text if is_sure else DOUBT + word.text
