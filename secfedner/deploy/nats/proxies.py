"""The web proxy that the environment names. Its password is never part of a message or a URL."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from requests.utils import get_environ_proxies, select_proxy

from secfedner.deploy.nats.configuration import Address
from secfedner.errors import InputError

_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Proxy:
    """A web proxy, and the headers that log in to it."""

    scheme: str
    address: Address
    headers: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Proxy":
        # People do not escape a password, and a URL parser would take part of one for the host.
        scheme, has_scheme, rest = url.strip().partition("://")
        if not has_scheme:
            scheme, rest = "http", scheme
        login, _, place = rest.rpartition("@")
        try:
            address = Address.parse(place.removesuffix("/"), "It", _PORTS[scheme.lower()])
        except (InputError, KeyError):
            raise InputError(
                "HTTPS_PROXY must name a web proxy, as http://proxy.example.org:3128 or "
                "http://USER:PASSWORD@proxy.example.org:3128. SOCKS and PAC files are not "
                "supported."
            ) from None
        headers = {}
        if login:
            pair = unquote_to_bytes(login.encode(errors="surrogateescape"))
            headers["Proxy-Authorization"] = f"Basic {b64encode(pair).decode()}"
        return cls(scheme.lower(), address, headers)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}"


def proxies_for(servers: Sequence[Address]) -> dict[Address, Proxy]:
    """By HTTPS_PROXY and NO_PROXY. Only a WebSocket goes through one."""
    proxies = {}
    for server in servers:
        url = f"https://{server.host_and_port}"
        if server.is_websocket and (named := select_proxy(url, get_environ_proxies(url))):
            proxies[server] = Proxy.parse(named)
    return proxies
