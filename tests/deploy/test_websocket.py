"""A real nats-server's WebSocket: whom it admits, the way to it, and `site check`."""

import asyncio
import json
import ssl
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from unittest import mock

import firewall
import nats as nats_py
import nkeys
import pytest
from aiohttp import web
from ports import free_port
from proxy import WebProxy

from secfedner import InputError, RunError
from secfedner._progress import Progress
from secfedner.deploy import coordinator, site, way_out
from secfedner.deploy.enrolment.certificates import nkeys_of
from secfedner.deploy.nats import streams
from secfedner.deploy.nats.configuration import (
    ACCESS,
    COORDINATOR,
    Address,
    Subjects,
    addresses,
    user_of,
)
from secfedner.deploy.nats.connection import NatsConnection, NotAdmitted
from secfedner.deploy.nats.credentials import Credentials
from secfedner.deploy.nats.proxies import Proxy, proxies_for
from secfedner.deploy.nats.server import Server, reload_server
from secfedner.privacy.ledger import Ledgers, Limit, folder_for

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SITE, PASSWORD = "ward-00", "p#s/s:w@rd"


@pytest.fixture(autouse=True)
def no_proxy_of_the_machines(monkeypatch):
    for name in ("https_proxy", "all_proxy", "no_proxy", "ssl_cert_file"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def served(found):
    federation = found(advertise=f"wss://127.0.0.1:{free_port()}/Ner")
    with serving(federation):
        yield federation


@contextmanager
def serving(federation):
    with Server(federation.hub.configuration_path, Progress()):
        with link_as(federation, COORDINATOR) as link:
            for stream in (Subjects(federation.plan).log, Subjects(federation.plan).mail):
                streams.open_stream(link, stream, 1)
        yield


def credentials_of(federation, name):
    hub, invitation = federation.hub, federation.hub.invitation()
    key = hub.key_path if name == COORDINATOR else federation.folder / name / "tls.key"
    return Credentials(invitation.authority, hub.certificate_path, key)


@contextmanager
def link_as(federation, name, credentials=None, seconds=30):
    servers = federation.hub.invitation().servers
    inbox = Subjects(federation.plan).inbox_of(name if name == COORDINATOR else user_of(name))
    proxies = {} if name == COORDINATOR else proxies_for(servers)
    credentials = credentials or credentials_of(federation, name)
    with NatsConnection(servers, credentials, inbox, 20, Progress(), proxies) as link:
        link.connect(seconds)
        yield link


@contextmanager
def proxied(federation, monkeypatch, **habits):
    with WebProxy(federation.hub.invitation().servers[0].port, **habits) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://ward:{PASSWORD}@127.0.0.1:{proxy.port}")
        yield proxy


def check(federation, **arguments):
    found = site.check(federation.hub.invitation_path, dir=federation.folder / SITE, **arguments)
    return {each.name: each for each in found.results}


def failures(results):
    return {name: each.detail for name, each in results.items() if each.outcome == "failed"}


def test_a_websockets_address_has_port_443_and_keeps_its_path():
    (server,), listen = addresses(["WSS://Hub.example.org/Ner"], "127.0.0.1:8443")
    assert (str(server), str(listen)) == (
        "wss://hub.example.org:443/Ner",
        "wss://127.0.0.1:8443/Ner",
    )
    assert str(addresses(["wss://[2001:db8::7]"], None)[1]) == "wss://[::]:443/"
    for bad in ("ws://hub", "https://hub", "wss://a:b@hub", 'wss://hub/"', "wss://hub/mqtt"):
        with pytest.raises(InputError, match="advertise"):
            addresses([bad], None)
    with pytest.raises(InputError, match="every server, or for none"):
        addresses(["wss://hub", "hub"], None)


@pytest.mark.parametrize(
    ("url", "login"),
    [
        ("proxy:3128", None),
        (f"http://CORP\\ward:{PASSWORD}@proxy:3128/", f"CORP\\ward:{PASSWORD}"),
        ("HTTP://ward:100%25%40@Proxy:3128 ", "ward:100%@"),
    ],
)
def test_a_proxy_is_read_as_people_write_it(url, login):
    proxy = Proxy.parse(url)
    assert str(proxy) == "http://proxy:3128" and "Basic" not in repr(proxy)
    expected = login and f"Basic {b64encode(login.encode()).decode()}"
    assert proxy.headers.get("Proxy-Authorization") == expected


@pytest.mark.parametrize("url", ["socks5://ward:secret@proxy", "http://ward:secret", "secret@"])
def test_a_proxy_that_cannot_be_used_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="HTTPS_PROXY must") as refused:
        Proxy.parse(url)
    assert "secret" not in str(refused.value)


