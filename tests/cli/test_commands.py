import io
import json
import re
import subprocess
import sys

import pytest
from runs import DEMO, SITES, write_conll

import secfedner
from secfedner.cli.flags.settings import SETTING_FLAGS
from secfedner.deploy.enrolment.policy import Policy
from secfedner.models.tagging import Pipeline


def test_the_baseline_does_not_claim_a_blind_coordinator(command, toy_demo):
    _, out, err = command("run", "--no-secure-agg", "--clients", 2, "--rounds", 1, "--workers", 1)
    assert "secure aggregation OFF" in err
    assert "sees each site's update" in out and "no word" not in out


def test_json_is_all_that_stdout_holds_and_equals_the_stored_result(command, tmp_path):
    sites = [f"--site={write_conll(tmp_path / f'{i}.conll', s)}" for i, s in enumerate(SITES)]
    (tmp_path / "plan.toml").write_text("\ufeffhidden = 8\r\ntable_rows = 64\r\nrounds = 99\r\n")
    flags = ["--plan", "plan.toml", "--rounds", 2, "--test", "0.conll", "--workers", 1, "--json"]
    status, out, _ = command("run", *sites, *flags, "--min-subjects", 1, "--out", "run")
    result = json.loads(out)
    assert status == 0 and result == json.loads((tmp_path / "run/result.json").read_text())
    assert {"precision", "recall", "f1", "by_type", "history", "epochs", "seconds"} < set(result)
    assert result["privacy"] is None and result["synthetic"] is False
    plan = secfedner.Plan.load(tmp_path / "run/plan.toml")
    assert (plan.clients, plan.hidden, plan.rounds) == (4, 8, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--train absent", "absent: no such file"),
        ("--train empty", "empty: the file has no sentences"),
        ("--train good --test broken", "broken, line 2"),
        ("--train untagged --clients 1", "no entities"),
        ("--train good --clients 55", "55 sites but only 54"),
        ("--clients 2", "three sites or more"),
        ("--site good --site good", "three sites or more"),
        ("--site good --train good", "not both"),
        ("--site good --clients 3", "Leave out --clients"),
        ("--test good", "none to train on"),
        ("--learning-rate nan", "learning_rate"),
        ("--local-epochs inf", "local_epochs"),
        ("--max-dropouts 1 --simulate-dropout nan", "simulate_dropout"),
        ("--simulate-dropout 0.1", "--max-dropouts"),
        ("--clients 8 --max-dropouts 4", "at most 3 dropouts"),
        ("--rounds 0", "rounds"),
        ("--workers 0", "--workers"),
        ("--device gpu", "cpu, cuda, or cuda:N"),
        ("--device cuda:999", "There is no device cuda:999"),
        ("--preset paper", "secfedner data get glove"),
        ("--preset paper --epsilon 3", "Leave out preset"),
        ("--preset paper --vocab hashed --site good --dev good", "Give it as --test"),
        ("--vectors glove", "secfedner data get glove"),
        ("--vocab glove", "'public', 'hashed'"),
        ("--vocab public", "--vectors"),
        ("--vectors broken", "broken, line 1"),
        ("--census-min-sites 2", "--vocab census"),
        ("--vocab census --census-min-sites 5", "--census-min-sites from 3 to their number"),
        ("--plan broken", "broken, line 1: this is not TOML"),
        ("--plan nan.toml", "nan.toml: The setting dropout"),
        ("--plan typo.toml", "'round' is not a setting"),
        ("--plan newer.toml", "newer release"),
        ("--epsilon nan", "epsilon"),
        ("--epsilon 3 --local-epochs 2", "exactly one gradient step"),
        ("--epsilon 3 --no-secure-agg", "--dp-noise local"),
        ("--epsilon 3 --dp-unit person", "'sentence', 'document'"),
        (
            "--epsilon 3 --locale en --train good --dp-unit document --clients 10",
            "only 9 training units",
        ),
        ("--dp-unit document", "--epsilon"),
        ("--dataset notes --epsilon-limit 3", "Add --epsilon"),
        ("--resume --out mistyped", "no run to resume"),
        ("--out good", "not an empty folder"),
    ],
)
def test_bad_input_gets_one_message_and_status_2_before_anything_is_written(
    command, tmp_path, arguments, message, toy_demo
):
    write_conll(tmp_path / "good", SITES[0])
    files = {
        "empty": "",
        "broken": "Secret B-PER\nSecret\n",
        "untagged": "Secret O\n",
        "nan.toml": "dropout = nan",
        "typo.toml": "round = 3",
        "newer.toml": "version = 99",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    status, out, err = command("run", *arguments.split())
    assert (status, out) == (2, "")
    assert len(err.splitlines()) == 1 and message in err and "Secret" not in err
    assert not (tmp_path / "runs").exists()


def test_tag_prints_a_line_for_each_document_with_offsets_in_code_points(command, model, tmp_path):
    text = "\ufeff😀 Notes\r\nThe patient lives in Kelbury with Ada Norberg.\r\n"
    (tmp_path / "note.txt").write_bytes(text.encode())
    status, out, _ = command("tag", model, "note.txt", "-", stdin=b"")
    note, empty = map(json.loads, out.splitlines())
    assert status == 0 and empty == {"text": "", "entities": []} and note["text"] == text
    start = text.index("Ada")
    found = note["entities"][-1]
    assert 0.5 < found.pop("confidence") <= 1
    assert found == {"start": start, "end": start + 11, "label": "PER", "text": "Ada Norberg"}


def test_evaluate_prints_the_scores_and_labels_stay_text(command, model, tmp_path):
    path = write_conll(tmp_path / "test.conll", DEMO.test)
    scores = json.loads(command("evaluate", model, "--json", path)[1])
    assert scores["f1"] == secfedner.Tagger.load(model).evaluate(path).f1 > 0.6
    path.write_text("Ada B-[/bold]:smile:\n")
    status, out, _ = command("evaluate", model, path)
    assert status == 0 and "[/bold]:smile:" in out


def test_a_missing_or_damaged_model_is_bad_input(command, model, tmp_path):
    assert command("tag", tmp_path)[::2] == (2, command("tag", tmp_path, "-")[2])
    for path in (model / "model").iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    (tmp_path / "vocabulary.key").write_bytes(bytes(32))
    status, _, err = command("tag", tmp_path)
    assert status == 2 and "vocabulary.key: the file is damaged" in err


def test_an_unexpected_error_does_not_quote_the_text(command, model, monkeypatch):
    monkeypatch.setattr(Pipeline, "tag", lambda _, text, *rest: {}[text])
    status, _, err = command("tag", model, stdin=bytes.fromhex("536563726574"))
    assert status == 1 and "KeyError" in err and "Secret" not in err


def test_help_imports_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "secfedner", "run", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "--secure-agg" in done.stdout and "argparse" in done.stderr
    assert not re.search(r"\| +(torch|numpy|cryptography)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize("encoding", ["ascii", "latin-1"])
def test_a_terminal_without_greek_gets_the_summary_spelt_out(
    command, monkeypatch, encoding, toy_demo
):
    with io.TextIOWrapper(io.BytesIO(), encoding) as narrow, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", narrow)
        flags = ["--epsilon=2", "--rounds=1", "--clients=3", "--dp-unit=site", "--workers=1"]
        assert command("run", *flags)[0] == command("run", "--help")[0] == 0
        narrow.seek(0)
        assert "epsilon <= 2 (delta = 1e-05, per site)" in " ".join(narrow.read().split())


def test_the_defaults_in_the_help_are_the_plans():
    stated = {
        flag.name: flag.parse(default[1])
        for flag in SETTING_FLAGS
        if (default := re.search(r"\(default ([\d.e-]+)\)", flag.help))
    }
    plans = secfedner.Plan(epsilon=1.0), secfedner.Plan(vocab="census"), secfedner.Plan()
    defaults = {k: v for plan in plans for k, v in plan.model_dump(exclude_none=True).items()}
    # No plan holds the floor unless it is given, and a simulation then has a real site's.
    defaults["min_subjects"] = Policy().min_subjects
    assert len(stated) > 8 and stated == {name: defaults[name] for name in stated}


def test_every_public_name_can_be_imported():
    assert all(getattr(secfedner, name).__name__ == name for name in secfedner.__all__)
