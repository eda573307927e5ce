"""One private federation whose sites have no way out but a proxy, restarted in mid-upload."""

import json
import re
import socket
import ssl
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import firewall
import numpy as np
import pytest
from consortium import Consortium
from firewall import HOST, PASSWORD, USER, gateway, within
from leak_search import Truth, View, leaks_in
from party_process import Fault
from proxy import Tap
from runs import SITES

from secfedner.deploy.nats.streams import Assembler
from secfedner.deploy.records import Answer, Entry
from secfedner.secagg import _messages as m
from secfedner.secagg._keys import GroupSecret
from secfedner.secagg._wire import decode

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SQUID, TINYPROXY, NGINX, ROUNDS = 3128, 8888, 4443, 3
# After Hello, Contribution, Confirmation and the first round's.
SECOND_UPLOAD = 4


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """site -> Squid, which re-signs TLS, or tinyproxy -> a tap -> nginx -> nats-server.

    Squid keeps no copy of what it decrypts, so the tap behind it decrypts the same bytes again.
    """
    if lacking := firewall.what_is_lacking():
        pytest.skip(lacking)
    if not firewall.program("nats-server"):
        pytest.skip("nats-server is not installed")
    with ExitStack() as stack:
        hub, wards = stack.enter_context(firewall.namespaces(3))
        etc = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        public, hospital = firewall.certify(etc, "public"), firewall.certify(etc, "hospital")
        firewall.certify(etc, "hub", HOST, "public")
        # Squid gives up root.
        for path in (etc, *etc.iterdir()):
            path.chmod(0o755)
        stack.enter_context(firewall.nginx(hub, etc, NGINX))
        tap = stack.push(within(hub, lambda: tap_before_nginx(etc).__enter__()))
        proxies = firewall.squid(hub, etc, SQUID), firewall.tinyproxy(hub, etc, TINYPROXY)

        federation = Consortium(
            tmp_path_factory.mktemp("firewall"),
            advertise=f"wss://{HOST}/secfedner",
            listen="127.0.0.1:8443",
            epsilon=3.0,
            dp_units=200,
            rounds=ROUNDS,
            silence_seconds=8,
            table_rows=4_000,
        )
        # So that an upload takes several NATS messages.
        path = federation.hub.configuration_path
        path.write_text(path.read_text().replace("max_payload: 2MB", "max_payload: 32KB"))
        folder, (first, second, third) = federation.folder, federation.names
        federation.namespaces = {"coordinator": hub} | dict(
            zip(federation.names, wards, strict=True)
        )
        federation.environments = {
            first: way_out(f"{gateway(0)}:{SQUID}", hospital),
            second: way_out(f"{gateway(1)}:{SQUID}", hospital),
            third: way_out(f"{USER}:{PASSWORD}@{gateway(2)}:{TINYPROXY}", public),
            # The coordinator dials its own server directly.
            "coordinator": way_out("127.0.0.1:1", public),
        }
        (folder / "keep-truth").touch()
        stack.enter_context(federation)

        with proxies[0], proxies[1]:
            pause = "touch halfway; while [ ! -e stopped ]; do sleep 0.1; done"
            federation.serve({first: Fault(SECOND_UPLOAD, "within", pause)})
            federation.wait_until((folder / "halfway").exists, 240)
            checks = {
                "trusting": check(federation, wards[1], federation.environments[second]),
                "untrusting": check(federation, wards[1], way_out(f"{gateway(1)}:{SQUID}", public)),
            }
            before = len(federation.log("coordinator"))
        (folder / "stopped").touch()
        federation.wait_until(lambda: "(0 of 3 here)" in federation.log("coordinator")[before:])
        with proxies[0], proxies[1]:
            with pytest.raises(OSError):
                within(wards[0], lambda: socket.create_connection((gateway(0), 443), 5))
            results = federation.run(seconds=240)
        yield SimpleNamespace(federation=federation, results=results, tap=tap, checks=checks)


def tap_before_nginx(etc):
    own = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own.load_cert_chain(etc / "hub.crt", etc / "hub.key")
    far = ssl.create_default_context(cafile=etc / "public.crt")
    far.check_hostname = False
    return Tap(NGINX, 443, own, far)


def way_out(proxy, authority):
    names = {"https_proxy": f"http://{proxy}", "no_proxy": "", "NO_PROXY": ""}
    return names | {"SSL_CERT_FILE": str(authority)}


def check(federation, namespace, environment):
    federation.namespaces["command"], federation.environments["command"] = namespace, environment
    words = "site", "check", "coordinator/invitation.json", "--dir", federation.names[1], "--json"
    status, out, _ = federation.command(*words)
    return status, {each["name"]: each for each in json.loads(out)["results"]}


