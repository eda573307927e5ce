"""Whole messages on JetStream's streams, cut into pieces that NATS takes.

A reader asks for each piece by its position, so the server keeps no state for it.
"""

import secrets
import struct
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from nats.js import api
from nats.js.errors import APIError, NotFoundError

from secfedner.deploy.nats.configuration import Stream
from secfedner.deploy.nats.connection import NatsConnection
from secfedner.errors import RunError
from secfedner.secagg._terms import MAX_LENGTH

# The format, the message's random id, the piece's number and the count of pieces.
_HEADER = struct.Struct(">4s12sII")
_MAGIC = b"SFC\x01"
# NATS counts its own headers against its limit too.
_ROOM_FOR_HEADERS = 1024
_LARGEST_PIECE = 2**20
_LARGEST_MESSAGE = 4 * MAX_LENGTH + 2**29
_WRONG_LAST_POSITION = 10071
_SECONDS_TO_APPEAR = 2


def cut_message(message: bytes, max_payload: int) -> Iterator[tuple[str, bytes]]:
    """Each piece with an id of its own, by which NATS drops one that is sent twice."""
    size, name = min(max_payload - _ROOM_FOR_HEADERS, _LARGEST_PIECE), secrets.token_bytes(12)
    firsts, view = range(0, len(message) or 1, size), memoryview(message)
    for number, first in enumerate(firsts):
        header = _HEADER.pack(_MAGIC, name, number, len(firsts))
        yield f"{name.hex()}-{number}", header + view[first : first + size]


def mark_of(piece: bytes) -> str:
    return piece[: _HEADER.size].hex()


class Assembler:
    """Joins one sender's pieces. A message that it left unfinished gives way to the next."""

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


class Item(NamedTuple):
    """A whole message of a stream."""

    position: int  # of its last piece
    subject: str
    content: bytes


class Reader:
    """Reads a stream's messages in order."""

    def __init__(self, nats: NatsConnection, stream: Stream, position: int, mark: str = "") -> None:
        """It reads what follows `position`. `mark` tells the piece there from any other."""
        self._nats, self._stream = nats, stream
        self.position, self.mark = position, mark
        self._assemblers: defaultdict[str, Assembler] = defaultdict(Assembler)

    def is_intact(self) -> bool:
        """Whether the last piece that was read is still there."""
        piece = stored_piece(self._nats, self._stream, self.position) if self.position else None
        return mark_of(piece.data or b"" if piece else b"") == self.mark

    def is_overtaken(self) -> bool:
        """Whether the next piece has been deleted, so that it would never come."""
        later = first_after(self._nats, self._stream, self.position)
        wanted = self.position + 1
        return later not in (None, wanted) and not stored_piece(self._nats, self._stream, wanted)

    def next(self) -> Item | None:
        """None if no further message is whole yet."""
        while piece := piece_at(self._nats, self._stream, self.position + 1):
            self.position, self.mark = self.position + 1, mark_of(piece.data or b"")
            subject = piece.subject or ""
            content = self._assemblers[subject].add(piece.data or b"")
            if content is not None:
                return Item(self.position, subject, content)
        return None


def piece_at(
    nats: NatsConnection, stream: Stream, position: int, seconds: float | None = None
) -> api.RawStreamMsg | None:
    with _explained():
        try:
            return nats.call(lambda js: js.get_msg(stream.name, position, direct=True), seconds)
        except NotFoundError:
            return None


def stored_piece(nats: NatsConnection, stream: Stream, position: int) -> api.RawStreamMsg | None:
    """For a piece that should be there. A get can miss just after a write, or on a replica."""
    deadline = time.monotonic() + _SECONDS_TO_APPEAR
    while not (piece := piece_at(nats, stream, position)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return piece


def first_after(
    nats: NatsConnection, stream: Stream, position: int, seconds: float | None = None
) -> int | None:
    with _explained(), suppress(NotFoundError):
        name, subjects = stream
        return nats.call(
            lambda js: js.get_msg(name, position + 1, subjects, direct=True, next=True), seconds
        ).seq
    return None


def send(nats: NatsConnection, subject: str, content: bytes, seconds: float | None = None) -> None:
    """When this returns, the server has stored it."""
    for name, piece in cut_message(content, nats.max_payload):
        with _explained():
            _publish(nats, subject, piece, {api.Header.MSG_ID.value: name}, seconds)


def append(nats: NatsConnection, stream: Stream, position: int, content: bytes) -> int:
    """Write directly after `position` or not at all, and return the new last position."""
    for _, piece in cut_message(content, nats.max_payload):
        with _explained():
            try:
                expected = {api.Header.EXPECTED_LAST_SEQUENCE.value: str(position)}
                _publish(nats, stream.subjects, piece, expected, None)
            except APIError as error:
                if error.err_code != _WRONG_LAST_POSITION:
                    raise
                # The piece may have been stored, and only its receipt lost.
                found = stored_piece(nats, stream, position + 1)
                if not found or found.data != piece:
                    raise RunError(
                        "The log changed under this coordinator. Stop any other that serves this "
                        "plan, and start this one again."
                    ) from None
        position += 1
    return position


def open_stream(nats: NatsConnection, stream: Stream, copies: int) -> api.StreamState:
    """Make it, unless it is there."""
    config = api.StreamConfig(
        name=stream.name,
        subjects=[stream.subjects],
        storage=api.StorageType.FILE,
        num_replicas=copies,
        allow_direct=True,
    )
    with _explained():
        try:
            return nats.call(lambda js: js.stream_info(stream.name)).state
        except NotFoundError:
            return nats.call(lambda js: js.add_stream(config)).state


def forget(nats: NatsConnection, stream: Stream, position: int) -> None:
    """Delete everything up to this position."""
    with _explained():
        nats.call(lambda js: js.purge_stream(stream.name, position + 1))


def delete(nats: NatsConnection, stream: Stream) -> None:
    with _explained(), suppress(NotFoundError):
        nats.call(lambda js: js.delete_stream(stream.name))


def _publish(
    nats: NatsConnection, subject: str, piece: bytes, headers: dict[str, str], seconds: float | None
) -> None:
    nats.call(lambda js: js.publish(subject, piece, headers=headers), seconds)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise RunError(
            f"The NATS server cannot keep the log ({str(error.description)[:200]}). Its disk may "
            "be full. Free some space there, restart it, and give the same command again."
        ) from None
