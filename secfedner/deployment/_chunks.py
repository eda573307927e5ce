"""Cut a message into pieces that NATS takes, and put it together again."""

import secrets
import struct
from collections.abc import Iterator

from secfedner.secagg._terms import MAX_LENGTH

# The format, the message's random id, the piece's number and the count of pieces.
_HEADER = struct.Struct(">4s12sII")
_MAGIC = b"SFC\x01"
# NATS counts its own headers against its limit too.
_ROOM_FOR_HEADERS = 1024
_LARGEST_PIECE = 2**20
_LARGEST_MESSAGE = 4 * MAX_LENGTH + 2**29


def cut(message: bytes, max_payload: int) -> Iterator[tuple[str, bytes]]:
    """Each piece with an id of its own, by which NATS drops one that is sent twice."""
    size, name = min(max_payload - _ROOM_FOR_HEADERS, _LARGEST_PIECE), secrets.token_bytes(12)
    firsts, view = range(0, len(message) or 1, size), memoryview(message)
    for number, first in enumerate(firsts):
        header = _HEADER.pack(_MAGIC, name, number, len(firsts))
        yield f"{name.hex()}-{number}", header + view[first : first + size]


def mark_of(piece: bytes) -> str:
    return piece[: _HEADER.size].hex()


class Assembler:
    """For one sender. A message that its sender left unfinished gives way to the next."""

    def __init__(self) -> None:
        self._name = b""
        self._pieces: list[bytes] = []
        self._size = 0
        self._begun: set[bytes] = set()

    def add(self, piece: bytes) -> bytes | None:
        """The whole message, if this piece ends it. A repeated or stray piece is ignored."""
        if len(piece) < _HEADER.size or not piece.startswith(_MAGIC):
            return None
        _, name, number, count = _HEADER.unpack_from(piece)
        if number == 0 and name not in self._begun:
            self._name, self._pieces, self._size = name, [], 0
            self._begun.add(name)
        if name != self._name or number != len(self._pieces) or self._size > _LARGEST_MESSAGE:
            return None
        self._pieces.append(piece[_HEADER.size :])
        self._size += len(piece)
        if number + 1 < count:
            return None
        pieces, self._name, self._pieces = self._pieces, b"", []
        return b"".join(pieces)
