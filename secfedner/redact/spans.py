"""What the recognisers find, and how that becomes one row of spans to replace."""

import html
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from secfedner.data.rewriting import edited
from secfedner.data.tokenise import Offsets
from secfedner.data.view import Edit, View
from secfedner.redact.decoding import Decoded, decoded

# Where spans of one length overlap, the label comes from the earliest of these.
SOURCES = ("review", "known", "model", "pattern", "list", "repeat", "doubt")
_PRECEDENCE = {source: place for place, source in enumerate(SOURCES)}
# The least confidence of a sure span, and the confidence that a rule gives one that is not.
SURE, UNSURE = 0.9, 0.5


class Detection(NamedTuple):
    """A range of characters that one of the `SOURCES` takes for an identifier."""

    start: int
    end: int
    label: str
    source: str
    confidence: float = 1.0

    @property
    def is_unsure(self) -> bool:
        """It may be no identifier, so it never gets a surrogate or a shifted date."""
        return self.source == "doubt" or self.confidence < SURE

    def moved(self, start: int, end: int) -> "Detection":
        return Detection(start, end, self.label, self.source, self.confidence)

    def fields(self, offset: int = 0) -> dict[str, int | str]:
        """As users get it: with no text."""
        place = {"start": offset + self.start, "end": offset + self.end}
        return {**place, "label": self.label, "source": self.source}


class Scan(NamedTuple):
    """All that depends on one text alone. The spans may overlap."""

    spans: Sequence[Detection]
    doubt: float = 0.0  # the mistakes that the model expects of itself
    is_unreadable_case: bool = False
    is_reviewed: bool = False
    is_bare: bool = False  # the text is known to have nothing to decode

    def shown(self, stored: str) -> Decoded:
        """Its own text, as a reader is shown it."""
        return Decoded(stored, []) if self.is_bare else decoded(stored)


@dataclass(repr=False)
class Record:
    """One note: a file, or a table's row. Its texts share their names and their numbering."""

    texts: list[str]
    place: str
    subject: str | None = None
    known: list[tuple[str, str]] = field(default_factory=list)  # each value, and its label
    kept: list[tuple[str, str]] = field(default_factory=list)  # each column, and a value in it
    ids: list[tuple[str, str]] = field(default_factory=list)  # likewise, of `Columns.linking`
    # A long file comes in parts that overlap. This one answers for `own`, and begins at `offset`.
    own: Offsets | None = None
    offset: int = 0
    # Of a PDF or a scan, which has one text: whether OCR read any, and the words that may be wrong.
    is_ocr: bool = False
    misread: list[Offsets] = field(default_factory=list)
    # Redaction fills these in: the edits of each text, and what stands for each known value.
    edits: list[list[Edit]] = field(default_factory=list)
    stand_ins: list[str] = field(default_factory=list)

    @property
    def scope(self) -> str | None:
        """The records that share their names: a subject's, or the parts of one long file."""
        if self.subject:
            return f"subject {self.subject}"
        return f"file {self.place}" if self.own else None

    def owned(self, spans: Sequence[Detection]) -> Sequence[Detection]:
        """Those that begin in this part, and not in its neighbours."""
        return [s for s in spans if self.own[0] <= s.start < self.own[1]] if self.own else spans

    def redacted(self) -> list[str]:
        return [edited(*each) for each in zip(self.texts, self.edits, strict=True)]


@dataclass(frozen=True, kw_only=True)
class Replacement:
    """What took the place of `text[start:end]` in the original text, and what found that."""

    start: int
    end: int
    label: str
    source: str
    replacement: str


@dataclass(frozen=True, kw_only=True)
class RedactedText:
    """A redacted text and its spans, in order. It holds nothing that was removed."""

    text: str = field(repr=False)
    spans: tuple[Replacement, ...]

    def _repr_html_(self) -> str:
        parts, done, growth = [], 0, 0
        for span in self.spans:
            start, title = span.start + growth, html.escape(f"{span.label}, from {span.source}")
            parts.append(html.escape(self.text[done:start]))
            parts.append(f'<mark title="{title}">{html.escape(span.replacement)}</mark>')
            done = start + len(span.replacement)
            growth = done - span.end
        parts.append(html.escape(self.text[done:]))
        return f'<div style="white-space: pre-wrap">{"".join(parts)}</div>'


def merged(text: str, spans: Iterable[Detection]) -> list[Detection]:
    """Spans that overlap become one, which covers them all and takes the longest one's label."""
    found: list[Detection] = []
    # Of the spans in the latest group: the best, and the best of those that reach furthest.
    last, last_rank, best_rank = None, (0, 0), (0, 0)
    for span in sorted(spans):
        rank = span.start - span.end, _PRECEDENCE[span.source]
        if last is None or not (span.start < last.end or _goes_on(text, last, span)):
            found.append(span)
            last, last_rank, best_rank = span, rank, rank
            continue
        if span.end > last.end or (span.end == last.end and rank < last_rank):
            last, last_rank = span, rank
        if rank < best_rank:
            found[-1], best_rank = span.moved(found[-1].start, last.end), rank
        elif last.end > found[-1].end:
            found[-1] = found[-1].moved(found[-1].start, last.end)
    return found


def _goes_on(text: str, last: Detection, span: Detection) -> bool:
    """A name's parts are found one by one, and side by side they are one name."""
    if span.start - last.end > 1 or text[last.end : span.start] not in (" ", "\xa0", "-"):
        return False
    are_whole = {last.source, span.source} <= {"model", "pattern", "review"}
    return last.label == span.label and not are_whole


def in_stored(spans: Iterable[Detection], view: View | Decoded) -> list[Detection]:
    """From a view's offsets to those of the text that it shows."""
    return [span.moved(*view.original(span.start, span.end)) for span in spans]


def ranges_of(spans: Iterable[Detection]) -> list[Offsets]:
    """What the spans cover, in order."""
    ranges: list[Offsets] = []
    for start, end, *_ in sorted(spans):
        if ranges and start <= ranges[-1][1]:
            ranges[-1] = ranges[-1][0], max(end, ranges[-1][1])
        else:
            ranges.append((start, end))
    return ranges


def outside(text: str, span: Detection, ranges: Sequence[Offsets]) -> Iterator[Detection]:
    """The parts of the span that the ranges leave, without white space at their edges."""
    start, index = span.start, max(bisect_right(ranges, (span.start, 0)) - 1, 0)
    while start < span.end:
        cut, after = ranges[index] if index < len(ranges) else (span.end, span.end)
        part = text[start : min(cut, span.end)]
        if part.strip():
            first = start + len(part) - len(part.lstrip())
            yield span._replace(start=first, end=first + len(part.strip()))
        start, index = max(start, after), index + 1
