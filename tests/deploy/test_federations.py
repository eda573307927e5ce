"""Real processes and a real nats-server. benchmarks/faults.py has the whole matrix of faults."""

import json
import re
import signal

import numpy as np
import pytest
from party_process import Fault
from ports import free_port
from proxy import Proxy
from runs import DEMO, SITES, SMALL, write_conll, write_vectors

import secfedner
from secfedner import InputError, Tagger
from secfedner.data.document import sentences_of
from secfedner.privacy.accountant import PrivacyEvent, epsilon_of
from secfedner.privacy.ledger import Ledgers
from secfedner.runs.folder import RunFolder
from secfedner.train.assets import AssetPaths
from secfedner.vocab.hashing import WordHasher

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# Without differential privacy or a census, a site's messages are Hello, Contribution,
# Confirmation, its size, and then one for each round.
SECOND_ROUND = 5


def test_every_site_ends_with_the_simulations_model_and_the_coordinator_with_nothing(found):
    # An upload of this model takes three NATS messages.
    federation = found(table_rows=300_000, pool_scores=True)
    results = federation.run()
    federation.check_invariants(results)
    assert results[0]["model_digest"] == federation.simulated_digest()
    own = sum(row["support"] for result in results for row in result["by_type"].values())
    assert [result["pooled"]["support"] for result in results] == [own] * 3

    name, folder = federation.names[0], federation.run_folder(federation.names[0])
    assert "had its own machine" not in folder.report_path.read_text("utf-8")
    assert secfedner.audit(folder.path).passes() and Tagger.load(folder.path).labels
    key = (folder.model_path / "vocabulary.key").read_bytes()
    words = {e.text.split()[-1] for site in SITES for note in site for e in note.entities}
    secrets = [key, (federation.folder / name / "tls.key").read_bytes().splitlines()[1]]
    for path, field in ((".kept/keys/*.memory", "group_secret"), ("/identity.key", "ed25519")):
        text = json.loads(next(federation.folder.glob(name + path)).read_text())[field]
        secrets += [text.encode(), bytes.fromhex(text)]
    secrets += [word.encode() for word in words if len(word) > 7 and word.isalpha()]
    secrets += [WordHasher(key).word(word) for word in words]
    secrets += [folder.checkpoint()[0].model.weights[:4].tobytes(), bytes(256)]
    files = [path for path in federation.hub.path.rglob("*") if path.is_file()]
    held = b"".join(path.read_bytes() for path in files) + federation.log("coordinator").encode()
    assert len(held) > 3 * 2 * 1_200_000 and not [secret for secret in secrets if secret in held]
    # Most of this table never moves, so a readable sum or model would be mostly zeros.
    assert np.bincount(np.frombuffer(held, np.uint8))[0] < 0.01 * len(held)


def test_a_site_trains_by_its_own_secret_and_erases_it_when_finished(found, monkeypatch):
    federation = found()
    results, name = federation.run(), federation.names[0]
    kept = {n: federation.kept(n) for n in federation.names}
    assert len({own.training_secret(n) for n, own in kept.items()}) == 3
    assert kept[name].checkpoint()[0].model.variance.any()

    folder = federation.run_folder(name)
    model = folder.checkpoint()[0].model
    assert not list(folder.path.glob("keys/*")) and not model.mean.any() + model.variance.any()
    assert federation.run() == results
    (ledger,) = federation.folder.glob(f"ledgers/datasets/site-{name}/*.json")
    assert json.loads(ledger.read_text())["without_dp"] == [federation.plan.digest.hex()]
    with pytest.raises(InputError, match="no such file"):
        folder.training_secret(name)

    monkeypatch.setattr(RunFolder, "training_secret", lambda *_: bytes(32))
    assert federation.simulated_digest() != results[0]["model_digest"]


def test_a_site_asks_of_its_own_notes_whether_joining_helped(found):
    federation = found()
    asking = "site", "compare", "--dir", federation.names[0], "--json"
    assert "no finished run" in federation.command(*asking)[2]
    result = federation.run()[0]
    status, out, _ = federation.command(*asking)
    gain = json.loads(out)
    assert status == 0 and gain["federated"]["value"] == pytest.approx(result["f1"])
    assert gain["entities"] == sum(row["support"] for row in result["by_type"].values())
    other = f"{federation.names[1]}.conll"
    assert "training data differs" in federation.command(*asking, "--train", other)[2]


