"""Rounds that survive dropouts (Bonawitz et al. 2017): a site's part, and the unmasking.

A site masks its vector twice: with pairwise masks from a fresh key, and with a self-mask from a
fresh seed. Peers hold shares of both. They release the seed's shares for a survivor, and the key's
shares for a dropout. Both together would expose the upload, so the site alone picks which to
release, from a list that a threshold of survivors has signed.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

from secfedner.errors import ProtocolError
from secfedner.secagg import _shamir
from secfedner.secagg._epoch import Epoch, pair_secrets
from secfedner.secagg._keys import ExchangeKey, derive, digest, fresh_secret
from secfedner.secagg._masks import Scope, Stream, negated
from secfedner.secagg._messages import (
    Cohort,
    Offer,
    Pledge,
    Pledges,
    Release,
    RoundKey,
    Survivors,
    unpack_sites,
)
from secfedner.secagg._shamir import SHARE_BYTES
from secfedner.secagg._terms import Terms
from secfedner.secagg._wire import Channel, check_quorum


def cohort_id(signed_round_keys: Sequence[bytes]) -> bytes:
    return digest("cohort", *signed_round_keys)


def pledge_for(cohort: bytes, survivors: bytes) -> Pledge:
    return Pledge(digest("survivors", cohort, survivors))


def _commitment(seed: bytes) -> bytes:
    return derive(seed, "seed commitment")


class Recovery:
    """One site's secrets for one round. `Site` calls each method once, in this order."""

    def __init__(self, epoch: Epoch, channel: Channel, state: bytes) -> None:
        self._epoch = epoch
        self._channel = channel
        self._state = state
        self._threshold = epoch.terms.threshold
        self._mask_secret, self._seed = fresh_secret(), fresh_secret()
        self._key = ExchangeKey(self._mask_secret)

    def offer(self, sign: Callable[[RoundKey], bytes], pledged: bytes) -> Offer:
        size = self._epoch.terms.size
        key_shares = _shamir.deal(self._mask_secret, self._threshold, size)
        seed_shares = _shamir.deal(self._seed, self._threshold, size)
        shares = [key + seed for key, seed in zip(key_shares, seed_shares, strict=True)]
        self._own_shares = shares[self._epoch.site]
        round_key = RoundKey(self._key.public_key, _commitment(self._seed), self._state)
        return Offer(sign(round_key), self._epoch.lock_boxes(self._channel.round, shares), pledged)

    def join(self, cohort: Cohort) -> bytes:
        """Check the members, keep their shares, and return the cohort's id."""
        epoch = self._epoch
        members = self._channel.read_signed(cohort.signed, RoundKey, self._threshold)
        if any(member.state != self._state for member in members.values()):
            raise ProtocolError("model", "the sites do not all hold the same model")
        if not members.keys() <= epoch.members:
            raise ProtocolError("absent", "a member of the cohort is not in this key epoch")
        keys = {site: member.exchange_key for site, member in members.items()}
        self._pair_secrets = pair_secrets(epoch.terms, epoch.site, self._key, keys)
        self._shares = epoch.open_boxes(
            self._channel.round, list(members), cohort.boxes, self._own_shares
        )
        self._cohort = cohort_id(cohort.signed)
        return self._cohort

    def masks(self, scope: Scope) -> list[Stream]:
        site = self._epoch.site
        pairs = [scope.pair_mask(secret, site, peer) for peer, secret in self._pair_secrets.items()]
        return [*pairs, scope.self_mask(self._seed, site)]

    def pledge(self, survivors: Survivors) -> Pledge:
        self._survivors = set(unpack_sites(survivors.sites, self._epoch.terms.size))
        check_quorum(len(self._survivors), self._threshold)
        if self._epoch.site not in self._survivors:
            raise ProtocolError("called-dropped", "a site was asked to sign a list that omits it")
        if not self._survivors <= self._shares.keys():
            raise ProtocolError("outside-cohort", "a survivor is not a member of the cohort")
        self._pledge = pledge_for(self._cohort, survivors.sites)
        return self._pledge

    def release(self, relayed: Pledges) -> Release:
        pledges = self._channel.read_signed(relayed.signed, Pledge, self._threshold)
        if any(pledge != self._pledge for pledge in pledges.values()):
            raise ProtocolError("survivors", "the sites were told different cohorts or survivors")
        if not pledges.keys() <= self._survivors:
            raise ProtocolError(
                "dropped-signer", "a site that is listed as dropped signed the list"
            )
        return Release(
            tuple(
                shares[SHARE_BYTES:] if member in self._survivors else shares[:SHARE_BYTES]
                for member, shares in self._shares.items()
            )
        )


def unmasking_streams(
    terms: Terms,
    scope: Scope,
    members: Mapping[int, RoundKey],
    survivors: Sequence[int],
    releases: Mapping[int, Release],
) -> list[Stream]:
    """What the coordinator adds to take out the self-masks, and the masks that did not cancel."""
    usual = sorted(releases)[: terms.threshold + 1]
    # With a holder to spare, each can be left out in turn, so that one bad share does no harm.
    choices = list(itertools.combinations(usual, terms.threshold))
    weights, streams = functools.cache(_shamir.lagrange_weights), []
    for place, (member, round_key) in enumerate(members.items()):
        for holders in choices:
            shares = [releases[holder].shares[place] for holder in holders]
            secret = _shamir.combine(shares, weights(holders))
            if _is_genuine(secret, round_key, member in survivors):
                break
        else:
            # The dealer or any holder may be at fault, and nothing proves which.
            raise ProtocolError(
                "share", f"the released shares do not give {terms.names[member]}'s secret"
            )
        if member in survivors:
            streams += negated([scope.self_mask(secret, member)])
        else:
            key = ExchangeKey(secret)
            for peer in survivors:
                shared = key.shared_with(members[peer].exchange_key, terms.names[peer])
                streams.append(scope.pair_mask(shared, member, peer))
    return streams


def _is_genuine(secret: bytes, round_key: RoundKey, is_seed: bool) -> bool:
    if is_seed:
        return _commitment(secret) == round_key.seed_commitment
    return ExchangeKey(secret).public_key == round_key.exchange_key
