"""Messages as bytes, and the checks that every message must pass."""

import hashlib
import itertools
import struct
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar, cast

from secfedner.errors import ProtocolError
from secfedner.secagg._keys import SIGNATURE_BYTES, Identity, is_signed
from secfedner.secagg._messages import KINDS, Body, FromCoordinator, FromSite, Size
from secfedner.secagg._terms import MAX_SITES, Terms

VERSION = 1
COORDINATOR = 0xFFFF
NO_EPOCH = bytes(32)
_MAGIC = b"SFN"
_HEADER = struct.Struct(">3sBBH32s32sI")
_SIZES = {kind: [(part.name, part.metadata["size"]) for part in fields(kind)] for kind in KINDS}

B = TypeVar("B", bound=Body, covariant=True)
S = TypeVar("S", bound=FromSite)


@dataclass(frozen=True)
class Message(Generic[B]):
    """A body with its header."""

    sender: int
    terms: bytes
    epoch: bytes
    round: int
    body: B


def encode(message: Message[Body], identity: Identity | None = None) -> bytes:
    body = message.body
    header = (message.sender, message.terms, message.epoch, message.round)
    parts = [_HEADER.pack(_MAGIC, VERSION, KINDS.index(type(body)), *header)]
    for name, size in _SIZES[type(body)]:
        value = getattr(body, name)
        if size.per_site:
            parts.append(len(value).to_bytes(4, "big"))
        for item in value if size.per_site else [value]:
            parts += [len(item).to_bytes(4, "big"), item]
    if identity:
        hasher = hashlib.sha256()
        for part in parts:
            hasher.update(part)
        parts.append(identity.sign(hasher.digest()))
    return b"".join(parts)


def decode(data: bytes) -> Message[Body]:
    """Check the form alone. Nothing is allocated for a length until its bytes have arrived."""
    reader = _Reader(data)
    magic, version, number, sender, terms, epoch, round = _HEADER.unpack(reader.take(_HEADER.size))
    if magic != _MAGIC or version != VERSION:
        raise ProtocolError("version", "a message is from another protocol or another release")
    if number >= len(KINDS):
        raise _malformed()
    kind = KINDS[number]
    values = {name: reader.field(size) for name, size in _SIZES[kind]}
    from_site = issubclass(kind, FromSite)
    if reader.left != (SIGNATURE_BYTES if from_site else 0) or from_site == (sender == COORDINATOR):
        raise _malformed()
    return Message(sender, terms, epoch, round, kind(**values))


def sender_of(data: bytes) -> int:
    """The sender that a site's message claims, unchecked, as a place in `Terms.names`."""
    return int(_HEADER.unpack(_Reader(data).take(_HEADER.size))[3])


def label_of(data: bytes) -> tuple[str, int, bytes]:
    """The kind, the round and the signature of a message that this site has made."""
    header = _HEADER.unpack_from(data)
    return KINDS[header[2]].__name__, header[-1], data[-SIGNATURE_BYTES:]


def _malformed() -> ProtocolError:
    return ProtocolError("format", "a message is cut short, too long or ill-formed")


class _Reader:
    """Takes a message's fields in order, within their bounds."""

    def __init__(self, data: bytes) -> None:
        # A view must not change once it has been checked, so a mutable message is copied.
        self._data = memoryview(bytes(data))
        self.left = len(data)

    def take(self, count: int) -> memoryview:
        if count > self.left:
            raise _malformed()
        start = len(self._data) - self.left
        self.left -= count
        return self._data[start : start + count]

    def field(self, size: Size) -> Any:
        if size.per_site:
            return tuple(self._item(size) for _ in range(self._count(0, MAX_SITES)))
        return self._item(size)

    def _item(self, size: Size) -> bytes | memoryview:
        view = self.take(self._count(size.least, size.most))
        return view if size.is_view else bytes(view)

    def _count(self, least: int, most: int) -> int:
        count = int.from_bytes(self.take(4), "big")
        if not least <= count <= most:
            raise _malformed()
        return count


@dataclass(frozen=True)
class Channel:
    """Writes and reads the messages of one round of one key epoch under one set of terms."""

    terms: Terms
    epoch: bytes = NO_EPOCH
    round: int = 0

    def sign(self, body: FromSite, site: int, identity: Identity) -> bytes:
        return encode(Message(site, self.terms.digest, self.epoch, self.round, body), identity)

    def relay(self, body: FromCoordinator) -> bytes:
        return encode(Message(COORDINATOR, self.terms.digest, self.epoch, self.round, body))

    def read(self, data: bytes, expected: Sequence[type[Body]]) -> Message[Body]:
        return self.check(decode(data), data, expected)

    def check(
        self, message: Message[Body], data: bytes, expected: Sequence[type[Body]]
    ) -> Message[Body]:
        if message.terms != self.terms.digest:
            raise ProtocolError("terms", "a message is for another plan, roster or threshold")
        if type(message.body) not in expected:
            kind = type(message.body).__name__
            raise ProtocolError("order", f"a message of kind {kind} came out of turn")
        if message.epoch != self.epoch:
            raise ProtocolError("epoch", "a message is from another key epoch or another run")
        if message.round != self.round:
            raise ProtocolError("round", "a message is from another round")
        if isinstance(message.body, FromSite):
            self._check_signature(data, message.sender)
        return message

    def read_signed(self, signed: Sequence[bytes], kind: type[S], quorum: int) -> dict[int, S]:
        """Read a relayed list: at least `quorum` sites, each once, in the roster's order."""
        messages = [self.read(data, [kind]) for data in signed]
        if any(first.sender >= then.sender for first, then in itertools.pairwise(messages)):
            raise ProtocolError("repeated-site", "a list repeats a site, or is out of order")
        check_quorum(len(messages), quorum)
        return {message.sender: cast(S, message.body) for message in messages}

    def _check_signature(self, data: bytes, sender: int) -> None:
        if sender >= self.terms.size:
            raise ProtocolError("roster", "a message is from a site that is not on the roster")
        content_digest = hashlib.sha256(memoryview(data)[:-SIGNATURE_BYTES]).digest()
        signature = bytes(data[-SIGNATURE_BYTES:])
        if not is_signed(self.terms.public_keys[sender], signature, content_digest):
            raise ProtocolError("signature", "a message does not bear its sender's signature")


def check_quorum(count: int, quorum: int) -> None:
    if count < quorum:
        raise ProtocolError("threshold", f"a list holds {count} sites, and the terms need {quorum}")
