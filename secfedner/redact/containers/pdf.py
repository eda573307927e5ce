"""A PDF. Only its text is released, since a signature or a photograph would survive in a page.

A page's text layer is used where it can be trusted. Large pictures, and pages with no such layer,
go through OCR.
"""

import io
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any, BinaryIO

import pypdfium2
import pypdfium2.raw as pdfium

from secfedner.data.common_words import common_words, folded
from secfedner.data.text import Note
from secfedner.redact.containers.printed import ocr
from secfedner.redact.containers.printed.forms import typed_lines
from secfedner.redact.containers.printed.layout import DOUBT, Line, reading_of
from secfedner.redact.containers.printed.reading import Reading, Refusal, check_pages, walk_reading
from secfedner.redact.containers.printed.strokes import bounds_on_page
from secfedner.redact.containers.printed.symbols import UNKNOWN
from secfedner.redact.containers.printed.text_layer import STRUCK_TEXTS, lines_of
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.lexicon import is_common
from secfedner.redact.spans import Record

FILE_BYTES = 500_000_000
_DPI = 300
# A phone may give its photograph a page of a metre or more.
_RENDERED_PIXELS = 18_000_000
# Shares of a page: a picture that may hold text, and one that is the page.
_LARGE, _WHOLE = 0.1, 0.5
# A text layer with fewer characters may be only a stamp or a header.
_LEAST_CHARACTERS = 200
# So many shapes may be letters that were saved as outlines.
_MANY_SHAPES = 100
# A text layer is trusted by the shares of its characters that are unknown, of its words that are
# common, and of its words that OCR sees too. Fewer words than the last number tell nothing.
_MOST_UNKNOWN, _LEAST_COMMON, _LEAST_SEEN, _TELLING_WORDS = 0.05, 0.2, 0.4, 5
_FIGURE = re.compile(r"[\d.,:/()<>%+-]+|(.)\1+")
_LETTERS = re.compile(r"[^\W\d_]{3,}")
_LOCKED = pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY
_ENCRYPTED = "this PDF is encrypted. Save a copy without its password and its restrictions."
_PICTURES = "Pictures in PDFs that were dropped, but for any text that OCR read in a large one"
_UNREAD = "Pages of PDFs with a large picture that OCR could not read, beside their text"
_ATTACHED = "Files inside PDFs that were dropped"
# Two threads must never be inside pdfium, even with two documents.
_PDFIUM = threading.Lock()


