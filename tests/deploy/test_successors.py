"""Sites leave and join, through successor runs of real processes."""

import json
import shutil

import numpy as np
import pytest
from party_process import Fault
from runs import DEMO, SMALL

import secfedner
from secfedner import Tagger

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LINEAR = dict.fromkeys(SMALL) | {"table_rows": 4096, "warm_start": 30, "locale": "en_US"}


def hang_in(federation, number, set_up=4):
    """The last site goes quiet just before it would upload for this round."""
    *others, last = federation.names
    federation.serve({last: Fault(set_up + number - 1, "before", "hang")})
    federation.wait_until(lambda: all(federation.round_at(n) == number - 1 for n in others))
    return last


def files_of(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_newcomer_gets_the_model_its_key_and_adams_state_and_the_coordinator_none(found):
    federation = found(sites=4, rounds=6)
    gone, giver = hang_in(federation, 4), federation.names[0]
    earlier, invitation = federation.run_folder(giver), federation.hub.invitation_path
    old_words = [*federation.join_words(giver)]
    old_words[2] = shutil.copy(invitation, federation.folder / "old.json")
    before = earlier.checkpoint()[0].model
    exported = federation.folder / federation.command("site", "export", "--dir", giver)[1].strip()
    key = (exported / "vocabulary.key").read_bytes()

    said = federation.amend("--remove", gone, "--add", federation.add_site("new"), "--giver", giver)
    assert f"still holds the vocabulary key: {gone}" in said
    # Its fifth message is its part of the handover, and the sixth its first update.
    federation.serve({"new": Fault(5, "before", "hang")})
    federation.wait_until(lambda: federation.round_at("new") == 3)
    handed = federation.run_folder("new").checkpoint()[0]
    assert handed.inherited_key == key and before.variance.any()
    assert all(
        np.array_equal(value, vars(handed.model)[name]) for name, value in vars(before).items()
    )
    held = files_of(federation.hub.path)
    assert key not in held and before.weights[:4].tobytes() not in held
    assert len(list(federation.hub.path.glob("log/jetstream/*/streams/*"))) == 2

    federation.stop("new")
    results = federation.run()
    federation.check_invariants(results)
    assert (results[0]["rounds"], results[0]["skipped_rounds"]) == (6, 0)
    screens = (" ".join(federation.log(name).split()) for name in federation.names)
    assert all(f"{giver} hands the model" in screen for screen in screens)
    assert [path.name for path in earlier.path.glob("keys/*")] == ["inherited.key"]
    assert not earlier.checkpoint()[0].model.variance.any()
    assert "A successor has taken this run over" in federation.command(*old_words)[2]
    again = federation.command(
        "site", "export", "--dir", giver, "--run", earlier.path, "--out", "x"
    )
    assert again[0] == 0 and (federation.folder / "x/vocabulary.key").read_bytes() == key
    earlier.plan_path.touch()
    newest = federation.command("site", "export", "--dir", giver)[1].strip()
    assert federation.folder / newest == federation.run_folder(giver).model_path
    model = json.loads((federation.run_folder("new").model_path / "model.json").read_text())
    assert model["co_signed"] and [origin["sites"] for origin in model["lineage"]] == [5]


def test_a_chain_of_private_runs_is_one_run_in_the_ledger_and_stays_within_its_epsilon(found):
    federation = found(sites=4, epsilon=3.0, dp_units=200, rounds=6, **LINEAR)
    first, stayed = federation.plan.digest.hex(), federation.names[0]
    gone = hang_in(federation, 3)
    federation.wait_until(lambda: federation.trace(stayed, "charged")[-1]["charged"] == 3)
    federation.stop()
    assert "would not keep its ε" in federation.command("coordinator", "amend", "--rounds", 9)[2]
    # A successor that is never begun does no harm.
    federation.amend("--remove", gone, "--fresh-key")
    federation.amend("--add", federation.add_site("new"))
    status, _, said = federation.command(*federation.join_words(stayed), "--dataset", "other")
    assert status == 2 and "all that builds on it must be" in said
    # Other notes get the checks of a new run, and the same ones keep their subjects.
    row = {"label": [[0, 3, "PER"]], "patient_id": "p"}
    rows = [row | {"text": f"Ada left {n} .", "id": n} for n in (1, 2)]
    (federation.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    notes = (federation.folder / f"{stayed}.conll").read_text("utf-8")
    merged = notes.replace(f"subject={stayed}-1\n", f"subject={stayed}-0\n")
    (federation.folder / "merged.conll").write_text(merged, "utf-8")
    for other, flags, refusal in (
        ("rows.jsonl", ["--subject", "id"], "looks like a patient's id"),
        ("merged.conll", [], "other subjects than this run began with"),
    ):
        words = [other if w == f"{stayed}.conll" else w for w in federation.join_words(stayed)]
        status, _, said = federation.command(*words, *flags)
        assert status == 2 and refusal in " ".join(said.split())
    results = federation.run()
    federation.check_invariants(results)
    # The round that was open has been paid for, so the chain ends a round early. A ledger that
    # lacks the chain starts at its two closed rounds.
    assert [(r["rounds"], r["privacy"]["steps"]) for r in results] == [(5, 5), *[(5, 6)] * 3]
    assert all(result["privacy"]["dataset"]["epsilon"] <= 3 for result in results)
    ledger = json.loads(next(federation.folder.glob(f"ledgers/*/*/{stayed}.json")).read_text())
    assert list(ledger["runs"]) == [first]
    folder = federation.run_folder(stayed)
    old_key = (federation.folder / stayed / "runs" / first[:12] / "keys/inherited.key").read_bytes()
    assert (folder.model_path / "vocabulary.key").read_bytes() != old_key
    # The table has had its warm start again, under the fresh key.
    assert Tagger.load(folder.path).evaluate(DEMO.test).f1 > 0.6
    record = json.loads(federation.command("site", "record", "--dir", stayed, "--json")[1])
    assert [run["steps_spent"] for run in record["plans"].values()] == [3, 6]
    assert (
        record["plans"][federation.plan.digest.hex()]["epsilon"] == results[1]["privacy"]["epsilon"]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECFEDNER_LEDGERS", str(federation.folder / "ledgers"))
        audit = secfedner.audit(folder.path)
    assert (audit.privacy["source"], audit.privacy["steps"]) == ("ledger", 6)
    assert "key-at-departed-site" not in [finding.id for finding in audit.findings]


def test_a_finished_census_run_goes_on_with_another_label_and_a_newcomer(found):
    federation = found(vocab="census", census_max_words=3000, rounds=2)
    federation.run()
    first = federation.run_folder(federation.names[0]).model_path
    labels = "--labels", "DATE,DRUG,LOC,ORG,PER"
    assert "No round is left" in federation.command("coordinator", "amend", *labels)[2]
    federation.amend(*labels, "--rounds", 4, "--add", federation.add_site("new"))
    results = federation.run()
    federation.check_invariants(results)
    later = federation.run_folder("new").model_path
    assert results[0]["rounds"] == 4 and "DRUG" in Tagger.load(later).labels
    for name in ("census.bin", "vocabulary.key"):
        assert (later / name).read_bytes() == (first / name).read_bytes()


def test_a_run_that_never_began_goes_on_without_the_site_that_never_came(found):
    federation = found(sites=4)
    federation.amend("--remove", federation.names[0])
    federation.check_invariants(federation.run())


def test_a_restart_needs_no_absent_site_and_the_log_waits_for_it(found):
    federation = found(sites=4, max_dropouts=1, rounds=12, silence_seconds=2, pool_scores=True)
    absent, *others = federation.names
    parties = federation.serve({absent: Fault(8), "coordinator": Fault(30)})
    federation.wait_until(lambda: parties["coordinator"].exitcode)
    coordinator = federation.start("coordinator")
    federation.wait_until(lambda: coordinator.exitcode == 0)
    assert [federation.round_at(name) for name in federation.names] == [1, 12, 12, 12]
    status = json.loads(federation.command("coordinator", "status", "--json")[1])
    assert (status["state"], status["round"]) == ("signed", 12)
    results = federation.run()
    federation.check_invariants(results)
    assert [result["pooled"]["sites"] for result in results] == [len(others)] * 4
