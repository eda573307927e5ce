"""Try the way from a site to each server, with nothing but random bytes."""

import asyncio
import secrets
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rich.filesize import decimal

from secfedner._files import write_bytes
from secfedner._progress import Progress
from secfedner.deploy.check_results import CheckResult, failed, not_checked, passed
from secfedner.deploy.enrolment.certificates import expiry_of, start_of
from secfedner.deploy.log_size import upload_bytes
from secfedner.deploy.membership import Membership
from secfedner.deploy.nats.configuration import Address, Subjects, user_of
from secfedner.deploy.nats.connection import NatsConnection
from secfedner.deploy.nats.credentials import Credentials
from secfedner.deploy.nats.obstacles import Hop, Obstacle
from secfedner.deploy.nats.proxies import Proxy, proxies_for
from secfedner.deploy.nats.streams import cut_message
from secfedner.deploy.nats.websocket import Route

_MOST_SKEW = timedelta(minutes=5)
_SECONDS_FOR_THE_TIME, _SECONDS_FOR_A_PIECE = 20, 120
_SET_THE_CLOCK = "If this machine's is wrong, ask the network team for a time server (NTP)."


def check_way_out(member: Membership, progress: Progress) -> Iterator[CheckResult]:
    invitation = member.invitation
    proxies, key = proxies_for(invitation.servers), member.home.tls_key_for(member.certificate)
    inbox = Subjects(member.plan).inbox_of(user_of(member.name))
    # A check leaves no run folder behind.
    with tempfile.TemporaryDirectory() as folder:
        credentials = Credentials(invitation.authority, Path(folder, "site.crt"), key)
        write_bytes(credentials.certificate, member.certificate.encode())
        for server in invitation.servers:
            progress.notice(f"Trying {server}.")
            proxy = proxies.get(server)
            link = NatsConnection(
                [server], credentials, inbox, _SECONDS_FOR_A_PIECE, Progress(), proxies
            )
            with link:
                obstacle = link.try_once()
                yield from _hops(server, proxy, obstacle)
                if obstacle:
                    yield not_checked("upload", "There is no link.")
                else:
                    yield _upload(member, link)
            # Another try with a wrong password brings the account nearer to being locked.
            route = None
            if server.is_websocket and not (obstacle and obstacle.hop != Hop.ACCESS):
                route = Route(server, proxy, credentials.web_context())
            yield _clock(member, route)


def _hops(server: Address, proxy: Proxy | None, obstacle: Obstacle | None) -> Iterator[CheckResult]:
    good = {
        Hop.NAME: f"{proxy.address.host if proxy else server.host} is known here.",
        Hop.PROXY: f"{proxy} takes the request." if proxy else _why_no_proxy(server),
        Hop.CONNECTION: f"{server.host_and_port} answers.",
        Hop.TLS: "Its certificate is trusted.",
        Hop.WEBSOCKET: f"NATS answers at {server}.",
        Hop.ACCESS: "The server admits this site's key.",
    }
    if not server.is_websocket:
        del good[Hop.WEBSOCKET]
    for hop, detail in good.items():
        if obstacle and obstacle.hop == hop:
            cause = str(obstacle)
            yield failed(hop.value, cause[0].upper() + cause[1:])
            return
        yield passed(hop.value, detail)


def _why_no_proxy(server: Address) -> str:
    if server.is_websocket:
        return "None is used: HTTPS_PROXY is not set, or NO_PROXY names the server."
    return "None can be used. If this site needs one, ask the coordinator for a wss:// address."


def _upload(member: Membership, link: NatsConnection) -> CheckResult:
    """As heartbeats, which nobody stores, and which the coordinator ignores at these lengths."""
    plan, size = member.plan, upload_bytes(member.plan)
    subject, limit = Subjects(plan).heartbeat_of(member.name), plan.deployed.stage_seconds
    noise, sent, began = secrets.token_bytes(size), 0, time.monotonic()
    for _, piece in cut_message(noise, link.max_payload):
        if not link.deliver(subject, piece, _SECONDS_FOR_A_PIECE):
            if link.obstacle.is_about_this_party:
                return failed("upload", f"The server refused it: {link.obstacle}")
            return failed(
                "upload",
                f"The link broke or stalled after {decimal(sent)} of {decimal(size)}. Ask the "
                "network team to lift any limit on the size or the length of a connection.",
            )
        sent += len(piece)
    seconds = time.monotonic() - began
    took = f"{decimal(size)} of random bytes took {seconds:.1f} s"
    if seconds > limit:
        fix = "Ask the network team for more bandwidth, or the coordinator for a longer limit."
        return failed("upload", f"{took}, and the plan's stage_seconds is {limit}. {fix}")
    return passed("upload", f"{took}. That is the size of this plan's largest upload.")


def _clock(member: Membership, route: Route | None) -> CheckResult:
    there = asyncio.run(route.time_there(_SECONDS_FOR_THE_TIME)) if route else None
    now = datetime.now(UTC)
    first, last = start_of(member.certificate), expiry_of(member.certificate)
    if there and abs(now - there) > _MOST_SKEW:
        return failed(
            "clock",
            f"It is {now:%Y-%m-%d %H:%M} UTC here, and {there.astimezone(UTC):%Y-%m-%d %H:%M} at "
            f"the server. This site's record would have wrong times. {_SET_THE_CLOCK}",
        )
    if not first <= now <= last:
        return failed(
            "clock",
            f"It is {now:%Y-%m-%d} here, and this site's certificate is for {first:%Y-%m-%d} to "
            f"{last:%Y-%m-%d}. Check the clock. {_SET_THE_CLOCK} If not, run `secfedner site "
            "renew`.",
        )
    if there:
        return passed("clock", "It is within five minutes of the server's.")
    return passed("clock", "It is within the certificate's dates. No server gave its own time.")
