"""What an earlier release stored still opens. The fixtures are never made again.

Their text is invented, and their keys protect nothing.
"""

import json
import shutil
from pathlib import Path

import pytest

from secfedner import InputError, Plan, Tagger, audit, read, run
from secfedner.comparing import compare
from secfedner.models.storage import read_lineage
from secfedner.redact.profile import Profile
from secfedner.runs.folder import RunFolder
from secfedner.runs.gains import load_gains
from secfedner.runs.result import load_result, result_json

FIXTURES = Path(__file__).parent / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore:There are only")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    folder = shutil.copytree(FIXTURES / "v1", tmp_path / "v1")
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(folder / "ledgers"))
    monkeypatch.chdir(folder)
    return read("notes.conll")


@pytest.mark.parametrize("model", ["finished", "census-model"])
def test_a_version_1_model_tags_as_it_did(stored, model):
    tagger = Tagger.load(model)
    assert tagger.evaluate(stored).f1 == 1
    found = [(entity.text, entity.label) for entity in tagger.tag("Ada left Kelbury")]
    assert found == [("Ada", "PER"), ("Kelbury", "LOC")]


def test_a_version_1_result_and_plan_open(stored):
    result = run(out="finished", resume=True, train=stored, test=stored)
    assert result_json(result) == json.loads(Path("finished/result.json").read_text())
    plan = Plan.load("finished/plan.toml").replace(rounds=1, locale="en_US")
    assert run(plan, train=stored, vectors="vectors.txt", out="again", workers=1).rounds == 1


def test_a_version_1_run_goes_on_with_its_keys(stored):
    result = run(out="stopped", resume=True, train=stored, workers=1)
    assert (result.rounds, result.skipped_rounds) == (4, 0)
    assert Tagger.load("stopped").labels == ("LOC", "PER")


def test_a_version_1_private_run_goes_on_and_its_ledgers_limit_holds(stored):
    privacy = run(out="stopped-private", resume=True, train=stored, workers=1).privacy
    assert privacy["steps"] == 4 and privacy["dataset"]["epsilon"] == pytest.approx(4, rel=0.01)
    plan = Plan(
        clients=3, rounds=1, epsilon=4.0, dp_unit="subject", sample_rate=1.0, locale="en_US"
    )
    with pytest.raises(InputError, match=r"its limit of ε ≤ 4\.5 "):
        run(plan, train=stored, dataset="notes", out="again")


def test_a_version_1_run_gets_its_report_when_it_is_opened(stored):
    run(out="finished", resume=True, train=stored, test=stored)
    assert "100.00 <small>100.0 to 100.0" in Path("finished/report.html").read_text("utf-8")


def test_a_version_2_model_of_the_papers_network_tags_as_it_did(stored):
    tagger = Tagger.load(FIXTURES / "v2/paper-model", vectors="vectors.txt")
    assert tagger.evaluate(stored).f1 == 1


def test_a_version_1_comparison_opens_with_its_runs_and_their_analyses(stored):
    folder = shutil.copytree(FIXTURES / "v2/comparison", Path("comparison"))
    table = json.loads((folder / "comparison.json").read_text())
    (analysis,) = folder.glob("*/analysis.json")
    before = analysis.read_bytes()
    found = compare(out=folder, resume=True, workers=1).as_json()
    assert found["rows"][0].pop("verdict") and found == table
    assert analysis.read_bytes() == before and len(list(folder.glob("*/plan.toml"))) == 1


def test_a_version_2_model_keeps_its_fine_tokeniser_and_its_plan_its_sites():
    assert (
        Tagger.load(FIXTURES / "v2/fine-model").redact("Ada-12 left Kelbury")
        == "[PER]-12 left [LOC]"
    )
    site = Plan.load(FIXTURES / "v2/sites-plan.toml").sites["site-1"]
    assert (site.label_map, site.unannotated) == ({"NAME": "PER"}, ("LOC",))


def test_version_1_jsonl_reads_as_what_it_was_converted_from(stored):
    assert read(FIXTURES / "v2/notes.jsonl") == stored


@pytest.fixture
def third(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "v3", tmp_path / "v3"))
    return stored


def test_a_version_3_model_with_an_encoder_tags_as_it_did(third):
    assert Tagger.load("encoder-model").evaluate(third).f1 == 1


def test_a_version_1_run_from_an_initial_model_goes_on_with_its_key(third):
    key = Path("seeded/keys/inherited.key").read_bytes()
    run(out="seeded", resume=True, train=third, workers=1)
    assert Path("seeded/model/vocabulary.key").read_bytes() == key


def test_a_version_4_model_keeps_its_lineage_and_a_version_2_ledger_its_unbounded_total(
    stored, monkeypatch
):
    folder = shutil.copytree(FIXTURES / "v4", "v4")
    monkeypatch.setenv("SECFEDNER_LEDGERS", f"{folder}/ledgers")
    # Its version 2 checkpoint is at the last round.
    result = run(out=f"{folder}/run", resume=True, workers=1)
    kept = json.loads(Path(folder, "model/model.json").read_text())
    made = json.loads((result.folder / "model/model.json").read_text())
    assert made["sha256"] == kept["sha256"] and len(made["lineage"]) == len(kept["lineage"])
    for new, old in zip(made["lineage"][1:], kept["lineage"][1:], strict=True):
        assert old.items() <= new.items()
    said = audit(initial_model=f"{folder}/model").observers
    assert said["Ancestor 1"].startswith("unknown") and "at 3 sites" in said["Ancestor 2"]
    assert "unbounded" in audit(Plan(epsilon=1.0), dataset="notes").observers["All runs"]


