"""Downloads, from a server on loopback."""

import gzip
import hashlib
import io
import ipaddress
import json
import ssl
import sys
import threading
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from runs import SITES, write_conll

from secfedner import Plan
from secfedner.data.corpora import CORPORA, PinnedFile, PublicCorpus
from secfedner.datasets import get_data
from secfedner.vocab import load_vectors, named_vectors


def archive(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        for size, text in members.items():
            file.writestr(zipfile.ZipInfo(f"glove.6B.{size[1:]}.txt"), text)
    return content.getvalue()


GLOVE = archive(_50d="the 1 2\n", _300d="the 1 2 3\npatient 3 2 1\n")
# Each path has a status, headers and a body.
ANSWERS = {
    "/glove": (200, {"Content-Length": len(GLOVE)}, GLOVE),
    "/no-length": (200, {}, GLOVE),
    "/moved": (301, {"Location": "/glove"}, b""),
    "/absent": (404, {}, b""),
    "/short": (200, {"Content-Length": len(GLOVE)}, GLOVE[:50]),
    "/portal": (200, {}, b"<html>Sign in</html>"),
    "/other": (200, {}, archive(_50d="the 1 2\n")),
    "/flipped": (200, {}, GLOVE.replace(b"patient 3", b"patient 4")),
    "/corpus/train.tsv": (200, {}, b"Ada\tB-PER\n"),
    "/altered/train.tsv": (200, {}, b"Ada\tO\n"),
    "/es.vec.gz": (200, {}, gzip.compress("2 2\nel 1 2\nniño 2 1\n".encode())),
    "/bomb": (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(20_000))),
    "/loop": (302, {"Location": "/loop"}, b""),
    "/huge": (200, {}, bytes(20_000)),
}


