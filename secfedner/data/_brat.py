"""brat's standoff format: NAME.txt has the text, and NAME.ann its annotations."""

import re
from collections.abc import Iterator
from pathlib import Path

from secfedner.data._documents import Document
from secfedner.data._intake import Intake
from secfedner.data._marks import Mark
from secfedner.data._text import lines
from secfedner.errors import InputError

_RANGE = r"[0-9]{1,12}\s+[0-9]{1,12}"
_ENTITY = re.compile(
    rf"T\S*+\s++(\S++)\s++({_RANGE}(?: *; *{_RANGE})*+) *(?:\t(.*)| (.*))?", re.DOTALL
)
# Relations, events, attributes, normalisations, notes and equivalences.
_OTHER = re.compile(r"[REAMN#*]\S*\t|#|[REAMN][0-9]+ ")


def read_brat(text_path: Path, marks_path: Path, intake: Intake) -> Iterator[Document]:
    if intake.reading.subject not in (None, "folder"):
        raise InputError(
            f"{marks_path}: brat files have no fields. Keep each subject's files in a folder of "
            "their own, and use --subject folder."
        )
    marks: list[Mark] = []
    for number, line in lines(intake.text_of(marks_path), marks_path):
        place = f"{marks_path}, line {number}"
        if entity := _ENTITY.fullmatch(line):
            edges = list(map(int, re.findall("[0-9]+", entity[2])))
            ranges = list(zip(edges[::2], edges[1::2], strict=True))
            marks.append(Mark(ranges, entity[1], entity[3] or entity[4] or None, place))
        elif not line.strip() or _OTHER.match(line):
            continue
        elif marks and _goes_on(marks[-1]) and not re.match(r"T[0-9]+\s", line):
            marks[-1] = marks[-1]._replace(surface=f"{marks[-1].surface} {line}")
        else:
            raise InputError(
                f"{place}: this is not a brat annotation. An entity's line has an id such as T1, "
                "a tab, 'LABEL START END', a tab and its text."
            )
    folder = text_path.absolute().parent.name if intake.reading.subject else None
    subject = intake.subject_id(folder, str(text_path))
    yield from intake.from_text(intake.text_of(text_path), marks, subject, str(text_path))


def _goes_on(mark: Mark) -> bool:
    """Some tools write the line breaks of an entity's text as they are."""
    return len(mark.surface or "") < sum(end - start for start, end in mark.ranges)
