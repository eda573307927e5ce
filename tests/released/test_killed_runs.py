"""Runs that were ended with kill -9 under the released commit go on, through the command alone.

Each archive holds every party's folder, and a deployment's has the NATS server's store too. The
text is invented, and the keys protect nothing. The certificates were issued for a hundred years.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from outside import COMMAND, FIXTURES, assert_same_model, pins, secfedner_command, write_notes
from ports import free_port

RECORDED_PORT = "127.0.0.1:42221"


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    write_notes(tmp_path)
    return lambda name: shutil.unpack_archive(FIXTURES / f"v3/{name}.tar.gz", filter="data")


def finish_deployment(digest=None):
    """Each site's result."""
    address = f"127.0.0.1:{free_port()}"
    for name in ("invitation.json", "coordinator.json", "nats.conf"):
        path = Path("coordinator", name)
        path.write_text(path.read_text().replace(RECORDED_PORT, address))
    join = ["site", "join", "coordinator/invitation.json", "--yes", "--json", "--test=test.conll"]
    join += ["--digest", digest or Path("digest").read_text()]
    commands = [[*join, "--dir", name, "--train", f"{name}.conll"] for name in "abc"]
    parties = [
        subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE)
        for words in (*commands, ["coordinator", "serve"])
    ]
    try:
        outputs = [party.communicate(timeout=200)[0] for party in parties]
    finally:
        for party in parties:
            party.terminate()
    assert [party.returncode for party in parties] == [0] * 4
    return [json.loads(output) for output in outputs[:3]]


def test_a_killed_simulation_ends_with_the_model_that_it_would_have_had(unpack):
    unpack("killed-run")
    done = secfedner_command("run", "--resume", "--out", "run", "--workers", 2, "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["rounds"] == 40
    assert_same_model("run", pins("killed")["run"], pins("killed")["machine"])


def test_a_killed_deployment_ends_with_the_model_that_it_would_have_had(unpack, nats):
    unpack("killed-deployment")
    results = finish_deployment()
    assert [result["pooled"]["support"] for result in results] == [138] * 3
    for result in results:
        assert_same_model(result["folder"], pins("killed")["deployment"], pins("killed")["machine"])
    assert json.loads(Path("ledgers/datasets/site-a/a.json").read_text())["without_dp"]


def test_a_killed_private_deployment_ends_within_its_epsilon(unpack, nats):
    unpack("killed-private-deployment")
    results = finish_deployment()
    assert "no-forward-secrecy" not in Path("a/record.jsonl").read_text()
    assert len({result["model_digest"] for result in results}) == 1
    assert max(result["privacy"]["steps"] for result in results) == 12
    assert all(2.7 < result["privacy"]["dataset"]["epsilon"] <= 3 for result in results)


@pytest.mark.parametrize("name", ["killed-deployment", "killed-private-deployment"])
def test_a_killed_deployment_goes_on_in_a_successor_with_a_new_authority(unpack, nats, name):
    unpack(name)
    refused = secfedner_command("coordinator", "renew")
    assert refused.returncode == 2 and "coordinator amend" in refused.stderr
    assert secfedner_command("site", "export", "--dir", "a").returncode == 0
    results = finish_deployment(secfedner_command("coordinator", "amend").stdout.strip())
    assert len({result["model_digest"] for result in results}) == 1
    assert all(r["privacy"]["dataset"]["epsilon"] <= 3 for r in results if r["privacy"])
    assert secfedner_command("coordinator", "renew", "a/card.json").returncode == 0
    assert secfedner_command("coordinator", "revoke", "b").returncode == 0
    rules = Path("coordinator/access.conf").read_text()
    assert "CN=site-a-" in rules and "CN=site-b" not in rules
