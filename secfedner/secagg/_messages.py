"""Every message of the protocol, and the size that each field may have.

A site signs what it sends. The coordinator has no key, so nothing that it sends is trusted.
A set of sites is one byte for each site of the roster: 1 for a member, 0 for the rest.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from secfedner.errors import ProtocolError
from secfedner.secagg._keys import KEY_BYTES
from secfedner.secagg._masks import Vector
from secfedner.secagg._shamir import SHARE_BYTES
from secfedner.secagg._terms import MAX_LENGTH, MAX_SITES


class Size(NamedTuple):
    """The bounds of a field's length."""

    least: int
    most: int
    per_site: bool = False  # a list with at most one such item for each site
    is_view: bool = False  # of the message, which saves a large copy


def _sized(least: int, most: int, per_site: bool = False) -> Any:
    return field(metadata={"size": Size(least, most, per_site)}, repr=False)


def _key() -> Any:
    return _sized(KEY_BYTES, KEY_BYTES)


def _small_list() -> Any:
    return _sized(0, 256, per_site=True)


def _site_set() -> Any:
    return _sized(0, MAX_SITES)


def _vector() -> Any:
    return _sized(0, Vector.wire_size(MAX_LENGTH))


def _view() -> Any:
    return field(metadata={"size": Size(0, Vector.wire_size(MAX_LENGTH), is_view=True)}, repr=False)


@dataclass(frozen=True)
class FromSite:
    """A message that a site signs."""


@dataclass(frozen=True)
class FromCoordinator:
    """A message that nobody signs. What it relays may be signed."""


@dataclass(frozen=True)
class Hello(FromSite):
    """A site's fresh key for an epoch."""

    exchange_key: bytes = _key()
    fingerprint: bytes = _key()  # of the group secret that the site holds, or zeros


@dataclass(frozen=True)
class Hellos(FromCoordinator):
    """The Hello of each site of the epoch."""

    signed: tuple[bytes, ...] = _small_list()


@dataclass(frozen=True)
class Contribution(FromSite):
    """A site's part of a new group secret."""

    boxes: tuple[bytes, ...] = _small_list()  # one for each site; the sender's own is empty


@dataclass(frozen=True)
class Contributions(FromCoordinator):
    """Every site's part of a new group secret."""

    boxes: tuple[bytes, ...] = _small_list()  # one from each site, for the recipient


@dataclass(frozen=True)
class Confirmation(FromSite):
    """A site's tag of a value that all must share."""

    tag: bytes = _key()


@dataclass(frozen=True)
class Confirmations(FromCoordinator):
    """The sites' Confirmations."""

    signed: tuple[bytes, ...] = _small_list()


@dataclass(frozen=True)
class RoundKey(FromSite):
    """A site's fresh key for a round with dropouts."""

    exchange_key: bytes = _key()
    seed_commitment: bytes = _key()
    state: bytes = _key()


@dataclass(frozen=True)
class Offer(FromSite):
    """A site's RoundKey, and its peers' shares of its two secrets."""

    round_key: bytes = _sized(0, 256)  # signed by itself, so that it travels without the boxes
    boxes: tuple[bytes, ...] = _small_list()
    pledged: bytes = _site_set()  # the list signed for this round before a restart, or empty


@dataclass(frozen=True)
class Cohort(FromCoordinator):
    """The sites that begin a round with dropouts."""

    signed: tuple[bytes, ...] = _small_list()  # the members' round keys
    boxes: tuple[bytes, ...] = _small_list()  # one from each member, for the recipient


@dataclass(frozen=True)
class Upload(FromSite):
    """A site's masked vector."""

    state: bytes = _key()
    vector: bytes | memoryview = _view()  # noqa: RUF009


@dataclass(frozen=True)
class Survivors(FromCoordinator):
    """The sites whose uploads are in the sum."""

    sites: bytes = _site_set()


@dataclass(frozen=True)
class Pledge(FromSite):
    """A site's word that it signs no other survivors for this round."""

    survivors: bytes = _key()  # a digest of the cohort and the list


@dataclass(frozen=True)
class Pledges(FromCoordinator):
    """A threshold of Pledges."""

    signed: tuple[bytes, ...] = _small_list()


@dataclass(frozen=True)
class Release(FromSite):
    """A site's share of one secret of each member of the cohort."""

    shares: tuple[bytes, ...] = _sized(SHARE_BYTES, SHARE_BYTES, per_site=True)


@dataclass(frozen=True)
class Sum(FromCoordinator):
    """The survivors' sum, still under their pads."""

    cohort: bytes = _key()
    sites: bytes = _site_set()
    vector: bytes | memoryview = _view()  # noqa: RUF009


@dataclass(frozen=True)
class Skip(FromCoordinator):
    """The end of a round that lost too many sites."""


@dataclass(frozen=True)
class Announcement(FromCoordinator):
    """What the coordinator made of a sum that it could read."""

    content: bytes = _vector()


Body = FromSite | FromCoordinator

# A kind's number on the wire is its place here, so new kinds go at the end.
KINDS: tuple[type[Body], ...] = (
    *(Hello, Hellos, Contribution, Contributions, Confirmation, Confirmations),
    *(RoundKey, Offer, Cohort, Upload, Survivors, Pledge, Pledges, Release),
    *(Sum, Skip, Announcement),
)


def pack_sites(sites: Collection[int], size: int) -> bytes:
    members = set(sites)
    return bytes(site in members for site in range(size))


def unpack_sites(packed: bytes, size: int, signer: str | None = None) -> tuple[int, ...]:
    if len(packed) != size or not set(packed) <= {0, 1}:
        raise ProtocolError(
            "site-list", "a list of sites must mark each site once, as in or out", signer
        )
    return tuple(site for site, member in enumerate(packed) if member)
