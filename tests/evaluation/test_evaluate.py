"""`evaluate` gives no figure, card or budget from notes that would flatter the model."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from annotated import jsonl
from runs import DEMO, SITES, small_plan, write_conll

from secfedner import Document, Entity, run
from secfedner.evaluation.evaluation import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NOTE = "The patient lives in Kelbury with Ada Norberg."
TOWN = Entity(21, 28, "LOC", "Kelbury")
TEST = "test", "--subject", "case"
BUDGET = *TEST, "--max-leak", 0.9


def write(path, documents):
    rows = (
        {
            "text": d.text,
            "label": [[e.start, e.end, e.label] for e in d.entities],
            "case": d.subject,
        }
        for d in documents
    )
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(jsonl(*rows))


def train(out="run", subject="case", **data):
    run(small_plan(rounds=1, subject=subject), out=out, workers=1, **data)


@pytest.fixture
def trained(command):
    """A run on the file `a` and the folder `b`, with new notes in `test`."""
    write("a", SITES[0])
    write("b/1", SITES[1])
    write("b/2", SITES[2])
    write("dev", SITES[3])
    write("test", DEMO.test)
    train(sites=["a", "b", "b/2"], dev="dev")


def test_the_chosen_threshold_gives_the_same_figures_when_it_is_named(command, model):
    write("test", DEMO.test)
    status, out, _ = command("evaluate", model, *TEST, "--max-leak", 0.2, "--unseen", "--json")
    chosen = json.loads(out)["redaction"]
    assert status == 0 and chosen["documents_clean"] > 0.9 and chosen["subjects"] == 25
    again = command("evaluate", model, *TEST, "--recall", chosen["recall"], "--json")[1]
    assert json.loads(again)["redaction"].items() < chosen.items()
    result = evaluate(model, "test", subject="case", max_leak=0.2, unseen=True)
    assert result.recall == chosen["recall"] and result.redaction == chosen
    out = command("evaluate", model, *TEST, "--max-leak", 0.2, "--unseen")[1]
    assert "With 95% confidence, at most 20% of new subjects" in " ".join(out.split())
    status, out, err = command("evaluate", model, *TEST, "--max-leak", 0.1, "--unseen")
    assert (status, out) == (2, "") and "at least 29 subjects" in err


def test_a_training_text_or_subject_is_refused_whatever_the_user_states(command, trained):
    seen = SITES[1][0]
    for note in (
        Document(text=seen.text.upper().replace(" ", "\n  "), subject="new"),
        Document(text=NOTE, subject=seen.subject),
    ):
        write("test", [*DEMO.test, note])
        for flags in ((*BUDGET, "--unseen"), (*TEST, "--card=c.md", "--unseen")):
            status, _, err = command("evaluate", "run", *flags)
            assert status == 2 and "trained on 1 of these notes" in err and "line 51" in err
    assert not Path("c.md").exists()


def test_notes_that_can_be_checked_need_no_statement(command, trained):
    for model in ("run", "run/model"):
        status, _, err = command("evaluate", model, *BUDGET)
        assert (status, err) == (0, "")


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda: Path("a").rename("moved"), "have moved"),
        (lambda: write("a", SITES[0][1:]), "have changed"),
        (lambda: Path("b/1").unlink(), "have changed"),
        (lambda: shutil.copy("dev", "a"), "have changed"),
    ],
)
def test_training_files_that_are_not_as_they_were_need_a_statement(command, trained, change, cause):
    change()
    status, _, err = command("evaluate", "run", *BUDGET)
    assert status == 2 and cause in err and "--unseen" in err
    assert command("evaluate", "run", *BUDGET, "--unseen")[0] == 0
    # The files that are left are still compared.
    write("test", [*DEMO.test, SITES[2][0]])
    assert "trained on 1 of" in command("evaluate", "run", *BUDGET, "--unseen")[2]


def test_a_copy_or_a_descendant_of_a_model_needs_a_statement(command, trained, model):
    shutil.copytree("run/model", "away")
    shutil.copytree(model / "model", "run/other")
    train("later", sites=["a"], initial_model="run")
    causes = {
        "away": "not in the folder",
        "run/other": "not in the folder",
        "later": "an earlier model",
        model: "given documents",
    }
    for folder, cause in causes.items():
        for flags in (BUDGET, (*TEST, "--card=c.md")):
            status, _, err = command("evaluate", folder, *flags)
            assert status == 2 and cause in err and "--unseen" in err
    assert command("evaluate", "away", *TEST)[0] == 0
    with mock.patch.dict(os.environ, SECFEDNER_LEDGERS="elsewhere"):
        assert "moved to another machine" in command("evaluate", "run", *BUDGET)[2]
    assert command("evaluate", "away", *TEST, "--card=c.md", "--unseen")[0] == 0
    assert "Whoever made this card stated" in Path("c.md").read_text()


def test_a_deployed_site_compares_its_own_notes_and_needs_a_statement(command, trained):
    Path("run/tls.crt").touch()
    assert "other sites' notes" in command("evaluate", "run", *BUDGET)[2]
    assert "trained on 9 of" in command("evaluate", "run", "a", "--subject=case", "--card=c.md")[2]


def test_subjects_are_compared_although_the_run_did_not_read_them(command):
    write("a", SITES[0])
    train(subject=None, sites=["a"])
    write("test", [*DEMO.test, Document(text=NOTE, subject=SITES[0][0].subject)])
    assert "trained on 1 of" in command("evaluate", "run", *BUDGET, "--unseen")[2]


def test_training_files_that_mark_no_notes_are_searched_and_vouch_for_none(command):
    text = write_conll(Path("a"), SITES[0]).read_text()
    Path("a").write_text(text.replace("-DOCSTART- O\n", ""))
    train(subject=None, sites=["a"])
    write("test", DEMO.test)
    err = command("evaluate", "run", *BUDGET)[2]
    assert "do not mark where" in err and "training notes name no subject" in err
    write("test", [*DEMO.test, SITES[0][2]])
    assert "trained on 1 of" in command("evaluate", "run", *BUDGET, "--unseen")[2]


def test_the_dev_set_can_be_scored_but_cannot_choose_a_threshold(command, trained):
    assert command("evaluate", "run", "dev", "--subject=case")[0] == 0
    status, _, err = command("evaluate", "run", "dev", "--subject=case", "--max-leak=0.9")
    assert status == 2 and "dev set" in err


def test_a_budget_needs_each_notes_subject_or_the_statement_that_there_is_none(command, model):
    write("test", [Document(text=d.text, entities=d.entities) for d in DEMO.test])
    flags = "test", "--max-leak=0.2", "--unseen"
    status, _, err = command("evaluate", model, *flags)
    assert status == 2 and "--subject none" in err
    assert command("evaluate", model, *flags, "--subject=none")[0] == 0


def test_notes_that_could_show_no_leak_are_refused(command, model):
    write("test", [Document(text=NOTE, subject=str(number)) for number in range(3)])
    assert "no annotated entity" in command("evaluate", model, *BUDGET, "--unseen")[2]
    write("test", [Document(text=NOTE, entities=[TOWN], subject="1")])
    assert "not annotated for PER" in command("evaluate", model, *TEST, "--direct=PER")[2]


def test_a_type_that_the_site_never_annotated_is_neither_wrong_nor_clean(command, model):
    write("test", [Document(text=NOTE, entities=[TOWN], subject=str(n)) for n in range(3)])
    Path("plan").write_text('[sites.north]\nunannotated = ["PER"]')
    site = "--plan=plan", "--as-site=north"
    plain = json.loads(command("evaluate", model, *TEST, "--json")[1])
    assert (plain["precision"], plain["redaction"]["word_precision"]) == (1 / 2, 1 / 3)
    _, out, err = command("evaluate", model, *TEST, *site, "--json", "--card=c.md", "--unseen")
    own = json.loads(out)
    assert (own["f1"], own["redaction"]["word_precision"], [*own["by_type"]]) == (1, 1, ["LOC"])
    assert "not annotated for PER" in err and "did not annotate `PER`" in Path("c.md").read_text()
    status, _, err = command("evaluate", model, *BUDGET, *site, "--unseen")
    assert status == 2 and "--label-map PER=O" in err
    assert command("evaluate", model, *BUDGET, *site, "--unseen", "--label-map=PER=O")[0] == 0


def test_a_runs_own_card_leaves_out_the_test_notes_that_it_was_trained_on(tmp_path):
    known = replace(DEMO.test[5], subject=SITES[0][0].subject)
    train(tmp_path, sites=SITES[:1], test=[*DEMO.test[:4], SITES[0][1], known])
    card = (tmp_path / "model/MODEL_CARD.md").read_text()
    assert "trained on 2 of the held-out" in card and "entities in 4 documents" in card
