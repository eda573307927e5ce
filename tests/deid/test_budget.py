"""`evaluate` scores the whole redaction, and chooses a threshold for a leak budget."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from annotated import jsonl
from runs import DEMO, SITES, small_plan

from secfedner import Document, Entity, InputError, RunError, run
from secfedner._data.options import ReadWarnings
from secfedner._deid.budget import THRESHOLDS, Outcome, choose_threshold, outcomes_of, summary
from secfedner._deid.profile import Profile

NOTE = "The patient lives in Kelbury with Ada Norberg."
TEST = "test", "--subject", "subject"


def write(path, documents):
    rows = (
        {
            "text": d.text,
            "label": [[e.start, e.end, e.label] for e in d.entities],
            "subject": d.subject,
        }
        for d in documents
    )
    Path(path).write_text(jsonl(*rows))


def test_one_letter_that_is_left_is_a_leak_and_a_mark_is_none():
    note = Document(text="Dr Ada O'Neil came", entities=[Entity(3, 13, "PER", "Ada O'Neil")])
    assert not Outcome.of(note, [(3, 8, "x"), (9, 13, "x")]).leaks
    outcome = Outcome.of(note, [(0, 12, "x")])
    assert (outcome.leaks, outcome.words["PER"], outcome.words_left["PER"]) == (True, 3, 1)
    assert (outcome.removed, outcome.removed_rightly) == (4, 3)


def test_evaluate_scores_documents_and_words_with_direct_identifiers_apart(command, model):
    found = [[21, 28, "LOC"], [34, 45, "PER"]]
    labels = [found, found, [*found, [4, 11, "ROLE"]], [[12, 17, "PER"]]]
    Path("test").write_text(
        jsonl(*({"text": NOTE + " " * n, "label": each} for n, each in enumerate(labels)))
    )
    scores = json.loads(command("evaluate", model, "test", "--direct", "P*", "--json")[1])
    redaction = scores["redaction"]
    assert (redaction["documents_clean"], redaction["documents_clean_of_direct"]) == (0.5, 0.75)
    assert (redaction["word_recall"], redaction["word_precision"]) == (9 / 11, 9 / 12)
    assert redaction["intervals"]["documents_clean"] == pytest.approx([0.0676, 0.9324], abs=1e-4)
    assert redaction["by_type"]["ROLE"]["documents_leaking"] == 1
    assert "'NAME', which is no label" in command("evaluate", model, "test", "--direct", "NAME")[2]


def test_no_interval_claims_certainty_where_nothing_leaked():
    note = Document(text="Ada came", entities=[Entity(0, 3, "PER", "Ada")])
    intervals = summary([Outcome.of(note, [(0, 3, "x")])] * 10, np.arange(10), {"PER"})["intervals"]
    assert list(intervals.values()) == [pytest.approx([0.025**0.1, 1])] * 5


@pytest.mark.parametrize(
    "settings",
    [{}, {"operators": {"LOC": "keep", "DATE": "year"}, "allow": {"values": ["Clinic"]}}],
)
def test_a_more_aggressive_threshold_never_leaks_more(tagger, settings):
    # Out of their order, the words leave the model unsure.
    rng, notes = np.random.default_rng(0), []
    for document in DEMO.test[:15]:
        text = " ".join(rng.permutation(document.text.split()))
        ends = np.cumsum([len(word) + 1 for word in text.split()]).tolist()
        words = zip(text.split(), ends, strict=True)
        own = [Entity(end - len(w) - 1, end - 1, f"W{end}", w) for w, end in words]
        notes.append(Document(text=text, entities=own, subject=document.subject))
    profile = Profile(locale="en_GB", **settings)
    left = [
        {(number, word) for number, outcome in enumerate(outcomes) for word in +outcome.leaking}
        for threshold in THRESHOLDS
        for outcomes in [outcomes_of(notes, tagger._pipeline, profile, threshold, ReadWarnings())]
    ]
    assert all(after <= before for before, after in pairwise(left))
    assert len({len(each) for each in left}) > 10


def test_the_threshold_is_the_lowest_whose_bound_is_within_the_budget():
    needs = np.array([0.0] * 16 + [0.5, 0.9, 0.99])
    for budget, threshold in ((0.05, 0.99), (0.1, 0.9), (0.149, 0.9), (0.15, 0.5), (0.2, 0.0)):
        assert choose_threshold(lambda at: needs > at, np.arange(19), budget) == threshold
    with pytest.raises(InputError, match="needs at least 19 subjects or notes, and there are 10"):
        choose_threshold(lambda at: needs > at, np.arange(19) // 2, 0.05)
    with pytest.raises(RunError, match=r"the most aggressive one reaches 0\.1\."):
        choose_threshold(lambda _: needs > 0.9, np.arange(19), 0.05)


def test_new_notes_leak_within_the_budget_on_average():
    rng, shares = np.random.default_rng(0), []
    for _ in range(1000):
        needs = rng.choice(THRESHOLDS, 29)
        threshold = choose_threshold(needs.__gt__, np.arange(29), 0.1)
        shares.append(np.mean(np.array(THRESHOLDS) > threshold))
    assert 0.07 < np.mean(shares) <= 0.1


def test_the_chosen_threshold_gives_the_same_figures_when_it_is_named(command, model):
    write("test", DEMO.test)
    status, out, _ = command("evaluate", model, *TEST, "--max-leak", 0.1, "--json")
    chosen = json.loads(out)["redaction"]
    assert status == 0 and chosen["documents_clean"] > 0.9 and chosen["subjects"] == 25
    again = command("evaluate", model, *TEST, "--recall", chosen["recall"], "--json")[1]
    assert json.loads(again)["redaction"].items() < chosen.items()
    assert "too few" in command("evaluate", model, "test", "--max-leak", 0.01)[2]


def test_a_budget_that_could_have_been_met_by_luck_gets_a_warning(command, model):
    write("test", [Document(text=NOTE, entities=[], subject=str(n)) for n in range(19)])
    # With no leak in 19, a share of 1 - 0.05 ** (1 / 19) is still possible.
    status, _, err = command("evaluate", model, *TEST, "--max-leak", 0.14)
    assert status == 0 and "by luck" in err and "at most 14.6%" in err
    assert "by luck" not in command("evaluate", model, *TEST, "--max-leak", 0.15)[2]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_notes_or_subjects_that_the_model_was_trained_on_are_refused(command):
    write("train", SITES[3])
    run(small_plan(clients=3, rounds=1, subject="subject"), train="train", out="run", workers=1)
    seen = SITES[3][0]
    for note in (
        Document(text=seen.text.upper(), entities=[]),
        Document(text=NOTE, entities=[], subject=seen.subject),
    ):
        write("test", [note, *DEMO.test])
        status, _, err = command("evaluate", "run", *TEST, "--max-leak", 0.5)
        assert status == 2 and "was trained on 1 of these notes" in err
    write("test", DEMO.test)
    assert "holds only" not in command("evaluate", "run", *TEST, "--max-leak", 0.5)[2]
    write("train", SITES[3][1:])
    assert "from here as it was" in command("evaluate", "run", *TEST, "--max-leak", 0.5)[2]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_run_that_knew_no_subjects_cannot_vouch_for_new_ones(command):
    write("train", SITES[3])
    run(small_plan(clients=3, rounds=1), train="train", out="run", workers=1)
    write("test", DEMO.test)
    assert "cannot be checked" in command("evaluate", "run", *TEST, "--max-leak", 0.5)[2]


def test_a_subject_with_many_leaking_notes_counts_once_and_gets_a_warning(command, model):
    stop = [Entity(0, 5, "PER", "fever")]
    clean = [Document(text=NOTE, entities=[], subject=str(n)) for n in range(9)]
    leaking = [Document(text="fever" + "." * n, entities=stop, subject="x") for n in range(9)]
    write("test", clean + leaking)
    Path("p.toml").write_text('allow.values = ["fever"]')
    _, out, err = command("evaluate", model, *TEST, "--max-leak", 0.2, "--profile", "p.toml")
    assert "20% of a new subject's notes" in " ".join(out.split())
    assert "50.0% of all these notes leak" in err
