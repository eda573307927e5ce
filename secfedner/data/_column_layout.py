"""Find which columns of a column file hold the word and the tag."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from secfedner.data._intake import Intake
from secfedner.data._schemes import is_tag_in_file
from secfedner.errors import InputError

# CoNLL-U numbers a contraction 1-2, and a word that is left unsaid 1.1.
INDEX = re.compile(r"[0-9]{1,9}([-.][0-9]{1,9})?")
# CoNLL-2003 tags phrases in the same scheme as entities.
_PHRASES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}
_PHRASES |= {"NC", "VC", "PC"}
# CoNLL-U has ten columns. The last may hold a tag among its features, and more may follow.
_MISC, _FEATURE = 9, re.compile(r"(?:^|\|)(?:ner|ne|name)=([^|]+)", re.IGNORECASE)


class ColumnLayout(NamedTuple):
    width: int
    word: int
    tag: int
    has_index: bool

    def plain(self, cells: list[str]) -> list[str]:
        """The row, with CoNLL-U's ways of writing a tag made plain."""
        if not self.has_index or len(cells) <= _MISC:
            return cells
        feature, extra = _FEATURE.search(cells[_MISC]), cells[_MISC + 1 :]
        misc = feature[1] if feature else "O" if re.search("=|^_$", cells[_MISC]) else cells[_MISC]
        return [*cells[:_MISC], misc, *("O" if cell == "_" else cell for cell in extra)]


def layout_of(sample: Sequence[list[str]], path: Path, intake: Intake) -> ColumnLayout:
    """Rows that do not fit the others are left for the reader to refuse, by their line."""
    widths = Counter(len(row) for row in sample if len(row) > 1)
    width = widths.most_common(1)[0][0] if widths else 2
    rows = [row for row in sample if len(row) == width]
    has_index = width > 2 and _counts_up([row[0] for row in rows])
    rows = list(map(ColumnLayout(width, 0, 0, has_index).plain, rows))
    if (asked := intake.reading.tag_column) is None:
        tag = _tag_column(rows, width, has_index, path, intake)
    elif str(asked).isdecimal() and has_index < int(str(asked)[:9]) <= width:
        tag = int(asked) - 1
    else:
        raise InputError(
            f"{path}: there are {width} columns. Give --tag-column the number of the one with "
            "the tags, counting from 1."
        )
    word = next(column for column in range(has_index, width) if column != tag)
    return ColumnLayout(width, word, tag, has_index)


def _counts_up(cells: list[str]) -> bool:
    if not all(map(INDEX.fullmatch, cells)):
        return False
    steps = list(pairwise(int(cell) for cell in cells if cell.isdecimal()))
    return bool(steps) and 2 * sum(b in (0, 1, a + 1) for a, b in steps) > len(steps)


def _tag_column(
    rows: list[list[str]], width: int, has_index: bool, path: Path, intake: Intake
) -> int:
    cells = [Counter(row[column] for row in rows) for column in range(width)]
    tags = [{cell: n for cell, n in each.items() if is_tag_in_file(cell)} for each in cells]
    counts = [sum(each.values()) for each in tags]
    labels = [{tag[2:] for tag in each if tag != "O"} for each in tags]
    is_phrases = [bool(each) and (each <= _PHRASES or {"NP", "VP"} <= each) for each in labels]
    # A word can look like a tag, so the word's usual column is the last resort.
    last, usual = width - 1, [c for c in range(has_index + 1, width) if not is_phrases[c]]
    tagged = [column for column in usual if 2 * counts[column] > len(rows) and labels[column]]
    if not has_index and last in usual and 2 * counts[last] > len(rows):
        what = "Files with tags in several columns, of which the last was read (see --tag-column)"
        intake.tally.add(what, path, tagged not in ([], [last]))
        return last
    if len(tagged) > 1:
        numbers = " and ".join(str(column + 1) for column in tagged)
        raise InputError(f"{path}: columns {numbers} hold tags. Choose with --tag-column.")
    if tagged or is_phrases[last]:
        return tagged[0] if tagged else last
    best = max(reversed(usual), key=counts.__getitem__)
    return int(has_index) if counts[best] * 2 < len(rows) == counts[has_index] else best
