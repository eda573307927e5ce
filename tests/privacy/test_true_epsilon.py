"""By default ε is a person's, and no run starts whose ε is known to be untrue."""

import json
from pathlib import Path

import pytest
from patients import note, write_rows, write_sites

from secfedner import InputError, Plan, run

PRIVATE = ["--epsilon", 3, "--json"]
NAMED = [*PRIVATE, "--subject", "patient_id"]


@pytest.fixture
def sites(command, monkeypatch, tmp_path):
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    return write_sites()


def test_the_unit_is_the_subject_and_a_given_count_counts_subjects(command, sites):
    status, _, error = command("run", *sites, *PRIVATE)
    assert status == 2 and "--subject" in error
    printed = command("run", *sites, *NAMED, "--dp-units", 21, "--out", "run")[1]
    assert json.loads(printed)["privacy"]["unit"] == "subject"
    assert Plan.load("run/plan.toml").dp_units == 21


def test_our_own_subject_field_needs_no_flag_and_no_ids_are_refused(command, sites):
    for name in sites[1:4]:
        converted = command("data", "convert", name, "--subject", "patient_id", "--to", "jsonl")[1]
        Path(name).write_text(converted)
    assert json.loads(command("run", *sites, *PRIVATE)[1])["privacy"]["unit"] == "subject"
    status, _, error = command("run", *sites, *PRIVATE, "--subject", "none")
    assert status == 2 and "needs every document's subject" in error


@pytest.mark.parametrize(
    ("units", "delta"), [(80, 1e-5), (10_000, 1e-5), (10_001, 1e-6), (2_500_000, 1e-8)]
)
def test_delta_follows_the_count_of_units(units, delta):
    assert Plan(epsilon=3.0, dp_units=units).delta == delta


def spaced_out(row):
    return row | {"text": row["text"].replace(". ", ".\n\n  "), "patient_id": 999}


@pytest.mark.parametrize(
    ("flag", "row", "reason"),
    [
        ("--test", note(1, visit=7), "A subject of the held-out data is trained on"),
        ("--dev", spaced_out(note(1)), "A held-out document is trained on"),
        ("--public-examples", spaced_out(note(1, field="source")), "in the training data too"),
    ],
)
def test_held_out_and_public_text_must_not_be_private_training_text(
    command, sites, flag, row, reason
):
    if flag == "--public-examples":
        del row["patient_id"]
    status, _, error = command("run", *sites, *NAMED, flag, write_rows("more.jsonl", [row]))
    assert status == 2 and reason in error
    assert not Path("runs").exists()


def test_a_person_at_two_sites_is_refused(command, sites):
    write_rows("c.jsonl", [note(200), note(201), note(1, visit=5)])
    status, _, error = command("run", *sites, *NAMED)
    assert status == 2 and "more than one site" in error and "c.jsonl, line 3" in error


@pytest.mark.parametrize("content", ["", "# epsilon = 3\n", "version = 1\n"])
@pytest.mark.parametrize("words", [["run"], ["compare"], ["audit"]])
def test_an_empty_plan_file_is_refused(command, content, words):
    Path("plan.toml").write_text(content)
    status, _, error = command(*words, "--plan", "plan.toml")
    assert status == 2 and "plan.toml is empty" in error


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("secure_agg = false", ["--no-secure-agg"]),
        ("min_documents = 1", ["--min-documents", 1]),
        ("epsilon = 3.0\ndelta = 0.2\nwarm_start = 0", ["--delta", 0.2]),
    ],
)
def test_a_plan_file_alone_cannot_ask_for_a_grave_risk(command, sites, line, flags):
    Path("plan.toml").write_text(line)
    words = ["run", *sites, "--subject", "patient_id", "--plan", "plan.toml"]
    status, _, error = command(*words)
    assert status == 2 and f"also give {flags[0]}" in error
    assert command(*words, *flags)[0] == 0


def test_a_plan_that_python_loads_is_held_to_the_same_rule(sites):
    Path("plan.toml").write_text('secure_agg = false\nsubject = "patient_id"')
    plan, data = (
        Plan.load("plan.toml").replace(rounds=1, min_subjects=1, warm_start=0),
        {"sites": sites[1:4], "workers": 1},
    )
    with pytest.raises(InputError, match="Only the plan file asks"):
        run(plan, **data)
    with pytest.warns(UserWarning, match="Secure aggregation is off"):
        assert run(plan.replace(secure_agg=False), **data).rounds == 1


@pytest.mark.parametrize("least", [1, 2])
def test_a_census_below_three_sites_is_refused(least):
    with pytest.raises(InputError, match="census below 3 sites"):
        Plan(vocab="census", census_min_sites=least)
