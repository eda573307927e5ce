"""Certificates, the status, the server's settings and the systemd units."""

import json
import shutil
import subprocess
import sys
import urllib.request
from datetime import timedelta
from pathlib import Path

import pytest
from party_process import Fault
from ports import free_port
from prometheus_client.parser import text_string_to_metric_families

from secfedner.deploy import coordinator
from secfedner.deploy.enrolment import certificates
from secfedner.deploy.nats import server

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def samples_in(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_a_revoked_site_is_dropped_at_once_and_returns_with_a_new_certificate(found):
    federation, port = found(silence_seconds=2), free_port()
    name, other, late = federation.names
    words = ["coordinator", "serve", "--metrics", f"127.0.0.1:{port}"]
    federation.start("coordinator", words=words)
    parties = {each: federation.start(each) for each in (name, other)}
    federation.wait_until(lambda: f"waiting for {late} to" in federation.log("coordinator"))
    stolen = shutil.copytree(federation.folder / name, federation.folder / "thief")
    shutil.copy(federation.hub.invitation_path, stolen)

    assert "has dropped" in federation.command("coordinator", "revoke", name)[2]
    federation.wait_until(lambda: parties[name].exitcode == 2)
    assert "If it was revoked" in federation.log(name) and parties[other].is_alive()

    def scraped():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
            return samples_in(answer.read().decode())

    federation.wait_until(lambda: not scraped()["secfedner_site_connected", name])
    samples = scraped()
    assert (
        samples["secfedner_site_revoked", name] == samples["secfedner_site_connected", other] == 1
    )
    assert samples["secfedner_site_stalling", late] == samples["secfedner_state", "stalled"] == 1
    assert (
        samples_in(federation.command("coordinator", "status", "--prometheus")[1]).keys()
        == samples.keys()
    )
    assert "revoked" in federation.command("coordinator", "status")[1]

    assert "revoked or replaced" in federation.command("coordinator", "renew", "thief/card.json")[2]
    assert federation.command("site", "renew", "--dir", name)[0] == 0
    assert federation.command("coordinator", "renew", f"{name}/card.json")[0] == 0
    thief = [*federation.join_words(name), "--dir", "thief"]
    thief[2] = "thief/invitation.json"
    status, _, said = federation.command(*thief)
    assert status == 2 and "not in its access rules" in said
    federation.check_invariants(federation.run())
    assert "Lost the link" not in federation.log(other)


def test_a_renewal_in_mid_run_replaces_the_old_certificate_and_keeps_the_plan(found):
    federation = found(rounds=4)
    name = federation.names[0]
    parties = federation.serve({federation.names[1]: Fault(6, "before", "hang")})
    federation.wait_until(lambda: federation.round_at(name) == 2)
    federation.command("site", "renew", "--dir", name)
    federation.command("coordinator", "renew", f"{name}/card.json")
    federation.wait_until(lambda: parties[name].exitcode == 2)
    federation.stop(federation.names[1])
    results = federation.run()
    assert results[0]["model_digest"] == federation.simulated_digest()
    stranger = federation.add_site("stranger")
    assert "amend --add" in federation.command("coordinator", "renew", stranger)[2]


@pytest.mark.parametrize("days", [20, -0.5])
def test_a_certificate_that_nears_its_end_is_warned_of_and_can_be_renewed(found, monkeypatch, days):
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "_LIFETIME", timedelta(days=days))
        federation = found()
    name = federation.names[0]
    said = federation.command(*federation.join_words(name), "--wait", 1)[2]
    assert f"certificate {'expires' if days > 0 else 'expired'} on" in said and "site renew" in said
    federation.start("coordinator")
    federation.wait_until(lambda: f"{name}'s certificate expire" in federation.log("coordinator"))
    federation.stop()
    coordinator.renew(list(federation.folder.glob("*/card.json")), dir=federation.hub.path)
    for path in federation.folder.glob("*.log"):
        path.unlink()
    federation.run()
    assert "expire" not in federation.log(name) + federation.log("coordinator")


@pytest.mark.parametrize(
    ("version", "syncs"), [("2.9.10", False), ("2.10.27", True), ("3.0.0", True)]
)
def test_a_server_that_can_sync_each_write_is_told_to(found, tmp_path, version, syncs):
    program = tmp_path / "nats-server"
    program.write_text(f"#!/bin/sh\necho nats-server: v{version}\n")
    program.chmod(0o700)
    given = found("federation").hub.configuration_path
    used = server._durable(given, str(program)).read_text()
    assert ("jetstream { sync_interval: always," in used) == syncs
    assert "sync_interval" not in given.read_text()


@pytest.mark.parametrize("unit", ["secfedner-site.service", "secfedner-coordinator.service"])
def test_the_systemd_units_are_sound(tmp_path, unit):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    text = (Path(__file__).parents[2] / "examples/systemd" / unit).read_text()
    path = tmp_path / unit
    path.write_text(text.replace("/opt/secfedner/bin", str(Path(sys.executable).parent)))
    checked = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    # It only warns of a key or a value that it does not know.
    assert checked.returncode == 0 and unit not in checked.stderr


def test_the_status_of_a_folder_that_is_not_served(found):
    federation = found()
    status = json.loads(federation.command("coordinator", "status", "--json")[1])
    assert (status["state"], status["round"], list(status["sites"])) == (
        "stopped",
        0,
        federation.names,
    )
    assert "holds no federation" in federation.command("coordinator", "status", "--dir", "x")[2]
