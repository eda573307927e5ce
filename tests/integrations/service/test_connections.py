"""Clients that are slow, many or gone, at a server on loopback with short limits and no model."""

import json
import socket
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import uvicorn

from secfedner import RunError, Tagger
from secfedner._abandoning import abandoned_when, stop_if_abandoned
from secfedner._processes import Host, worker_pool
from secfedner.integrations.service import connections, serving
from secfedner.integrations.service.app import build_app
from secfedner.integrations.service.batching import Batcher
from secfedner.integrations.service.guard import Guard
from secfedner.redact.key import Key
from secfedner.redact.profile import Profile

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"


def tag(text, more=""):
    body = json.dumps({"texts": [text]})
    head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST /tag HTTP/1.1\r\n{head}\r\n{more}\r\n{body}".encode()


def wait_until(is_so):
    deadline = time.monotonic() + 30
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def read_to_the_end(connection):
    content = b""
    with suppress(ConnectionError):
        while part := connection.recv(1 << 20):
            content += part
    return content


class Service:
    """Its work on the text "long" lasts until `may_end` is set, or until it is abandoned."""

    def __init__(self, stack):
        self.stack, self.begun, self.may_end = stack, [], threading.Event()
        self.listener = serving._bound(socket.AF_INET, ("127.0.0.1", 0), "")
        self.batcher = Batcher(self.spread, 1, list)
        app = build_app(self.batcher, Profile(), Key(), False)
        config = serving._config(Guard(app, None, {"localhost"}, self.listener), None, None)
        self.server = uvicorn.Server(config)

    def spread(self, _, batches):
        texts = [group[0] for group in batches[0]]
        self.begun += texts
        while "long" in texts and not self.may_end.wait(0.005):
            stop_if_abandoned()
        yield [[(["x" * 20_000_000] if text == "large" else [], False)] for text in texts]

    def send(self, content=b""):
        address = self.listener.getsockname()
        connection = self.stack.enter_context(socket.create_connection(address, timeout=8))
        with suppress(ConnectionError):
            connection.sendall(content)
        return connection


@pytest.fixture
def service():
    with ExitStack() as stack:
        service = Service(stack)
        thread = threading.Thread(target=service.server.run, args=([service.listener],))
        thread.start()
        wait_until(lambda: service.server.started)
        yield service
    service.may_end.set()
    service.server.should_exit = True
    thread.join()


def test_headers_past_a_limit_are_refused_whether_or_not_they_end(service):
    large = HEALTH + b"Cookie: " + b"x" * connections.HEADER_BYTES
    many = HEALTH + b"a:\r\n" * connections.HEADER_LINES + b"\r\n"
    for request in large, large + b"\r\n\r\n", many, b"GET /" + b"x" * 40_000:
        answer = read_to_the_end(service.send(request))
        assert answer.startswith(b"HTTP/1.1 431") and b"32,000 bytes, in 100 lines" in answer
    assert b"HTTP/1.1 431" in read_to_the_end(service.send(HEALTH + b"\r\n" + many))
    assert service.send(large[:-200] + b"\r\n\r\n").recv(12) == b"HTTP/1.1 200"


def test_a_broken_body_is_not_logged_even_after_its_refusal(service, caplog):
    assert read_to_the_end(service.send(b"Zyxwvut\r\n\r\n")).startswith(b"HTTP/1.1 400")
    refused = service.send(b"POST /tag HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n")
    assert refused.recv(12) == b"HTTP/1.1 403"
    refused.sendall(b"Zyxwvut\r\n")
    assert b"HTTP" not in read_to_the_end(refused) and "Zyxwvut" not in caplog.text


def test_a_client_that_keeps_the_service_waiting_is_dropped_and_one_that_waits_is_not(
    service, monkeypatch
):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 1)
    monkeypatch.setattr(connections, "ANSWER_SECONDS", 1)
    not_reading = service.send(tag("large"))
    assert not_reading.recv(12) == b"HTTP/1.1 200"
    # A proxy's header must not hide which connection is the request's.
    waiting = service.send(tag("long", "X-Forwarded-For: 192.0.2.1\r\n"))
    silent = service.send()
    refused = b"POST /tag HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n"
    trickling = [service.send(each) for each in (HEALTH, HEALTH + b"\r\n" + HEALTH, refused)]

    def is_dropped(connection):
        try:
            connection.send(b"x")
        except ConnectionError:
            return True
        return False

    wait_until(lambda: sum(map(is_dropped, trickling)) == len(trickling))
    assert silent.recv(1) == b"" and len(read_to_the_end(not_reading)) < 20_000_000
    service.may_end.set()
    assert waiting.recv(12) == b"HTTP/1.1 200"


def test_silent_connections_make_room_for_a_client(service, monkeypatch):
    monkeypatch.setattr(connections, "CONNECTIONS", 20)
    waiting = service.send(tag("long"))
    wait_until(lambda: service.begun)
    silent = [service.send() for _ in range(60)]
    assert service.send(HEALTH + b"\r\n").recv(12) == b"HTTP/1.1 200"
    assert [each.recv(1) for each in silent[:40]] == [b""] * 40
    service.may_end.set()
    assert waiting.recv(12) == b"HTTP/1.1 200"


def test_the_work_of_a_client_that_has_gone_is_stopped_or_never_begun(service, capsys):
    running = service.send(tag("long"))
    wait_until(lambda: service.begun)
    queued, staying = service.send(tag("queued")), service.send(tag("staying"))
    wait_until(lambda: len(service.batcher._waiting) == 2)
    queued.close()
    wait_until(lambda: len(service.batcher._waiting) == 1)
    running.close()
    assert staying.recv(12) == b"HTTP/1.1 200"
    assert service.begun == ["long", "staying"] and not capsys.readouterr().err


def test_the_model_stops_between_the_parts_of_a_long_text(monkeypatch):
    tagger = Tagger.load(Path(__file__).parents[2] / "fixtures/v2/fine-model")
    predictor, parts = tagger.loaded.pipeline._predictor, []
    prepare = predictor.prepare
    monkeypatch.setattr(predictor, "prepare", lambda text: parts.append(text) or prepare(text))
    monkeypatch.setattr("secfedner.models.tagging.CHUNK_WORDS", 100)
    with abandoned_when(lambda: bool(parts)), pytest.raises(RunError, match="nobody waits"):
        tagger.tag("No fever today.\n" * 500)
    assert len(parts) == 1


SLEEPER = """
import time
from secfedner._abandoning import stop_if_abandoned
from secfedner._processes import Host

class Sleeper(Host):
    def sleep(self, steps):
        for seconds in steps:
            stop_if_abandoned()
            time.sleep(seconds)
        return len(steps)
"""


def test_a_worker_stops_abandoned_work_and_does_the_next(tmp_path, monkeypatch):
    (tmp_path / "sleeper.py").write_text(SLEEPER)
    monkeypatch.syspath_prepend(tmp_path)
    with worker_pool(type("Sleeper", (Host,), {"__module__": "sleeper"}), 1) as pool:
        with abandoned_when(lambda: True):
            with pytest.raises(RunError, match="nobody waits"):
                next(pool.map("sleep", [[0.01] * 3000]))
            # Here the word comes after the last step began, and must not stop the next request.
            with suppress(RunError):
                next(pool.map("sleep", [[0.2]]))
        assert list(pool.map("sleep", [[0, 0]])) == [2]
