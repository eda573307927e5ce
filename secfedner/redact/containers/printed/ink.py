"""The ink on a page's picture: how it slants, its tables' rules, and what OCR passed over."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

CONTRAST = 40
_SLANTS = sorted(np.arange(-5, 5.1, 0.25), key=abs)  # in degrees
_SMALL_PAGE = 800
# In heights of a letter: the shortest rule, and the thickest.
_RULE_LENGTH, _RULE_WIDTH = 2.0, 0.4
_LEAST_LETTER = 6  # in pixels
_TOUCHING = np.ones((3, 3), bool)


class Box(NamedTuple):
    """In pixels, from the top left corner."""

    left: int
    top: int
    right: int
    bottom: int

    def holds(self, other: "Box") -> bool:
        across, down = (other.left + other.right) / 2, (other.top + other.bottom) / 2
        return self.left <= across < self.right and self.top <= down < self.bottom


class Grid(NamedTuple):
    """A ruled table, with its rules."""

    box: Box
    upright: list[Box]
    level: list[Box]


def levelled(image: Image.Image) -> Image.Image:
    """When the lines are level, the ink of one row of pixels differs most from the next row's."""
    ink = Image.fromarray(_ink_of(image).astype(np.uint8) * 255)
    ink.thumbnail((_SMALL_PAGE, _SMALL_PAGE))

    def sharpness(angle: float) -> float:
        rows = np.asarray(ink.rotate(angle, Image.Resampling.BILINEAR)).sum(axis=1, dtype=float)
        return float(np.sum(np.diff(rows) ** 2))

    angle = max(_SLANTS, key=sharpness)
    if not angle:
        return image
    return image.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=_paper_of(image))


def without_grids(image: Image.Image) -> tuple[Image.Image, list[Grid]]:
    """Tesseract skips or misreads what is near a rule. Grids of several columns are returned too.

    A level line that meets no upright one stays, since it may strike out a dose.
    """
    ink = _ink_of(image)
    heights = [box.bottom - box.top for box in _boxes_of(ink)]
    letter = np.median([height for height in heights if height >= _LEAST_LETTER] or [0])
    if not letter:
        return image, []
    length, width = round(_RULE_LENGTH * letter), round(_RULE_WIDTH * letter) + 2
    upright, level = _runs(ink, length, 0), _runs(ink, length, 1)
    thin = ~_widened(_runs(_runs(ink, width, 0), width, 1))
    upright, level = upright & thin, level & thin
    # The strokes of a large letter meet too, but they make a smaller shape than a table does.
    shapes, _ = ndimage.label(upright | level, _TOUCHING)
    wide = [
        number
        for number, (_, across) in enumerate(ndimage.find_objects(shapes), 1)
        if across.stop - across.start > 4 * length
    ]
    grids = np.intersect1d(wide, shapes[upright & level])
    if not grids.size:
        return image, []
    grid = np.isin(shapes, grids)
    grey = np.where(_widened(grid), np.uint8(_paper_of(image)), np.asarray(image))
    uprights, levels, tables = _boxes_of(upright & grid), _boxes_of(level & grid), list[Grid]()
    for box in _boxes_of(grid):
        own = list(filter(box.holds, uprights))
        has_columns = any(box.left + length < rule.left < box.right - length for rule in own)
        if has_columns and not any(table.box.holds(box) for table in tables):
            tables.append(Grid(box, own, list(filter(box.holds, levels))))
    return Image.fromarray(grey), tables


def without(image: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    rest, paper = image.copy(), _paper_of(image)
    for box in boxes:
        rest.paste(paper, box)
    return rest


def tightened(image: Image.Image, words: Sequence[Box]) -> list[Box]:
    """Tesseract's box may reach into the next line, and two rows would then run together."""
    ink, tight = _ink_of(image), []
    for word in words:
        top = max(word.top - 2, 0)
        part = ink[top : word.bottom + 2, word.left : word.right]
        marks = _boxes_of(part) if part.size else []
        whole = [mark for mark in marks if mark.top > 0 and mark.bottom < len(part)]
        first = min((top + mark.top for mark in whole), default=0)
        last = max((top + mark.bottom for mark in whole), default=0)
        is_found = last - first > (word.bottom - word.top) / 4
        tight.append(word._replace(top=first, bottom=last) if is_found else word)
    return tight


def passed_over(image: Image.Image, words: Sequence[Box]) -> list[Box]:
    """Groups of marks that have the size of letters, and lie in none of the words."""
    height = float(np.median([word.bottom - word.top for word in words]))
    ink = _ink_of(image)
    letters = np.zeros_like(ink)
    read = np.zeros_like(ink)
    for word in words:
        read[word.top : word.bottom, word.left : word.right] = True
    for box in _boxes_of(ink):
        place = np.s_[box.top : box.bottom, box.left : box.right]
        is_letter = 0.6 * height < box.bottom - box.top < 1.5 * height
        is_letter &= 0.2 * height < box.right - box.left < 5 * height
        if is_letter and not read[place].any():
            letters[place] = True
    reach = round(height)
    groups = _boxes_of(ndimage.maximum_filter1d(letters, reach, axis=1))
    return [
        box._replace(left=box.left + reach // 2, right=box.right - reach // 2) for box in groups
    ]


def _paper_of(image: Image.Image) -> int:
    return int(np.median(np.asarray(image)[::4, ::4]))


def _ink_of(image: Image.Image) -> NDArray[np.bool_]:
    """Beside the paper near it, since a photograph has shadows and a table has shaded rows."""
    grey = np.asarray(image)
    paper = ndimage.maximum_filter(grey, max(image.size) // 100 + 3)
    ink: NDArray[np.bool_] = (paper - grey > CONTRAST) & (grey < paper * np.float32(0.7))
    return ink


def _boxes_of(marks: NDArray[np.bool_]) -> list[Box]:
    places = ndimage.find_objects(ndimage.label(marks, _TOUCHING)[0])
    return [Box(across.start, down.start, across.stop, down.stop) for down, across in places]


def _runs(ink: NDArray[np.bool_], length: int, axis: int) -> NDArray[np.bool_]:
    """The ink that goes on for this long in one direction."""
    middles = ndimage.minimum_filter1d(ink, length | 1, axis)
    runs: NDArray[np.bool_] = ndimage.maximum_filter1d(middles, length | 1, axis)
    return runs


def _widened(marks: NDArray[np.bool_]) -> NDArray[np.bool_]:
    wider: NDArray[np.bool_] = ndimage.maximum_filter(marks, 3)
    return wider
