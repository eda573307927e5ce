"""The text that was read from a file, and its release as plain text."""

import hashlib
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, BinaryIO, NamedTuple

from secfedner.data.builder import through_a_library
from secfedner.data.text import Note
from secfedner.data.tokenise import Offsets
from secfedner.errors import InputError
from secfedner.redact.containers.plain import walk_text
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.spans import Record

PAGES = 1000
# Whoever gets the release never sees the job's warnings.
OCR_HEADING = "[Read by OCR. A number or a unit may be wrong, and handwriting is missing.]\n\n"
UNREADABLE_WORDS = "Words that could not be read with confidence, and were replaced"


class Reading(NamedTuple):
    """A file's text in reading order."""

    text: str
    misread: list[Offsets]  # the words that may not be what the file shows
    is_ocr: bool
    notices: dict[str, int]


class Refusal(Exception):
    """A file cannot be released. The message gives the cause and the fix, but not its name."""


Reader = Callable[[IO[bytes], Options], Reading]


def check_pages(count: int) -> None:
    if count > PAGES:
        raise Refusal(f"this has over {PAGES:,} pages, which is the limit. Split it.")


def walk_reading(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None, read: Reader, what: str
) -> Iterator[Record]:
    reading = _read_once(note, options, read, what)
    if out and reading.is_ocr:
        out.write(OCR_HEADING.encode())
    as_text = note._replace(copy=io.BytesIO(reading.text.encode()))
    for record in walk_text(as_text, replace(options, encoding="utf-8"), remarks, out):
        first, last = record.offset, record.offset + len(record.texts[0])
        record.is_ocr = reading.is_ocr
        record.misread = [
            (a - first, b - first) for a, b in reading.misread if first <= a < b <= last
        ]
        yield record
    for notice, count in (reading.notices | {UNREADABLE_WORDS: len(reading.misread)}).items():
        remarks.notices.add(notice, note.name, count)


def _read_once(note: Note, options: Options, read: Reader, what: str) -> Reading:
    """By the file's content, since attachments have no names, and a file may change."""
    with note.binary() as file:
        digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
        if digest not in options.readings:
            file.seek(0)
            with through_a_library(note.path, what):
                try:
                    outcome: Reading | str = read(file, options)
                except Refusal as refusal:
                    outcome = str(refusal)
            options.readings[digest] = outcome
    stored = options.readings[digest]
    if isinstance(stored, str):
        raise InputError(f"{note.name}: {stored}")
    return Reading(*stored)
