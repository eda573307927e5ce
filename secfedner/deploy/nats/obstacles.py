"""What stands between a party and its server, whether waiting can help, and what to do.

No text of a library's error is passed on: it may hold a proxy's password.
"""

import os
import socket
import ssl
from enum import StrEnum
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
import nats.errors

from secfedner.deploy.nats.credentials import OWN_AUTHORITY, UnsafeChallenge
from secfedner.deploy.nats.websocket import NoUpgrade, Route

# OpenSSL's codes for a certificate that is not yet valid, or no longer.
_OUT_OF_DATE = (9, 10)


class Hop(StrEnum):
    """The parts of the way to the server, in order."""

    NAME = "name"
    PROXY = "proxy"
    CONNECTION = "connection"
    TLS = "TLS"
    WEBSOCKET = "WebSocket"
    ACCESS = "access"


class Obstacle(NamedTuple):
    """Why there is no link. Unless it `is_final`, it may pass, and is waited out."""

    hop: Hop
    cause: str
    fix: str
    is_final: bool = False
    is_about_this_party: bool = False

    def __str__(self) -> str:
        return f"{self.cause}. {self.fix}."


def _not_admitted(cause: str, fix: str) -> Obstacle:
    return Obstacle(Hop.ACCESS, cause, fix, is_final=True, is_about_this_party=True)


NO_ANSWER = Obstacle(
    Hop.CONNECTION,
    "no answer",
    "Check that the coordinator is serving, and that the firewall lets this machine dial out to "
    "that port",
)
OPEN_TO_ALL = Obstacle(
    Hop.ACCESS,
    "it lets clients in without a certificate or a key",
    "Give it this federation's access rules",
    is_final=True,
)


def obstacle_of(error: BaseException, route: Route | None, has_connected: bool) -> Obstacle:
    """Only a WebSocket has a `route`."""
    return (
        _refusal(error)
        or (_on_the_web(error, route, has_connected) if route else _in_plain_nats(error))
        or _on_the_network(error)
    )


def _refusal(error: BaseException) -> Obstacle | None:
    if isinstance(error, UnsafeChallenge):
        cause = "it asked this party to sign something that is no NATS challenge"
        return Obstacle(Hop.ACCESS, cause, "Tell the other sites", is_final=True)
    text = str(error).lower() if isinstance(error, nats.errors.Error) else ""
    if "authorization violation" in text:
        return _not_admitted(
            "this certificate is not in its access rules",
            "If it was replaced, ask for the current invitation. If it was revoked, run "
            "`secfedner site renew`. A site that was removed erases its secrets with `site leave`",
        )
    if "permissions violation" in text:
        return _not_admitted(
            "this certificate may speak only as its own site, in the run that is served",
            "If the coordinator has amended the run, join with the new invitation",
        )
    return None


def _in_plain_nats(error: BaseException) -> Obstacle | None:
    text = str(error).lower()
    if isinstance(error, ssl.SSLCertVerificationError):
        return Obstacle(
            Hop.TLS,
            f"its certificate is not this federation's ({error.verify_message})",
            "It may be serving another plan. Check the address, and ask for the current invitation",
            is_final=True,
        )
    if isinstance(error, ssl.SSLError) and ("certificate" in text or "unknown ca" in text):
        return _not_admitted(
            "it does not know this certificate, or that has expired",
            "Ask the coordinator for the current invitation",
        )
    if isinstance(error, nats.errors.SecureConnWantedError):
        return Obstacle(Hop.TLS, "it offers no TLS", "There is no unauthenticated mode", True)
    return None


def _on_the_network(error: BaseException) -> Obstacle:
    if isinstance(error, socket.gaierror):
        fix = "Check the address, and ask the network team to let this machine resolve it"
        return Obstacle(Hop.NAME, "its name is not known here", fix)
    if isinstance(error, OSError) and error.errno and not isinstance(error, ssl.SSLError):
        return NO_ANSWER._replace(cause=os.strerror(error.errno).lower())
    return NO_ANSWER


def _on_the_web(error: BaseException, route: Route, has_connected: bool) -> Obstacle | None:
    place = route.server.host_and_port
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        # A proxy whose way out has failed for a moment may show its own page and certificate.
        return _untrusted(error.certificate_error)._replace(is_final=not has_connected)
    if isinstance(error, aiohttp.ClientSSLError):
        fix = f"Ask the network team to let TLS 1.2 or 1.3 through to {place}, uninspected"
        return Obstacle(Hop.TLS, "the TLS handshake failed", fix)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return _from_the_proxy(error.status, route)
    if isinstance(error, NoUpgrade | aiohttp.WSServerHandshakeError):
        return _no_upgrade(error.status, place)
    if not route.proxy:
        if not isinstance(error, aiohttp.ClientConnectorError | TimeoutError):
            return None
        found = _on_the_network(getattr(error, "os_error", error))
        return found._replace(fix=f"{found.fix}. If the way out is a proxy, set HTTPS_PROXY")
    fix = "Check HTTPS_PROXY with the network team"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return Obstacle(Hop.NAME, f"the name of the proxy {route.proxy} is not known here", fix)
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return Obstacle(Hop.PROXY, f"the proxy {route.proxy} takes no connection", fix)
    if isinstance(error, aiohttp.ClientError | TimeoutError):
        fix = (
            f"Ask the network team whether it can resolve and reach {place}, and lets WebSocket "
            "through"
        )
        return Obstacle(Hop.PROXY, f"no answer came through the proxy {route.proxy}", fix)
    return None


def _untrusted(error: Exception) -> Obstacle:
    cause = f"its certificate is not trusted ({getattr(error, 'verify_message', 'unreadable')})"
    if getattr(error, "verify_code", 0) in _OUT_OF_DATE:
        fix = "Check this machine's clock. If that is right, ask the coordinator to renew it"
    else:
        fix = (
            "If a proxy inspects TLS here, ask the network team for its authority's certificate, "
            f"and name that file in {OWN_AUTHORITY}. If not, ask for the current invitation"
        )
    return Obstacle(Hop.TLS, cause, fix)


def _from_the_proxy(status: int, route: Route) -> Obstacle:
    place, proxy = route.server.host_and_port, route.proxy
    if status in (HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, HTTPStatus.UNAUTHORIZED):
        wish = "refuses this user or password" if proxy and proxy.headers else "wants a password"
        fix = (
            "Ask the network team for an account with Basic authentication, and set "
            "HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT"
        )
        # More tries could get the account locked.
        return Obstacle(Hop.PROXY, f"the proxy {proxy} {wish}", fix, is_final=True)
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        fix = (
            "Check that the coordinator is serving, and ask the network team whether the proxy "
            f"can resolve and reach {place}"
        )
        return Obstacle(Hop.CONNECTION, f"the proxy {proxy} cannot reach it (HTTP {status})", fix)
    fix = f"Ask the network team to allow CONNECT to {place}"
    return Obstacle(Hop.PROXY, f"the proxy {proxy} forbids it (HTTP {status})", fix)


def _no_upgrade(status: int, place: str) -> Obstacle:
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        cause = f"a web server answers, but not NATS behind it (HTTP {status})"
        return Obstacle(Hop.WEBSOCKET, cause, "Check that the coordinator is serving")
    fix = (
        f"Ask the network team to let WebSocket through to {place}, and the coordinator whether "
        "its web server passes on this path and the Upgrade header"
    )
    return Obstacle(Hop.WEBSOCKET, f"the answer is a web page (HTTP {status})", fix)
