"""The checks that end an exchange. They need the group secret, and no key of the epoch.

So a site that was away can make them too, on what the coordinator has logged.
"""

from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np
from numpy.typing import NDArray

from secfedner.errors import ProtocolError
from secfedner.secagg import _messages as m
from secfedner.secagg._keys import GroupSecret, Ratchet
from secfedner.secagg._masks import Scope, Stream, Vector, negated
from secfedner.secagg._memory import Memory
from secfedner.secagg._terms import Round, Terms, fields_of
from secfedner.secagg._wire import Channel, check_quorum, decode

# Each is a try at forging a sum, and a round that is lost.
MOST_BROKEN_SEALS = 5


@dataclass(frozen=True, eq=False)
class Step:
    """What a site asks of its driver, and what it has learnt.

    Write `store` durably before `send` leaves. It is secret, it replaces the one before, and a
    restarted site takes it as its `memory`. When nothing is to be sent, the exchange is over:
    `total` is the checked sum of `sites`' vectors, or None if the round was skipped. `fault` says
    that it was skipped for a failed "seal", or for this site's "own-upload".
    """

    send: bytes | None = field(default=None, repr=False)
    store: bytes | None = field(default=None, repr=False)
    total: NDArray[np.int32] | None = field(default=None, repr=False)
    sites: tuple[str, ...] = ()
    announcement: bytes | None = field(default=None, repr=False)
    fault: Literal["seal", "own-upload"] | None = None


def state_tag(group: GroupSecret, channel: Channel, round: Round, state: bytes) -> bytes:
    return group.tag("state", channel.epoch, *fields_of(round), state)


def confirmation(group: GroupSecret, channel: Channel, topic: str, value: bytes) -> m.Confirmation:
    return m.Confirmation(group.tag("confirmation", channel.epoch, channel.round, topic, value))


def check_confirmations(
    channel: Channel, relayed: m.Confirmations, own: m.Confirmation, quorum: int
) -> None:
    signed = channel.read_signed(relayed.signed, m.Confirmation, quorum)
    if any(each != own for each in signed.values()):
        raise ProtocolError("confirmation", "the sites hold different keys, lists or models")


def open_sum(
    terms: Terms, memory: Memory, keys: GroupSecret, round: Round, scope: Scope, outcome: m.Sum
) -> Step:
    sites = m.unpack_sites(outcome.sites, terms.size)
    check_quorum(len(sites), terms.quorum(round))
    if len(outcome.vector) != Vector.wire_size(round.length):
        raise ProtocolError("length", "the sum has the wrong number of values")
    total = Vector(np.frombuffer(outcome.vector, np.uint8).copy())
    if not terms.masked or is_sealed(total, scope.pads(keys.pad_key, sites), scope, keys):
        return Step(total=total.signed, sites=tuple(terms.names[site] for site in sites))
    if round.everyone or memory.broken_seals >= MOST_BROKEN_SEALS:
        raise ProtocolError("seal", "the sum was altered, overflowed, or mixes different models")
    memory.broken_seals += 1
    return Step(store=memory.dump(), fault="seal")


def is_sealed(vector: Vector, streams: list[Stream], scope: Scope, keys: GroupSecret) -> bool:
    """Whether the seals fit once the streams are off. They are taken off in place."""
    vector.add_streams(negated(streams))
    return np.array_equal(vector.seals, scope.seals(keys.pad_key, vector.signed))


class Replay:
    """Checks and opens the last messages of an exchange of any key epoch. `Site.replay` gives it.

    An epoch that never was fails the seals or the tags. The order of exchanges is the caller's to
    check.
    """

    def __init__(self, _terms: Terms, _group: Ratchet, _memory: Memory) -> None:
        self._terms, self._group, self._memory = _terms, _group, _memory

    def sum(self, round: Round, message: bytes, state: bytes = b"") -> Step:
        """The outcome of a round that the sites began with this `state`. Write its `store`."""
        may_skip = self._terms.quorum(round) < self._terms.size
        channel, body = self._read(message, round, [m.Sum, m.Skip] if may_skip else [m.Sum])
        if not isinstance(body, m.Sum):
            return Step()
        keys = self._group.of_round(round.number)
        tag = state_tag(keys, channel, round, state)
        scope = Scope(self._terms.digest, channel.epoch, round, body.cohort, tag)
        return open_sum(self._terms, self._memory, keys, round, scope, body)

    def announcement(self, round: Round, message: bytes, confirmations: bytes) -> Step:
        """The outcome of a round that is not blind, which ends with two messages."""
        content = cast(m.Announcement, self._read(message, round, [m.Announcement])[1]).content
        self._check_signatures(confirmations, "announcement", content, self._terms.size)
        return Step(announcement=content)

    def confirmed(self, message: bytes, value: bytes) -> None:
        """Raises unless enough sites gave `value` to `Site.confirm`."""
        self._check_signatures(message, "value", value, self._terms.threshold)

    def shared_key(self, purpose: str) -> bytes:
        """As `Site.shared_key`, but outside a key epoch too."""
        return self._group.shared_key(purpose)

    def _check_signatures(self, message: bytes, topic: str, value: bytes, quorum: int) -> None:
        channel, body = self._read(message, None, [m.Confirmations])
        own = confirmation(self._group, channel, topic, value)
        check_confirmations(channel, cast(m.Confirmations, body), own, quorum)

    def _read(
        self, message: bytes, round: Round | None, kinds: list[type[m.Body]]
    ) -> tuple[Channel, m.Body]:
        read = decode(message)
        channel = Channel(self._terms, read.epoch, round.number if round else read.round)
        return channel, channel.check(read, message, kinds).body


def is_skip(message: bytes) -> bool:
    """Whether a coordinator's message ends its round with no sum."""
    return isinstance(decode(message).body, m.Skip)


def announced_in(message: bytes) -> bytes | None:
    """What a coordinator's message announces, unchecked. For a coordinator that has restarted."""
    body = decode(message).body
    return body.content if isinstance(body, m.Announcement) else None