def test_a_version_1_training_secret_opens():
    secret = RunFolder(FIXTURES / "v4/run").training_secret("site-1")
    assert secret == bytes(range(32))


def test_a_stored_plan_is_audited_as_it_stands(stored):
    found = audit("finished/plan.toml")
    assert found.plan_digest == audit("finished").plan_digest
    assert "even one that occurs once" in found.not_protected[0]


def test_a_version_5_model_tags_through_the_reading_view():
    found = Tagger.load(FIXTURES / "v5/model").tag("ada left Kel\u200bbury")
    assert [(each.start, each.end, each.label) for each in found] == [(0, 3, "PER"), (9, 17, "LOC")]


def test_a_version_6_linear_model_gives_the_scores_that_it_gave():
    """Its weights are random, so a change to any feature or pattern changes this."""
    folder = FIXTURES / "v6"
    expected = json.loads((folder / "tagged.json").read_text("utf-8"))
    tagger = Tagger.load(folder / "model", vectors=FIXTURES / "v1/vectors.txt")
    found = tagger.tag(expected["text"])
    assert [[each.start, each.end, each.label] for each in found] == expected["entities"]
    assert [each.confidence for each in found] == pytest.approx(expected["confidences"], abs=1e-4)


def test_a_version_1_profile_and_key_give_the_same_pseudonym_and_shift(command):
    folder = FIXTURES / "v5"
    profile = Profile.load(folder / "profile.toml")
    assert (profile.patterns[0].regex, profile.words[0].values) == (r"MRN-\d{3}", ["Rowan"])
    Path("a.csv").write_text("id,address,note\n4711,Mill Lane,Ada left Norford\n4711,,03/02/2021\n")
    flags = ["--profile", folder / "profile.toml", "--key", folder / "redaction.key"]
    flags += ["--text-field", "note", "--subject", "id"]
    assert command("redact", folder / "model", "a.csv", *flags)[1].splitlines() == [
        "id,note",
        "p37aa3f41bb034d740876,[PER 1] left Norford",
        "p37aa3f41bb034d740876,12/02/2020",
    ]


def test_a_version_8_model_and_version_1_gains_open(third):
    tagger = Tagger.load(FIXTURES / "v8/model", encoder="encoder")
    assert tagger.evaluate(third).f1 == 1
    gains, _ = load_gains(FIXTURES / "v8/gains.json")
    assert [(gain.site, gain.federated.value) for gain in gains] == [("site-1", 1)]


def test_a_version_9_model_keeps_its_memory_and_an_earlier_one_has_none(stored):
    new, old = (Tagger.load(FIXTURES / version / "model") for version in ("v9", "v5"))
    assert (new._pipeline.spec.memory, old._pipeline.spec.memory) == (3.5, 0)
    assert new.evaluate(stored).f1 == Tagger.load(FIXTURES / "v9/combined").evaluate(stored).f1 == 1


def test_a_version_10_model_keeps_its_subject_and_version_2_inputs_and_requests_open(stored):
    folder = shutil.copytree(FIXTURES / "v10/comparison", Path("comparison"))
    (own,) = folder.glob("seed-*")
    assert Tagger.load(own).evaluate(stored).f1 == 1
    (origin,) = read_lineage(own)
    assert (origin.subject, origin.first_plan_digest) == ("subject", origin.plan_digest)
    inputs = RunFolder(own).inputs()
    assert (inputs.reading, inputs.sources["train"]) == (3, ["notes.conll"])
    assert inputs.facts.has_subjects and not inputs.digests.can_be_checked
    table = json.loads((folder / "comparison.json").read_text())
    (row,), (before,) = compare(out=folder, resume=True, workers=1).rows, table["rows"]
    assert "real names" in row.pop("verdict")["sentence"] and before.pop("verdict")
    assert row == before and list(folder.glob("seed-*")) == [own]


def test_pooled_scores_that_name_no_number_of_sites_are_of_all_sites(stored):
    path = Path("finished/result.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"pooled": {"f1": 0.5}}))
    assert load_result(path).pooled == {"f1": 0.5, "sites": 3}


def test_a_demo_run_on_earlier_notes_finishes_and_opens(stored, monkeypatch):
    monkeypatch.setattr("secfedner.starter.demo._TRAINING_NOTES", 96)
    monkeypatch.setattr("secfedner.starter.demo._TEST_NOTES", 56)
    folder = shutil.copytree(FIXTURES / "v10/stopped-demo", Path("demo"))
    result = run(out=folder, resume=True, workers=1)
    assert (result.rounds, result.synthetic) == (4, True)
    assert Tagger.load(folder).labels == ("DATE", "LOC", "ORG", "PER")
    assert result_json(run(out=folder, resume=True, workers=1)) == result_json(result)
