"""The real command, on a real port of loopback."""

import datetime
import http.client
import json
import re
import signal
import socket
import ssl
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from runs import DEMO

from secfedner import Document, Redactor, Tagger
from secfedner.integrations.service import app, guard

NOTES = [document.text for document in DEMO.test[:32]]
SECRET = "Zyxwvut Qponmlk"
PROFILE = 'locale = "en_GB"\n[operators]\nPER = "surrogate:name"\nDATE = "shift"\n'
JSON = {"Content-Type": "application/json"}


class Service:
    def __init__(self, process, log):
        self.process, self.log, self.context = process, log, None
        while not (found := re.search(r"Serving at \S+:(\d+)\.", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        self.port = int(found[1])
        token = log.with_name("token")
        self.token = token.read_text().strip() if token.exists() else None

    def connection(self):
        if self.context:
            return http.client.HTTPSConnection("localhost", self.port, context=self.context)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def ask(self, path, body=None, headers=JSON):
        if self.token:
            headers = {"Authorization": f"Bearer {self.token}"} | headers
        connection = self.connection()
        content = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, content, headers)
        with connection.getresponse() as response:
            content = response.read()
        connection.close()
        is_json = response.headers["Content-Type"] == "application/json"
        return response.status, json.loads(content) if is_json else content.decode()

    def begin(self, length):
        """A request whose body does not come."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}"
        head += f"\r\nAuthorization: Bearer {self.token}"
        connection.sendall(f"POST /tag HTTP/1.1\r\n{head}\r\n\r\n".encode())
        return connection


@contextmanager
def serving(model, folder, *flags):
    words = [sys.executable, "-m", "secfedner", "serve", model, "--listen", "127.0.0.1:0", *flags]
    # Under nohup, the service would ignore SIGHUP as the tests do.
    hear = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(words, stdout=log, stderr=log, cwd=folder, preexec_fn=hear)
    try:
        yield Service(process, folder / "log")
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(60)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("service")).joinpath("profile.toml").write_text(PROFILE)
    return folder


@pytest.fixture(scope="module")
def service(model, folder):
    flags = "--workers=1", "--profile=profile.toml", "--new-key=key", "--token-file=token"
    with serving(model, folder, *flags) as service:
        yield service
    assert service.process.returncode == 130
    assert "Zyxwvut" not in service.log.read_text() and "Traceback" not in service.log.read_text()


@pytest.fixture
def redactor(model, folder, service):
    return Redactor(Tagger.load(model), folder / "profile.toml", folder / "key")


def test_clients_at_once_each_get_what_the_library_gives(service, redactor, model):
    tagger = Tagger.load(model)

    def both(number):
        # Some requests fail, in the same batches as the others.
        bad = service.ask("/redact", {"texts": [SECRET + "x" * 100_001]}) if number < 3 else None
        body = {"texts": [NOTES[number], "", NOTES[-number]]}
        return body["texts"], service.ask("/tag", body), service.ask("/redact", body), bad

    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(both, range(32)))
    for texts, (status, tagged), redacted, bad in answers:
        assert status == 200 and list(tagged) == ["entities"] and tagged["entities"][0]
        spans = [[tuple(e.values())[:4] for e in own] for own in tagged["entities"]]
        expected = [[(e.start, e.end, e.label, e.text) for e in tagger.tag(t)] for t in texts]
        assert spans == expected
        assert redacted[0] == 200 and redacted[1]["texts"] == list(redactor.pipe(texts))
        assert not bad or (bad[0] == 422 and "text 1: a word has over" in bad[1]["detail"])


def test_a_subjects_names_reach_its_texts_in_one_request_and_no_other_request(service, redactor):
    # The model leaves this word alone, so only the record can have it removed.
    texts = ["No fever today."] * 3
    known = [[], [{"value": "Zyxwvut Fever", "label": "NAME"}], []]
    body = {"texts": texts, "subjects": [7, " 7.0", 8], "known": known, "spans": True}
    _, answer = service.ask("/redact", body)
    assert answer["texts"] == ["No [NAME] today.", "No [NAME] today.", texts[2]]
    assert answer["spans"][1:] == [[{"start": 3, "end": 8, "label": "NAME", "source": "known"}], []]
    assert service.ask("/redact", {"texts": texts[:1], "subjects": [7]}) == (
        200,
        {"texts": texts[:1]},
    )
    _, answer = service.ask("/redact", {"texts": NOTES[:2], "subjects": ["a", "a"]})
    assert answer["texts"] == list(redactor.pipe(Document(text=t, subject="a") for t in NOTES[:2]))


def test_a_surrogate_avoids_the_names_in_its_own_request_and_in_no_other(service):
    known = [{"value": "Zyxwvut", "label": "PER"}]
    alone = {"texts": ["Zyxwvut"], "subjects": [7], "known": [known]}
    (first,) = service.ask("/redact", alone)[1]["texts"]
    later = [{"value": first, "label": "PER"}]
    both = {"texts": ["Zyxwvut", first], "subjects": [7, 7], "known": [known, later]}
    assert len({first, *service.ask("/redact", both)[1]["texts"]}) == 3
    assert service.ask("/redact", alone)[1]["texts"] == [first]


def test_a_warning_goes_to_the_request_that_caused_it(service):
    known = [[{"value": "today", "label": "DATE"}]]
    _, answer = service.ask("/redact", {"texts": ["No fever today."], "known": known})
    assert answer["texts"] == ["No fever [DATE]."] and "could not read" in answer["warnings"][0]
    assert "warnings" not in service.ask("/redact", {"texts": ["No fever today."]})[1]


def test_offsets_count_code_points_and_half_a_pair_comes_back(service):
    text = f"\U0001f600 \ud83d {NOTES[0]}"
    (entities,) = service.ask("/tag", {"texts": [text]})[1]["entities"]
    assert entities and all(text[e["start"] : e["end"]] == e["text"] for e in entities)
    assert service.ask("/redact", {"texts": [text]})[0] == 200


def test_a_bad_request_gets_its_cause_and_never_its_text(service):
    many = [[{"value": SECRET, "label": "PER"}] * (app.KNOWN_VALUES + 1)]
    for body, status, cause in [
        (f'{{"texts": ["{SECRET}"', 422, "JSON object"),
        ([SECRET], 422, "JSON object"),
        ("", 422, "JSON object"),
        (b'{"texts": ["Zyxwvut \xff"]}', 400, "UTF-8"),
        ("[" * 100_000, 400, "at most 4 levels"),
        ('{"texts":' * 100_000 + "1" + "}" * 100_000, 400, "at most 4 levels"),
        ({"text": SECRET}, 422, "`texts`: Field required"),
        ({"texts": SECRET}, 422, "`texts`: Input should be a valid list"),
        ({"texts": ["a", {SECRET: 1}]}, 422, "`texts[1]`: Input should be a valid string"),
        ({"texts": ["a"], SECRET: "PER"}, 422, "does not belong"),
        ({"texts": ["a"], "known": [{SECRET: "PER"}]}, 422, "`known[0]`"),
        ({"texts": ["a"], "known": [[{"value": "PER", "label": SECRET}]]}, 422, "one word"),
        ({"texts": ["a", "b"], "subjects": [SECRET]}, 422, "one item for each"),
        ({"texts": ["a"], "subjects": []}, 422, "one item for each"),
        ({"texts": [SECRET] * (app.TEXTS + 1)}, 413, "1,000 texts"),
        ({"texts": [SECRET, " " * app.CHARACTERS]}, 413, "1,000,000 characters"),
        ({"texts": ["a"], "known": many}, 413, "10,000 known values"),
        (iter([SECRET.encode(), b" " * guard.BODY_BYTES]), 413, "8,000,000 bytes"),
    ]:
        got, answer = service.ask("/redact?Zyxwvut", body)
        assert got == status and cause in answer["detail"] and "Zyxwvut" not in str(answer), cause
    assert service.ask("/tag", {"texts": []}, {})[0] == 415
    assert service.ask("/Zyxwvut") == (404, {"detail": "Not Found"})
    assert service.ask("/tag", {"texts": []}) == (200, {"entities": []})


def test_a_request_past_a_limit_is_refused_before_its_body_comes(service):
    with service.begin(guard.BODY_BYTES + 1) as large:
        assert large.recv(12) == b"HTTP/1.1 413"
    with ExitStack() as stack:
        for _ in range(guard.REQUESTS_AT_ONCE):
            stack.enter_context(service.begin(10))
        assert service.ask("/health") == (200, {"status": "ok"})
        assert stack.enter_context(service.begin(10)).recv(12) == b"HTTP/1.1 503"
    service.ask("/health")
    assert service.ask("/tag", {"texts": ["a"]})[0] == 200


def test_without_a_token_another_name_for_the_host_is_refused(model, tmp_path):
    with serving(model, tmp_path, "--workers=1") as service:
        assert service.ask("/tag", {"texts": []}, JSON | {"Host": "rebound.example"})[0] == 403
        assert service.ask("/tag", {"texts": []}, JSON | {"Host": "LOCALHOST:1"})[0] == 200
        service.process.send_signal(signal.SIGHUP)
        assert service.process.wait(60) == 130


def test_the_openapi_page_describes_the_service_and_needs_no_other_host(service):
    description = service.ask("/openapi.json")[1]
    assert set(description["paths"]) == {"/health", "/tag", "/redact"}
    with closing(service.connection()) as connection:
        connection.request("GET", "/")
        assert connection.getresponse().headers["Location"] == "docs"
    # No address begins with a slash or a host, so a proxy's prefix stays.
    page = service.ask("/docs")[1]
    files = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert files and all(file.startswith("static") for file in files)
    assert "url: 'openapi.json'" in page and description["servers"] == [{"url": "."}]
    assert all(service.ask(f"/{file}")[0] == 200 for file in files if not file.endswith(".png"))


def write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "tls.crt").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    form = serialization.PrivateFormat.PKCS8
    (folder / "tls.key").write_bytes(key.private_bytes(pem, form, plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(folder / "tls.crt")
    return context


def test_a_token_over_tls_and_workers_whose_death_stops_the_service(model, tmp_path):
    context = write_certificate(tmp_path)
    flags = "--token-file=token", "--tls-certificate=tls.crt", "--tls-key=tls.key", "--workers=2"
    with serving(model, tmp_path, *flags) as service:
        service.context, token = context, (tmp_path / "token").read_text().strip()
        assert stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600
        for wrong in ("", token, f"Bearer {token[:-1]}", f"Basic {token}", "Bearer é"):
            assert service.ask("/tag", {"texts": []}, JSON | {"Authorization": wrong})[0] == 401
        right, body = JSON | {"Authorization": f"bearer {token}"}, {"texts": NOTES}
        for _ in range(3):
            assert service.ask("/redact", {"texts": ["a" * 100_001]}, right)[0] == 422
        expected = list(Redactor(tagger := Tagger.load(model)).pipe(NOTES))
        assert service.ask("/redact", body, right) == (200, {"texts": expected})
        entities = service.ask("/tag", body, right)[1]["entities"]
        assert list(map(len, entities)) == [len(each.entities) for each in tagger.pipe(NOTES)]
        assert service.ask("/health")[0] == 200
        own = Path(f"/proc/{service.process.pid}/task/{service.process.pid}/children")
        subprocess.run(["kill", "-9", *own.read_text().split()], check=True)
        assert service.ask("/redact", body, right)[0] == 503
        assert service.process.wait(60) == 1
    assert "worker process died" in service.log.read_text() and token not in service.log.read_text()


def test_a_bad_start_is_refused_before_anything_listens(command, model, tmp_path):
    (tmp_path / "short").write_text("password\n")
    (tmp_path / "key").write_text("k" * 32)
    (tmp_path / "shift.toml").write_text(PROFILE)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, cause in [
            (["--listen", "0.0.0.0:8000"], "needs a token"),
            (["--listen", "[::]:8000"], "needs a token"),
            (["--key", "key"], "needs a token"),
            (["--new-key", "new"], "needs a token"),
            (["--profile", "shift.toml"], "needs a token"),
            (["--key", "kye", "--token-file", "token"], "--new-key"),
            (["--listen", "0.0.0.0:8000", "--token-file", "token"], "--no-tls"),
            (["--listen", "8000"], "such as 127.0.0.1:8000"),
            (["--listen", "127.0.0.1:99999"], "such as 127.0.0.1:8000"),
            (["--listen", f"127.0.0.1:{taken.getsockname()[1]}"], "Cannot listen"),
            (["--token-file", "short"], "16 to 1,000"),
            (["--token-file", "same", "--key", "same"], "cannot be the key"),
            (["--tls-key", "short"], "PEM"),
            (["--workers", "0"], "1 or more"),
        ]:
            status, _, error = command("serve", model, *flags)
            assert status == 2 and cause in error and "password\n" not in error, flags
