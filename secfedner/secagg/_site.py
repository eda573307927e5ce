"""A site's state machine.

A site opens a key epoch with `hello`, and then takes part in rounds with `begin`. Each of these
sends one message, and each message from the coordinator gets at most one answer:

    set-up        Hello > Hellos > [Contribution > Contributions >] Confirmation > Confirmations
    a round       Upload > Sum
    with dropouts Offer > Cohort > Upload > Survivors > Pledge > Pledges > Release > Sum
    not blind     Upload > Announcement > Confirmation > Confirmations

`_expected` holds the one kind that may come next. While a round is open, its outcome (a Sum, or a
Skip where dropouts are allowed) may come at any point, since the others may go on without us.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from secfedner.errors import InputError, ProtocolError
from secfedner.secagg import _messages as m
from secfedner.secagg._epoch import NO_SECRET, Epoch
from secfedner.secagg._keys import ExchangeKey, Identity, Ratchet, fresh_secret
from secfedner.secagg._masks import Scope, Stream, Vector
from secfedner.secagg._memory import Memory
from secfedner.secagg._outcomes import (
    Replay,
    Step,
    check_confirmations,
    confirmation,
    is_sealed,
    open_sum,
    state_tag,
)
from secfedner.secagg._party import Party
from secfedner.secagg._recovery import Recovery
from secfedner.secagg._terms import Round, Terms
from secfedner.secagg._wire import Channel


class Site(Party):
    """One site, for one key epoch. After a crash, make a new one from the stored memory."""

    def __init__(
        self, terms: Terms, name: str, identity: Identity, memory: bytes | None = None
    ) -> None:
        if (name, identity.public_key) not in zip(terms.names, terms.public_keys, strict=True):
            raise InputError("The roster does not list this name with this identity's public key.")
        self._terms = terms
        self._index = terms.names.index(name)
        self._name, self._identity = name, identity
        self._memory = Memory.restore(memory, terms.digest, name)
        self._exchange_key = ExchangeKey(fresh_secret())
        self._channel = Channel(terms)
        self._greeted = self._confirmed = False
        self._expected: type[m.Body] | None = None
        self._outcomes: tuple[type[m.Body], ...] = ()
        self._buffer = Vector.zeros(0)
        self._check_own_upload: Callable[[], bool] | None = None

    def hello(self) -> Step:
        """Open the key epoch. The first needs every site."""
        with self._turn():
            if self._greeted:
                raise InputError("A Site says hello once. For a new key epoch, use rekeyed().")
            self._greeted = True
            fingerprint = self._memory.group.fingerprint if self._memory.group else NO_SECRET
            return self._send(m.Hello(self._exchange_key.public_key, fingerprint), m.Hellos)

    def begin(self, round: Round, vector: ArrayLike | None, state: bytes = b"") -> Step:
        """Give `vector` to a round, or with None only wait for the others' sum.

        Values and their sum must fit in 32 signed bits. Sites whose `state` differs, such as the
        digest of a model, get no sum. The coordinator learns nothing about `state`.
        """
        with self._turn():
            self._require_idle()
            recovers = self._terms.recovers(round)
            if round.number <= self._channel.round:
                raise ProtocolError("mask-reuse", "a round was begun twice, or out of order")
            if recovers and round.number < self._memory.pledged_round:
                raise ProtocolError("old-round", "this site has already signed for a later round")
            may_drop = self._terms.quorum(round) < self._terms.size
            if vector is None and not may_drop:
                raise InputError("This round needs a vector from every site.")
            if not may_drop:
                self._epoch.require_everyone()
            self._vector = None if vector is None else self._loaded(vector, round.length)
            self._round, self._keys = round, self._group.of_round(round.number)
            self._channel = Channel(self._terms, self._epoch.id, round.number)
            self._state = state_tag(self._keys, self._channel, round, state)
            if may_drop:
                self._outcomes = (m.Sum, m.Skip)
            elif round.blind:
                self._outcomes = (m.Sum,)
            if vector is None:
                return Step()
            return self._offer() if recovers else self._upload_to_everyone()

    def confirm(self, value: bytes) -> Step:
        """Co-sign `value`. The exchange ends well only if every site gave the same one.

        With dropouts a threshold is enough, so a site confirms one value for good.
        """
        with self._turn():
            self._require_idle()
            quorum, memory = self._terms.threshold, self._memory
            if quorum < self._terms.size:
                tag = self._group.tag("confirmed value", value)
                if memory.confirmed not in (b"", tag):
                    raise ProtocolError("second-model", "this site has signed another model")
                memory.confirmed = tag
            return self._confirm("value", value, quorum, Step(), store=bool(memory.confirmed))

    def forget(self, number: int) -> Step:
        """Delete the keys of the rounds up to this one. Call it once their results are on disk.

        Only `store` is set.
        """
        with self._turn():
            if not self._memory.group or number < self._memory.group.first:
                return Step()
            self._memory.group.forget(number)
            return Step(store=self._memory.dump())

    def receive(self, message: bytes) -> Step:
        """Take a message from the coordinator."""
        with self._turn():
            allowed = [*self._outcomes, self._expected] if self._expected else self._outcomes
            body = self._channel.read(message, allowed).body
            self._expected = None
            handlers: dict[type[m.Body], Callable[[Any], Step]] = {
                m.Hellos: self._on_hellos,
                m.Contributions: self._on_contributions,
                m.Confirmations: self._on_confirmations,
                m.Cohort: self._on_cohort,
                m.Survivors: self._on_survivors,
                m.Pledges: self._on_pledges,
                m.Sum: self._on_sum,
                m.Skip: self._on_skip,
                m.Announcement: self._on_announcement,
            }
            return handlers[type(body)](body)

    def shared_key(self, purpose: str) -> bytes:
        """A 32-byte key that all sites derive alike, and that the coordinator cannot."""
        with self._turn():
            self._require_idle()
            return self._group.shared_key(purpose)

    def rekeyed(self) -> Self:
        """This site for a new key epoch, as after a restart. The old object takes no more calls."""
        with self._turn():
            memory = self._memory.dump() if self._memory.group else None
        self.abort(ProtocolError("epoch", "this site has moved on to a new key epoch"))
        return type(self)(self._terms, self._name, self._identity, memory)

    def replay(self) -> Replay | None:
        """A reader of exchanges that this site missed. None until it holds a group secret."""
        with self._turn():
            memory = self._memory
            return Replay(self._terms, memory.group, memory) if memory.group else None

    def abort(self, error: ProtocolError) -> None:
        """For a check of the caller's own that failed. Every later call raises this error."""
        self._failure = self._failure or error

    # Set-up

    def _on_hellos(self, hellos: m.Hellos) -> Step:
        self._epoch = Epoch(self._terms, self._index, self._exchange_key, hellos)
        self._channel = Channel(self._terms, self._epoch.id)
        if self._memory.group and self._epoch.keeps_group_secret:
            self._group: Ratchet = self._memory.group
            return self._confirm("epoch", b"", len(self._epoch.members), Step())
        if self._memory.has_uploaded:
            raise ProtocolError("group-secret", "a second group secret was asked for in one run")
        return self._send(self._epoch.contribute(), m.Contributions)

    def _on_contributions(self, contributions: m.Contributions) -> Step:
        self._group = self._memory.group = self._epoch.agree(contributions)
        return self._confirm("epoch", b"", self._terms.size, Step(), store=True)

    def _confirm(
        self, topic: str, value: bytes, quorum: int, outcome: Step, store: bool = False
    ) -> Step:
        self._confirmation = confirmation(self._group, self._channel, topic, value)
        self._outcome, self._signers = outcome, quorum
        return self._send(self._confirmation, m.Confirmations, store)

    def _on_confirmations(self, relayed: m.Confirmations) -> Step:
        check_confirmations(self._channel, relayed, self._confirmation, self._signers)
        self._confirmed = True
        return self._outcome

    # A round

    def _upload_to_everyone(self) -> Step:
        scope = self._scope(self._epoch.id)
        pairs = self._epoch.pair_secrets.items()
        masks = [scope.pair_mask(secret, self._index, peer) for peer, secret in pairs]
        return self._upload(scope, masks, None if self._round.blind else m.Announcement)

    def _offer(self) -> Step:
        self._recovery = Recovery(self._epoch, self._channel, self._state)
        is_redone = self._memory.pledged_round == self._round.number
        offer = self._recovery.offer(self._sign, self._memory.pledged_sites if is_redone else b"")
        return self._send(offer, m.Cohort)

    def _on_cohort(self, cohort: m.Cohort) -> Step:
        scope = self._scope(self._recovery.join(cohort))
        return self._upload(scope, self._recovery.masks(scope), m.Survivors)

    def _upload(self, scope: Scope, masks: list[Stream], then: type[m.Body] | None) -> Step:
        vector, self._vector = self._vector, None
        if vector is None:
            raise RuntimeError("a vector can be uploaded only once")
        if self._terms.masked:
            if self._round.blind:
                vector.seals[:] = scope.seals(self._keys.pad_key, vector.signed)
                masks = masks + scope.pads(self._keys.pad_key, [self._index])
            vector.add_streams(masks)
        is_first, self._memory.has_uploaded = not self._memory.has_uploaded, True
        upload = m.Upload(self._state, vector.wire.data)
        if self._round.blind:
            # Only this site can take its masks off, so only it can tell that the fault was its own.
            self._check_own_upload = lambda: is_sealed(
                Vector(vector.wire.copy()), masks, scope, self._keys
            )
        return self._send(upload, then, store=is_first)

    def _on_survivors(self, survivors: m.Survivors) -> Step:
        pledge, memory = self._recovery.pledge(survivors), self._memory
        if memory.pledged_round == self._round.number and memory.pledged_sites != survivors.sites:
            raise ProtocolError(
                "second-list", "this site has signed other survivors for this round"
            )
        memory.pledged_round, memory.pledged_sites = self._round.number, survivors.sites
        return self._send(pledge, m.Pledges, store=True)

    def _on_pledges(self, pledges: m.Pledges) -> Step:
        return self._send(self._recovery.release(pledges), None)

    def _on_sum(self, outcome: m.Sum) -> Step:
        scope = self._scope(outcome.cohort)
        step = open_sum(self._terms, self._memory, self._keys, self._round, scope, outcome)
        if step.fault and self._check_own_upload and not self._check_own_upload():
            step = replace(step, fault="own-upload")
        self._close_round()
        return step

    def _on_skip(self, _: m.Skip) -> Step:
        self._close_round()
        return Step()

    def _on_announcement(self, announcement: m.Announcement) -> Step:
        content = announcement.content
        return self._confirm("announcement", content, self._terms.size, Step(announcement=content))

    # Helpers

    def _loaded(self, values: ArrayLike, length: int) -> Vector:
        """One buffer serves every round, since fresh pages can cost more than the masks."""
        array = _checked(values, length)
        if len(self._buffer.values) != length:
            self._buffer = Vector.zeros(length)
        self._buffer.seals[:], self._buffer.signed[:] = 0, array
        return self._buffer

    def _close_round(self) -> None:
        self._outcomes, self._vector = (), None
        self._buffer.wire[:] = 0
        self._check_own_upload = None

    def _require_idle(self) -> None:
        if not self._confirmed or self._expected or self._outcomes:
            raise InputError("Finish the key set-up, or the exchange that is under way, first.")

    def _scope(self, cohort: bytes) -> Scope:
        return Scope(self._terms.digest, self._epoch.id, self._round, cohort, self._state)

    def _sign(self, body: m.FromSite) -> bytes:
        return self._channel.sign(body, self._index, self._identity)

    def _send(self, body: m.FromSite, then: type[m.Body] | None, store: bool = False) -> Step:
        self._expected = then
        return Step(send=self._sign(body), store=self._memory.dump() if store else None)


def _checked(values: ArrayLike, length: int) -> NDArray[np.integer]:
    array = np.asarray(values)
    if array.dtype.kind not in "iu" or array.shape != (length,):
        raise InputError(f"The vector must be {length} integers. Scale and round floats first.")
    if not np.can_cast(array.dtype, np.int32) and (
        int(array.min()) < -(2**31) or int(array.max()) >= 2**31
    ):
        raise InputError("The vector's values must fit in 32 signed bits. Scale them down.")
    return array