def test_a_killed_site_coordinator_and_server_each_go_on_to_the_same_model(found):
    federation = found(table_rows=200_000, rounds=6)
    faults = {
        federation.names[0]: Fault(SECOND_ROUND, "within"),
        federation.names[1]: Fault(1, "after", "kill-nats"),
        "coordinator": Fault(19, "after"),
    }
    results = federation.run(faults)
    federation.check_invariants(results)
    assert all(federation.trace(name, "fault") for name in faults)
    assert results[0]["model_digest"] == federation.simulated_digest()


def test_a_site_that_dies_as_a_census_ends_takes_the_list_from_the_log(found):
    federation = found(vocab="census", census_max_words=3000)
    results = federation.run({federation.names[2]: Fault(5), federation.names[0]: Fault(11)})
    assert federation.trace(federation.names[2], "fault") == [{"fault": "after Confirmation"}]
    assert {result["model_digest"] for result in results} == {federation.simulated_digest()}


def test_a_redone_private_round_is_charged_and_the_run_ends_within_its_epsilon(found):
    federation = found(epsilon=3.0, dp_units=200, rounds=4)
    results = federation.run({federation.names[0]: Fault(4, "before")})
    federation.check_invariants(results)
    assert (results[0]["rounds"], results[0]["privacy"]["steps"]) == (3, 4)
    assert all(result["privacy"]["epsilon"] <= 3 for result in results)
    assert results[0]["privacy"]["dataset"]["name"] == "site-ward-00"


def test_sites_start_from_the_starter_without_differential_privacy(found):
    linear = dict.fromkeys(SMALL) | {"table_rows": 4096, "warm_start": 30}
    federation = found(given=AssetPaths.named(None, "starter:en_US"), **linear)
    federation.check_invariants(federation.run())
    tagger = Tagger.load(federation.run_folder(federation.names[1]).path)
    assert "DATE" in [entity.label for entity in tagger.tag("Seen on 3 March 2021 .")]


def test_the_first_site_shares_a_warm_start_though_it_and_another_are_killed(found, tmp_path):
    examples = write_conll(tmp_path / "public.conll", DEMO.dev)
    linear = dict.fromkeys(SMALL) | {"table_rows": 4096, "warm_start": 30, "locale": "en_US"}
    federation = found(given=AssetPaths(examples=examples), epsilon=1.0, dp_units=200, **linear)
    first, second, _ = federation.names
    words, more = federation.join_words, {first: ["--public-examples", str(examples)]}
    federation.join_words = lambda n: words(n) + more.get(n, [])
    # The first dies before it sends the start, and the second before it has read the sum.
    results = federation.run({first: Fault(3, "before"), second: Fault(6, "after")})
    federation.check_invariants(results)
    uploads = [note for note in federation.trace(second, "charged") if note["kind"] == "Upload"]
    assert [(note["round"], note["charged"]) for note in uploads[:2]] == [(1, 0)] * 2
    assert all(federation.trace(name, "fault") for name in (first, second))
    assert results[0]["rounds"] >= 2 and results[0]["privacy"]["steps"] == 3
    assert Tagger.load(federation.run_folder(second).path).evaluate(DEMO.test).f1 > 0.7


def test_rounds_go_on_without_a_dead_site_wait_for_a_slow_one_and_it_catches_up(found):
    federation = found(sites=4, max_dropouts=1, silence_seconds=3)
    dead, slow = federation.names[:2]
    coordinator = federation.start("coordinator")
    for name in federation.names[1:]:
        federation.start(name, Fault(4, "before", "dawdle") if name == slow else None)
    process = federation.start(dead, Fault(7))
    federation.wait_until(lambda: coordinator.exitcode == 0)
    assert process.exitcode == -signal.SIGKILL and not federation.is_over()
    assert f"Not there to fetch it: {dead}" in (federation.folder / "coordinator.out").read_text()
    assert all(federation.run_folder(n).result_path.exists() for n in federation.names[1:])
    results = federation.run()
    federation.check_invariants(results)
    uploads = {
        n: [x["kind"] for x in federation.trace(n, "kind")].count("Upload") for n in (dead, slow)
    }
    assert uploads == {dead: 2, slow: 4} and results[0]["skipped_rounds"] == 0
    assert f"{dead} is silent" in federation.log("coordinator")


