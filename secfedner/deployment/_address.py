"""A host and a port, checked before they go into a certificate or a server's configuration."""

import ipaddress
import re
from typing import NamedTuple

from secfedner.errors import InputError

_PORT = 4222
_FORM = re.compile(
    r"(?:(?:tls|nats)://)?(\[[0-9a-f:.]+\]|[a-z0-9][a-z0-9.-]{0,252})(?::(\d{1,5}))?"
)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str, port: int = _PORT) -> "Address":
        match = _FORM.fullmatch(text.lower()) if text.isascii() else None
        if not match or not 0 < int(match[2] or port) < 2**16:
            raise InputError(
                f"{flag} must be a host's name or an IP address, with a port or without: "
                "hub.example.org, 192.0.2.7:4222 or [2001:db8::7]:4222."
            )
        return cls(match[1].strip("[]"), int(match[2] or port))

    @property
    def is_wildcard(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_unspecified
        except ValueError:
            return False

    @property
    def from_here(self) -> "Address":
        """Where this machine reaches a server that listens at this address."""
        loopback = "::1" if ":" in self.host else "127.0.0.1"
        return self._replace(host=loopback) if self.is_wildcard else self

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
