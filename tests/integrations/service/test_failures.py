"""What the real command cannot be made to do at will: meet a bug, or wait out a slow client."""

import asyncio
import json
import socket

from secfedner.integrations.service import guard
from secfedner.integrations.service.app import build_app
from secfedner.integrations.service.batching import Batcher
from secfedner.integrations.service.connections import Listener
from secfedner.redact.key import Key
from secfedner.redact.profile import Profile


def post(spread, messages):
    app = build_app(Batcher(spread, 1, list), Profile(), Key(), False)
    headers = [(b"host", b"localhost"), (b"content-type", b"application/json")]
    scope = {"type": "http", "method": "POST", "path": "/tag", "query_string": b""}
    sent = []

    async def receive():
        return messages.pop(0) if messages else await asyncio.Future()

    async def send(message):
        sent.append(message)

    with Listener(socket.AF_INET) as listener:
        guarded = guard.Guard(app, None, {"localhost"}, listener)
        asyncio.run(guarded(scope | {"headers": headers}, receive, send))
    return app, sent[0]["status"], json.loads(sent[1]["body"])["detail"]


def test_a_bug_is_logged_by_its_place_and_not_by_its_message(capsys):
    def spread(_, batches):
        raise KeyError(batches[0][0][0])

    body = json.dumps({"texts": ["Zyxwvut"]}).encode()
    app, status, detail = post(spread, [{"type": "http.request", "body": body}])
    logged = capsys.readouterr().err
    assert status == 500 and "KeyError" in logged and "Zyxwvut" not in logged + detail
    assert not app._native_telemetry.enabled()


def test_a_body_that_stalls_is_refused(monkeypatch):
    monkeypatch.setattr(guard, "BODY_SECONDS", 0.01)
    assert post(None, [{"type": "http.request", "body": b"{", "more_body": True}])[1] == 408
