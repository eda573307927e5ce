"""A run that builds on a private model stays in that model's ledger."""

import json
import shutil
from pathlib import Path

import pytest
from patients import note, write_rows, write_sites

from secfedner import Plan


@pytest.fixture
def first(command, monkeypatch, tmp_path):
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    flags = ["--epsilon", 3, "--subject", "patient_id", "--dataset", "notes"]

    def train(*more):
        assert command("run", *write_sites(), *flags, *more, "--out", "first")[0] == 0
        return shutil.copytree("first/model", "copy")

    return train


def later_commands(model):
    write_rows("raw.jsonl", [{"text": note(n, 3)["text"], "patient_id": n} for n in range(5)])
    # So noisy a teacher may find nothing, so the student has annotated notes too.
    distil = ["distil", model, "--unlabelled", "raw.jsonl", "--train", "a.jsonl", "--rounds", 2]
    distil += ["--workers", 1, "--locale", "en_US"]
    return ["run", *write_sites(), "--from", model], distil


def test_a_limit_refuses_going_on_without_noise(command, first):
    for words in later_commands(first("--epsilon-limit", 3)):
        for more, reason in (
            ([], "has a limit"),
            (["--no-dp"], "has a limit"),
            (["--no-dp", "--dataset", "fresh"], "charged to the same ledger"),
        ):
            status, _, error = command(*words, *more)
            assert status == 2 and reason in error


@pytest.mark.parametrize("which", [0, 1])
def test_going_on_without_noise_needs_a_flag_and_is_recorded(command, first, which):
    words = later_commands(first())[which]
    status, _, error = command(*words)
    assert status == 2 and "--no-dp" in error
    status, _, error = command(*words, "--no-dp")
    assert status == 0, error
    assert "Spent: unbounded" in command("ledger", "show", "notes")[1]


def test_a_model_from_another_machine_still_needs_the_flag(command, first):
    words = later_commands(first())[0]
    shutil.rmtree("ledgers")
    status, _, error = command(*words)
    assert status == 2 and "The model has differential privacy" in error


@pytest.mark.parametrize("version", [9, 10])
def test_a_private_run_inherits_the_data_set_and_the_subjects_field(command, first, version):
    model = first()
    if version == 9:
        path, model = Path("first/model/model.json"), "first"
        manifest = json.loads(path.read_text()) | {"version": 9}
        del manifest["lineage"][0]["subject"], manifest["lineage"][0]["first_plan_digest"]
        path.write_text(json.dumps(manifest))
    words = [*later_commands(model)[0], "--epsilon", 3, "--json", "--out", "second"]
    total = json.loads(command(*words)[1])["privacy"]["dataset"]
    assert total["name"] == "notes" and total["epsilon"] > 4
    assert Plan.load("second/plan.toml").subject == "patient_id"
