"""The files in an HL7 message's ED values. Senders cut a long one over several OBX."""

import base64
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from secfedner.redact.containers.attachments import FILE_START, Attachment
from secfedner.redact.lexicon import fold

_PAGE_START = re.compile(rb"(?i)\s*<(?:!doctype|html|\?xml)|PK\x03\x04")
_PADDED = re.compile(r"[^=]+")
# So much of a piece shows whether it opens a file, or how its words begin and end.
_EDGE = 64
# A shorter piece that is complete in itself is a line, and not a field that was filled up.
_FULL_FIELD = 1000


class Piece(NamedTuple):
    """One ED value. Those after the first may have nothing but their data."""

    observation: str
    media_type: str
    encoding: str
    data: str


def files_in(
    pieces: Sequence[Piece], known_words: set[str]
) -> Iterator[tuple[Attachment | None, int]]:
    """Each file, or None for one that cannot be decoded, with the number of its pieces."""
    run = list[Piece]()
    for piece in pieces:
        if run and not _goes_on(run, piece):
            yield _file(run, known_words), len(run)
            run = []
        run.append(piece)
    if run:
        yield _file(run, known_words), len(run)


def _goes_on(run: list[Piece], piece: Piece) -> bool:
    first = run[0]
    is_alike = piece.media_type in ("", first.media_type) and piece.encoding in ("", first.encoding)
    if piece.observation != first.observation or not is_alike or not piece.data:
        return False
    try:
        start = _decoded(piece.data[:_EDGE], first.encoding)
    except ValueError:
        return True
    return not (FILE_START.match(start) or _PAGE_START.match(start))


def _decoded(data: str, encoding: str) -> bytes:
    if encoding == "a":
        return data.encode()
    data = "".join(data.split())
    if encoding == "hex":
        return bytes.fromhex(data)
    if encoding != "base64":
        raise ValueError("The encoding is unknown.")
    # Each piece may have been encoded by itself, and some senders leave the padding out.
    parts = (part + "=" * (-len(part) % 4) for part in _PADDED.findall(data))
    return b"".join(base64.b64decode(part, validate=True) for part in parts)


def _file(run: list[Piece], known_words: set[str]) -> Attachment | None:
    _, media_type, encoding, _ = run[0]
    try:
        parts = _parts(run, encoding)
    except ValueError:
        return None
    if encoding == "a" or (media_type.startswith("text/") and not FILE_START.match(parts[0])):
        # These may also be lines, or separate texts, whose words must not run together.
        is_cut = encoding != "a" and _are_cut(run)
        joints = [_joint(*pair, known_words, is_cut=is_cut) for pair in pairwise(parts)]
        parts = [part + joint for part, joint in zip(parts, [*joints, b""], strict=True)]
    if encoding == "a":
        media_type += "; charset=utf-8"
    return Attachment(b"".join(parts), media_type) if any(parts) else None


def _parts(run: list[Piece], encoding: str) -> list[bytes]:
    """A cut may fall inside the characters that spell one byte."""
    if encoding == "a":
        return [piece.data.encode() for piece in run]
    pieces = ["".join(piece.data.split()) for piece in run]
    content = _decoded("".join(pieces), encoding)
    bits = 4 if encoding == "hex" else 6
    ends = accumulate(len(piece.replace("=", "")) * bits // 8 for piece in pieces[:-1])
    return [content[start:end] for start, end in pairwise([0, *ends, len(content)])]


def _are_cut(run: list[Piece]) -> bool:
    """At one width, or inside a group of four characters."""
    *full, last = ("".join(piece.data.split()) for piece in run)
    if any(len(piece) % 4 for piece in full):
        return True
    has_lines = any(piece.endswith("=") and len(piece) < _FULL_FIELD for piece in full)
    return not has_lines and all(len(piece) == len(full[0]) >= len(last) for piece in full)


def _joint(before: bytes, after: bytes, known_words: set[str], *, is_cut: bool) -> bytes:
    """`is_cut` says what to assume where the words do not tell."""
    end = re.split(r"\W", before[-_EDGE:].decode(errors="replace"))[-1]
    start = re.split(r"\W", after[:_EDGE].decode(errors="replace"))[0]
    if end and start and fold(end + start) in known_words:
        return b""
    has_a_whole_word = start.istitle() or not known_words.isdisjoint([fold(end), fold(start)])
    return b"\n" if not is_cut or (end and start and has_a_whole_word) else b""
