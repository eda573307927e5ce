"""What the drivers say to each other, around the protocol's own messages.

None of it is trusted: it only says when to do what. docs/protocol.md has the rules.
"""

from typing import Literal, NamedTuple, Self

import msgpack
from pydantic import BaseModel, ConfigDict

from secfedner.errors import ProtocolError

CONNECTION_ID_BYTES, _POSITION_BYTES = 16, 8
# In place of the id of a site that is still reading the log, and can join no key epoch yet.
CATCHING_UP = bytes(CONNECTION_ID_BYTES)


def heartbeat(connection_id: bytes, checkpoint: int) -> bytes:
    """`checkpoint` is where in the log the site's checkpoint is."""
    return connection_id + checkpoint.to_bytes(_POSITION_BYTES)


def read_heartbeat(content: bytes) -> tuple[bytes, int] | None:
    if len(content) != CONNECTION_ID_BYTES + _POSITION_BYTES:
        return None
    return content[:CONNECTION_ID_BYTES], int.from_bytes(content[CONNECTION_ID_BYTES:])


class Tally(NamedTuple):
    """The run so far. Each outcome has it, since the outcomes before may be pruned."""

    round: int
    census_words: int
    skipped_rounds: int


class _Record(BaseModel):
    """A record, which travels as msgpack."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    version: Literal[1] = 1

    def pack(self) -> bytes:
        return bytes(msgpack.packb(self.model_dump(exclude_defaults=True) | {"version": 1}))

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        try:
            return cls.model_validate(msgpack.unpackb(packed, use_list=False))
        except (ValueError, TypeError, msgpack.UnpackException):
            raise ProtocolError(
                "format", "a record is ill-formed, or from another release"
            ) from None


class Entry(_Record):
    """One item of the log."""

    kind: Literal["plan", "epoch", "begin", "relay", "outcome"]
    step: int = 0
    lives: dict[str, bytes] = {}  # the connection id of each site that a key epoch is for
    messages: tuple[bytes, ...] = ()
    recipients: dict[str, int] = {}  # of a relay, each with its place in `messages`
    tally: Tally | None = None  # of an outcome


class Answer(_Record):
    """From a site, to the entry that ends at `position` in the log."""

    position: int
    message: bytes = b""
    is_spent: bool = False  # its privacy budget allows no further round
    is_done: bool = False  # it has stored the model
