"""The straight lines that a PDF's page draws. They strike text out, and part a table's cells."""

import ctypes
import itertools
from collections.abc import Iterator
from typing import Any

import pypdfium2.raw as pdfium

Bounds = tuple[float, float, float, float]  # left, bottom, right and top, in points
_THICKEST = 2.5
# A drawing has more, and each is compared with every line of text.
_MOST = 5000


def bounds_on_page(shape: Any, bounds: Bounds) -> Bounds:
    """What is inside a group is measured in the group's own units."""
    group = shape.container
    while group:
        bounds, group = group.get_matrix().on_rect(*bounds), group.container
    return bounds


def strokes_of(page: Any) -> list[Bounds]:
    paths = page.get_objects([pdfium.FPDF_PAGEOBJ_PATH])
    drawn = (bounds_on_page(path, bounds) for path in paths for bounds in _parts_of(path))
    thin = filter(_is_thin, drawn)
    return [*itertools.islice(thin, _MOST), *_struck_by_a_reader(page)]


def _is_thin(bounds: Bounds) -> bool:
    left, bottom, right, top = bounds
    shorter, longer = sorted((right - left, top - bottom))
    return shorter <= _THICKEST < longer


def _parts_of(path: Any) -> Iterator[Bounds]:
    """A line is a filled rectangle, or a side of an outline. One outline may be a whole grid."""
    fills, is_outlined = ctypes.c_int(), ctypes.c_int()
    pdfium.FPDFPath_GetDrawMode(path, fills, is_outlined)
    if not is_outlined.value:
        if fills.value:
            yield path.get_bounds()
        return
    matrix, x, y, last = path.get_matrix(), ctypes.c_float(), ctypes.c_float(), (0.0, 0.0)
    for index in range(pdfium.FPDFPath_CountSegments(path)):
        segment = pdfium.FPDFPath_GetPathSegment(path, index)
        pdfium.FPDFPathSegment_GetPoint(segment, x, y)
        if pdfium.FPDFPathSegment_GetType(segment) == pdfium.FPDF_SEGMENT_LINETO:
            yield matrix.on_rect(*last, x.value, y.value)
        last = x.value, y.value


def _struck_by_a_reader(page: Any) -> Iterator[Bounds]:
    """Such a note gives the corners of the text, and no line."""
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        note, box = pdfium.FPDFPage_GetAnnot(page, index), pdfium.FS_QUADPOINTSF()
        if pdfium.FPDFAnnot_GetSubtype(note) == pdfium.FPDF_ANNOT_STRIKEOUT:
            for number in range(pdfium.FPDFAnnot_CountAttachmentPoints(note)):
                pdfium.FPDFAnnot_GetAttachmentPoints(note, number, box)
                xs, ys = (box.x1, box.x2, box.x3, box.x4), (box.y1, box.y2, box.y3, box.y4)
                if page.get_rotation() % 180:
                    yield sum(xs) / 4, min(ys), sum(xs) / 4, max(ys)
                else:
                    yield min(xs), sum(ys) / 4, max(xs), sum(ys) / 4
        pdfium.FPDFPage_CloseAnnot(note)
