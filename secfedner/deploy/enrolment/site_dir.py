"""A site's own folder, with its keys, and the public card that it hands out."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from secfedner._files import (
    read_bytes,
    refuse_existing,
    stored_json,
    write_bytes,
    write_json,
    writing,
)
from secfedner.deploy.enrolment.certificates import (
    certified_key,
    key_fingerprint,
    new_key,
    public_half,
    request_for,
    requested_key,
)
from secfedner.deploy.signed_record import SignedRecord
from secfedner.errors import InputError
from secfedner.plan.fields import SITE_NAME
from secfedner.runs.folder import RunFolder
from secfedner.secagg import Identity
from secfedner.secagg._keys import digest, is_signed

_VERSION = 1


def fingerprint(name: str, public_key: str) -> str:
    """96 bits, in groups that can be read out on the telephone."""
    digits = digest("fingerprint of a card", name, public_key).hex()
    return " ".join(digits[first : first + 4] for first in range(0, 24, 4))


@dataclass(frozen=True)
class Card:
    """A site's public identity, and its signed request for a certificate."""

    name: str
    public_key: str
    request: str
    signature: str

    @classmethod
    def load(cls, path: Path) -> "Card":
        fix = "It should be the card that `secfedner site init` made. Ask the site for it."
        with stored_json(path, _VERSION, fix) as stored:
            card = TypeAdapter(cls).validate_python(stored)
            key, signature = bytes.fromhex(card.public_key), bytes.fromhex(card.signature)
            requested_key(card.request)
            is_sound = SITE_NAME.fullmatch(card.name) and key.hex() == card.public_key
            if not (is_sound and is_signed(key, signature, _signed(card.name, card.request))):
                raise ValueError
            return card

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.name, self.public_key)


def _signed(name: str, request: str) -> bytes:
    return digest("card", name, request)


class SiteDir:
    """A site's files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.card_path = path / "card.json"
        self.policy_path = path / "policy.toml"
        self.tls_key_path = path / "tls.key"
        self.record_path = path / "record.jsonl"
        self._identity_path = path / "identity.key"
        self._left_path = path / "left.txt"

    def create(self, name: str, policy: bytes) -> Card:
        """The card comes last, so a folder that has one is whole."""
        if not SITE_NAME.fullmatch(name):
            raise InputError("A site's name must be 1 to 40 small ASCII letters, digits, - or _.")
        if self.card_path.exists() or (self.path / "runs").exists():
            raise InputError(
                f"{self.path} already holds a site, whose keys are never replaced. Its card is "
                f"{self.card_path}. For another site, choose another --dir."
            )
        for path in (self._identity_path, self.tls_key_path, self.policy_path):
            refuse_existing(path)
        identity, tls_key = Identity(), new_key()
        write_json(self._identity_path, {"version": _VERSION, "ed25519": identity.export().hex()})
        write_bytes(self.tls_key_path, tls_key)
        write_bytes(self.policy_path, policy)
        return self._write_card(name, identity, tls_key)

    def renew(self) -> Card:
        """A new TLS key, and a card for it. The old key stays, for the certificates that it has."""
        name, identity = self.open()
        tls_key = new_key()
        label = key_fingerprint(public_half(tls_key))
        self.record().add("renewed", None, tls_key=label)
        write_bytes(self.path / f"tls-{label}.key", tls_key)
        return self._write_card(name, identity, tls_key)

    def _write_card(self, name: str, identity: Identity, tls_key: bytes) -> Card:
        request = request_for(name, tls_key)
        signature = identity.sign(_signed(name, request)).hex()
        card = Card(name, identity.public_key.hex(), request, signature)
        content = json.dumps({"version": _VERSION, **asdict(card)}).encode() + b"\n"
        write_bytes(self.card_to_send(name), content)
        write_bytes(self.card_path, content)
        return card

    def card_to_send(self, name: str) -> Path:
        """A copy under the site's name, so that the coordinator can keep all in one folder."""
        return self.path / f"{name}.card.json"

    def tls_key_for(self, certificate: str) -> Path:
        for path in self.path.glob("tls*.key"):
            with suppress(ValueError):
                if public_half(read_bytes(path)) == certified_key(certificate):
                    return path
        raise InputError(
            f"The invitation's certificate is for none of the TLS keys in {self.path}. Run "
            "`secfedner site renew`, send the coordinator the new card, and get a new invitation."
        )

    def record(self) -> SignedRecord:
        return SignedRecord(self.record_path, self.open()[1])

    def run_of(self, digest: bytes) -> RunFolder:
        return RunFolder(self.path / "runs" / digest.hex()[:12])

    def runs(self) -> list[RunFolder]:
        """The one that was begun last comes first."""
        found = [run for run in map(RunFolder, self.path.glob("runs/*")) if run.has_run]
        return sorted(found, key=lambda run: -run.plan_path.stat().st_mtime_ns)

    @property
    def has_left(self) -> bool:
        return self._left_path.exists()

    def erase_keys(self) -> None:
        write_bytes(self._left_path, b"This site has left, and erased its keys.\n")
        with writing(self.path):
            # With whatever a crash left half written, or in a run folder that it cut short.
            for pattern in ("identity.key*", "tls*.key*", "runs/*/keys/*", "runs/*/*.partial"):
                for path in self.path.glob(pattern):
                    path.unlink()

    def require_site(self) -> None:
        if not self.card_path.exists():
            raise InputError(
                f"{self.path} holds no site. Name its folder with --dir, or make one with: "
                "secfedner site init NAME"
            )

    def open(self) -> tuple[str, Identity]:
        self.require_site()
        if self.has_left:
            raise InputError(
                f"The site in {self.path} has left, and erased its keys. Its saved models are in "
                f"{self.path / 'runs'}. To take part again, run `site init` with another --dir."
            )
        with stored_json(self._identity_path, _VERSION, "Restore it from a copy.") as stored:
            return Card.load(self.card_path).name, Identity(bytes.fromhex(stored["ed25519"]))
