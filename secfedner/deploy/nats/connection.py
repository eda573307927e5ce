"""A connection to NATS, behind plain calls that wait out a lost link.

It lives in a thread of its own, so that a party's heartbeat goes on while the party computes.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

import nats.errors
from nats.aio.client import Client, Srv
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js import errors as stream_errors

from secfedner._progress import Progress
from secfedner.deploy.nats.configuration import Address
from secfedner.deploy.nats.credentials import Credentials, UnsafeChallenge, is_safe_to_sign
from secfedner.deploy.nats.obstacles import NO_ANSWER, OPEN_TO_ALL, Obstacle, obstacle_of
from secfedner.deploy.nats.proxies import Proxy
from secfedner.deploy.nats.websocket import Route, WebSocket
from secfedner.errors import InputError, RunError, SecfednerError

__all__ = ["Credentials", "NatsConnection", "NotAdmitted"]

T = TypeVar("T")

_PAUSE, _SHORTEST_TIMEOUT, _LONGEST_TIMEOUT = 0.25, 3.0, 300.0
_NO_STREAM = nats.errors.NoRespondersError, stream_errors.NoStreamResponseError
# A cluster that is starting or choosing a leader says these: results are incomplete, no suitable
# peers, not in clustered mode yet, not assigned, unavailable, not the leader, and stream offline.
_PASSING = {10004, 10005, 10006, 10007, 10008, 10009, 10118}
_LEAST_PATIENCE_WITH_A_CLUSTER = 60
_SECONDS_TO_DIAL, _LONGEST_PAUSE_TO_DIAL = 20, 5


def _is_news(record: logging.LogRecord) -> bool:
    """Some releases of Python warn of this whenever a server closes a TLS connection."""
    return "eof_received" not in str(record.msg)


class NotAdmitted(InputError):
    """The server has dropped or refused this party's key, or what it did with it."""


class _Client(Client):
    """A client that dials a WebSocket by our own route, and knows if its server checks keys."""

    def __init__(self, routes: Mapping[str, Route]) -> None:
        """`routes` has one for each WebSocket, by its URL."""
        super().__init__()
        self._routes = routes
        self.route: Route | None = None  # the last that was tried

    @property
    def server_demands_identity(self) -> bool:
        """nats-py has no public view of the server's greeting."""
        proofs = ("auth_required", "nonce") if self._routes else ("tls_verify",)
        return all(self._server_info.get(proof) for proof in proofs)

    async def _connect_to_server(self, s: Srv) -> None:
        """nats-py's own WebSocket knows no proxy."""
        if not self._routes:
            return await super()._connect_to_server(s)
        # A server may name others, which the invitation does not.
        self.route = self._routes.get(s.uri.geturl()) or next(iter(self._routes.values()))
        if self._transport is not None:
            self._transport.close()  # type: ignore[no-untyped-call]
            await self._transport.wait_closed()  # type: ignore[no-untyped-call]
        # Each try is a line in the proxy's log.
        await asyncio.sleep(min(s.reconnects / 10, _LONGEST_PAUSE_TO_DIAL))
        s.last_attempt = time.monotonic()
        self._transport = WebSocket(self.route)
        await self._transport.connect(s.uri, 0, _SECONDS_TO_DIAL)
        self._transport_encrypted = True
        return None

    def _connect_command(self) -> bytes:
        if self._routes and not is_safe_to_sign(self._server_info.get("nonce", "")):
            raise UnsafeChallenge
        return super()._connect_command()