def test_a_run_ends_when_more_sites_are_spent_than_may_drop_out_even_if_one_says_so_late(found):
    federation = found(sites=4, max_dropouts=1, stage_seconds=3, epsilon=3.0, dp_units=200)
    plan = federation.plan
    one_round = epsilon_of([PrivacyEvent(plan.noise_multiplier, plan.sample_rate, 1)], plan.delta)
    for name, fault in zip(federation.names, (None, Fault(3, "before", "dawdle")), strict=False):
        # A limit refuses a new run that it cannot cover, and cuts short one that is in the ledger.
        ledgers = Ledgers(federation.folder / f"ledgers/datasets/site-{name}")
        ledgers.open_run(
            plan.first_digest, [name], plan.dp_unit, plan.privacy.event._replace(steps=0)
        )
        limit = ["--epsilon-limit", str(1.01 * one_round)]
        federation.start(name, fault, [*federation.join_words(name), *limit])
    results = federation.run()
    federation.check_invariants(results)
    assert [result["privacy"]["steps"] for result in results[:2]] == [1, 1]
    assert results[0]["rounds"] < plan.rounds


def test_a_cut_link_heals(found, tmp_path):
    port, cut = free_port(), tmp_path / "cut"
    with Proxy(port, cut_while=cut) as proxy:
        federation = found(advertise=f"127.0.0.1:{proxy.port}", listen=f"127.0.0.1:{port}")
        outage = "touch cut; (sleep 2; rm cut) &"
        results = federation.run({federation.names[0]: Fault(SECOND_ROUND, "before", outage)})
    assert "The link is back" in federation.log(federation.names[0])
    assert {result["model_digest"] for result in results} == {federation.simulated_digest()}


def test_a_model_seeds_a_run_with_another_roster(found, tmp_path):
    (tmp_path / "narrow.txt").write_text("the 1.5\nclinic -2.5\n")
    vectors = write_vectors(tmp_path / "vectors.txt"), tmp_path / "narrow.txt"
    first = found("first", vocab="hybrid", given=AssetPaths(vectors))
    digest = first.run()[0]["model_digest"]
    model = first.run_folder(first.names[0]).model_path
    later = found("later", sites=4, vocab="hybrid", given=AssetPaths(vectors), initial_model=digest)
    assert later.start(later.names[0]).join() is None and "--from" in later.log(later.names[0])
    later.extra_words = ["--from", str(model)]
    results = later.run()
    sites = [later.folder / f"{name}.conll" for name in later.names]
    with later.their_secrets():
        again = secfedner.run(
            later.plan.as_request().replace(min_subjects=1),
            sites=sites,
            initial_model=model,
            out=tmp_path / "x",
            workers=1,
        )
    assert {result["model_digest"] for result in results} == {again.model_digest} != {digest}
    keys = (folder / "vocabulary.key" for folder in (model, again.folder / "model"))
    assert len({key.read_bytes() for key in keys}) == 1


def test_each_site_lets_the_teacher_label_its_own_notes(found, model, tmp_path):
    digest = json.loads((model / "result.json").read_text())["model_digest"]
    federation, notes = found(teacher=digest), tmp_path / "notes.jsonl"
    notes.write_text("".join(json.dumps({"text": note.text}) + "\n" for note in SITES[3]))
    federation.extra_words = ["--teacher", str(model), "--unlabelled", str(notes)]
    results, name = federation.run(), federation.names[0]
    least = len(sentences_of(SITES[0])) + len(SITES[3])
    trained_on = int(re.search(r"has (\d+) sentences", federation.log(name))[1])
    assert len({result["model_digest"] for result in results}) == 1 and trained_on >= least
    card = (federation.run_folder(name).model_path / "MODEL_CARD.md").read_text("utf-8")
    assert digest in card and "It has no ε" in card and "at 4 sites" in card


def test_a_full_log_is_a_clear_error_and_the_run_goes_on_when_there_is_room(found):
    federation = found(table_rows=200_000)
    path = federation.hub.configuration_path
    roomy = path.read_text()
    path.write_text(roomy.replace("1048576GB", "7MB"))
    processes = {name: federation.start(name) for name in ("coordinator", *federation.names)}
    federation.wait_until(lambda: any(process.exitcode for process in processes.values()))
    assert any("Its disk may be full" in federation.log(name) for name in processes)
    for process in processes.values():
        process.terminate()
        process.join()
    path.write_text(roomy)
    federation.check_invariants(federation.run())


def test_sites_with_an_encoder_end_with_the_simulations_model(found, encoder, tmp_path):
    federation = found(given=AssetPaths(encoder=str(encoder)), rounds=2)
    federation.extra_words = ["--encoder", str(encoder)]
    sites = [federation.folder / f"{name}.conll" for name in federation.names]
    results = federation.run()
    with federation.their_secrets():
        again = secfedner.run(
            federation.plan.as_request().replace(min_subjects=1),
            sites=sites,
            encoder=encoder,
            out=tmp_path / "x",
            workers=1,
        )
    assert {result["model_digest"] for result in results} == {again.model_digest}
