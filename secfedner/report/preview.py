"""Redaction as HTML: a page of notes before and after, which holds the names, and its counts."""

import heapq
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secfedner.data.view import Edit
from secfedner.redact.spans import Detection, Record, Scan
from secfedner.report.pages import rendered

_EACH = 10
_CHARACTERS = 10_000


class Piece(NamedTuple):
    """A span, or the text between two."""

    before: str
    after: str
    span: Detection | None


class Shown(NamedTuple):
    """A text in the sample. The one with the lowest rank gives way first."""

    rank: float
    number: int
    place: str
    pieces: list[Piece]
    is_cut: bool


class Preview:
    """It keeps the most doubtful texts, and some that are drawn at random."""

    def __init__(self) -> None:
        self._doubtful, self._drawn = list[Shown](), list[Shown]()
        self._random, self._count = random.Random(0), 0

    def add(
        self, record: Record, scans: Sequence[Scan], spans: Sequence[Sequence[Detection]]
    ) -> None:
        for index, text in enumerate(record.texts):
            if not text.strip():
                continue
            self._count += 1
            samples = (self._doubtful, scans[index].doubt), (self._drawn, self._random.random())
            for heap, rank in samples:
                if len(heap) < _EACH or rank > heap[0].rank:
                    pieces = list(_pieces(text, spans[index], record.edits[index]))
                    shown = Shown(rank, self._count, record.place, pieces, len(text) > _CHARACTERS)
                    put = heapq.heappush if len(heap) < _EACH else heapq.heapreplace
                    put(heap, shown)

    def page(self) -> bytes:
        doubtful = sorted(self._doubtful, reverse=True)
        numbers = {each.number for each in doubtful}
        drawn = [each for each in self._drawn if each.number not in numbers]
        groups = {"The most doubtful": doubtful, "Drawn at random": drawn}
        return rendered("preview.html", title="Redaction preview", groups=groups, count=self._count)


def _pieces(text: str, spans: Sequence[Detection], edits: list[Edit]) -> Iterator[Piece]:
    done = 0
    for span, (_, _, new) in zip(spans, edits, strict=True):
        if span.start >= _CHARACTERS:
            break
        yield Piece(text[done : span.start], text[done : span.start], None)
        yield Piece(text[span.start : span.end], new, span)
        done = span.end
    yield Piece(text[done:_CHARACTERS], text[done:_CHARACTERS], None)


def notebook_tables(
    heading: str, tables: Sequence[Sequence[Sequence[object]]], warnings: Sequence[str]
) -> str:
    """Escaped HTML for a notebook. A table's first row has its headings."""
    return rendered("notebook.html", heading=heading, tables=tables, warnings=warnings).decode()