class NatsConnection:
    """A party's link to the server. Use it in a `with`."""

    def __init__(
        self,
        servers: Sequence[Address],
        credentials: Credentials,
        inbox: str,
        patience: float,
        progress: Progress,
        proxies: Mapping[Address, Proxy] | None = None,
    ) -> None:
        """After `patience` seconds with no answer, the connection counts as lost."""
        self._servers, self._inbox = servers, inbox
        self._routes: dict[str, Route] = {}
        self._nkey_seed: str | None = None
        if servers[0].is_websocket:
            self._tls, self._nkey_seed = credentials.web_context(), credentials.nkey_seed()
            for server in servers:
                self._routes[str(server)] = Route(server, (proxies or {}).get(server), self._tls)
        else:
            self._tls = credentials.context()
        self._patience, self._progress = patience, progress
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda *_: None)
        self._client, self._lost = _Client(self._routes), asyncio.Event()
        self._listeners: dict[str, Callable[[str, bytes], None]] = {}
        self._refusal: SecfednerError | None = None
        self._timeout = _SHORTEST_TIMEOUT
        self._is_ready = self._has_connected = self._tries_once = False
        self._told: set[Obstacle] = set()
        self.obstacle = NO_ANSWER  # the last that was met
        self._tasks: list[asyncio.Future[None]] = []
        self.connected_since = time.monotonic()

    def __enter__(self) -> Self:
        logging.getLogger("asyncio").addFilter(_is_news)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):
            asyncio.run_coroutine_threadsafe(self._close(), self._loop).result(2)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected

    @property
    def max_payload(self) -> int:
        return self._client.max_payload

    @property
    def server_version(self) -> tuple[int, int]:
        version = self._client.connected_server_version
        return version.major or 0, version.minor or 0

    def listen(self, subject: str, hear: Callable[[str, bytes], None]) -> None:
        """Call this before `connect`. `hear` runs in the link's thread."""
        self._listeners[subject] = hear

    def connect(self, seconds: float) -> None:
        try:
            self._wait(self._connected(), seconds)
        except TimeoutError:
            raise RunError(f"Cannot reach {self._where}: {self.obstacle}") from None

    def try_once(self) -> Obstacle | None:
        """Connect, or say what is in the way. From now on, a lost link is not waited for."""
        self._tries_once = True
        try:
            self._wait(self._connected(), 3 * _SECONDS_TO_DIAL)
        except (InputError, TimeoutError):
            return self.obstacle
        return None

    def deliver(self, subject: str, content: bytes, seconds: float) -> bool:
        """Like `tell`, but it waits to hear whether the server has read it."""

        async def publish(unused: JetStreamContext) -> None:
            await self._client.publish(subject, content)
            # The first ping may overtake what is waiting to be written.
            for _ in range(2):
                await self._client.flush(math.ceil(seconds))

        try:
            self.call(publish, seconds)
        except (InputError, TimeoutError):
            return False
        return not self._refusal

    def call(
        self, request: Callable[[JetStreamContext], Awaitable[T]], seconds: float | None = None
    ) -> T:
        """It is made again after a lost link, so it must be safe to repeat."""
        return self._wait(self._persist(request), seconds)

    def fail(self, error: SecfednerError) -> None:
        """From any thread: make the call that is waiting raise this, and every later one."""
        self._loop.call_soon_threadsafe(self._end, error)

    def tell(self, subject: str, content: bytes = b"") -> None:
        """A hint, which may be lost."""
        asyncio.run_coroutine_threadsafe(self._tell(subject, content), self._loop)

    def keep_telling(self, subject: str, content: Callable[[], bytes], seconds: float) -> None:
        async def repeat() -> None:
            while True:
                await self._tell(subject, content())
                await asyncio.sleep(seconds)

        self._loop.call_soon_threadsafe(lambda: self._tasks.append(asyncio.ensure_future(repeat())))

    @property
    def _where(self) -> str:
        return " or ".join(map(str, self._servers))

    def _wait(self, work: Coroutine[Any, Any, T], seconds: float | None) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result(seconds)
        finally:
            future.cancel()

    async def _tell(self, subject: str, content: bytes) -> None:
        if self._client.is_connected:
            with suppress(nats.errors.Error, OSError):
                await self._client.publish(subject, content)

    async def _persist(self, request: Callable[[JetStreamContext], Awaitable[T]]) -> T:
        unanswered, timeout, refused_since = 0.0, self._timeout, None
        while True:
            await self._connected()
            began = time.monotonic()
            attempt = asyncio.ensure_future(request(self._client.jetstream(timeout=timeout)))
            losing = asyncio.ensure_future(self._lost.wait())
            try:
                await asyncio.wait([attempt, losing], return_when=asyncio.FIRST_COMPLETED)
                if attempt.done():
                    result, needed = attempt.result(), 4 * (time.monotonic() - began)
                    self._timeout = max(_SHORTEST_TIMEOUT, needed, 0.99 * self._timeout)
                    return result
            except _NO_STREAM:
                # A server that has just started takes a while to read its streams.
                unanswered += _PAUSE
                if unanswered > self._patience:
                    raise RunError(
                        f"The server at {self._where} has no log to read or write. Its disk may "
                        "be full, or JetStream is off. Mend that, and start again."
                    ) from None
            except stream_errors.APIError as error:
                if error.err_code not in _PASSING:
                    raise
                cause = f"JetStream at {self._where} is not ready ({str(error.description)[:200]})"
                if refused_since is None:
                    refused_since = began
                    self._progress.notice(f"{cause}. Waiting for it.")
                if began - refused_since > max(self._patience, _LEAST_PATIENCE_WITH_A_CLUSTER):
                    raise RunError(
                        f"{cause}. Check that each server of the cluster is up, and start again."
                    ) from None
            except TimeoutError:
                # A slow link needs longer, and a request to a missing stream gets no answer.
                if timeout < self._patience <= 2 * timeout:
                    self._progress.notice(
                        f"The log at {self._where} does not answer. Its disk may be full."
                    )
                timeout = min(2 * timeout, max(self._patience, _LONGEST_TIMEOUT))
            except (nats.errors.Error, OSError):
                pass
            finally:
                attempt.cancel()
                losing.cancel()
            await asyncio.sleep(_PAUSE)

    async def _connected(self) -> None:
        """nats-py reconnects by itself. It gives up only when the server ends the connection."""
        while not self._refusal and not (self._is_ready and self._client.is_connected):
            if not self._tasks or self._client.is_closed:
                self._client, self._is_ready = _Client(self._routes), False
                self._tasks.append(asyncio.ensure_future(self._dial(self._client)))
            await asyncio.sleep(0.02)
        if self._refusal:
            raise self._refusal
        self._lost.clear()

    async def _dial(self, client: _Client) -> None:
        await client.connect(
            list(self._routes) or [f"tls://{server}" for server in self._servers],
            tls=self._tls,
            nkeys_seed_str=self._nkey_seed,
            inbox_prefix=self._inbox,
            connect_timeout=_SECONDS_TO_DIAL,
            reconnect_time_wait=0.5,  # type: ignore[arg-type]
            max_reconnect_attempts=-1,
            ping_interval=max(int(self._patience / 2), 1),
            max_outstanding_pings=2,
            error_cb=self._on_error,
            disconnected_cb=self._on_loss,
            reconnected_cb=self._on_return,
        )
        if not client.server_demands_identity:
            self._meet(OPEN_TO_ALL)
        for subject, hear in self._listeners.items():

            async def pass_on(message: Msg, hear: Callable[[str, bytes], None] = hear) -> None:
                hear(message.subject, message.data)

            await client.subscribe(subject, cb=pass_on)
        self.connected_since = time.monotonic()
        self._is_ready = self._has_connected = True

    async def _on_error(self, error: Exception) -> None:
        self._meet(obstacle_of(error, self._client.route, self._has_connected))

    def _meet(self, obstacle: Obstacle) -> None:
        if self._refusal:
            return
        self.obstacle = obstacle
        if obstacle.is_final or self._tries_once:
            kind = NotAdmitted if obstacle.is_about_this_party else InputError
            self._end(kind(f"No access to the server at {self._where}: {obstacle}"))
        elif self._routes and obstacle != NO_ANSWER and obstacle not in self._told:
            self._told.add(obstacle)
            self._progress.notice(f"No link to {self._where} yet: {obstacle}")

    def _end(self, error: SecfednerError) -> None:
        self._refusal = self._refusal or error
        self._lost.set()

    async def _on_loss(self) -> None:
        self._lost.set()
        if self._tries_once:
            self._meet(NO_ANSWER)
        if self._tasks and not self._refusal:
            self._progress.notice(f"Lost the link to {self._where}. Waiting for it.")

    async def _on_return(self) -> None:
        self.connected_since = time.monotonic()
        self._told.clear()
        self._progress.notice("The link is back.")

    async def _close(self) -> None:
        self._tasks.clear()
        with suppress(Exception):
            await asyncio.wait_for(self._client.close(), 1)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
