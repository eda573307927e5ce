"""JetStream as it really behaves: a cluster that is slow to start, and a get that misses."""

import shutil
from contextlib import ExitStack

import pytest
from ports import free_port

from secfedner import RunError
from secfedner._progress import Progress
from secfedner.deploy.nats import streams
from secfedner.deploy.nats.configuration import COORDINATOR, Subjects
from secfedner.deploy.nats.connection import Credentials, NatsConnection
from secfedner.deploy.nats.server import Server


def test_a_coordinator_waits_for_a_cluster_that_has_too_few_peers_yet(found):
    federation = found()
    hub, (first,) = federation.hub, federation.hub.invitation().servers
    ports, routes = [first.port, free_port(), free_port()], [free_port() for _ in range(3)]
    peers = ", ".join(f'"nats://127.0.0.1:{port}"' for port in routes)
    nodes = []
    for number, (port, route) in enumerate(zip(ports, routes, strict=True)):
        path = shutil.copytree(hub.path, federation.folder / f"node-{number}") / "nats.conf"
        cluster = f'cluster {{ name: c, listen: "127.0.0.1:{route}", routes: [{peers}] }}'
        own = path.read_text().replace(f':{first.port}"', f':{port}"')
        path.write_text(f"{own}server_name: n{number}\n{cluster}\n")
        nodes.append(Server(path, Progress()))
    servers = [word for port in ports for word in ("--server", f"tls://127.0.0.1:{port}")]
    with ExitStack() as stack:
        for node in nodes[:2]:
            stack.enter_context(node)
        federation.start("coordinator", words=["coordinator", "serve", *servers])
        federation.wait_until(lambda: "Waiting for it" in federation.log("coordinator"))
        stack.enter_context(nodes[2])
        federation.check_invariants(federation.run())
    said = federation.log("coordinator")
    assert "is not ready" in said and "disk may be full" not in said


def test_one_missed_get_is_not_taken_for_a_changed_log(found, monkeypatch):
    federation = found()
    hub, subjects, real = federation.hub, Subjects(federation.plan), streams.piece_at
    invitation, listen = hub.invitation(), hub.settings().listen
    credentials = Credentials(invitation.authority, hub.certificate_path, hub.key_path)
    link = NatsConnection([listen], credentials, subjects.inbox_of(COORDINATOR), 20, Progress())
    misses = []
    monkeypatch.setattr(
        streams, "piece_at", lambda *given: misses.pop() if misses else real(*given)
    )
    monkeypatch.setattr(streams.secrets, "token_bytes", bytes)
    with Server(hub.configuration_path, Progress()), link:
        link.connect(30)
        streams.open_stream(link, subjects.log, 1)
        assert streams.append(link, subjects.log, 0, b"entry") == 1
        # The same piece again, as after a receipt that was lost.
        misses += [None, None]
        assert streams.append(link, subjects.log, 0, b"entry") == 1 and not misses
        reader = streams.Reader(link, subjects.log, 0)
        assert reader.next().content == b"entry"
        misses.append(None)
        assert reader.is_intact() and not misses
        with pytest.raises(RunError, match="log changed"):
            streams.append(link, subjects.log, 0, b"another")
