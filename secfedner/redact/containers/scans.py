"""A scan or a photograph of pages: PNG, JPEG or TIFF. Only the text that OCR reads is released."""

from collections import Counter
from collections.abc import Iterator
from typing import IO, BinaryIO

import numpy as np
from PIL import Image, ImageOps

from secfedner.data.text import Note
from secfedner.redact.containers.printed import ocr
from secfedner.redact.containers.printed.layout import reading_of
from secfedner.redact.containers.printed.reading import PAGES, Reading, check_pages, walk_reading
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.spans import Record


def walk_scan(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    return walk_reading(note, options, remarks, out, _read, "a PNG, JPEG or TIFF picture")


def _read(file: IO[bytes], options: Options) -> Reading:
    try:
        image = Image.open(file, formats=("PNG", "JPEG", "TIFF"))
    except Image.DecompressionBombError:
        raise ocr.too_many_pixels(1) from None
    pages, notices = [], Counter[str]()
    with image:
        for number in range(1, _checked_pages(image) + 1):
            image.seek(number - 1)
            lines = ocr.read_page(_as_seen(image, number), options.profile.locale, notices)
            if lines is None:
                raise ocr.unreadable(number, options.profile.locale)
            pages.append(lines)
    return reading_of(pages, notices, is_ocr=True)


def _checked_pages(image: Image.Image) -> int:
    """How many there are. The further pictures of a JPEG are previews, or maps of depth."""
    count = 0
    while count <= (PAGES if image.format == "TIFF" else 0):
        try:
            image.seek(count)
        except EOFError:
            break
        count += 1
        ocr.check_pixels(*image.size, count)
    check_pages(count)
    return count


def _as_seen(image: Image.Image, number: int) -> Image.Image:
    """Grey, upright, on white paper, and with square pixels, which a fax does not have."""
    across, down = map(float, image.info.get("dpi", (1, 1)))
    if down and 1.5 < across / down < 2.5:
        height = round(image.height * across / down)
        ocr.check_pixels(image.width, height, number)
        image = image.resize((image.width, height))
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L")
