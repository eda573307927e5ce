"""How a party proves who it is, and whom it trusts to be the server."""

import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path

import nats.errors
import nkeys
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from secfedner._files import read_bytes
from secfedner.errors import InputError

OWN_AUTHORITY = "SSL_CERT_FILE"
_NONCE = re.compile(r"[A-Za-z0-9_-]{0,64}")


class UnsafeChallenge(nats.errors.Error):
    """The server asked for a signature on something that is not a NATS nonce."""


def is_safe_to_sign(nonce: object) -> bool:
    """The server chooses the nonce, and the key also signs TLS handshakes and a card's request.

    Each of those holds a byte that is not allowed here, so no answer can be passed off as one.
    """
    return isinstance(nonce, str) and bool(_NONCE.fullmatch(nonce))


@dataclass(frozen=True)
class Credentials:
    """A party's TLS certificate and key, and the authority that it trusts."""

    authority: str
    certificate: Path
    key: Path

    def context(self) -> ssl.SSLContext:
        """It trusts this federation's authority, and none of the system's."""
        try:
            context = ssl.create_default_context(cadata=self.authority)
            context.minimum_version = ssl.TLSVersion.TLSv1_3
            context.load_cert_chain(self.certificate, self.key)
        except (OSError, ValueError):
            raise self._wrong_key() from None
        return context

    def web_context(self) -> ssl.SSLContext:
        """A proxy may end TLS, so it trusts the system's authorities too, and shows no key."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        # A hospital may hand out its proxy's own authority, and not the root above it.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_default_certs()
        context.load_verify_locations(cadata=self.authority)
        if own := os.environ.get(OWN_AUTHORITY):
            _trust(context, Path(own))
        return context

    def nkey_seed(self) -> str:
        """The same key as an nkey, so that one card, renewal or revocation serves both."""
        try:
            key = serialization.load_pem_private_key(read_bytes(self.key), None)
        except (TypeError, ValueError):
            raise self._wrong_key() from None
        if not isinstance(key, Ed25519PrivateKey):
            raise self._wrong_key()
        return str(nkeys.encode_seed(key.private_bytes_raw(), nkeys.PREFIX_BYTE_USER).decode())

    def _wrong_key(self) -> InputError:
        return InputError(
            f"The invitation's certificate is not for the key in {self.key}. Check --dir, or "
            "send the coordinator this folder's card and get a new invitation."
        )


def _trust(context: ssl.SSLContext, path: Path) -> None:
    """By itself, OpenSSL passes over a file that is missing, or in DER as Windows exports it."""
    try:
        content = path.read_bytes()
        if b"-----BEGIN" in content:
            context.load_verify_locations(cafile=path)
        else:
            context.load_verify_locations(cadata=content)
    except (OSError, ValueError):
        raise InputError(
            f"{OWN_AUTHORITY} names {path}, which is no readable certificate. Ask the network "
            "team for their authority's certificate, as PEM or DER."
        ) from None
