"""HL7 v2: a message, several, or a batch. One message is held at a time.

New messages are made of what hl7.toml allows, with the usual separators and in UTF-8.
"""

from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from secfedner.data.text import Note
from secfedner.errors import InputError
from secfedner.redact.containers.hl7_reading import (
    ENVELOPE,
    marked_encoding,
    read_lines,
    read_messages,
    read_segments,
)
from secfedner.redact.containers.hl7_writing import release_message
from secfedner.redact.containers.patients import Introductions
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.spans import Record


def walk_hl7(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    remarks.has_pseudonyms = True
    introductions = Introductions(options.register, note.name)
    encoding = options.encoding or marked_encoding(note)
    # Latin-1 keeps the bytes as they are, until each message has said what they mean.
    _, pieces = note.open(encoding or "latin-1")
    number, counts = 0, Counter[str]()
    for lines in read_messages(read_lines(pieces, note.name), note.name):
        if ENVELOPE.match(lines[0]):
            new = [_envelope(lines[0][:3], counts)]
        else:
            number += 1
            counts["BTS"] += 1
            place = f"{note.name}, message {number}"
            segments = read_segments(lines, encoding, place)
            new = yield from release_message(
                segments, place, options, remarks, introductions, bool(out)
            )
        if out:
            out.write("".join(f"{segment}\r" for segment in new).encode(errors="replace"))
    if not number and not counts:
        raise InputError(f"{note.name}: there is no HL7 message in this file.")


def _envelope(name: str, counts: Counter[str]) -> str:
    """A header says nothing, since a true date would give shifts away. A trailer counts anew."""
    if name in ("BTS", "FTS"):
        return f"{name}|{counts[name]}"
    counts["BTS"] = 0
    counts["FTS"] = counts["FTS"] + 1 if name == "BHS" else 0
    return f"{name}|^~\\&|"
