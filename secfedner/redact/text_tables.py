"""Tables in a note's text, whose cells are apart by tabs or bars."""

import re
from collections.abc import Iterator

import regex

from secfedner.data.tokenise import Offsets

_CELL = re.compile(r"[^\t|]+|(?<=[\t|])(?=[\t|])")
_LINE = re.compile(r"[^\r\n]+")
_LONGEST_HEADING = 60


def cells_under(
    heading: regex.Pattern[str], text: str
) -> Iterator[tuple[regex.Match[str], Offsets]]:
    """Each cell under such a heading, without the white space around it."""
    headings: dict[int, regex.Match[str]] = {}
    for line in _LINE.finditer(text) if "\t" in text or "|" in text else ():
        cells = list(_CELL.finditer(text, *line.span()))
        if len(cells) < 2:
            headings = headings if line[0].isspace() else {}
        elif not any(map(str.isdigit, line[0])):
            found = (heading.fullmatch(cell[0][:_LONGEST_HEADING]) for cell in cells)
            headings = {at: match for at, match in enumerate(found) if match} or headings
        else:
            for at, cell in enumerate(cells):
                if at in headings:
                    start = cell.end() - len(cell[0].lstrip())
                    yield headings[at], (start, start + len(cell[0].strip()))
