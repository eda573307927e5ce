"""Simulations that were ended with kill -9 under an earlier release go on.

f6dd2e0 made fixtures/v9/killed-simulations.tar.gz. Its runs were killed after round 3 of 6. In
twice.jsonl, one note has a copy whose subject is 4711.0, which today is the subject 4711.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from outside import FIXTURES, assert_same_model, pins, write_notes
from runs import DEMO, SITES, private_plan, write_conll

from secfedner import InputError, Plan, Tagger, audit, run, secagg
from secfedner.comparing import compare
from secfedner.models.storage import read_lineage
from secfedner.plan.lineage import adds_up
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.account import total_spent
from secfedner.runs.folder import RunFolder
from secfedner.train.dataset import read_dataset
from secfedner.train.site import FederatedSite

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    return lambda name: shutil.unpack_archive(FIXTURES / f"{name}.tar.gz", filter="data")


@pytest.fixture
def released(unpack):
    unpack("v9/killed-simulations")


def resume(out, **options):
    return run(out=out, resume=True, workers=1, **options)


def key_of_the_sites(path):
    folder = RunFolder(Path(path))
    terms = ResolvedPlan.load(folder.plan_path).terms
    identity = secagg.Identity(folder.identity("site-1"))
    site = secagg.Site(terms, "site-1", identity, folder.protocol_memory("site-1"))
    return site.replay().shared_key("vocabulary")


def test_a_run_under_protocol_1_keeps_its_vocabulary_key_and_so_its_model(unpack, tmp_path):
    write_notes(tmp_path)
    unpack("v3/killed-run")
    assert resume("run").rounds == 40
    assert_same_model("run", pins("killed")["run"], pins("killed")["machine"])


def test_a_run_whose_files_read_the_same_ends_at_the_same_bits(released):
    expected = json.loads(Path("expected.json").read_text())
    assert resume("same").rounds == 6
    assert_same_model("same", expected, expected["machine"])


def test_a_run_whose_files_read_differently_adds_its_sizes_up_again_under_new_keys(released):
    folder, key = RunFolder(Path("read-anew")), key_of_the_sites("read-anew")
    before = folder.checkpoint().state
    with (
        mock.patch.object(FederatedSite, "begin", autospec=True, side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
        pytest.warns(UserWarning, match="got other documents"),
    ):
        resume("read-anew")
    after = folder.checkpoint().state
    assert (before.total_size, after.total_size, after.round) == (33, 31, 3)
    assert (after.model.mean == before.model.mean).all() and key_of_the_sites("read-anew") != key

    # From here on, its data is checked again.
    notes = Path("b.jsonl").read_text()
    Path("b.jsonl").write_text(notes.replace("left", "quit"))
    with pytest.raises(InputError, match="training data differs"):
        resume("read-anew")
    Path("b.jsonl").write_text(notes)
    result = resume("read-anew")
    assert (result.rounds, result.skipped_rounds) == (6, 0)
    assert Path("read-anew/model/vocabulary.key").read_bytes() == key


def test_a_kill_at_any_write_of_the_upgrade_loses_nothing(released, monkeypatch):
    copies, rename = [], Path.replace

    def copy_then_rename(source, target):
        if RunFolder(Path("read-anew")).checkpoint().state.round == 3:
            copies.append(shutil.copytree("read-anew", f"killed-{len(copies)}"))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_rename)
        expected = resume("read-anew").model_digest
    assert len(copies) > 6
    assert {resume(copy).model_digest for copy in copies} == {expected}


def test_a_private_run_that_is_read_anew_stays_within_its_epsilon(released):
    privacy = resume("private").privacy
    assert privacy["steps"] == 6 and 3.9 < total_spent("notes", 1e-5) <= 4
    assert Tagger.load("private").labels == ("LOC", "PER")
    # One person was two subjects in its first rounds.
    assert audit("private").verdict.level == "exposed"
    for page in ("model/MODEL_CARD.md", "report.html"):
        assert "Exposed: " in Path("private", page).read_text("utf-8")
    # Nor may a later model count on its ε.
    lineage = read_lineage(Path("private/model"))
    assert lineage[-1].is_exposed and not adds_up(lineage, "subject")


def test_other_files_are_refused_even_where_the_digests_cannot_be_compared(released):
    with pytest.raises(InputError, match="training data differs"):
        resume("read-anew", sites=["a.jsonl", "b.jsonl", "c.jsonl"])


def test_other_files_of_the_same_names_are_refused_and_moved_ones_are_remembered(released):
    names = ["twice.jsonl", "b.jsonl", "c.jsonl"]
    Path("other").mkdir()
    others = [Path(shutil.copy(name, "other")).absolute() for name in names]
    with pytest.raises(InputError, match="training data differs"):
        resume("read-anew", sites=others)
    for name in names:
        Path(name).unlink()
    assert resume("read-anew", sites=others).rounds == 6
    assert RunFolder(Path("read-anew")).inputs().sources == {"sites": [[str(p)] for p in others]}


def test_data_that_is_read_anew_gets_todays_checks(released):
    with Path("c.jsonl").open("a") as notes:
        notes.write("\n" + json.dumps({"text": "Seen again .", "label": [], "subject": "4712"}))
    with pytest.raises(InputError, match="more than one site"):
        resume("private")


def test_subjects_that_were_merged_by_hand_are_refused(released):
    for name in ("twice.jsonl", "b.jsonl", "c.jsonl"):
        rows = [json.loads(row) | {"subject": name} for row in Path(name).read_text().splitlines()]
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match="other subjects than this run began with"):
        resume("private")


def begin_as_released(sites, started_with, stored):
    """A private run that is killed, and whose plan has a subject that is refused today."""
    plan = private_plan(rounds=1, dp_unit="subject", subject=stored)

    def read_unchecked(paths, asked, label):
        options = asked.replace(subject=started_with)
        return read_dataset(replace(paths, checks_ids=False), options, label)

    with (
        mock.patch("secfedner.train.job.read_dataset", read_unchecked),
        mock.patch.object(FederatedSite, "begin", autospec=True, side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        run(plan, sites=sites, out="run", workers=1)
    folder = RunFolder(Path("run"))
    folder.save_inputs(replace(folder.inputs(), reading=2))
    assert audit("run").verdict.level != "exposed"


def test_nested_folders_go_on_as_they_began_and_protect_no_person(unpack):
    for site, documents in enumerate(SITES[:3]):
        for visit, document in enumerate(documents[:4]):
            folder = Path(f"site{site}/patient{site}{visit // 2}/visit{site}{visit}")
            folder.mkdir(parents=True)
            write_conll(folder / "note.conll", [document])
    begin_as_released(["site0", "site1", "site2"], "folder:2", "folder")
    with pytest.raises(InputError, match=r"Go on with .*folder:2"):
        resume("run", plan=Plan(subject="folder:1"))
    assert resume("run").rounds == 1 and audit("run").verdict.level == "exposed"


def test_subjects_that_split_a_patient_go_on_and_protect_no_person(unpack):
    for site in "abc":
        row = {"label": [[0, 3, "PER"]], "patient_id": site}
        rows = [row | {"text": f"Ada left {site}{n} .", "visit": f"{site}{n}"} for n in range(4)]
        Path(f"{site}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    begin_as_released(["a.jsonl", "b.jsonl", "c.jsonl"], "visit", "visit")
    assert resume("run").rounds == 1 and audit("run").verdict.level == "exposed"


def test_public_examples_that_read_differently_are_taken_from_the_same_file(tmp_path):
    examples = write_conll(tmp_path / "public.conll", DEMO.dev[:2])
    plan = private_plan(rounds=1, dp_unit="document")
    with (
        mock.patch.object(FederatedSite, "begin", autospec=True, side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        run(plan, sites=SITES, public_examples=examples, out=tmp_path / "run", workers=1)
    write_conll(examples, DEMO.dev[:1])
    with pytest.raises(InputError, match="does not have these public examples"):
        resume(tmp_path / "run", sites=SITES)
    folder = RunFolder(tmp_path / "run")
    folder.save_inputs(replace(folder.inputs(), reading=2))
    assert resume(folder.path, sites=SITES).rounds == 1


def test_a_comparison_with_a_protocol_and_sizes_but_no_model_finds_its_runs(released):
    before = json.loads(Path("comparison/comparison.json").read_text())["rows"]
    with mock.patch("secfedner.train.run.simulate", side_effect=AssertionError):
        rows = compare(out="comparison", resume=True, encoding="utf-8").rows
    assert [(row["name"], row["runs"]) for row in rows] == [(r["name"], r["runs"]) for r in before]

    # Its request is stored anew. A run that had not begun is held to today's rules.
    shutil.rmtree(*Path("comparison").glob("epsilon-4-*"))
    again = compare(out="comparison", resume=True)
    assert again.rows == rows[:4] and "`subject=" in again.not_run["epsilon=4"]


def test_an_earlier_model_gets_its_first_plan_from_the_plan_beside_it(released):
    (model,) = Path("comparison").glob("epsilon-4-*/model")
    plan = ResolvedPlan.load(model.parent / "plan.toml")
    assert read_lineage(model)[0].first_plan_digest == plan.first_digest
    assert read_lineage(shutil.copytree(model, Path("away")))[0].first_plan_digest is None
