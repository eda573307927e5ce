"""Identities, key exchange, key derivation and boxes, on `cryptography` and libsodium."""

import hashlib
import hmac
import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

from secfedner.errors import InputError, ProtocolError

KEY_BYTES = 32
SIGNATURE_BYTES = 64
_DOMAIN = b"secfedner secagg 1"
# Each box has a key of its own, so the nonce never repeats under one key.
_NONCE = bytes(12)
# Each round between two keys of a chain takes a derivation.
_LONGEST_JUMP = 2**20

Field = bytes | str | int


def frame(*fields: Field) -> bytes:
    """Prefix each field with its length, so that no two lists of fields give the same bytes."""
    parts = []
    for field in (_DOMAIN, *fields):
        if isinstance(field, int):
            field = field.to_bytes(8, "big")
        elif isinstance(field, str):
            field = field.encode()
        parts += [len(field).to_bytes(4, "big"), field]
    return b"".join(parts)


def digest(purpose: str, *fields: Field) -> bytes:
    return hashlib.sha256(frame(purpose, *fields)).digest()


def derive(secret: bytes, purpose: str, *fields: Field) -> bytes:
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=frame(purpose, *fields)).derive(secret)


def fresh_secret() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


class Identity:
    """A site's long-term Ed25519 key. With no argument, a new one."""

    def __init__(self, private_key: bytes | None = None) -> None:
        if private_key is not None and len(private_key) != KEY_BYTES:
            raise InputError(f"A private key is {KEY_BYTES} bytes, as Identity.export() gives it.")
        self._key = Ed25519PrivateKey.from_private_bytes(private_key or fresh_secret())

    @property
    def public_key(self) -> bytes:
        return self._key.public_key().public_bytes_raw()

    def export(self) -> bytes:
        """The private key. Store it where only its owner can read it."""
        return self._key.private_bytes_raw()

    def sign(self, message_digest: bytes) -> bytes:
        """Whoever may choose the digest can speak as this site, so never sign another's."""
        return self._key.sign(message_digest)


def is_signed(public_key: bytes, signature: bytes, message_digest: bytes) -> bool:
    """Checks are the largest cost of a round with dropouts, and libsodium's beat OpenSSL's."""
    try:
        VerifyKey(public_key).verify(message_digest, signature)
    except CryptoError:
        return False
    return True


class ExchangeKey:
    """An X25519 key for one key epoch, or for one round."""

    def __init__(self, secret: bytes) -> None:
        self._key = X25519PrivateKey.from_private_bytes(secret)
        self.public_key = self._key.public_key().public_bytes_raw()

    def shared_with(self, public_key: bytes, owner: str) -> bytes:
        try:
            return self._key.exchange(X25519PublicKey.from_public_bytes(public_key))
        except ValueError:
            raise ProtocolError(
                "low-order-key", "a public key would make the shared secret zero", owner
            ) from None


def lock_box(key: bytes, content: bytes) -> bytes:
    return AESGCM(key).encrypt(_NONCE, content, None)


def open_box(key: bytes, box: bytes, size: int) -> bytes:
    try:
        content = AESGCM(key).decrypt(_NONCE, box, None)
    except InvalidTag:
        # The peer or the coordinator may be at fault, and nothing proves which.
        raise ProtocolError("box", "a box was altered, or made for another use") from None
    if len(content) != size:
        raise ProtocolError("box-size", "a peer's box holds a value of the wrong size")
    return content


class GroupSecret:
    """What all sites know and the coordinator does not."""

    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self.pad_key = derive(secret, "pad key")
        self._tag_key = derive(secret, "tag key")
        self.fingerprint = self.tag("fingerprint")

    def tag(self, purpose: str, *fields: Field) -> bytes:
        """Lets sites compare a value. A plain hash would let the coordinator test guesses of it."""
        return hmac.digest(self._tag_key, frame(purpose, *fields), "sha256")

    def shared_key(self, purpose: str) -> bytes:
        return derive(self.secret, "shared key", purpose)


class Ratchet(GroupSecret):
    """A run's secret: a root that opens no sum, and a one-way chain with a key for each round.

    `chain` is the key of round `first`. No key of an earlier round follows from it.
    """

    def __init__(self, root: bytes, chain: bytes, first: int = 1) -> None:
        super().__init__(root)
        self.chain, self.first = chain, first
        self._latest = first, chain

    def of_round(self, number: int) -> GroupSecret:
        """What this round's pads, seals and state tag come from."""
        return GroupSecret(self._key(number))

    def forget(self, number: int) -> None:
        if number >= self.first:
            self.chain, self.first = self._key(number + 1), number + 1
            self._latest = self.first, self.chain

    def _key(self, number: int) -> bytes:
        if number < self.first:
            raise ProtocolError("old-key", "this site has deleted the key of that round")
        known, key = self._latest if self._latest[0] <= number else (self.first, self.chain)
        if number - known > _LONGEST_JUMP:
            raise InputError(f"A round's number may rise by {_LONGEST_JUMP} at most.")
        for _ in range(number - known):
            key = derive(key, "next")
        self._latest = number, key
        return key


def agreed_secret(contributions: list[bytes], epoch: bytes) -> Ratchet:
    secret = derive(b"".join(contributions), "group secret", epoch)
    return Ratchet(derive(secret, "root"), derive(secret, "chain"))
