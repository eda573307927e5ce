"""The certificates that control access to the NATS server. Trust comes from the roster instead."""

import hashlib
import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from secfedner._deployment.nats.configuration import user_of

_PEM = serialization.Encoding.PEM
_LIFETIME, _CLOCK_SKEW = timedelta(days=5 * 365), timedelta(days=1)


def new_key() -> tuple[Ed25519PublicKey, bytes]:
    """Its public half, and the private one as PEM."""
    key = Ed25519PrivateKey.generate()
    form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.public_key(), key.private_bytes(_PEM, *form)


def request_for(site: str, private_key: bytes) -> str:
    key = serialization.load_pem_private_key(private_key, None)
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError
    builder = x509.CertificateSigningRequestBuilder().subject_name(_name(user_of(site)))
    return builder.sign(key, None).public_bytes(_PEM).decode()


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
    """Its key is never stored, so nobody can be let in later."""

    def __init__(self) -> None:
        self._key = Ed25519PrivateKey.generate()
        self._name = _name("secfedner authority")
        # It may sign certificates, and nothing else.
        usage = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
        rights = x509.BasicConstraints(ca=True, path_length=0), usage
        self.certificate = self._issue(self._name, self._key.public_key(), rights, ())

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
            now + _LIFETIME,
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
