import json
import shutil
import warnings
from pathlib import Path

import pytest
import tomli_w
from runs import SITES, private_plan, small_plan

from secfedner import InputError, Plan, audit, run

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("flags_in_messages"),
]
LABELS = ["DATE", "LOC", "ORG", "PER"]
CAREFUL = {"epsilon": 1.0, "dp_unit": "subject", "dp_units": 5000, "labels": LABELS}
CAREFUL["locale"] = "en_US"


def severities(found):
    return {finding.id: finding.severity for finding in found.findings}


def test_the_default_plan_passes_and_states_its_limits():
    found = audit()
    assert found.passes() and not found.passes("medium") and found.privacy is None
    assert severities(found) == {"trained-table-without-dp": "medium", "no-dp": "medium"}
    assert len(found.observers) == 4 and found.leaves_a_site and found.limits


def test_an_audit_says_what_is_not_protected():
    def left_open(**settings):
        return "; ".join(audit(Plan(**settings)).not_protected)

    assert f"in {Plan().min_documents} or more" in left_open()
    assert "a sentence was trained" in left_open() and "nobody annotated" in left_open()
    assert "made of common words" in left_open() and "made of" not in left_open(stand_ins="all")
    assert "a name, if it is in 2 or more" in left_open(stand_ins="off")
    assert "stand-ins" not in left_open(stand_ins="off") + left_open(**CAREFUL, stand_ins="off")
    assert any("by itself" in line and "overstate how much" in line for line in audit().limits)
    assert "even one that occurs once" in left_open(min_documents=1)
    assert "notes at more than one site" in left_open(**CAREFUL)


def test_a_careful_plan_has_no_finding():
    found = audit(Plan(**CAREFUL), dataset="careful")
    assert not found.findings and found.passes("low")


@pytest.mark.parametrize(
    ("settings", "name", "severity"),
    [
        ({"secure_agg": False}, "no-secure-aggregation", "high"),
        (CAREFUL | {"secure_agg": False, "dp_noise": "local"}, "no-secure-aggregation", "low"),
        ({"secure_agg": False, "clients": 2}, "too-few-sites", "high"),
        ({"clients": 1}, "centralised", "low"),
        ({"max_dropouts": 2}, "dropouts-without-dp", "medium"),
        ({"vocab": "hybrid"}, "trained-table-without-dp", "medium"),
        ({"min_documents": 1}, "rare-words-in-table", "high"),
        ({"vocab": "hybrid", "min_documents": 1, "clients": 1}, "rare-words-in-table", "high"),
        ({"vocab": "census"}, "census-counts", "medium"),
        (CAREFUL | {"epsilon": 8.0}, "large-epsilon", "medium"),
        (CAREFUL | {"epsilon": 50.0}, "large-epsilon", "medium"),
        (CAREFUL | {"delta": 2e-4}, "large-delta", "medium"),
        ({"epsilon": 1.0, "delta": 0.01}, "large-delta", "medium"),
        ({"epsilon": 1.0, "delta": 0.1, "dp_unit": "site"}, "large-delta", "medium"),
        (CAREFUL | {"dp_unit": "sentence"}, "sentence-unit-on-documents", "medium"),
        (CAREFUL | {"dp_unit": "document"}, "document-unit", "medium"),
        (CAREFUL | {"labels": None}, "labels-from-data", "medium"),
        (CAREFUL | {"dp_units": None}, "settings-from-data", "low"),
        (CAREFUL | {"noise_multiplier": 1.0}, "epsilon-exceeded", "high"),
    ],
)
def test_each_risk_is_found(settings, name, severity):
    found = audit(Plan(**settings))
    assert severities(found)[name] == severity and not found.refused
    assert not found.passes(severity)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"clients": 2}, "too-few-sites"),
        ({"clients": 8, "max_dropouts": 4}, "threshold-too-low"),
        ({"clients": 5, "colluders": 4}, "threshold-too-low"),
        ({"vocab": "census", "census_min_sites": 2}, "low-census-threshold"),
        ({"delta": 1e-6}, "dp-setting-without-dp"),
        ({"epsilon": 1.0, "vocab": "census"}, "census-under-dp"),
        ({"epsilon": 1.0, "min_documents": 2}, "counts-across-units"),
        ({"epsilon": 1.0, "local_epochs": 2.0}, "local-steps-under-dp"),
        ({"epsilon": 1.0, "dp_unit": "site", "sample_rate": 0.5}, "sampled-sites"),
        ({"epsilon": 1.0, "clients": 4, "secure_agg": False}, "shared-noise-unmasked"),
    ],
)
def test_run_refuses_in_the_audits_words_and_the_audit_then_promises_nothing(
    settings, name, tmp_path
):
    (path := tmp_path / "plan.toml").write_text(tomli_w.dumps(settings))
    found = audit(path)
    assert (found.findings[0].id, found.findings[0].severity) == (name, "high")
    assert found.refused and not found.observers and found.privacy is None
    with pytest.raises(InputError) as refusal:
        Plan(**settings)
    assert str(refusal.value) == str(found.findings[0])


