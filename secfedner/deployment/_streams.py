"""Whole messages on JetStream's streams. A reader asks for each piece by its position."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nats.js import api
from nats.js.errors import APIError, NotFoundError

from secfedner.deployment import _chunks
from secfedner.deployment._link import Link
from secfedner.deployment._subjects import Stream
from secfedner.errors import RunError

_WRONG_LAST_POSITION = 10071


class Item(NamedTuple):
    position: int  # of its last piece
    subject: str
    content: bytes


class Reader:
    def __init__(self, link: Link, stream: Stream, position: int, mark: str = "") -> None:
        """It reads what follows `position`. `mark` tells the piece there from any other."""
        self._link, self._stream = link, stream
        self.position, self.mark = position, mark
        self._assemblers: defaultdict[str, _chunks.Assembler] = defaultdict(_chunks.Assembler)

    def is_intact(self) -> bool:
        """Whether the last piece that was read is still there."""
        piece = piece_at(self._link, self._stream, self.position) if self.position else None
        return _chunks.mark_of(piece.data or b"" if piece else b"") == self.mark

    def next(self) -> Item | None:
        """None if no further message is whole yet."""
        while piece := piece_at(self._link, self._stream, self.position + 1):
            self.position, self.mark = self.position + 1, _chunks.mark_of(piece.data or b"")
            subject = piece.subject or ""
            if (content := self._assemblers[subject].add(piece.data or b"")) is not None:
                return Item(self.position, subject, content)
        return None


def piece_at(
    link: Link, stream: Stream, position: int, seconds: float | None = None
) -> api.RawStreamMsg | None:
    with _explained():
        try:
            return link.call(lambda js: js.get_msg(stream.name, position, direct=True), seconds)
        except NotFoundError:
            return None


def send(link: Link, subject: str, content: bytes, seconds: float | None = None) -> None:
    """When this returns, the server has stored it."""
    for name, piece in _chunks.cut(content, link.max_payload):
        with _explained():
            _publish(link, subject, piece, {api.Header.MSG_ID.value: name}, seconds)


def append(link: Link, stream: Stream, position: int, content: bytes) -> int:
    """Write directly after `position` or not at all, and return the new last position."""
    for _, piece in _chunks.cut(content, link.max_payload):
        with _explained():
            try:
                expected = {api.Header.EXPECTED_LAST_SEQUENCE.value: str(position)}
                _publish(link, stream.subjects, piece, expected, None)
            except APIError as error:
                if error.err_code != _WRONG_LAST_POSITION:
                    raise
                # The piece may have been stored, and only its receipt lost.
                found = piece_at(link, stream, position + 1)
                if not found or found.data != piece:
                    raise RunError(
                        "The log changed under this coordinator. Stop any other that serves this "
                        "plan, and start this one again."
                    ) from None
        position += 1
    return position


def open_stream(link: Link, stream: Stream, copies: int) -> api.StreamState:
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
            return link.call(lambda js: js.stream_info(stream.name)).state
        except NotFoundError:
            return link.call(lambda js: js.add_stream(config)).state


def forget(link: Link, stream: Stream, position: int) -> None:
    """Delete everything up to this position."""
    with _explained():
        link.call(lambda js: js.purge_stream(stream.name, position + 1))


def _publish(
    link: Link, subject: str, piece: bytes, headers: dict[str, str], seconds: float | None
) -> None:
    link.call(lambda js: js.publish(subject, piece, headers=headers), seconds)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise RunError(
            f"The NATS server cannot keep the log ({str(error.description)[:200]}). Its disk may "
            "be full. Free some space there, restart it, and give the same command again."
        ) from None
