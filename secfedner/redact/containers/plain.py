"""Plain text. All but the spans stays as it was, byte for byte."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from secfedner.data.rewriting import edited
from secfedner.data.text import Note
from secfedner.errors import InputError
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.decoding import end_of_markup_around
from secfedner.redact.spans import Record

PART_CHARACTERS = 200_000
# Each part is read with this much of its neighbours, so that a cut hides no context.
_MARGIN = 1000
MARKUP_CHARACTERS = 50_000_000
_CUTS = ("\n\n", "\n\r\n", ".\n", ".\r\n", ". ", "\n", " ")


def text_writer(file: BinaryIO, encoding: str) -> Callable[[str], object]:
    # Only a stand-in can hold what the encoding lacks. Some encodings have a state, or a mark.
    encoder = codecs.getincrementalencoder(encoding)("replace")
    return lambda text: file.write(encoder.encode(text, final=not text))


def walk_text(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    encoding, pieces = note.open(options.encoding)
    write, done = out and text_writer(out, encoding), 0
    for record in _parts(pieces, note.name):
        yield record
        if write:
            (text,), (edits,) = record.texts, record.edits
            start, end = done - record.offset, record.own[1] if record.own else len(text)
            # A span may begin in one part and end in the next.
            own = [(max(a, start), b, new) for a, b, new in edits if b > start and a < end]
            end = max(start, end, *(b for _, b, _ in own[-1:]))
            write(edited(text[:end], [(0, start, ""), *own]))
            done = record.offset + end
    if write:
        write("")


def _parts(pieces: Iterable[str], place: str) -> Iterator[Record]:
    held, offset, start = "", 0, 0
    for piece in pieces:
        held += piece
        while len(held) - start > PART_CHARACTERS + _MARGIN:
            end = _cut(held, start + PART_CHARACTERS // 2, start + PART_CHARACTERS)
            # Half of an RTF document or of a comment could not be decoded.
            end = end_of_markup_around(held, end)
            if end + _MARGIN >= len(held):
                _check_markup(len(held), place)
                break
            yield Record([held[: end + _MARGIN]], place, own=(start, end), offset=offset)
            held, offset, start = held[end - _MARGIN :], offset + end - _MARGIN, _MARGIN
    yield Record([held], place, own=(start, len(held)) if offset else None, offset=offset)


def _check_markup(length: int, place: str) -> None:
    if length > MARKUP_CHARACTERS:
        raise InputError(
            f"{place}: an RTF document, a tag or a comment in this file goes on for over "
            f"{MARKUP_CHARACTERS:,} characters, which is the limit. Close it, or split the file."
        )


def _cut(text: str, earliest: int, latest: int) -> int:
    found = ((text.rfind(cut, earliest, latest), cut) for cut in _CUTS)
    return next((at + len(cut) for at, cut in found if at >= 0), latest)
