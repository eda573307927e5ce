"""The limits on a connection that uvicorn has no setting for. They hold before any token is seen.

uvicorn times a connection only from an answer to the next byte, and counts it only once TLS has
been agreed. So the listening socket keeps both the count and the time.
"""

import asyncio
import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any

import h11
from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

# Under the 1,024 open files that a process usually may have.
CONNECTIONS = 900
HEADER_BYTES = 32_000
HEADER_LINES = 100
HEADER_SECONDS = 10
# To read an answer, and to send the next request's headers.
ANSWER_SECONDS = 30
# The client's host and port, and then the service's.
_Ends = tuple[str, int, str, int]


class Listener(socket.socket):
    """A listening socket that hangs up on clients which keep the service waiting."""

    def __init__(self, family: socket.AddressFamily) -> None:
        # asyncio switches off the delay of small packets only where the protocol is named.
        super().__init__(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        self._open: dict[_Ends, socket.socket] = {}
        # For each connection whose client is awaited, with the longest wait first.
        self._timers: dict[_Ends, asyncio.TimerHandle] = {}

    def accept(self) -> tuple[socket.socket, Any]:
        if len(self._open) >= CONNECTIONS:
            self._forget_closed()
        if len(self._open) >= CONNECTIONS:
            # Refusing the newest instead would let silent connections shut every client out.
            if self._timers:
                self._hang_up(next(iter(self._timers)))
            # asyncio asks again once it has closed that one.
            raise BlockingIOError
        connection, address = super().accept()
        ends = (*address[:2], *connection.getsockname()[:2])
        self._open[ends] = connection
        self._start_timer(ends, HEADER_SECONDS)
        return connection, address

    def answering(self, scope: Scope) -> None:
        """From now on, the service waits for this request's client."""
        self._start_timer(_ends_of(scope), ANSWER_SECONDS)

    @contextmanager
    def working(self, scope: Scope) -> Iterator[None]:
        """Meanwhile, this request's connection is neither timed nor closed to make room."""
        self._stop_timer(_ends_of(scope))
        try:
            yield
        finally:
            self.answering(scope)

    def _start_timer(self, ends: _Ends, seconds: float) -> None:
        self._stop_timer(ends)
        if ends in self._open:
            self._timers[ends] = asyncio.get_running_loop().call_later(seconds, self._hang_up, ends)

    def _stop_timer(self, ends: _Ends) -> None:
        if ends in self._timers:
            self._timers.pop(ends).cancel()

    def _hang_up(self, ends: _Ends) -> None:
        self._stop_timer(ends)
        # The socket is asyncio's to close, which it does on seeing this. It may have already.
        with suppress(OSError):
            self._open[ends].shutdown(socket.SHUT_RDWR)

    def _forget_closed(self) -> None:
        for ends in [ends for ends, each in self._open.items() if each.fileno() == -1]:
            self._stop_timer(ends)
            del self._open[ends]


def _ends_of(scope: Scope) -> _Ends:
    # A client that has gone already has no address.
    client, server = scope.get("client") or ("", 0), scope.get("server") or ("", 0)
    return client[0], client[1], server[0], server[1]


class _Parser(h11.Connection):
    """h11 limits only headers that are unfinished, and a single read can bring 60,000 lines."""

    refusal = HTTPStatus.BAD_REQUEST

    def next_event(self) -> Any:
        try:
            event = super().next_event()
            if isinstance(event, h11.Request) and _is_too_large(event):
                raise h11.RemoteProtocolError("headers too large", error_status_hint=431)
        except h11.RemoteProtocolError as error:
            self.refusal = HTTPStatus(error.error_status_hint)
            raise
        return event


def _is_too_large(request: h11.Request) -> bool:
    size = len(request.target) + sum(len(name) + len(value) for name, value in request.headers)
    return size > HEADER_BYTES or len(request.headers) > HEADER_LINES


class Protocol(H11Protocol):
    """uvicorn's HTTP with h11, since its other parsers take headers of any size."""

    conn: _Parser

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.conn = _Parser(h11.SERVER, max_incomplete_event_size=HEADER_BYTES)
        super().connection_made(transport)

    def send_400_response(self, msg: str) -> None:
        """uvicorn's own names no cause. After an answer it fails, and logs the bytes it got."""
        status, detail = self.conn.refusal, "The request is not well-formed HTTP/1.1."
        if status == HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE:
            detail = (
                f"A request's address and headers may have {HEADER_BYTES:,} bytes, in "
                f"{HEADER_LINES} lines. Send texts in the body."
            )
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            body = json.dumps({"detail": detail})
            self.transport.write(
                f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n"
                f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()
            )
        self.transport.close()
