"""A WebSocket for nats-py, which goes through a proxy and follows no redirect."""

import asyncio
import ssl
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

import aiohttp
from nats.aio.transport import Transport

from secfedner.deploy.nats.configuration import Address
from secfedner.deploy.nats.proxies import Proxy

_SECONDS_TO_CLOSE = 0.3


class NoUpgrade(aiohttp.ClientError):
    """A web server or a proxy answered with a page, and not with a WebSocket."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


@dataclass(frozen=True)
class Route:
    """The way to one server."""

    server: Address
    proxy: Proxy | None
    tls: ssl.SSLContext

    @property
    def options(self) -> dict[str, Any]:
        """For aiohttp."""
        if not self.proxy:
            return {"ssl": self.tls}
        return {"ssl": self.tls, "proxy": str(self.proxy), "proxy_headers": self.proxy.headers}

    async def time_there(self, seconds: float) -> datetime | None:
        """By the Date of an ordinary answer. nats-server gives none with a WebSocket."""
        url = f"https://{self.server.host_and_port}{self.server.path}"
        with suppress(aiohttp.ClientError, OSError, ValueError):
            async with (
                asyncio.timeout(seconds),
                aiohttp.ClientSession() as session,
                session.head(url, allow_redirects=False, **self.options) as answer,
            ):
                return parsedate_to_datetime(answer.headers.get("Date", "")).astimezone()
        return None


async def _only_an_upgrade(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would follow a redirect to any host, with TLS or without."""
    answer = await handler(request)
    if answer.status != HTTPStatus.SWITCHING_PROTOCOLS:
        answer.close()
        raise NoUpgrade(answer.status)
    return answer


class WebSocket(Transport):
    """One connection. Whatever ends it is an end of file or an OSError, so nats-py dials again."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._session = aiohttp.ClientSession(middlewares=[_only_an_upgrade])
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._unsent = deque[bytes]()
        self._unread = b""
        self._is_over = False

    async def connect(self, uri: object, buffer_size: int, connect_timeout: int) -> None:
        try:
            async with asyncio.timeout(connect_timeout):
                self._socket = await self._session.ws_connect(
                    str(self._route.server),
                    # The server puts all that is waiting into one message.
                    max_msg_size=0,
                    timeout=aiohttp.ClientWSTimeout(ws_close=_SECONDS_TO_CLOSE),
                    **self._route.options,
                )
        except BaseException:
            await self._session.close()
            raise

    async def connect_tls(self, *_: object, **__: object) -> None:
        """It has TLS from the start."""

    def write(self, payload: bytes) -> None:
        self._unsent.append(payload)

    def writelines(self, payload: list[bytes]) -> None:
        self._unsent.extend(payload)

    async def drain(self) -> None:
        # A dead link is the reader's to find: nats-py also drains while it cleans up after one.
        with suppress(OSError, aiohttp.ClientError):
            while self._unsent and self._socket:
                await self._socket.send_bytes(self._unsent.popleft())

    async def read(self, buffer_size: int) -> bytes:
        content, self._unread = self._unread, b""
        return content or await self._receive()

    async def readline(self) -> bytes:
        """A message may hold several lines of the greeting."""
        line, end, self._unread = (await self.read(0)).partition(b"\n")
        return line + end

    async def _receive(self) -> bytes:
        if self._socket:
            message = await self._socket.receive()
            if message.type is aiohttp.WSMsgType.BINARY:
                return bytes(message.data)
        self._is_over = True
        return b""

    def at_eof(self) -> bool:
        return self._is_over

    def close(self) -> None:
        self._is_over = True

    async def wait_closed(self) -> None:
        socket, self._socket = self._socket, None
        try:
            if socket:
                with suppress(OSError):
                    await asyncio.wait_for(socket.close(), _SECONDS_TO_CLOSE)
        finally:
            await self._session.close()

    def __bool__(self) -> bool:
        return self._socket is not None
