"""A site's own folder, with its keys and its policy, and the public card that it hands out."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from secfedner._files import read_bytes, refuse_existing, stored_json, write_bytes, write_json
from secfedner.data.options import explain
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
from secfedner.plan.files import read_toml
from secfedner.plan.lineage import Lineage, is_private
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.folder import RunFolder
from secfedner.secagg import Identity
from secfedner.secagg._keys import digest, is_signed

_VERSION = 1
_UNITS = ("sentence", "document", "subject", "site")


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
            requested_key(card.request)
            is_sound = SITE_NAME.fullmatch(card.name) and key.hex() == card.public_key
            if not (is_sound and is_signed(key, signature, _signed(card.name, card.request))):
                raise ValueError
            return card


def _signed(name: str, request: str) -> bytes:
    return digest("card", name, request)


class SiteDir:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.card_path = path / "card.json"
        self.policy_path = path / "policy.toml"
        self.tls_key_path = path / "tls.key"
        self.record_path = path / "record.jsonl"
        self._identity_path = path / "identity.key"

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
        identity, (_, tls_key) = Identity(), new_key()
        write_json(self._identity_path, {"version": _VERSION, "ed25519": identity.export().hex()})
        write_bytes(self.tls_key_path, tls_key)
        write_bytes(self.policy_path, policy)
        return self._write_card(name, identity, tls_key)

    def renew(self) -> Card:
        """A new TLS key, and a card for it. The old key stays, for the certificates that it has."""
        (name, identity), (public, tls_key) = self.open(), new_key()
        self.record().add("renewed", None, tls_key=key_fingerprint(public))
        write_bytes(self.path / f"tls-{key_fingerprint(public)}.key", tls_key)
        return self._write_card(name, identity, tls_key)

    def _write_card(self, name: str, identity: Identity, tls_key: bytes) -> Card:
        request = request_for(name, tls_key)
        signature = identity.sign(_signed(name, request)).hex()
        card = Card(name, identity.public_key.hex(), request, signature)
        write_bytes(
            self.card_path, json.dumps({"version": _VERSION, **asdict(card)}).encode() + b"\n"
        )
        return card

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

    def open(self) -> tuple[str, Identity]:
        if not self.card_path.exists():
            raise InputError(
                f"{self.path} holds no site. Name its folder with --dir, or make one with: "
                "secfedner site init NAME"
            )
        with stored_json(self._identity_path, _VERSION, "Restore it from a copy.") as stored:
            return Card.load(self.card_path).name, Identity(bytes.fromhex(stored["ed25519"]))


class Policy(BaseModel):
    """What a site agrees to, whatever a plan says. A plan that asks for more is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    require_dp: bool = False
    max_epsilon: float | None = Field(default=None, gt=0)
    max_delta: float | None = Field(default=None, gt=0)
    min_unit: Literal["sentence", "document", "subject", "site"] | None = None
    min_sites: int = Field(default=3, ge=3)
    min_colluders: int | None = Field(default=None, ge=1)
    min_documents: int | None = Field(default=None, ge=1)
    require_local_noise: bool = False
    forbid_pooled_scores: bool = False
    require_private_ancestors: bool = False
    fail_on: Literal["low", "medium", "high", "never"] = "high"

    @classmethod
    def of(cls, settings: dict[str, Any], source: object) -> "Policy":
        try:
            return cls(**{name: value for name, value in settings.items() if value is not None})
        except ValidationError as error:
            raise InputError(f"{source}: {explain(error, cls)}") from None

    @classmethod
    def load(cls, path: Path) -> "Policy":
        if not (settings := read_toml(path)):
            raise InputError(
                f"{path} is empty. Restore it, or for the default write: min_sites = 3"
            )
        return cls.of(settings, path)

    def toml(self) -> bytes:
        return tomli_w.dumps({"version": _VERSION, **self.model_dump(exclude_none=True)}).encode()

    @property
    def demands_dp(self) -> bool:
        limits = self.max_epsilon, self.max_delta, self.min_unit
        return self.require_dp or self.require_local_noise or any(limits)

    def objections(
        self, plan: ResolvedPlan, ancestors: Lineage = (), has_begun: bool = False
    ) -> Iterator[str]:
        """A run that `has_begun` is held only to a unit that the policy names."""
        settings = plan
        if (fewest := plan.terms.threshold) < self.min_sites:
            yield f"a sum may hold only {fewest} sites, and min_sites is {self.min_sites}"
        if settings.colluders < (self.min_colluders or 0):
            yield f"colluders is {settings.colluders}, and min_colluders is {self.min_colluders}"
        if (least := settings.least_documents) and least < (self.min_documents or 0):
            yield f"its min_documents is {least}, and this site's is {self.min_documents}"
        if self.forbid_pooled_scores and settings.pool_scores:
            yield "it pools exact scores, and forbid_pooled_scores is set"
        if self.require_private_ancestors and not is_private(ancestors):
            yield (
                "its initial model comes from a run that had no differential privacy, or that is "
                "unknown, and require_private_ancestors is set"
            )
        if (privacy := plan.privacy) is None:
            if self.demands_dp:
                yield "it has no differential privacy, which this site requires"
            return
        if self.require_local_noise and settings.dp_noise != "local":
            yield "its noise is shared among the sites, and require_local_noise is set"
        if self.max_epsilon and privacy.epsilon > self.max_epsilon:
            yield f"its ε is {privacy.epsilon!r}, and max_epsilon is {self.max_epsilon!r}"
        if self.max_delta and privacy.delta > self.max_delta:
            yield f"its δ is {privacy.delta!r}, and max_delta is {self.max_delta!r}"
        least_unit = self.min_unit
        if least_unit is None and self.demands_dp and not has_begun:
            least_unit = "subject"
        if least_unit and _UNITS.index(privacy.unit) < _UNITS.index(least_unit):
            yield f"it protects a {privacy.unit}, and min_unit is {least_unit}"
