"""What a run, an audit and a card say about real names."""

import json

import pytest
import tomli_w
from outside import FIXTURES
from runs import LABELS, SITES, SMALL, small_plan, write_conll

from secfedner import InputError, Plan, audit, run
from secfedner.models.storage import read_lineage
from secfedner.plan.lineage import Origin
from secfedner.plan.replaced import Replaced
from secfedner.report.model_card import ModelCard
from secfedner.report.statements.stand_ins import replacements
from secfedner.report.statements.verdict import verdict_on_lineage

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CLAIM = "stand-ins replace annotated names"


def said(**settings):
    return " ".join(replacements(Plan(**{"labels": (*LABELS, "MISC")} | settings), ()))


def test_the_lines_say_what_is_replaced_by_what_and_what_stays():
    assert "DATE by random dates; LOC by towns;" in said() and "PER by names" in said()
    assert "as written: MISC; LOC, ORG where all the words are common" in said()
    assert "are common" not in said(stand_ins="all") and "Real identifiers" not in said()
    assert "may be trained on for PER" in said(stand_ins="PER=none")
    assert "Replaced" not in said(stand_ins="off") and "real names" in said(stand_ins="off")
    assert "a name that it misses stays" in said(teacher="0" * 64)
    assert not set("<>[]") & set(said(labels=["<b>[x](y)"]))


def test_a_run_opens_with_them(command, tmp_path):
    notes = write_conll(tmp_path / "notes.conll", SITES[0])
    quick = "--rounds", 1, "--local-epochs", 0.01, "--workers", 1, "--warm-start", 0
    status, _, err = command("run", "--train", notes, "--clients", 3, *quick)
    assert status == 0 and "PER by names" in " ".join(err.split())


@pytest.mark.parametrize(
    ("settings", "is_found"),
    [
        ({}, False),
        ({"stand_ins": "off"}, True),
        ({"stand_ins": "PER=place"}, True),
        ({"label_map": {"PATIENT": "ORG"}}, True),
        ({"sites": {"site-1": {"unannotated": ["PER"]}}}, True),
        ({"stand_ins": "off", "epsilon": 3.0}, False),
        ({"stand_ins": "off", "epsilon": 50.0}, True),
    ],
)
def test_the_audit_finds_real_names_and_then_claims_nothing_for_stand_ins(settings, is_found):
    found = audit(Plan(labels=LABELS, **settings))
    severities = {finding.id: finding.severity for finding in found.findings}
    assert severities.get("real-names") == ("medium" if is_found else None)
    sights = found.observers
    claims = [CLAIM in found.verdict.sentence, "stand-ins" in sights["Other sites"]]
    assert [*claims, "stand-ins" in sights["Model holder"]] == [not settings] * 3


@pytest.mark.parametrize("value", ["off", False, {"PER": "none"}])
def test_a_plan_file_alone_cannot_ask_for_real_names(tmp_path, value):
    path, options = tmp_path / "plan.toml", {"sites": SITES, "out": tmp_path / "run", "workers": 1}
    path.write_text(tomli_w.dumps(SMALL | {"stand_ins": value, "rounds": 1}))
    with pytest.raises(InputError, match=r"Take stand_ins out of the file.*\[real-names\]"):
        run(Plan.load(path), **options)
    with pytest.warns(UserWarning, match=r"\[real-names\]"):
        run(Plan.load(path, stand_ins=value), **options)


def trained(out, start=None, **settings):
    run(small_plan(rounds=1, **settings), sites=SITES[:1], initial_model=start, out=out, workers=1)
    return (out / "model/MODEL_CARD.md").read_text("utf-8")


def test_a_model_that_descends_from_real_names_claims_no_guarantee(tmp_path):
    clean, real = tmp_path / "clean", tmp_path / "real"
    assert CLAIM in trained(clean, stand_ins="all")
    (origin,) = read_lineage(clean)
    assert origin.stand_ins.kinds["PER"] == "person" and origin.stand_ins.replaces_common
    card = trained(tmp_path / "child", clean)
    assert CLAIM in card and "It was trained on stand-ins for DATE, LOC, ORG, PER." in card

    assert CLAIM not in trained(real, stand_ins="off")
    trained(tmp_path / "heir", real)
    card = trained(tmp_path / "grandchild", tmp_path / "heir")
    away = ModelCard(LABELS, "0", None, lineage=read_lineage(tmp_path / "grandchild")).markdown()
    for each in (card, away):
        assert CLAIM not in each and "in place of the protected" not in each
        assert "builds on one that was trained on real names" in each.partition("## ")[0]
        assert "stand-ins do not undo that" in each


def test_a_model_that_records_no_stand_ins_had_real_names(tmp_path):
    trained(tmp_path)
    manifest = json.loads((tmp_path / "model/model.json").read_text())
    del manifest["lineage"][0]["stand_ins"]
    (tmp_path / "model/model.json").write_text(json.dumps(manifest))
    assert "real names are trained on" in verdict_on_lineage(read_lineage(tmp_path)).sentence
    old = audit(Plan(), initial_model=FIXTURES / "v7/model")
    assert "builds on one that" in old.verdict.sentence


def test_an_unknown_or_weakened_ancestor_may_have_had_real_names():
    def origin(*weakened):
        return Origin("0" * 64, 3, 2, stand_ins=Replaced({"PER": "person"}, False, weakened))

    for ancestor in (None, origin("NAME")):
        sentence = verdict_on_lineage((ancestor, origin())).sentence
        assert "may have been trained on real names" in sentence
