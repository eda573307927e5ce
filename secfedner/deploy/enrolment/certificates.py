"""The certificates that control access to the NATS server. Trust comes from the roster instead."""

import hashlib
import ipaddress
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from secfedner._progress import Progress
from secfedner.deploy.nats.configuration import nkey_of, user_of

_PEM = serialization.Encoding.PEM
_LIFETIME, _CLOCK_SKEW = timedelta(days=365), timedelta(days=1)
# The plan's digest covers the authority, so a new one takes a successor run.
_AUTHORITY_LIFETIME = 20 * _LIFETIME
_NOTICE, _SECONDS_BETWEEN_WARNINGS = timedelta(days=30), 24 * 3600


def new_key() -> bytes:
    """A private key, as PEM."""
    return Ed25519PrivateKey.generate().private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _private(pem: bytes) -> Ed25519PrivateKey:
    key = serialization.load_pem_private_key(pem, None)
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError
    return key


def public_half(private_key: bytes) -> Ed25519PublicKey:
    return _private(private_key).public_key()


def key_fingerprint(key: Ed25519PublicKey) -> str:
    """As much as fits in a certificate's name. Only the authority can put it there."""
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:18]


def _parsed(certificate: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(certificate.encode())


def certified_key(certificate: str) -> Ed25519PublicKey:
    key = _parsed(certificate).public_key()
    if not isinstance(key, Ed25519PublicKey):
        raise ValueError
    return key


def common_name(certificate: str) -> str:
    return _parsed(certificate).subject.rfc4514_string().removeprefix("CN=")


def nkeys_of(certificates: Iterable[str]) -> dict[str, str]:
    """The key in each certificate, as NATS spells it, by the certificate's name."""
    return {
        common_name(each): nkey_of(certified_key(each).public_bytes_raw()) for each in certificates
    }


def start_of(certificate: str) -> datetime:
    return _parsed(certificate).not_valid_before_utc


def expiry_of(certificate: str) -> datetime:
    return _parsed(certificate).not_valid_after_utc


class Watched(NamedTuple):
    """A certificate, whose it is, and how to renew it."""

    owner: str
    certificate: str
    fix: str


class ExpiryWatch:
    """Warns once a day of certificates that near their end."""

    def __init__(self, certificates: Callable[[], list[Watched]], progress: Progress) -> None:
        self._certificates, self._progress, self._due = certificates, progress, 0.0

    def check(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due, now = time.monotonic() + _SECONDS_BETWEEN_WARNINGS, datetime.now(UTC)
        for each in self._certificates():
            end = expiry_of(each.certificate)
            if end < now + _NOTICE:
                verb = "expires" if end > now else "expired"
                self._progress.warn(
                    f"{each.owner} certificate {verb} on {end:%Y-%m-%d}. {each.fix}"
                )


def request_for(site: str, private_key: bytes) -> str:
    builder = x509.CertificateSigningRequestBuilder().subject_name(_name(user_of(site)))
    return builder.sign(_private(private_key), None).public_bytes(_PEM).decode()


def requested_key(request: str) -> Ed25519PublicKey:
    """Only the key is taken from a request: its sender does not choose its name or its rights."""
    parsed = x509.load_pem_x509_csr(request.encode())
    key = parsed.public_key()
    if not parsed.is_signature_valid or not isinstance(key, Ed25519PublicKey):
        raise ValueError
    return key


def authority_digest(certificate: str) -> str:
    """It covers the text as a whole, since TLS would trust every certificate in it."""
    return hashlib.sha256(certificate.encode()).hexdigest()


class Authority:
    """A certificate authority, whose key opens no sum. With no arguments, a new one."""

    def __init__(self, private_key: bytes | None = None, certificate: str = "") -> None:
        self.private_key = private_key or new_key()
        self._key, self._name = _private(self.private_key), _name("secfedner authority")
        # It may sign certificates, and nothing else.
        usage = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
        rights = x509.BasicConstraints(ca=True, path_length=0), usage
        self.certificate = certificate or self._issue(
            self._name, self._key.public_key(), rights, ()
        )
        if certified_key(self.certificate) != self._key.public_key():
            raise ValueError

    def for_site(self, site: str, key: Ed25519PublicKey) -> str:
        """The name holds the key's fingerprint, so a replaced certificate maps to no user."""
        return self.for_client(f"{user_of(site)}-{key_fingerprint(key)}", key)

    def for_client(self, user: str, key: Ed25519PublicKey) -> str:
        purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        return self._issue(_name(user), key, [x509.BasicConstraints(False, None)], [purpose])

    def for_server(self, hosts: Sequence[str], key: Ed25519PublicKey) -> str:
        names = x509.SubjectAlternativeName([_host(host) for host in dict.fromkeys(hosts)])
        purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        rights = [x509.BasicConstraints(False, None)]
        return self._issue(_name("server"), key, rights, [names, purpose])

    def _issue(
        self,
        subject: x509.Name,
        key: Ed25519PublicKey,
        critical: Sequence[x509.ExtensionType],
        others: Sequence[x509.ExtensionType],
    ) -> str:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self._name,
            subject,
            key,
            x509.random_serial_number(),
            now - _CLOCK_SKEW,
            now + (_AUTHORITY_LIFETIME if subject == self._name else _LIFETIME),
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*critical, *others, *identifiers):
            builder = builder.add_extension(extension, critical=extension in critical)
        return builder.sign(self._key, None).public_bytes(_PEM).decode()


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
