"""Fine-tuning at one site, and what joining did for each."""

import json
from pathlib import Path
from unittest import mock

import pytest
import tomli_w
from runs import DEMO, SITES, SMALL, private_plan, small_plan, write_conll

from secfedner import InputError, Plan, Tagger, run
from secfedner.plan.recipes import RECIPES, defaults_for
from secfedner.train.gains import Federated

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TESTS = [DEMO.test[4 * n : 4 * n + 4] for n in range(3)]


@pytest.fixture
def short_recipes(monkeypatch):
    values = {recipe.name: recipe.values for recipe in RECIPES}
    monkeypatch.setitem(values["fine-tuning"], "rounds", 3)
    monkeypatch.setitem(values["bilstm at one site"], "rounds", 3)
    monkeypatch.setitem(values["bilstm at one site"], "hidden", SMALL["hidden"])


def weights_of(folder):
    return json.loads(Path(folder, "model/model.json").read_text())["sha256"]


def test_one_site_fine_tunes_by_a_recipe_of_its_own(command, model, short_recipes):
    data = "--train", write_conll(Path("a"), SITES[0]), "--dev", write_conll(Path("d"), TESTS[0])
    status, _, err = command("run", "--from", model, *data, "--clients", 1, "--out", "one")
    f1 = Tagger.load(model).evaluate("d").f1
    assert status == 0 and f"The starting model has dev F1 {100 * f1:.1f}" in err
    command(
        "run",
        "--from",
        model,
        *data,
        "--clients",
        3,
        "--rounds",
        1,
        "--workers",
        1,
        "--out",
        "three",
    )
    one, three = (Plan.load(f"{name}/plan.toml") for name in ("one", "three"))
    assert one.fine_tune and not three.fine_tune
    assert one.global_learning_rate < three.global_learning_rate / 3


@pytest.mark.parametrize(("held_out", "is_kept"), [("dev", True), ("test", False)])
def test_only_a_dev_score_keeps_the_starting_model(tmp_path, model, held_out, is_kept):
    harmful = Plan(clients=1, rounds=2, global_learning_rate=3.0)
    data = {"train": SITES[0], held_out: TESTS[0], "initial_model": model}
    result = run(harmful, **data, out=tmp_path / "run", workers=1)
    assert result.start["trained_f1"] < result.start["f1"] and result.start["kept"] == is_kept
    assert (weights_of(result.folder) == weights_of(model)) == is_kept
    assert result.f1 == result.start["f1" if is_kept else "trained_f1"]


def test_a_rise_on_the_dev_set_keeps_the_trained_model(tmp_path):
    start = run(small_plan(rounds=1), sites=SITES, out=tmp_path / "start", workers=1).folder
    plan = Plan(clients=1, rounds=15, local_epochs=1, global_learning_rate=0.05)
    result = run(plan, train=SITES[3], dev=TESTS[0], initial_model=start, out=tmp_path / "run")
    assert result.f1 > result.start["f1"] and not result.start["kept"]


def test_a_small_site_alone_takes_the_same_epochs_in_fewer_rounds():
    small, large, usual = (defaults_for({"clients": 1}, n) for n in (300, 14_000, None))
    assert small["rounds"] <= 200 and large == usual
    epochs = [each["rounds"] * each["local_epochs"] for each in (small, usual)]
    assert epochs[0] == pytest.approx(epochs[1], rel=0.05)


def test_each_site_is_scored_on_its_own_notes_and_shown_by_its_own_name(command, short_recipes):
    names = ["north", "south", "east"]
    for name, train, test in zip(names, SITES, TESTS, strict=False):
        write_conll(Path(name), train)
        write_conll(Path(f"{name}.test"), test)
    Path("plan.toml").write_text(
        tomli_w.dumps(SMALL | {"rounds": 12, "global_learning_rate": 0.05})
    )
    flags = "--site", *names, "--site-test", *(f"{name}.test" for name in names)
    status, out, _ = command("run", *flags, "--plan", "plan.toml", "--out", "run", "--workers", 1)
    assert status == 0 and "Does joining help?" in out and "site-1" not in out
    assert "south" in out and "south" in Path("run/report.html").read_text("utf-8")

    with mock.patch.object(Federated, "gain_of", side_effect=AssertionError):
        gains = run(out="run", resume=True).gains
    assert [gain["name"] for gain in gains] == names
    for gain, test in zip(gains, TESTS, strict=True):
        assert gain["federated"]["value"] == pytest.approx(Tagger.load("run").evaluate(test).f1)
        assert gain["entities"] == sum(len(document.entities) for document in test)
        over = gain["fine_tuned_over_alone"]
        assert over["value"] == pytest.approx(gain["fine_tuned"]["value"] - gain["alone"]["value"])
        assert over["low"] < over["value"] < over["high"]


def test_a_private_runs_gains_stay_out_of_its_page_and_leave_no_model(tmp_path, short_recipes):
    plan = private_plan(rounds=2)
    result = run(plan, sites=SITES[:3], site_tests=TESTS, out=tmp_path / "run", workers=1)
    assert len(result.gains) == 3 and result.privacy["steps"] == 2
    assert "Does joining help" not in (result.folder / "report.html").read_text("utf-8")
    assert len(list(result.folder.rglob("model.json"))) == 1


def test_held_out_notes_must_match_the_sites(tmp_path):
    with pytest.raises(InputError, match=r"one path for each `sites`.* 2 of the one, and 3"):
        run(sites=SITES[:3], site_tests=TESTS[:2], out=tmp_path / "run")


def test_gains_are_refused_where_a_ledger_would_not_show_them(tmp_path):
    with pytest.raises(InputError, match="`dataset` would not show"):
        run(private_plan(), sites=SITES[:3], site_tests=TESTS, dataset="d", out=tmp_path / "run")
