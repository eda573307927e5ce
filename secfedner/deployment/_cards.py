"""A site's own folder with its keys, and the public card that it gives to the coordinator."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from secfedner._files import read_bytes, stored_json, write_bytes, write_json
from secfedner._outputs import refuse_existing
from secfedner.deployment import _certificates
from secfedner.errors import InputError
from secfedner.secagg import Identity
from secfedner.secagg._keys import digest, is_signed

_VERSION = 1
# A certificate's name has room for 64 characters, with a prefix.
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")


def fingerprint(name: str, public_key: str) -> str:
    """96 bits, in groups that can be read out on the telephone."""
    digits = digest("fingerprint of a card", name, public_key).hex()
    return " ".join(digits[first : first + 4] for first in range(0, 24, 4))


@dataclass(frozen=True)
class Card:
    name: str
    public_key: str
    request: str  # for a certificate
    signature: str

    @classmethod
    def load(cls, path: Path) -> "Card":
        fix = "It should be the card.json that `secfedner site init` made. Ask the site for it."
        with stored_json(path, _VERSION, fix) as stored:
            card = cls(*(str(stored[field]) for field in cls.__annotations__))
            key, signature = bytes.fromhex(card.public_key), bytes.fromhex(card.signature)
            _certificates.requested_key(card.request)
            is_sound = _NAME.fullmatch(card.name) and key.hex() == card.public_key
            if not (is_sound and is_signed(key, signature, _signed(card.name, card.request))):
                raise ValueError
            return card


def _signed(name: str, request: str) -> bytes:
    return digest("card", name, request)


class SiteHome:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.card_path = path / "card.json"
        self.policy_path = path / "policy.toml"
        self.tls_key_path = path / "tls.key"
        self._identity_path = path / "identity.key"

    def create(self, name: str, policy: bytes) -> Card:
        """The card comes last, so a folder that has one is whole."""
        if not _NAME.fullmatch(name):
            raise InputError("A site's name must be 1 to 40 small ASCII letters, digits, - or _.")
        if self.card_path.exists() or (self.path / "runs").exists():
            raise InputError(
                f"{self.path} already holds a site, whose keys are never replaced. Its card is "
                f"{self.card_path}. For another site, choose another --dir."
            )
        for path in (self._identity_path, self.tls_key_path, self.policy_path):
            refuse_existing(path)
        identity, (_, tls_key) = Identity(), _certificates.new_key()
        request = _certificates.request_for(name, tls_key)
        signature = identity._sign(_signed(name, request)).hex()
        card = Card(name, identity.public_key.hex(), request, signature)
        write_json(self._identity_path, {"version": _VERSION, "ed25519": identity.export().hex()})
        write_bytes(self.tls_key_path, tls_key)
        write_bytes(self.policy_path, policy)
        write_bytes(
            self.card_path, json.dumps({"version": _VERSION, **asdict(card)}).encode() + b"\n"
        )
        return card

    def open(self) -> tuple[str, Identity]:
        if not self.card_path.exists():
            raise InputError(
                f"{self.path} holds no site. Name its folder with --dir, or make one with: "
                "secfedner site init NAME"
            )
        read_bytes(self.tls_key_path)
        with stored_json(self._identity_path, _VERSION, "Restore it from a copy.") as stored:
            return Card.load(self.card_path).name, Identity(bytes.fromhex(stored["ed25519"]))
