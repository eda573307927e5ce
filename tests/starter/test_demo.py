"""The demo's notes, and what a run on them shows."""

import json
import re
from itertools import chain, combinations
from pathlib import Path

import pytest
from runs import job_for

from secfedner import Plan
from secfedner.starter import demo
from secfedner.train.sources import DataPaths


@pytest.fixture
def few_notes(monkeypatch):
    monkeypatch.setattr(demo, "_TRAINING_NOTES", 96)
    monkeypatch.setattr(demo, "_DEV_NOTES", 7)
    monkeypatch.setattr(demo, "_TEST_NOTES", 56)


def styles_of(notes):
    return {note.subject.split("-")[0] for note in notes}


def labels_of(notes):
    return sorted({entity.label for note in notes for entity in note.entities})


def test_sites_write_in_their_own_styles_and_are_tested_on_all():
    corpus = demo.generate_demo(4)
    for one, other in combinations(corpus.sites, 2):
        assert not styles_of(one) & styles_of(other)
    every = styles_of(chain(*corpus.sites))
    assert [styles_of(test) for test in corpus.site_tests] == [every] * 4
    assert labels_of(chain(*corpus.sites)) == list(demo.DEMO_LABELS)


def test_no_note_or_patient_is_in_two_parts(few_notes):
    corpus = demo.generate_demo(6)
    parts = [*corpus.sites, corpus.dev, *corpus.site_tests]
    for one, other in combinations(parts, 2):
        assert not {note.text for note in one} & {note.text for note in other}
        assert not {note.subject for note in one} & {note.subject for note in other}
    assert sum(map(len, corpus.site_tests)) == len(corpus.test)


def test_a_plan_may_list_only_the_four_usual_labels(few_notes):
    labels = ("DATE", "LOC", "ORG", "PER")
    assert labels_of(job_for(Plan(labels=labels), DataPaths()).corpus.trained) == list(labels)


def test_a_label_that_is_renamed_stays_in_the_notes(few_notes):
    plan = Plan(labels=("DATE", "LOC", "NUMBER", "ORG", "PER"), label_map={"ID": "NUMBER"})
    assert "NUMBER" in labels_of(job_for(plan, DataPaths()).corpus.trained)


@pytest.mark.parametrize("settings", [{"model": "bilstm"}, {"hidden": 8}])
def test_the_demo_trains_a_bilstm_if_it_is_asked_for(settings, few_notes):
    assert job_for(Plan(**settings), DataPaths()).plan.model == "bilstm"


def test_a_private_demo_needs_no_locale(few_notes):
    assert job_for(Plan(epsilon=3.0), DataPaths()).plan.locale == demo.DEMO_LOCALE


def test_the_demo_shows_what_joining_gains_and_says_on_what(command, few_notes):
    status, out, err = command("run", "--secure-agg", "--rounds", 15, "--workers", 1, "--out", "r")
    assert status == 0 and "linear model" in err and "Warm start" not in err
    assert "synthetic" in out and "synthetic" in err
    assert re.search(r"Round 15/15  dev F1 \d", err) and "\x1b" not in out + err
    assert re.search(r"PER +[\d.]+ +[\d.]+ +[\d.]+ +\d+", out)
    assert "no word, update" in out and "no differential privacy" in " ".join(out.split())
    assert "Kelmouth" in out.splitlines()[-1]
    for shown in (out, Path("r/report.html").read_text("utf-8")):
        assert "Does joining help?" in shown and "tested on all kinds" in " ".join(shown.split())
    gains = json.loads(Path("r/gains.json").read_text())["sites"]
    assert len(gains) == 4
    assert sum(gain["federated_over_alone"]["value"] for gain in gains) / 4 > 0.05