def unframed(stream):
    """What a WebSocket carried, after its HTTP headers. A client's frames are XORed with a key."""
    rest, payloads = memoryview(bytes(stream).partition(b"\r\n\r\n")[2]), []
    while len(rest) >= 2:
        is_masked, length, start = rest[1] & 128, rest[1] & 127, 2
        if length > 125:
            start = 4 if length == 126 else 10
            length = int.from_bytes(rest[2:start])
        key, start = (rest[start : start + 4], start + 4) if is_masked else (bytes(4), start)
        payload = np.frombuffer(rest[start : start + length], np.uint8)
        payloads.append((payload ^ np.resize(np.frombuffer(key, np.uint8), len(payload))).tobytes())
        rest = rest[start + length :]
    return b"".join(payloads)


def whole_messages(streams, line):
    """`line` matches the NATS line before a piece: whose it is, its headers' size, and its own."""
    assemblers, found = {}, []
    for stream in streams:
        for match in re.finditer(line, stream):
            piece = stream[match.end() + int(match[2]) : match.end() + int(match[3])]
            is_whole = len(piece) == int(match[3]) - int(match[2])
            if is_whole and (message := assemblers.setdefault(match[1], Assembler()).add(piece)):
                found.append(message)
    return found


def view_of(tap):
    out, back = ([unframed(each[side]) for each in tap.connections] for side in (0, 1))
    mail = whole_messages(out, rb"HPUB \S+\.mail\.(\S+) \S+ (\d+) (\d+)\r\n")
    messages = [message for each in mail if (message := Answer.unpack(each).message)]
    messages.sort(key=lambda message: (decode(message).round, decode(message).sender))
    log = whole_messages(back, rb"HMSG \S+\.inbox\.([^.]+)\S+ \d+ +(\d+) (\d+)\r\n")
    bodies = [decode(e.messages[-1]).body for e in map(Entry.unpack, log) if e.kind == "outcome"]
    sums = [np.frombuffer(body.vector[16:], "<i4") for body in bodies if isinstance(body, m.Sum)]
    raw = [side for each in tap.connections for side in each]
    return View(b"".join([*raw, *out, *back]), messages, sums)


def truth_of(federation):
    folder, names = federation.folder, federation.names
    memory = json.loads(next(folder.glob(f"{names[0]}.kept/keys/*.memory")).read_text())
    keys = [bytes.fromhex(note["secret"]) for n in names for note in federation.trace(n, "secret")]
    group = GroupSecret(bytes.fromhex(memory["group_secret"]))
    keys += [group.secret, group.pad_key]
    for name in names:
        keys += [bytes.fromhex(json.loads((folder / name / "identity.key").read_text())["ed25519"])]
        keys += [federation.kept(name).training_secret(name)]
    states = [bytes.fromhex(n["true_state"]) for n in federation.trace(names[0], "true_state")]
    paths = sorted(folder.glob("*.npy"), key=lambda path: (int(path.suffixes[0][1:]), path.name))
    key = (federation.run_folder(names[0]).model_path / "vocabulary.key").read_bytes()
    return Truth(SITES[:3], key, keys, states, [np.load(path) for path in paths])


def test_sites_behind_proxies_that_restart_end_with_one_model_and_spend_no_more(run):
    federation = run.federation
    federation.check_invariants(run.results)
    assert federation.trace(federation.names[0], "fault") == [{"fault": "within Upload"}]
    for name, result in zip(federation.names, run.results, strict=True):
        assert (result["rounds"], result["privacy"]["steps"]) == (ROUNDS, ROUNDS)
        assert "The link is back." in federation.log(name)
    files = [path for path in federation.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]


def test_a_check_passes_a_proxy_that_inspects_only_with_the_hospitals_authority(run):
    status, results = run.checks["trusting"]
    assert status == 0 and results["upload"]["outcome"] == "ok"
    assert "within five minutes" in results["clock"]["detail"]
    status, results = run.checks["untrusting"]
    assert status == 1 and "SSL_CERT_FILE" in results["TLS"]["detail"]


def test_a_proxy_that_reads_tls_sees_no_word_hash_key_size_or_unmasked_value(run):
    view, truth = view_of(run.tap), truth_of(run.federation)
    # The capture is in the clear: it holds each signed upload, and each sum for each site.
    uploads = [each for each in view.messages if isinstance(decode(each).body, m.Upload)]
    assert len(uploads) == len(view.sums) == 3 * ROUNDS
    assert leaks_in(view, truth) == set()
    assert PASSWORD.encode() not in view.everything and b"Proxy-Auth" not in view.everything

    leaked = view._replace(everything=truth.keys[0], sums=[sum(truth.vectors[:3])])
    assert leaks_in(leaked, truth) == {"key", "sum"}
