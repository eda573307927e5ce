"""`evaluate` scores the whole redaction, and chooses a threshold for a leak budget."""

import json
import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from annotated import jsonl
from runs import DEMO
from scipy.stats import binom, binomtest

from secfedner import Document, Entity, InputError, RunError
from secfedner.data.options import ReadWarnings
from secfedner.redact.budget import (
    THRESHOLDS,
    Outcome,
    choose_threshold,
    outcomes_of,
    share_of_documents,
    subjects_of,
    summary,
)
from secfedner.redact.profile import Profile

NOTE = "The patient lives in Kelbury with Ada Norberg."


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
        jsonl(*({"text": f"{NOTE} {'no ' * n}", "label": each} for n, each in enumerate(labels)))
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


def test_the_threshold_is_the_lowest_whose_exact_limit_is_within_the_budget():
    # Of 100 subjects, the limits for 0, 1, 2 and 3 that leak are 2.95%, 4.66%, 6.16% and 7.57%.
    needs = np.array([0.0] * 97 + [0.5, 0.9, 0.99])
    expected = {0.03: 0.99, 0.046: 0.99, 0.047: 0.9, 0.061: 0.9, 0.062: 0.5, 0.076: 0.0}
    for budget, threshold in expected.items():
        assert choose_threshold(needs.__gt__, np.arange(100), budget) == threshold


@pytest.mark.parametrize("budget, fewest", [(0.01, 299), (0.05, 59), (0.1, 29), (0.2, 14)])
def test_a_refusal_names_the_fewest_subjects_that_can_show_a_budget(budget, fewest):
    assert choose_threshold(lambda _: [False] * fewest, np.arange(fewest), budget) == 0
    with pytest.raises(InputError, match=f"at least {fewest} subjects.* there are {fewest - 1}"):
        choose_threshold(
            lambda _: [False] * (2 * fewest - 2), np.arange(2 * fewest - 2) // 2, budget
        )


def test_a_budget_met_only_by_luck_is_refused_with_advice_that_works():
    def choose(leaking, count, budget):
        return choose_threshold(lambda _: np.arange(count) < leaking, np.arange(count), budget)

    with pytest.raises(RunError, match="3 of 100 subjects") as refusal:
        choose(3, 100, 0.05)
    needed = int(re.search(r"about (\d+) subjects", str(refusal.value))[1])
    assert 300 < needed < 400 and choose(int(0.03 * needed), needed, 0.05) == 0
    assert "`max_leak=0.076`." in str(refusal.value) and choose(3, 100, 0.076) == 0
    with pytest.raises(RunError, match="no number of subjects"):
        choose(5, 100, 0.05)


@pytest.mark.parametrize("notes_each", [1, 5])
def test_a_threshold_over_the_budget_is_chosen_at_most_one_time_in_twenty(notes_each):
    # Just over the budget is the worst case, and all of a subject's notes leak together.
    leaking = dict(zip(THRESHOLDS, np.linspace(0.2, 0.101, len(THRESHOLDS)), strict=True))
    rng, subjects, accepted = np.random.default_rng(0), np.arange(90).repeat(notes_each), 0
    for _ in range(600):
        risks = rng.random(90)[subjects]
        with suppress(RunError):
            choose_threshold(lambda at, risks=risks: risks < leaking[at], subjects, 0.1)
            accepted += 1
    assert 10 < accepted <= binom.ppf(0.99, 600, 0.05)


def test_a_subject_leaks_if_any_of_its_notes_does():
    subjects = np.arange(300) // 10
    with pytest.raises(RunError, match="3 of 300 notes leak, which counts as 3 of 30 subjects"):
        choose_threshold(lambda _: np.arange(300) % 100 == 0, subjects, 0.2)


def test_one_subject_with_many_leaking_notes_cannot_pass_as_one_leak():
    subjects = np.array([*range(99), *[99] * 99])
    with pytest.raises(RunError, match="counts as 50 of 100 subjects"):
        choose_threshold(lambda _: subjects == 99, subjects, 0.2)


def test_copies_of_a_note_are_one_subject():
    notes = [Document(text=text) for text in (NOTE, NOTE.replace(" ", "\n "), "No fever.")]
    assert subjects_of(notes).tolist() == [0, 0, 1]


def test_the_interval_for_a_leak_in_part_of_a_subject_is_not_that_for_no_leak():
    _, (low, _) = share_of_documents([False] + [True] * 99, np.arange(100) // 10)
    assert low == pytest.approx(binomtest(9, 10).proportion_ci().low)
