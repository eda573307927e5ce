"""A text before and after, in marked pieces. Of a long one, only its most doubtful passages."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from secfedner.data.tokenise import Offsets
from secfedner.data.view import Edit
from secfedner.redact.spans import Detection

_WHOLE_CHARACTERS = 6000
_PASSAGES = 8
# How much is shown on each side of a doubt.
_CONTEXT = 250
_LONGEST_WORD = 40

# `sure` and `unsure` text is replaced. A `suspect` word stays, though the model has doubts of it.
Kind = Literal["plain", "sure", "unsure", "suspect"]


class Piece(NamedTuple):
    """A stretch of the original text, and what is released in its place."""

    start: int
    end: int
    before: str
    after: str
    kind: Kind
    span: Detection | None = None


class Passage(NamedTuple):
    """Pieces that follow each other, and whether the text has more before and after them."""

    pieces: list[Piece]
    has_more_before: bool
    has_more_after: bool


def marks_in(
    text: str, spans: Sequence[Detection], edits: Sequence[Edit], suspects: Sequence[Detection]
) -> list[Piece]:
    """In order. The suspects lie outside the edits."""
    by_start = {span.start: span for span in spans}
    marks = []
    for start, end, new in edits:
        if new == text[start:end]:
            continue  # such as an age below 90, which is released as it is
        span = by_start.get(start)
        kind: Kind = "unsure" if span and span.is_unsure else "sure"
        marks.append(Piece(start, end, text[start:end], new, kind, span))
    for suspect in suspects:
        word = text[suspect.start : suspect.end]
        marks.append(Piece(suspect.start, suspect.end, word, word, "suspect", suspect))
    return sorted(marks, key=lambda mark: (mark.start, mark.end))


def passages_of(text: str, marks: Sequence[Piece], own: Offsets) -> list[Passage]:
    """`own` is the stretch to choose from, since the parts of a long file overlap."""
    windows = [own] if own[1] - own[0] <= _WHOLE_CHARACTERS else _windows(text, marks, own)
    return [
        Passage(list(_pieces(text, marks, start, end)), start > 0, end < len(text))
        for start, end in windows
    ]


def _windows(text: str, marks: Sequence[Piece], own: Offsets) -> list[Offsets]:
    """Around the most doubtful marks, in the text's order. With no mark, the beginning."""
    chosen: list[Offsets] = []
    for mark in sorted((m for m in marks if own[0] <= m.start < own[1]), key=_urgency):
        if len(chosen) == _PASSAGES:
            break
        if not any(start <= mark.start and mark.end <= end for start, end in chosen):
            chosen.append(_with_context(text, mark))
    joined: list[Offsets] = []
    for start, end in sorted(chosen):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined or [(own[0], own[0] + _WHOLE_CHARACTERS)]


def _urgency(mark: Piece) -> tuple[int, float]:
    """The likeliest misses come first, and then the replacements that are least certain."""
    confidence = mark.span.confidence if mark.span else 1.0
    if mark.kind == "suspect":
        return 0, -confidence
    if mark.kind == "unsure":
        return 1, -confidence
    return 2, confidence


def _with_context(text: str, mark: Piece) -> Offsets:
    """It begins and ends at a space, if one is near."""
    start = max(mark.start - _CONTEXT, 0)
    end = min(mark.end + _CONTEXT, len(text))
    space_before = text.rfind(" ", max(start - _LONGEST_WORD, 0), start)
    space_after = text.find(" ", end, end + _LONGEST_WORD)
    if space_before >= 0:
        start = space_before + 1
    if space_after >= 0:
        end = space_after
    return start, end


def _pieces(text: str, marks: Sequence[Piece], start: int, end: int) -> Iterator[Piece]:
    """A mark on the edge is shown whole, or a part of a name would seem to be released."""
    done = start
    for mark in marks:
        if mark.end > start and mark.start < end:
            if done < mark.start:
                yield _plain(text, done, mark.start)
            yield mark
            done = mark.end
    if done < end:
        yield _plain(text, done, end)


def _plain(text: str, start: int, end: int) -> Piece:
    return Piece(start, end, text[start:end], text[start:end], "plain")