def test_no_proxy_takes_names_and_networks_and_plain_nats_takes_no_proxy(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy:3128")
    monkeypatch.setenv("NO_PROXY", ".example.org, 192.0.2.0/24")
    texts = "wss://hub.example.net", "wss://hub.example.org", "wss://192.0.2.7", "hub.example.net"
    servers = [Address.of_server(text, "") for text in texts]
    assert list(proxies_for(servers)) == servers[:1]


def test_the_nkey_in_a_certificate_is_the_one_that_the_library_derives(found):
    federation = found()
    pair = nkeys.from_seed(credentials_of(federation, SITE).nkey_seed().encode())
    (nkey,) = nkeys_of([federation.hub.invitation().certificates[SITE]]).values()
    assert nkey == pair.public_key.decode()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_key_has_only_its_sites_rights_and_a_certificates_name_has_none(served):
    subjects, other = Subjects(served.plan), served.names[1]
    for subject in (subjects.mail_from(other), subjects.log.subjects, subjects.mail.reading):
        with link_as(served, SITE) as link, pytest.raises(NotAdmitted, match="its own site"):
            streams.send(link, subject, b"anything", 30)

    async def log_in_by_name():
        url, tls = (
            str(served.hub.invitation().servers[0]),
            credentials_of(served, SITE).web_context(),
        )
        client = nats_py.NATS()
        try:
            await client.connect(
                url, tls=tls, user="CN=coordinator", password="", allow_reconnect=False
            )
        finally:
            await client.close()

    with pytest.raises(nats_py.errors.Error, match="Authorization Violation"):
        asyncio.run(log_in_by_name())
    # Only this rule stands in the way.
    rules = served.hub.path / ACCESS
    rules.write_text(rules.read_text().replace(', "allowed_connection_types": ["STANDARD"]', ""))
    assert reload_server(served.hub.path)
    asyncio.run(log_in_by_name())


def test_revoking_drops_a_live_site_and_renewing_admits_only_its_new_key(served):
    subjects, other, home = Subjects(served.plan), served.names[1], served.folder / SITE
    with link_as(served, SITE) as revoked, link_as(served, other) as kept:
        since = kept.connected_since
        assert coordinator.revoke(SITE, dir=served.hub.path).is_live
        with pytest.raises(NotAdmitted, match="If it was revoked"):
            streams.send(revoked, subjects.mail_from(SITE), b"anything", 30)
        assert "If it was revoked" in failures(check(served))["access"]
        site.renew(dir=home)
        assert coordinator.renew([home / "card.json"], dir=served.hub.path).is_live
        assert failures(check(served)) == {}
        with pytest.raises(NotAdmitted):
            link_as(served, SITE).__enter__()
        streams.send(kept, subjects.mail_from(other), b"anything", 30)
        assert kept.connected_since == since


def test_a_wrong_server_or_one_that_lets_anyone_in_is_refused(found):
    address = f"wss://127.0.0.1:{free_port()}"
    federation, stranger = found(advertise=address), found("stranger", advertise=address)
    path = federation.hub.configuration_path
    path.write_text(path.read_text().replace("include", "#"))
    with Server(path, Progress()):
        with pytest.raises(InputError, match="without a certificate or a key"):
            link_as(federation, SITE).__enter__()
        with pytest.raises(InputError, match=r"not trusted.*SSL_CERT_FILE"):
            link_as(stranger, SITE).__enter__()


@contextmanager
def web_server(federation, handler, certificate=None):
    """In the place of nats-server."""
    tls, hub = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), federation.hub
    certificate = certificate or hub.path / "server.crt"
    tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
    loop = asyncio.new_event_loop()
    runner = web.ServerRunner(web.Server(handler, loop=loop), shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    port = hub.invitation().servers[0].port
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def test_a_site_signs_no_challenge_that_could_be_a_tls_handshake(found):
    federation, heard = found(advertise=f"wss://127.0.0.1:{free_port()}"), []
    nonce = " " * 64 + "TLS 1.3, client CertificateVerify\0" + "a" * 32

    async def greet(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        info = json.dumps({"auth_required": True, "nonce": nonce})
        await socket.send_bytes(f"INFO {info}\r\n".encode())
        heard.extend([message async for message in socket])
        return socket

    with web_server(federation, greet), pytest.raises(InputError, match="no NATS challenge"):
        link_as(federation, SITE).__enter__()
    assert heard == []


@pytest.mark.skipif(not firewall.program("openssl"), reason="needs openssl")
@pytest.mark.parametrize("saving", ["PEM", "DER", "PEM with a BOM and CRLF"])
def test_a_hospitals_authority_is_trusted_and_a_redirect_is_not_followed(
    found, tmp_path, monkeypatch, saving
):
    federation, paths = found("federation", advertise=f"wss://localhost:{free_port()}"), []
    authority = firewall.certify(tmp_path, "hospital")
    certificate = firewall.certify(tmp_path, "proxy", "localhost", "hospital")
    text = authority.read_text()
    if saving == "DER":
        authority.write_bytes(ssl.PEM_cert_to_DER_cert(text))
    elif saving != "PEM":
        authority.write_text(text, "utf-8-sig", newline="\r\n")

    async def redirect(request):
        paths.append(request.path)
        return web.Response(status=302, headers={"Location": "/login"})

    with web_server(federation, redirect, certificate):
        assert list(failures(check(federation))) == ["TLS"]
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        assert "a web page (HTTP 302)" in failures(check(federation))["WebSocket"]
    assert paths == ["/"]
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(InputError, match="no readable certificate"):
        check(federation)


def test_a_proxy_that_fails_for_a_while_and_cuts_long_connections_loses_nothing(
    served, monkeypatch
):
    subjects, sent = Subjects(served.plan), []
    with proxied(served, monkeypatch, refusals=[502, 503, 403], seconds=1) as proxy:
        with link_as(served, SITE) as link:
            while len(proxy.requests) < 7:
                sent.append(bytes([len(sent) % 256]) * 1_200_000)
                streams.send(link, subjects.mail_from(SITE), sent[-1], 60)
                time.sleep(0.2)
        assert b64encode(f"ward:{PASSWORD}".encode()).decode() in proxy.requests[-1]
    with link_as(served, COORDINATOR) as link:
        reader = streams.Reader(link, subjects.mail, 0)
        assert [item.content for item in iter(reader.next, None)] == sent


def test_a_refused_password_is_tried_once_and_a_failing_proxy_is_no_refusal(served, monkeypatch):
    with proxied(served, monkeypatch, refusals=[407] * 9) as proxy:
        with pytest.raises(InputError, match="refuses this user or password") as refused:
            link_as(served, SITE).__enter__()
        assert len(proxy.requests) == 1 and "w@rd" not in str(refused.value)
    with pytest.raises(RunError, match="takes no connection"):
        link_as(served, SITE, seconds=2).__enter__()


def test_a_check_says_what_to_ask_of_the_network_team(found, monkeypatch):
    federation = found(advertise=f"wss://127.0.0.1:{free_port()}", table_rows=300_000)
    assert "set HTTPS_PROXY" in failures(check(federation))["connection"]
    with serving(federation):
        with proxied(federation, monkeypatch, refusals=[403, 503, 407]) as proxy:
            assert "allow CONNECT to 127.0.0.1" in failures(check(federation))["proxy"]
            assert "resolve and reach" in failures(check(federation))["connection"]
            assert "Basic authentication" in failures(check(federation))["proxy"]
            assert len(proxy.requests) == 3
            results = check(federation)
            assert failures(results) == {} and "2.4 MB of random bytes" in results["upload"].detail
            assert "w@rd" not in str(results)
            with mock.patch.object(way_out, "datetime") as clock:
                clock.now.return_value = datetime.now(UTC) + timedelta(minutes=10)
                assert list(failures(check(federation))) == ["clock"]
        with proxied(federation, monkeypatch, most_bytes=2_000_000):
            assert "broke or stalled after 1.0 MB" in failures(check(federation))["upload"]


def test_a_check_reads_the_data_and_the_ledger_and_stores_nothing(found, monkeypatch, tmp_path):
    federation = found(epsilon=3.0, dp_units=200)
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    notes, home = federation.folder / f"{SITE}.conll", federation.folder / SITE
    Ledgers(folder_for("capped")).set_limit(Limit(1.0, 1e-3), [SITE], federation.plan.dp_unit)

    def stored():
        paths = *home.rglob("*"), *(tmp_path / "ledgers").rglob("*")
        return {path: path.is_file() and path.read_bytes() for path in paths}

    before = stored()
    with serving(federation):
        results = check(federation, train=notes)
        assert failures(results) == {} and results["data"].outcome == "ok"
        assert "WebSocket" not in results and results["upload"].outcome == "ok"
        assert (
            "pass its limit" in failures(check(federation, train=notes, dataset="capped"))["policy"]
        )
        assert list(failures(check(federation, train=home / "card.json"))) == ["data"]
    assert stored() == before
    (home / "policy.toml").write_text("max_epsilon = 1.0\n")
    assert "max_epsilon is 1.0" in failures(check(federation, train=notes))["policy"]
