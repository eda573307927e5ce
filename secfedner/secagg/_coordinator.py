"""The coordinator's state machine. It holds no key, and no site relies on its checks.

Each stage gathers one kind of message with `receive`. `close` ends the stage, and returns what to
send to each site. The driver decides when to stop waiting, since nothing here reads a clock.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secfedner.errors import InputError, ProtocolError, RunError
from secfedner.secagg import _messages as m
from secfedner.secagg._epoch import epoch_id, keeps_group_secret
from secfedner.secagg._keys import ExchangeKey, fresh_secret
from secfedner.secagg._masks import Scope, Vector
from secfedner.secagg._party import Party
from secfedner.secagg._recovery import cohort_id, pledge_for, unmasking_streams
from secfedner.secagg._terms import Round, Terms
from secfedner.secagg._wire import Channel, Message, decode

_LATE_KINDS = (m.Offer, m.Upload, m.Pledge, m.Release, m.Confirmation)
Replies = dict[str, bytes]
Announce = Callable[[NDArray[np.int32]], bytes]


class Coordinator(Party):
    """The coordinator of one key epoch. It starts by waiting for every site's hello.

    An epoch after the first may be for some `sites` alone.
    """

    _bodies: dict[int, Any]
    _signed: dict[int, bytes]

    def __init__(self, terms: Terms, sites: Iterable[str] | None = None) -> None:
        names = set(terms.names if sites is None else sites)
        if len(names) < terms.threshold or not names <= set(terms.names):
            raise InputError(f"A key epoch needs {terms.threshold} sites of the roster.")
        self._terms = terms
        self._everyone = [site for site, name in enumerate(terms.names) if name in names]
        self._channel = Channel(terms)
        self._quorum, self._may_drop = len(names), False
        self._closed: set[type[m.FromSite]] = set()
        self._refusals: list[ProtocolError] = []
        self._probe = ExchangeKey(fresh_secret())
        self._is_agreeing = False  # on a new group secret
        self._expect(m.Hello, self._everyone)

    @property
    def waiting_for(self) -> tuple[str, ...]:
        """The sites that have not yet answered in this stage. Empty between exchanges."""
        return tuple(self._terms.names[site] for site in sorted(self._waiting))

    @property
    def spare(self) -> int:
        """How many of the awaited sites this stage can do without."""
        return len(self._bodies) + len(self._waiting) - self._quorum

    def refusals(self) -> list[ProtocolError]:
        """The failed checks since the last call that were not final.

        Where a stage may lose sites, a bad message counts as no answer.
        """
        refusals, self._refusals = self._refusals, []
        return refusals

    def begin(self, round: Round, announce: Announce | None = None) -> None:
        """Start a round. If it is not blind, `announce` turns its sum into what the sites get."""
        with self._turn():
            self._require_idle()
            if round.blind != (announce is None):
                raise InputError("Give `announce` for a round with blind=False, and for no other.")
            if self._terms.quorum(round) > len(self._everyone):
                raise InputError("This round needs a key epoch with every site.")
            self._round, self._announce = round, announce
            self._channel = Channel(self._terms, self._channel.epoch, round.number)
            self._need(self._terms.quorum(round))
            self._total = Vector.zeros(round.length)
            self._cohort = self._channel.epoch
            self._state: bytes | None = None
            self._members: dict[int, m.RoundKey] = {}
            self._closed = set()
            self._expect(m.Offer if self._terms.recovers(round) else m.Upload, self._everyone)

    def confirm(self) -> None:
        """Gather the sites' signatures on a value that only they know."""
        with self._turn():
            self._require_idle()
            self._need(self._terms.threshold)
            self._expect(m.Confirmation, self._everyone)

    def receive(self, message: bytes) -> None:
        """Take a message from a site. An upload is added to the sum, and not kept.

        An answer to a stage that was closed without it is ignored: that site has dropped out.
        """
        with self._turn(), self._tolerating():
            self._take(message)

    def close(self) -> Replies:
        """End the stage. Sites that have not answered count as dropped.

        With too many missing, a round that allows dropouts is skipped. Any other exchange raises
        `RunError` and stays open: redone without a site, it would reveal that site's vector.
        """
        with self._turn():
            if self._expected is None:
                raise InputError("No stage is open. Call begin() or confirm() first.")
            if self._may_drop:
                self._closed.add(self._expected)
            if len(self._bodies) >= self._quorum:
                self._keep_majority()
                self._bodies = dict(sorted(self._bodies.items()))
                closers: dict[type[m.FromSite], Callable[[], Replies]] = {
                    m.Hello: self._close_hellos,
                    m.Contribution: self._close_contributions,
                    m.Confirmation: self._close_confirmations,
                    m.Offer: self._close_offers,
                    m.Upload: self._close_uploads,
                    m.Pledge: self._close_pledges,
                    m.Release: self._close_releases,
                }
                return closers[self._expected]()
            if self._may_drop and self._expected is not m.Confirmation:
                return self._finish(m.Skip())
            needed = "More sites" if self._may_drop else "Every site"
            raise RunError(f"{needed} must answer. Waiting for {', '.join(self.waiting_for)}.")

    def _take(self, message: bytes) -> None:
        read = decode(message)
        if self._is_late(read):
            replace(self._channel, round=read.round).check(read, message, _LATE_KINDS)
            return
        self._channel.check(read, message, [self._expected] if self._expected else [])
        site, body = read.sender, read.body
        if site not in self._waiting:
            raise ProtocolError("turn", "a site answered twice, or after it had dropped out")
        self._check(site, body)
        self._waiting.remove(site)
        if isinstance(body, m.Upload):
            self._total.add_wire(body.vector)
            self._bodies[site] = None
        else:
            self._bodies[site], self._signed[site] = body, message

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except ProtocolError as error:
            if not self._may_drop:
                raise
            self._refusals.append(error)

    def _is_late(self, message: Message[m.Body]) -> bool:
        if message.round == self._channel.round:
            return type(message.body) in self._closed
        return message.round < self._channel.round and self._terms.threshold < self._terms.size

    def _check(self, site: int, body: m.Body) -> None:
        name = self._terms.names[site]
        if isinstance(body, m.Contribution | m.Offer) and len(body.boxes) != self._terms.size:
            raise ProtocolError("box-count", "a message does not hold a box for each site", name)
        if isinstance(body, m.Release) and len(body.shares) != len(self._members):
            raise ProtocolError("share-count", "a release lacks a share for each member", name)
        if isinstance(body, m.Offer):
            if body.pledged:
                m.unpack_sites(body.pledged, self._terms.size, name)
            keys = self._channel.read_signed([body.round_key], m.RoundKey, 1)
            if site not in keys:
                raise ProtocolError("borrowed-key", "an offer holds another site's key", name)
            self._check_key(site, keys[site].exchange_key)
            self._check_state(site, keys[site].state)
            self._members[site] = keys[site]
        if isinstance(body, m.Upload):
            if len(body.vector) != Vector.wire_size(self._round.length):
                raise ProtocolError("length", "an upload has the wrong number of values", name)
            self._check_state(site, body.state)
        if isinstance(body, m.Hello):
            self._check_key(site, body.exchange_key)
        if isinstance(body, m.Confirmation):
            self._tags[site] = body.tag
        if isinstance(body, m.Pledge) and body != self._pledge:
            raise ProtocolError("survivors", "a pledge is for another list", name)

    def _check_key(self, site: int, key: bytes) -> None:
        """Passed on, a key that the sites refuse would stop them all."""
        self._probe.shared_with(key, self._terms.names[site])
        if key in self._keys:
            raise ProtocolError("repeated-key", "two sites gave the same public key")
        self._keys.add(key)

    def _check_state(self, site: int, state: bytes) -> None:
        if self._state is None:
            self._tags[site] = state
        elif state != self._state:
            raise _other_model(self._terms.names[site])

    def _keep_majority(self) -> None:
        """The tag that most sites signed decides, and not the one that came first."""
        if not self._tags:
            return
        ((usual, count),) = Counter(self._tags.values()).most_common(1)
        outliers = [site for site, tag in self._tags.items() if tag != usual]
        if outliers and self._is_agreeing:
            # Any peer may have given the odd site another contribution, so nobody is named.
            raise ProtocolError("confirmation", "the sites hold different group secrets")
        for site in outliers:
            error = _other_model(self._terms.names[site] if 2 * count > self._terms.size else None)
            # An upload cannot be taken out of the sum again.
            if count < self._quorum or self._expected is m.Upload:
                raise error
            self._refusals.append(error)
            del self._bodies[site]
        if self._expected is not m.Confirmation:
            self._state = usual

    # Set-up

    def _close_hellos(self) -> Replies:
        signed = self._in_order()
        replies = self._to(self._everyone, m.Hellos(signed))
        self._channel = Channel(self._terms, epoch_id(signed))
        keeps = keeps_group_secret(self._bodies.values())
        if not keeps and len(self._everyone) < self._terms.size:
            raise ProtocolError("absent", "a site lacks the group secret, so every site is needed")
        self._expect(m.Confirmation if keeps else m.Contribution, self._everyone)
        return replies

    def _close_contributions(self) -> Replies:
        replies = self._route_boxes(m.Contributions)
        self._is_agreeing = True
        self._expect(m.Confirmation, self._everyone)
        return replies

    def _close_confirmations(self) -> Replies:
        self._is_agreeing = False
        return self._finish(m.Confirmations(self._in_order()))

    # A round

    def _close_offers(self) -> Replies:
        # After a restart, a site will sign only the list that it signed before. The cohort is cut
        # to such a list only on an honest site's word, or a peer could choose who drops out.
        self._pledged = Counter(offer.pledged for offer in self._bodies.values() if offer.pledged)
        for pledged, count in self._pledged.most_common(1):
            if count > self._terms.colluders:
                sites = m.unpack_sites(pledged, self._terms.size)
                if len(sites) < self._quorum or set(sites) - self._bodies.keys():
                    return self._finish(m.Skip())
                self._bodies = {site: self._bodies[site] for site in sites}
        self._members = {site: self._members[site] for site in self._bodies}
        signed = tuple(offer.round_key for offer in self._bodies.values())
        self._cohort = cohort_id(signed)
        replies = self._route_boxes(lambda boxes: m.Cohort(signed, boxes))
        self._expect(m.Upload, self._members)
        return replies

    def _close_uploads(self) -> Replies:
        self._survivors = list(self._bodies)
        if self._announce:
            replies = self._to(self._everyone, m.Announcement(self._announce(self._total.signed)))
            self._expect(m.Confirmation, self._everyone)
            return replies
        if not self._terms.recovers(self._round):
            return self._publish_sum()
        if self._pledged.keys() - {self._packed_survivors()}:
            return self._finish(m.Skip())
        self._pledge = pledge_for(self._cohort, self._packed_survivors())
        self._expect(m.Pledge, self._survivors)
        return self._to(self._survivors, m.Survivors(self._packed_survivors()))

    def _close_pledges(self) -> Replies:
        signers, signed = list(self._bodies), self._in_order()
        self._expect(m.Release, signers)
        # A threshold of signatures is proof enough, and each one costs every site a check.
        return self._to(signers, m.Pledges(signed[: self._quorum]))

    def _close_releases(self) -> Replies:
        terms, state = self._terms, self._state or b""
        scope = Scope(terms.digest, self._channel.epoch, self._round, self._cohort, state)
        with self._tolerating():
            streams = unmasking_streams(terms, scope, self._members, self._survivors, self._bodies)
            self._total.add_streams(streams)
            return self._publish_sum()
        return self._finish(m.Skip())

    def _publish_sum(self) -> Replies:
        return self._finish(m.Sum(self._cohort, self._packed_survivors(), self._total.wire.data))

    # Helpers

    def _expect(self, kind: type[m.FromSite] | None, sites: Iterable[int]) -> None:
        self._expected, self._waiting = kind, set(sites)
        self._bodies, self._signed = {}, {}
        self._tags: dict[int, bytes] = {}
        self._keys: set[bytes] = set()

    def _need(self, quorum: int) -> None:
        self._quorum, self._may_drop = quorum, quorum < self._terms.size

    def _require_idle(self) -> None:
        if self._expected:
            raise InputError("Finish the key set-up, or the exchange that is under way, first.")

    def _finish(self, body: m.FromCoordinator) -> Replies:
        self._expect(None, ())
        return self._to(self._everyone, body)

    def _to(self, sites: Iterable[int], body: m.FromCoordinator) -> Replies:
        return dict.fromkeys((self._terms.names[site] for site in sites), self._channel.relay(body))

    def _route_boxes(self, wrap: Callable[[tuple[bytes, ...]], m.FromCoordinator]) -> Replies:
        replies: Replies = {}
        for site in self._bodies:
            replies |= self._to([site], wrap(tuple(b.boxes[site] for b in self._bodies.values())))
        return replies

    def _in_order(self) -> tuple[bytes, ...]:
        return tuple(self._signed[site] for site in self._bodies)

    def _packed_survivors(self) -> bytes:
        return m.pack_sites(self._survivors, self._terms.size)


def _other_model(signer: str | None) -> ProtocolError:
    return ProtocolError("model", "the sites do not all hold the same model", signer)