def test_run_warns_of_what_the_audit_finds(tmp_path):
    plan = private_plan(epsilon=20.0, dp_unit="sentence", rounds=1)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        run(plan, sites=SITES, out=tmp_path, workers=1)
    expected = [f for f in audit(plan, sites=SITES).findings if f.severity != "low"]
    assert len(expected) == 3
    assert {f"{f} [{f.id}]" for f in expected} <= {str(each.message) for each in heard}


def test_data_that_is_not_here_still_counts_its_sites():
    with pytest.warns(UserWarning, match="is not here"):
        assert "too-few-sites" in severities(audit(sites=["a.conll", "b.conll"]))


@pytest.fixture
def private_run(tmp_path, monkeypatch):
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    plan = private_plan(epsilon=3.0, dp_unit="subject", labels=LABELS)
    return run(plan, sites=SITES, dataset="notes", out=tmp_path / "run", workers=1)


def test_a_runs_epsilon_is_recomputed_from_its_ledger(private_run, tmp_path):
    found = audit(private_run.folder)
    assert found.passes("medium") and found.privacy["source"] == "ledger"
    assert found.privacy["epsilon"] == pytest.approx(private_run.privacy["epsilon"], rel=0.01)
    assert audit(private_run.folder / "model").plan_digest == found.plan_digest

    path = tmp_path / "ledgers/datasets/notes/site-2.json"
    ledger = json.loads(path.read_text())
    ledger["runs"][found.plan_digest]["steps"] = 40
    path.write_text(json.dumps(ledger))
    overspent = audit(private_run.folder)
    assert overspent.privacy["epsilon"] > 6 and "epsilon-exceeded" in severities(overspent)

    shutil.rmtree(tmp_path / "ledgers")
    lost = audit(private_run.folder)
    assert "ledger-missing" in severities(lost) and lost.privacy["source"] == "plan"
    assert not (tmp_path / "ledgers").exists()


def test_a_stored_plan_is_a_new_run_and_its_old_noise_does_not_lower_its_epsilon(private_run):
    path = private_run.folder / "plan.toml"
    assert audit(path, dataset="notes").privacy["dataset"]["epsilon"] > 3.3
    assert audit(Plan.load(path).replace(epsilon=9.0)).privacy["epsilon"] == 9


def test_a_result_or_a_plan_that_was_edited_does_not_pass(private_run):
    path = private_run.folder / "result.json"
    result = json.loads(path.read_text())
    for privacy in (result["privacy"] | {"epsilon": 0.1}, None):
        path.write_text(json.dumps(result | {"privacy": privacy}))
        assert severities(audit(private_run.folder))["result-disagrees"] == "high"
    (private_run.folder / "plan.toml").write_text("rounds = 4")
    with pytest.raises(InputError, match="damaged"):
        audit(private_run.folder)


def test_what_comes_from_the_data_is_said_to_be_outside_epsilon():
    found = audit(Plan(**CAREFUL), sites=SITES, test=SITES[0][:2])
    assert found.refused and found.verdict.level == "refused"
    assert "held-out-documents" in severities(found) and "No ε covers it" in found.limits[0]


def test_a_plan_is_added_to_what_its_data_set_has_spent(private_run):
    found = audit(Plan(**CAREFUL | {"epsilon": 3.5}), dataset="notes")
    assert 4 < found.privacy["dataset"]["epsilon"] < 6.5 and "large-epsilon" in severities(found)
    assert "mixed-units" in severities(
        audit(Plan(epsilon=1.0, dp_unit="sentence"), dataset="notes")
    )


@pytest.mark.parametrize("key", ["keys/site-1.identity", "keys/site-3.memory", "model/*.key"])
def test_a_key_that_others_can_read_is_found(tmp_path, key, monkeypatch):
    # As in a run that has not finished.
    monkeypatch.setattr("secfedner.runs.folder.RunFolder.erase_keys_and_state", lambda _: None)
    run(small_plan(rounds=1), sites=SITES, out=tmp_path, workers=1)
    assert audit(tmp_path).passes()
    next(tmp_path.glob(key)).chmod(0o640)
    assert severities(audit(tmp_path))["readable-keys"] == "high"


@pytest.mark.parametrize("name", ["finished", "stopped", "stopped-private"])
def test_a_version_1_run_can_be_audited(name, monkeypatch):
    fixtures = Path(__file__).parents[1] / "fixtures/v1"
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(fixtures / "ledgers"))
    privacy = audit(fixtures / name).privacy
    assert (privacy and privacy["source"]) == ("ledger" if "private" in name else None)


def test_a_model_has_a_card_in_which_labels_stay_text(tmp_path):
    labels = [*LABELS, "`<b>*x*"]
    result = run(
        private_plan(labels=labels, dp_unit="sentence"),
        sites=SITES[1:],
        test=SITES[0],
        out=tmp_path,
        workers=1,
    )
    card = (tmp_path / "model/MODEL_CARD.md").read_text("utf-8")
    assert audit(tmp_path).plan_digest in card and result.model_digest in card
    assert "F1" not in card and "(δ = 1e-05, per sentence)" in card
    assert "`` `<b>*x* ``" in card and str(tmp_path) not in card
    assert not any(entity.text in card for note in SITES[0] for entity in note.entities)
