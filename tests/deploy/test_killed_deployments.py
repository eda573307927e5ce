"""Deployments that were ended with kill -9 under a released commit go on.

Each archive holds every party's folder, and the NATS server's store. The text is invented, and the
keys protect nothing. The certificates were issued for a hundred years.
"""

import json
from contextlib import ExitStack

import numpy as np
import pytest
import safetensors.numpy
from consortium import Consortium
from outside import FIXTURES
from party_process import Fault

import secfedner
from secfedner import InputError
from secfedner.deploy import coordinator, site

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def killed(tmp_path, monkeypatch, nats):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(
            Consortium.unpacked(FIXTURES / f"{name}.tar.gz", tmp_path)
        )


def ledger_of(federation, name):
    return json.loads((federation.folder / f"ledgers/datasets/site-{name}/{name}.json").read_text())


def test_a_killed_deployment_ends_with_the_model_that_its_release_ended_with(killed):
    federation = killed("protocol-2/killed-deployment")
    results = federation.run()
    federation.check_invariants(results)
    assert (results[0]["rounds"], results[0]["pooled"]["support"]) == (8, 138)
    expected = safetensors.numpy.load_file("finished.safetensors")
    found = safetensors.numpy.load_file(
        federation.run_folder("a").model_path / "weights.safetensors"
    )
    assert found.keys() == expected.keys()
    for name, weights in expected.items():
        np.testing.assert_allclose(found[name], weights, atol=1e-4)


def test_a_killed_private_deployment_ends_within_its_epsilon(killed):
    federation = killed("protocol-2/killed-private-deployment")
    results = federation.run()
    federation.check_invariants(results)
    # Two sites had paid for the round that was open.
    assert [(r["rounds"], r["privacy"]["steps"]) for r in results] == [(7, 8), (7, 8), (7, 7)]
    assert all(2.7 < result["privacy"]["dataset"]["epsilon"] <= 3 for result in results)


@pytest.mark.parametrize("name", ["killed-deployment", "killed-private-deployment"])
def test_a_deployment_under_protocol_1_opens_and_is_told_to_amend(killed, name):
    federation = killed(f"v3/{name}")
    for words in (["coordinator", "serve"], ["coordinator", "renew"], federation.join_words("a")):
        status, _, said = federation.command(*words)
        assert status == 2 and "`secfedner coordinator amend`" in said
    run = coordinator.status()
    assert (run.protocol, run.state, run.round, run.rounds) == (1, "stopped", 4, 12)
    exported = site.export(dir="a")
    assert exported.round == 4 and secfedner.Tagger.load(exported.path).labels == ("LOC", "PER")
    assert secfedner.audit(federation.run_folder("a").path).plan_digest == run.plan_digest
    assert secfedner.audit(federation.hub.invitation_path).plan_digest == run.plan_digest


def test_a_successor_takes_protocol_1s_weights_optimiser_round_and_key_over(killed):
    federation = killed("v3/killed-deployment")
    earlier, before = federation.plan, federation.run_folder("b").checkpoint()[0]
    key = (site.export(dir="b").path / "vocabulary.key").read_bytes()
    federation.amend()
    # Its fifth message is its part of the handover, and the sixth its first update.
    federation.serve({"b": Fault(5, "before", "hang")})
    federation.wait_until(lambda: federation.round_at("b") == 4)
    handed = federation.run_folder("b").checkpoint()[0]
    assert (handed.inherited_key, handed.census) == (key, before.census)
    assert before.model.variance.any()
    for name, value in vars(before.model).items():
        assert np.array_equal(value, vars(handed.model)[name])

    federation.stop("b")
    results = federation.run()
    federation.check_invariants(results)
    assert [(r["rounds"], r["pooled"]["support"]) for r in results] == [(12, 138)] * 3
    assert earlier.digest.hex() in ledger_of(federation, "a")["without_dp"]
    # The folder had no key for its authority, and the successor has.
    coordinator.renew(["a/card.json"])
    coordinator.revoke("b")
    rules = (federation.hub.path / "access.conf").read_text()
    assert "CN=site-a-" in rules and "CN=site-b" not in rules


def test_a_private_deployment_under_protocol_1_ends_in_a_successor_within_its_epsilon(killed):
    federation = killed("v3/killed-private-deployment")
    first = federation.plan.digest.hex()
    # A site with a strict policy agreed to this unit of privacy when the chain began.
    (federation.folder / "a/policy.toml").write_text('require_dp = true\nfail_on = "medium"\n')
    federation.amend()
    results = federation.run()
    federation.check_invariants(results)
    assert max(result["privacy"]["steps"] for result in results) == 12
    assert all(2.7 < result["privacy"]["dataset"]["epsilon"] <= 3 for result in results)
    assert all(list(ledger_of(federation, name)["runs"]) == [first] for name in federation.names)


def test_a_coordinator_of_protocol_1_that_lost_its_position_cannot_undo_the_sites_rounds(killed):
    """It cannot serve to read its log, so `amend` must not ask for that."""
    federation = killed("v3/killed-private-deployment")
    federation.hub.position_path.unlink()
    proposal = coordinator.amend()
    with pytest.raises(InputError, match=r"has the model of round 4\. Joining would lose that"):
        site.join(proposal.invitation, digest=proposal.digest, dir="a", train="a.conll", yes=True)