@contextmanager
def serving(tls=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            status, headers, body = ANSWERS[self.path.partition("?")[0]]
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        if tls:
            served.socket = tls.wrap_socket(served.socket, server_side=True)
        served.asked = []
        served.url = f"{'https' if tls else 'http'}://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield served
        finally:
            served.shutdown()


@pytest.fixture
def server(monkeypatch, tmp_path, toy_demo):
    with serving() as served:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SECFEDNER_CACHE", str(tmp_path / "cache"))
        pinned = {"url": f"{served.url}/glove", "sha256": hashlib.sha256(GLOVE).hexdigest()}
        monkeypatch.setattr(named_vectors, "_GLOVE", named_vectors._GLOVE._replace(**pinned))
        monkeypatch.setattr(named_vectors, "_MOST_BYTES", 10_000)
        yield served


@pytest.fixture
def tls_server(tmp_path):
    """Its certificate, which it signed itself, is in own.pem."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=mirror")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day, pem = timedelta(days=1), serialization.Encoding.PEM
    request = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = request.add_extension(address, critical=False).sign(key, hashes.SHA256())
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "own.pem").write_bytes(certificate.public_bytes(pem) + secret)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "own.pem")
    with serving(tls) as served:
        yield served


def test_glove_is_downloaded_once_and_then_has_a_name(command, server, tmp_path):
    status, out, err = command("data", "get", "glove")
    assert status == 0 and "Pennington" in out and "--vectors glove" in out
    assert "Downloading" in err and hashlib.sha256(GLOVE).hexdigest() in err
    assert command("data", "get", "glove")[0] == 0 and server.asked == ["/glove"]
    flags = ["--vectors", "glove", "--rounds", 1, "--local-epochs", 0.01, "--workers", 1]
    assert command("run", *flags, "--out", "run")[0] == 0
    assert Plan.load(tmp_path / "run/plan.toml").vectors_dimension == 3
    assert command("tag", "run", "--vectors", "glove", stdin=b"Ada")[0] == 0


def test_cased_glove_fits_the_limit_and_may_have_spaces_in_a_word(command, monkeypatch, tmp_path):
    monkeypatch.setenv("SECFEDNER_CACHE", str(tmp_path))
    assert "data get glove-cased" in command("run", "--vectors", "glove-cased")[2]
    archive = named_vectors.named("glove-cased").archive
    archive.parent.mkdir()
    with zipfile.ZipFile(archive, "w") as packed:
        lines = "the 1 2\nThe 2 1\nto 1 1\n. . . 0 1\nat\xa0name@domain.com 1 0\n"
        packed.writestr("glove.840B.300d.txt", lines)
    status, out, _ = command("data", "get", "glove-cased")
    assert status == 0 and "--vectors glove-cased" in out
    assert load_vectors("glove-cased").rows(["the", "The", ". . ."]).tolist() == [0, 1, 3]
    assert named_vectors._MOST_BYTES > 2_176_768_927


def test_the_pin_binds_the_publishers_address_and_not_a_mirror(command, server, monkeypatch):
    monkeypatch.setattr(named_vectors, "_GLOVE", named_vectors._GLOVE._replace(sha256="0" * 64))
    status, _, err = command("data", "get", "glove")
    assert status == 1 and "pinned SHA-256" in err
    status, _, err = command("data", "get", "glove", "--url", f"{server.url}/no-length")
    assert status == 0 and "own file has another" in err


def test_fasttexts_vectors_are_named_by_their_language(command, server, tmp_path):
    flags = ["--vectors", "fasttext-es", "--rounds", 1, "--local-epochs", 0.01, "--workers", 1]
    assert "secfedner data get fasttext-es" in command("run", *flags)[2]
    status, out, _ = command("data", "get", "fasttext-es", "--url", f"{server.url}/es.vec.gz")
    assert status == 0 and "CC BY-SA" in out
    assert command("run", *flags, "--out", "run")[0] == 0
    assert Plan.load(tmp_path / "run/plan.toml").vectors_dimension == 2
    assert command("data", "get", "fasttext-../x")[0] == 2


@pytest.fixture
def compare(command, tmp_path):
    notes = write_conll(tmp_path / "notes", SITES[0])
    flags = "--train", notes, "--test", notes, "--clients", 1, "--rounds", 1, "--workers", 1
    flags += "--model", "bilstm"
    return partial(command, "compare", *flags, "--stand-ins", "on", "--epsilon", "none")


@pytest.fixture
def terminal(monkeypatch):
    """Both stdin and stderr say that they are one."""

    class Typed(io.TextIOWrapper):
        def isatty(self):
            return True

    def connect():
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        monkeypatch.setattr(io, "TextIOWrapper", Typed)

    return connect


@pytest.mark.parametrize("answer", [b"y\n", b"\n", b"no\n", b""])
def test_at_a_terminal_a_comparison_downloads_vectors_only_on_a_yes(
    compare, server, terminal, answer
):
    terminal()
    status, out, err = compare("--json", stdin=answer)
    names = [row["name"] for row in json.loads(out)["rows"]]
    assert status == 0 and err.count("Download them now?") == 1 and server.url in err
    if answer == b"y\n":
        assert server.asked == ["/glove"] and "vocab=public" in names and "Pennington" in err
    else:
        assert server.asked == [] and names == ["vocab=hashed"] and "data get glove" in err


def test_bad_input_gets_no_offer_and_a_failed_download_costs_no_other_run(
    compare, server, terminal, monkeypatch
):
    terminal()
    status, _, err = compare("--clients", "1,500", "--vocab", "public", stdin=b"y\n")
    assert status == 2 and "Download" not in err and server.asked == []
    absent = named_vectors._GLOVE._replace(url=f"{server.url}/absent")
    monkeypatch.setattr(named_vectors, "_GLOVE", absent)
    status, out, err = compare(stdin=b"y\n")
    assert status == 0 and server.asked == ["/absent"] and "glove was not downloaded" in err
    assert "data get glove" in out


def test_a_comparison_runs_what_it_can_and_the_rest_after_the_download(command, compare, server):
    status, out, _ = compare(stdin=b"y\n")
    assert status == 0 and "vocab=hashed  " in out and "vocab=public  " not in out
    assert "secfedner data get glove" in out and "secfedner compare --resume" in out
    assert server.asked == []
    command("data", "get", "glove")
    status, out, err = command("compare", "--resume", "--workers", 1)
    assert status == 0 and "vocab=public  " in out and "needs public vectors" not in out
    assert err.count("already finished") == 1


def test_a_file_that_is_called_glove_still_means_that_file(command, server, tmp_path):
    command("data", "get", "glove")
    (tmp_path / "glove").write_text("the 1 2 3 4\n")
    flags = ["--vectors", "glove", "--rounds", 1, "--local-epochs", 0.01, "--workers", 1]
    command("run", *flags, "--out", "run")
    assert Plan.load(tmp_path / "run/plan.toml").vectors_dimension == 4


@pytest.mark.parametrize("path", ["/moved", "/no-length"])
def test_a_mirror_may_redirect_or_give_no_length(command, server, path):
    assert command("data", "get", "glove", "--url", server.url + path)[0] == 0
    assert named_vectors.named("glove").is_downloaded and server.asked[0] == path


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/absent", "status 404"),
        ("/short", "failed: ChunkedEncodingError"),
        ("/portal", "not a zip archive"),
        ("/other", "not a zip archive with a whole"),
        ("/flipped", "not a zip archive with a whole"),
        ("/huge", "larger than"),
        ("/bomb", "larger than"),
        ("/loop", "TooManyRedirects"),
    ],
)
def test_a_bad_download_leaves_nothing_behind(command, server, tmp_path, path, message):
    status, out, err = command("data", "get", "glove", "--url", f"{server.url}{path}?t=secret")
    assert (status, out) == (1, "") and message in err and "--url" in err and "secret" not in err
    assert {path.suffix for path in (tmp_path / "cache/downloads").iterdir()} <= {".lock"}


@pytest.mark.parametrize("url", ["glove.zip", "file:///glove.zip", "http://a:secret@127.0.0.1/"])
def test_an_address_that_is_not_plain_http_is_refused(command, server, url):
    status, _, err = command("data", "get", "glove", "--url", url)
    assert status == 2 and "https://host/path" in err and "secret" not in err


def test_a_mirror_needs_an_authority_of_the_system_and_may_not_drop_tls(
    command, server, tls_server, monkeypatch, tmp_path
):
    get = "data", "get", "glove", "--url"
    assert "SSLError" in command(*get, f"{tls_server.url}/glove")[2]
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
    monkeypatch.setitem(ANSWERS, "/down", (302, {"Location": f"{server.url}/glove"}, b""))
    monkeypatch.setitem(ANSWERS, "/first", (302, {"Location": "/down"}, b""))
    status, _, err = command(*get, f"{tls_server.url}/first")
    assert status == 1 and "without TLS" in err and server.asked == []
    assert command(*get, f"{tls_server.url}/moved")[0] == 0


def test_from_python_nothing_is_printed_and_a_damaged_archive_is_fetched_again(server, capfd):
    mirror = f"{server.url}/glove?t=secret"
    get_data("glove", url=mirror).path.write_bytes(b"damaged")
    assert get_data("glove", url=mirror).path.read_bytes() == GLOVE
    assert capfd.readouterr() == ("", "") and load_vectors("glove").dimension == 3
    with pytest.raises(TypeError, match="`url` must be a string"):
        get_data("glove", url=1)


def test_a_corpus_is_kept_only_with_its_pinned_digest(command, server, monkeypatch, tmp_path):
    content, target = ANSWERS["/corpus/train.tsv"][2], tmp_path / "data/btc/train.tsv"
    files = [PinnedFile(hashlib.sha256(content).hexdigest(), "--train", "train.tsv")]
    monkeypatch.setitem(CORPORA, "btc", PublicCorpus("Credit.", f"{server.url}/corpus", files))
    status, _, err = command("data", "get", "btc", "--url", f"{server.url}/altered/")
    assert status == 1 and "pinned SHA-256" in err and not list(target.parent.iterdir())
    status, out, _ = command("data", "get", "btc")
    assert status == 0 and target.read_bytes() == content
    assert "Credit." in out and "secfedner run --train data/btc/train.tsv" in out
    assert command("data", "get", "btc")[0] == 0 and len(server.asked) == 2
    target.write_text("mine")
    assert command("data", "get", "btc")[0] == 2 and target.read_text() == "mine"


@pytest.mark.parametrize("name", CORPORA)
def test_the_real_files_have_the_pinned_digests(command, server, corpora, monkeypatch, name):
    for file in CORPORA[name].files:
        content = (corpora / name / file.name).read_bytes()
        monkeypatch.setitem(ANSWERS, f"/{file.name}", (200, {}, content))
    status, out, _ = command("data", "get", name, "--url", server.url, "--out", "here")
    assert status == 0 and "CC BY 4.0" in out and len(server.asked) == len(CORPORA[name].files)
