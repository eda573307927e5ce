"""What every request passes before the framework sees it: the token, and the limits."""

import asyncio
import hmac
import json
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from secfedner._progress import describe_bug
from secfedner.integrations.service.connections import Listener

BODY_BYTES = 8_000_000
BODY_SECONDS = 30
REQUESTS_AT_ONCE = 64
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    # A note may be pasted into the OpenAPI page, so the page may reach this server alone.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'",
}


def answer(
    content: Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """As ASCII, since half of a surrogate pair may come in, and has no UTF-8."""
    return Response(json.dumps(content), status, headers, "application/json")


def refusal(error: HTTPException) -> Response:
    return answer({"detail": error.detail}, error.status_code, error.headers)


class Guard:
    """Only POST carries text or does work, so the health check and the OpenAPI page are open."""

    def __init__(
        self, app: ASGIApp, token: bytes | None, own_names: Collection[str], listener: Listener
    ) -> None:
        self._app, self._token, self._own_names = app, token, own_names
        self._listener, self._busy = listener, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                self._listener.answering(scope)
            await send(message)

        try:
            if scope["method"] == "POST":
                await self._admit(scope, receive, send_with_headers)
            else:
                await self._app(scope, receive, send_with_headers)
        except HTTPException as error:
            await refusal(error)(scope, receive, send_with_headers)
        except Exception as error:
            # The server would log the error's own message, which may quote the text.
            print(f"Error: {describe_bug(error)}", file=sys.stderr, flush=True)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        self._check_sender(headers)
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
        _check_size(int(headers.get("content-length", 0)))
        if self._busy >= REQUESTS_AT_ONCE:
            detail = f"The service is at its limit of {REQUESTS_AT_ONCE} requests. Try again."
            raise HTTPException(503, detail, {"Retry-After": "1"})
        self._busy += 1
        try:
            with self._listener.working(scope):
                await self._answer_unless_gone(scope, await _body(receive), receive, send)
        finally:
            self._busy -= 1

    async def _answer_unless_gone(
        self, scope: Scope, body: bytes, receive: Receive, send: Send
    ) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        work = asyncio.ensure_future(self._app(scope, replay, send))
        # After the body, the only message left is that the client has gone.
        gone = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()
        finally:
            work.cancel()
            gone.cancel()

    def _check_sender(self, headers: Headers) -> None:
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode("latin-1"), self._token)
            if scheme.lower() != "bearer" or not is_right:
                detail = "Send the token in the header Authorization: Bearer TOKEN."
                raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
            return
        # A web page can point its own name at loopback, and a proxy can lead the network there.
        with suppress(ValueError):
            if urlsplit(f"//{headers.get('host', '')}").hostname in self._own_names:
                return
        raise HTTPException(
            403, "Without --token-file, the service answers only to its own address and localhost."
        )


async def _body(receive: Receive) -> bytes:
    body = bytearray()
    with suppress(TimeoutError):
        async with asyncio.timeout(BODY_SECONDS):
            while (message := await receive())["type"] == "http.request":
                body += message["body"]
                _check_size(len(body))
                if not message.get("more_body"):
                    return bytes(body)
    detail = f"The request did not arrive within {BODY_SECONDS} seconds."
    raise HTTPException(408, detail, {"Connection": "close"})


def _check_size(size: int) -> None:
    if size > BODY_BYTES:
        raise HTTPException(413, f"A request may have {BODY_BYTES:,} bytes. Send fewer texts.")
