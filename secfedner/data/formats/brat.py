"""brat's standoff format: NAME.txt has the text, and NAME.ann its annotations."""

import re
from collections.abc import Iterator
from pathlib import Path

from secfedner.data.alignment import Annotation
from secfedner.data.builder import DocumentBuilder, Provenance
from secfedner.data.document import Tokenised
from secfedner.data.text import lines
from secfedner.errors import InputError

_RANGE = r"[0-9]{1,12}\s+[0-9]{1,12}"
_ENTITY = re.compile(
    rf"T\S*+\s++(\S++)\s++({_RANGE}(?: *; *{_RANGE})*+) *(?:\t(.*)| (.*))?", re.DOTALL
)
# Relations, events, attributes, normalisations, notes and equivalences.
_OTHER = re.compile(r"[REAMN#*]\S*\t|#|[REAMN][0-9]+ ")


def read_brat(text_path: Path, ann_path: Path, builder: DocumentBuilder) -> Iterator[Tokenised]:
    provenance = Provenance(str(text_path), builder.subjects.of_file())
    annotations: list[Annotation] = []
    for number, line in lines(builder.text_of(ann_path), ann_path):
        place = f"{ann_path}, line {number}"
        if entity := _ENTITY.fullmatch(line):
            edges = list(map(int, re.findall("[0-9]+", entity[2])))
            ranges = list(zip(edges[::2], edges[1::2], strict=True))
            annotations.append(Annotation(ranges, entity[1], entity[3] or entity[4] or None, place))
        elif not line.strip() or _OTHER.match(line):
            continue
        elif annotations and _goes_on(annotations[-1]) and not re.match(r"T[0-9]+\s", line):
            annotations[-1] = annotations[-1]._replace(surface=f"{annotations[-1].surface} {line}")
        else:
            raise InputError(
                f"{place}: this is not a brat annotation. An entity's line has an id such as T1, "
                "a tab, 'LABEL START END', a tab and its text."
            )
    yield from builder.from_text(builder.text_of(text_path), annotations, provenance)


def _goes_on(annotation: Annotation) -> bool:
    """Some tools write the line breaks of an entity's text as they are."""
    return len(annotation.surface or "") < sum(end - start for start, end in annotation.ranges)