def walk_pdf(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    return walk_reading(note, options, remarks, out, _read, "a PDF")


def _read(file: IO[bytes], options: Options) -> Reading:
    with _PDFIUM, closing(_opened(file)) as document:
        check_pages(len(document))
        if pdfium.FPDF_GetSecurityHandlerRevision(document) != -1:
            raise Refusal(_ENCRYPTED)
        if document.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
            raise Refusal("this is an XFA form, whose pages hold no text. Print it to a new PDF.")
        document.init_forms()
        reader, pages = _PageReader(options.profile.locale), []
        reader.notices[_ATTACHED] = document.count_attachments()
        for index in range(len(document)):
            with closing(document[index]) as page:
                pages.append(reader.read(page, index + 1))
    return reading_of(pages, reader.notices, is_ocr=reader.has_used_ocr)


def _opened(file: IO[bytes]) -> Any:
    if file.seek(0, io.SEEK_END) > FILE_BYTES:
        raise Refusal(f"this has over {FILE_BYTES // 10**6} MB, which is the limit. Split it.")
    file.seek(0)
    try:
        return pypdfium2.PdfDocument(file.read())
    except pypdfium2.PdfiumError as error:
        if error.err_code in _LOCKED:
            raise Refusal(_ENCRYPTED) from None
        raise


class _PageReader:
    """Decides how each page is read, and counts what the user should know."""

    def __init__(self, locale: str | None) -> None:
        self._locale = locale
        self.notices = Counter[str]()
        self.has_used_ocr = False

    def read(self, page: Any, number: int) -> list[Line]:
        objects = list(page.get_objects())
        pictures = [each for each in objects if each.type == pdfium.FPDF_PAGEOBJ_IMAGE]
        self.notices[_PICTURES] += len(pictures)
        typed = list(typed_lines(page, self.notices))
        struck_before = self.notices[STRUCK_TEXTS]
        lines = lines_of(page, typed, self.notices)
        has_text = bool(lines) or self.notices[STRUCK_TEXTS] > struck_before
        if _is_covered(objects, page) or _is_garbage(lines, page, number, self._locale):
            lines, has_text = [], False
        share = sum(_share_of(page, picture) for picture in pictures)
        is_short = sum(len(line.text) for line in lines) < _LEAST_CHARACTERS
        shapes = sum(each.type == pdfium.FPDF_PAGEOBJ_PATH for each in objects)
        if has_text and share < _LARGE and not (is_short and shapes > _MANY_SHAPES):
            return lines + typed
        if has_text:
            _hide_text(objects)
        scanned = ocr.read_page(_rendered(page, number), self._locale, self.notices)
        if scanned is None:
            if not lines or (is_short and share >= _WHOLE):
                raise ocr.unreadable(number, self._locale)
            self.notices[_UNREAD] += 1
        if not scanned:
            return lines + typed
        self.has_used_ocr = True
        above = sum(line.baseline < scanned[0].baseline for line in lines)
        return lines[:above] + scanned + lines[above:] + typed


def _share_of(page: Any, picture: Any) -> float:
    left, bottom, right, top = bounds_on_page(picture, picture.get_bounds())
    return float((right - left) * (top - bottom) / (page.get_width() * page.get_height()))


def _is_covered(objects: list[Any], page: Any) -> bool:
    """A scanner may put its own OCR under the picture, and nothing tells how good that is."""
    for each in reversed(objects):
        if each.type == pdfium.FPDF_PAGEOBJ_IMAGE and _share_of(page, each) > 0.9:
            earlier = objects[: objects.index(each)]
            return any(other.type == pdfium.FPDF_PAGEOBJ_TEXT for other in earlier)
    return False


def _is_garbage(lines: list[Line], page: Any, number: int, locale: str | None) -> bool:
    """A font need not say which letters it draws, or may say it wrongly.

    Such text is a simple cipher, in which no name would be found and anybody could read it.
    """
    text = " ".join(line.text for line in lines).replace(DOUBT, "")
    if text.count(UNKNOWN) > _MOST_UNKNOWN * len(text):
        return True
    words = [word for word in text.split() if len(word) > 2 and not _FIGURE.fullmatch(word)]
    latin = [folded(word) for word in words if max(word) <= "\xff"]
    if len(latin) < max(_TELLING_WORDS, len(words) / 2):
        return False
    own, long_ones = common_words(locale or "en_US"), [word for word in latin if len(word) > 2]
    if sum(word in own or is_common(word) for word in long_ones) >= _LEAST_COMMON * len(latin):
        return False
    # A list of drugs or of names has no common words either, but it says what the page shows.
    seen = "".join(map(folded, ocr.words_seen(_rendered(page, number), locale)))
    confirmed = sum(len(run) for run in _LETTERS.findall(text) if folded(run) in seen)
    return confirmed < _LEAST_SEEN * sum(len(word.strip(".")) for word in words)


def _hide_text(objects: list[Any]) -> None:
    """So that OCR reads only what the text layer lacks."""
    for each in objects:
        if each.type == pdfium.FPDF_PAGEOBJ_TEXT:
            pdfium.FPDFTextObj_SetTextRenderMode(each, pdfium.FPDF_TEXTRENDERMODE_INVISIBLE)


def _rendered(page: Any, number: int) -> Any:
    for picture in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE]):
        width, height = picture.get_px_size()
        ocr.check_pixels(width, height, number)
    scale = min(_DPI / 72, (_RENDERED_PIXELS / (page.get_width() * page.get_height())) ** 0.5)
    bitmap = page.render(scale, grayscale=True, draw_annots=False, may_draw_forms=False)
    with closing(bitmap):
        return bitmap.to_pil().convert("L")
