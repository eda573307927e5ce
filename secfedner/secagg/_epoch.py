"""A site's part of a key epoch: its pairwise secrets, its boxes, and the group secret."""

from collections.abc import Iterable, Sequence

from secfedner.errors import ProtocolError
from secfedner.secagg._keys import (
    KEY_BYTES,
    ExchangeKey,
    Ratchet,
    agreed_secret,
    derive,
    digest,
    fresh_secret,
    lock_box,
    open_box,
)
from secfedner.secagg._messages import Contribution, Contributions, Hello, Hellos
from secfedner.secagg._terms import Terms
from secfedner.secagg._wire import Channel

NO_SECRET = bytes(KEY_BYTES)


def epoch_id(signed_hellos: Sequence[bytes]) -> bytes:
    return digest("epoch", *signed_hellos)


def keeps_group_secret(hellos: Iterable[Hello]) -> bool:
    """Whether every site already holds the same group secret."""
    fingerprints = {hello.fingerprint for hello in hellos}
    return len(fingerprints) == 1 and NO_SECRET not in fingerprints


def pair_secrets(
    terms: Terms, site: int, own: ExchangeKey, public_keys: dict[int, bytes]
) -> dict[int, bytes]:
    """A secret shared with each peer, from a list of signed keys that must hold our fresh one."""
    if public_keys.get(site) != own.public_key:
        raise ProtocolError("own-key", "a list of keys lacks the one that this site just sent")
    if len(set(public_keys.values())) != len(public_keys):
        raise ProtocolError("repeated-key", "two sites gave the same public key")
    peers = (peer for peer in public_keys if peer != site)
    return {peer: own.shared_with(public_keys[peer], terms.names[peer]) for peer in peers}


class Epoch:
    """An epoch's secrets. They are never stored, so a restarted site cannot repeat a mask."""

    def __init__(self, terms: Terms, site: int, own: ExchangeKey, relayed: Hellos) -> None:
        hellos = Channel(terms).read_signed(relayed.signed, Hello, terms.threshold)
        keys = {sender: hello.exchange_key for sender, hello in hellos.items()}
        self.terms = terms
        self.site = site
        self.id = epoch_id(relayed.signed)
        self.pair_secrets = pair_secrets(terms, site, own, keys)
        self.keeps_group_secret = keeps_group_secret(hellos.values())
        self.members = set(hellos)
        self._contribution = fresh_secret()

    def require_everyone(self) -> None:
        """A group secret is for the whole roster, and so are masks that no shares can undo."""
        if len(self.members) < self.terms.size:
            raise ProtocolError("absent", "this needs every site, and the key epoch lacks some")

    def contribute(self) -> Contribution:
        self.require_everyone()
        return Contribution(self.lock_boxes(0, [self._contribution] * self.terms.size))

    def agree(self, relayed: Contributions) -> Ratchet:
        everyone = range(self.terms.size)
        opened = self.open_boxes(0, everyone, relayed.boxes, self._contribution)
        return agreed_secret(list(opened.values()), self.id)

    def lock_boxes(self, round: int, contents: Sequence[bytes]) -> tuple[bytes, ...]:
        """One box for each site of the roster. That of this site, or of an absent one, is empty."""
        return tuple(
            lock_box(self._box_key(round, self.site, peer), content)
            if peer in self.pair_secrets
            else b""
            for peer, content in enumerate(contents)
        )

    def open_boxes(
        self, round: int, senders: Sequence[int], boxes: Sequence[bytes], own: bytes
    ) -> dict[int, bytes]:
        if len(boxes) != len(senders):
            raise ProtocolError("box-count", "a relay does not hold one box from each site")
        return {
            sender: own if sender == self.site else self._open(round, sender, box, len(own))
            for sender, box in zip(senders, boxes, strict=True)
        }

    def _open(self, round: int, sender: int, box: bytes, size: int) -> bytes:
        try:
            return open_box(self._box_key(round, sender, self.site), box, size)
        except ProtocolError:
            if not round:
                raise
            # No mask depends on a share, and other holders may make up for this one.
            return bytes(size)

    def _box_key(self, round: int, sender: int, recipient: int) -> bytes:
        secret = self.pair_secrets[recipient if sender == self.site else sender]
        return derive(secret, "box", self.terms.digest, self.id, round, sender, recipient)
