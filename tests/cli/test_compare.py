import csv
import itertools
import json
import re
import runpy
import statistics
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import tomli_w
from runs import DEMO, SITES, SMALL, write_conll, write_vectors

from secfedner import Plan, RunError
from secfedner.auditing.attacks.planting import Amounts
from secfedner.cli.main import build_parsers
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.account import total_spent
from secfedner.privacy.accountant import statement
from secfedner.report.rows import _never_a_formula
from secfedner.train.grid import cells as grid_cells
from secfedner.train.grid import values_of
from secfedner.train.grid_request import RunKeys
from secfedner.train.run import run_in


@pytest.fixture
def compare(command, tmp_path):
    quick = SMALL | {"model": "bilstm", "rounds": 4, "global_learning_rate": 0.15}
    (tmp_path / "plan.toml").write_text(tomli_w.dumps(quick))
    write_conll(tmp_path / "train", SITES[3])
    write_conll(tmp_path / "test", DEMO.test[:8])
    write_vectors(tmp_path / "v.txt")

    def call(flags, *more, data="--train train --test test"):
        common = f"--plan plan.toml --workers 1 --out out {data} {flags}"
        return command("compare", *common.split(), *more)

    return call


def test_a_grid_has_a_row_for_each_combination_with_its_spread_over_seeds(compare, command):
    settings = "--vectors v.txt --local-epochs 2 --json"
    status, out, _ = compare(f"--clients 1,3 --seed 1,2 {settings}")
    table = json.loads(out)
    assert status == 0 and table == json.loads(Path("out/comparison.json").read_text())
    assert [row["settings"] for row in table["rows"]] == [{"clients": 1}, {"clients": 3}]
    row = table["rows"][1]
    scores = [run["f1"] for run in row["runs"]]
    assert row["f1"] == statistics.fmean(scores) and row["f1_sd"] == statistics.stdev(scores) > 0
    assert row["bytes_sent"] > 0 == table["rows"][0]["bytes_sent"]
    alone = f"--plan plan.toml --train train --test test --clients 3 --seed 2 {settings}"
    assert json.loads(command("run", *alone.split(), "--workers", 1)[1])["f1"] == scores[1]
    with Path("out/comparison.csv").open(encoding="utf-8-sig") as file:
        lines = list(csv.DictReader(file))
    assert (lines[1]["clients"], float(lines[1]["f1"])) == ("3", row["f1"])
    assert "centralised (clients=1)" in Path("out/report.html").read_text("utf-8")
    assert len(list(Path("out").glob("*/report.html"))) == 4


def plans_of(rows):
    return [ResolvedPlan.read(Path("out", row["runs"][0]["folder"], "plan.toml")) for row in rows]


def test_with_no_list_it_compares_the_vocabularies_with_and_without_stand_ins_and_epsilon(compare):
    flags = "--vectors v.txt --clients 3 --rounds 1 --census-max-words 2000 --dp-unit document"
    status, out, err = compare(flags)
    table = json.loads(Path("out/comparison.json").read_text())
    every = itertools.product(("public", "hashed", "census"), ("on", "off"), (None, 3))
    possible = [cell for cell in every if cell[::2] != ("census", 3)]
    assert status == 0 and [tuple(row["settings"].values()) for row in table["rows"]] == possible
    assert [(p.vocab, p.stand_ins, p.epsilon) for p in plans_of(table["rows"])] == possible
    assert "comparison: 10 runs" in err and "Warning: Not running" not in err
    assert len(table["not_run"]) == 2 and out.count("The census shows which words") == 1
    assert "trained on the real names" in out and "--min-documents has its default" in out
    assert "try those again" not in out and "runs differ in --min-documents" not in out


@pytest.mark.parametrize(
    ("flags", "reason"),
    [("", "needs every document's subject"), ("--dataset unspent", "only if you ask for it")],
)
def test_the_default_comparison_says_why_it_has_no_epsilon(compare, flags, reason):
    status, out, _ = compare(f"--clients 3 --rounds 1 --stand-ins on --json {flags}")
    table = json.loads(out)
    assert status == 0 and [plan.epsilon for plan in plans_of(table["rows"])] == [None, None]
    assert not any("stand_ins" in row["settings"] for row in table["rows"])
    assert any(reason in each["reason"] for each in table["not_run"])


def test_stand_ins_are_a_list_unless_they_give_labels_their_kinds(compare):
    flags = "--vocab hashed --clients 1 --rounds 1 --json --stand-ins"
    rows = json.loads(compare(flags, "on,off,all", "--locale", "en_GB,en_US")[1])["rows"]
    assert {row["name"].replace("stand-ins=", "") for row in rows} == {
        *("locale=en_GB on", "locale=en_US on", "off", "locale=en_GB all", "locale=en_US all")
    }
    (plan,) = plans_of(json.loads(compare(flags, "all,PER=none,ORG=id", "--resume")[1])["rows"][:1])
    assert plan.replaces_common and (plan.label_kinds["PER"], plan.label_kinds["ORG"]) == (
        "none",
        "id",
    )


def test_python_lists_stand_ins_in_any_spelling():
    given = [True, "OFF", {"WHO": "person", "DRUG": "none"}]
    assert values_of("stand_ins", given) == ["on", "off", "DRUG=none,WHO=person"]


def test_a_site_alone_may_lack_a_label_that_was_given_a_kind(compare):
    for index, site in enumerate(SITES[:3]):
        write_conll(Path(f"s{index}"), site)
    Path("s0").write_text(re.sub(r" [BI]-ORG", " O", Path("s0").read_text()))
    flags = "--alone --rounds 1 --stand-ins ORG=none --json"
    status, out, _ = compare(flags, data="--site s0 s1 s2 --dev test")
    settings = [plan.stand_ins for plan in plans_of(json.loads(out)["rows"])]
    assert status == 0 and settings == ["ORG=none", "on", "ORG=none", "ORG=none"]


@pytest.mark.parametrize(
    "words",
    [("distil", "teacher"), ("audit",), ("coordinator", "init", "card", "--advertise", "host")],
)
def test_the_other_commands_that_make_a_plan_take_stand_ins_and_a_locale(words):
    names = words[:2] if words[0] == "coordinator" else words[:1]
    flags = "--stand-ins", "WHO=person,DRUG=none", "--locale", "de_DE"
    read = build_parsers()[2][names].parse_intermixed_args([*words[len(names) :], *flags])
    assert read.stand_ins in (flags[1], [flags[1]]) and read.locale in ("de_DE", ["de_DE"])


def test_an_earlier_releases_request_keeps_its_question_and_its_real_names(compare):
    compare("--vocab hashed --stand-ins off --clients 3 --rounds 1")
    path, (run,) = Path("out/request.json"), Path("out").glob("seed-*")
    stored = json.loads(path.read_text())
    axes = {name: each for name, each in stored["axes"].items() if name != "stand_ins"}
    del axes["locale"]
    cell = {name: value for name, (value,) in axes.items()} | {"seed": 1}
    run.rename(f"out/earlier-{RunKeys().key(cell, False, '')}")
    del stored["measure"], axes["vocab"]
    path.write_text(json.dumps(stored | {"version": 2, "axes": axes}))
    status, out, err = compare("--resume --seed 1,2 --rounds 1 --json")
    table = json.loads(out)
    assert status == 0 and err.count("already finished") == 1
    assert [each["name"] for each in (*table["rows"], *table["not_run"])] == [
        *("vocab=hashed", "vocab=public")
    ]
    plans = [ResolvedPlan.read(each) for each in Path("out").glob("*/plan.toml")]
    assert [plan.stand_ins for plan in plans] == ["off", "off"]


@pytest.fixture
def few_planted(monkeypatch):
    amounts = Amounts(planted=60, decoys=300)
    monkeypatch.setattr("secfedner.auditing.attacks.measure.Amounts", lambda: amounts)


@pytest.mark.usefixtures("few_planted")
def test_measure_puts_what_a_peer_finds_beside_f1_and_is_not_repeated(compare, monkeypatch):
    flags = "--vocab hashed --stand-ins on,off --clients 3 --rounds 2 --local-epochs 1"
    status, out, _ = compare(f"{flags} --measure")
    rows = json.loads(Path("out/comparison.json").read_text())["rows"]
    on, off = (row["peer"] for row in rows)
    assert status == 0 and off["names"]["leak_found"] and not on["names"]["leak_found"]
    assert on["words"]["leak_found"] and re.search(r"F1 +Names found +Words found", out)
    assert f"*{off['names']['tpr']:.0%} ({off['names']['auc']:.2f})" in out
    assert "proves nothing" in out and "no ε covers their figures" in out
    with Path("out/comparison.csv").open(encoding="utf-8-sig") as file:
        aucs = [float(line["peer_names_auc"]) for line in csv.DictReader(file)]
    assert aucs == [on["names"]["auc"], off["names"]["auc"]]
    assert "F1 against what another site finds" in Path("out/report.html").read_text("utf-8")
    monkeypatch.setattr("secfedner.comparing.measure_peer", mock.Mock(side_effect=AssertionError))
    again = json.loads(compare(f"{flags} --resume --clients 3,1 --json")[1])["rows"]
    assert [row.get("peer") for row in again] == [on, off, None, None]


@pytest.mark.usefixtures("few_planted")
def test_a_measured_census_says_what_the_attack_does_not_reach(compare):
    flags = "--vocab census --census-max-words 5000 --clients 3 --rounds 1 --measure"
    status, out, _ = compare(flags)
    assert status == 0 and "Names found" in out and "which this does not measure" in out


def test_an_attack_that_fails_leaves_its_row_in_the_table(compare, monkeypatch):
    failing = mock.Mock(side_effect=RunError("It diverged."))
    monkeypatch.setattr("secfedner.comparing.measure_peer", failing)
    status, out, _ = compare("--vocab hashed --clients 3 --rounds 1 --seed 1,2 --measure")
    assert status == 1 and failing.call_count == 1 and "masked, no DP" in out
    assert "the attack on seed=1. It failed: It diverged." in out and "Names found" not in out


def test_an_interrupted_grid_goes_on_and_can_grow(compare, command, monkeypatch):
    real = run_in

    def stop_at_the_second(folder, request, *rest):
        if request.plan.clients == 4:
            raise KeyboardInterrupt
        return real(folder, request, *rest)

    with monkeypatch.context() as patch:
        patch.setattr("secfedner.train.compare.run_in", stop_at_the_second)
        status, _, err = compare("--clients 3,4")
    assert status == 130 and "secfedner compare --resume --out out" in err
    assert "Add --resume" in compare("--clients 3,4")[2]
    again = "compare", "--resume", "--out", "out", "--workers", 1, "--json"
    status, out, err = command(*again)
    assert status == 0 and err.count("already finished") == 1 and len(json.loads(out)["rows"]) == 2
    status, out, err = command(*again, "--clients", 3, "--seed", "1,2", "--vocab", "none")
    assert err.count("already finished") == 1 and len(json.loads(out)["rows"][0]["runs"]) == 2
    status, _, err = command(*again, "--test", "train")
    assert status == 2 and "test data differs" in err and command(*again)[0] == 0


def test_a_run_is_found_again_whatever_else_is_in_the_grid(compare):
    compare("--vocab hashed --clients 1 --split skewed --vectors v.txt")
    status, _, err = compare("--resume --vocab hashed,public --clients 1,3")
    assert status == 0 and err.count("already finished") == 1


def test_private_rows_state_their_bound_and_a_clash_is_skipped_with_its_reason(compare):
    flags = "--clients 3 --vocab hashed,census --epsilon none,4 --delta 1e-4 --local-epochs 1"
    flags += " --dp-unit sentence"
    status, out, _ = compare(f"{flags} --census-max-words 2000")
    assert status == 0 and "(δ = 0.0001, per sentence)" in out and "spends more" in out
    assert "Not run: vocab=census epsilon=4. The census shows" in out
    page = Path("out/report.html").read_text("utf-8")
    assert "F1 against ε" in page and "spends more" in page and "vocab=census, no DP" in page
    assert "Mentions of entities" not in page


def test_each_site_also_trains_alone_on_its_own_sentences(compare, tmp_path):
    for index, site in enumerate(SITES[:3]):
        write_conll(tmp_path / f"s{index}", site)
    status, out, err = compare("--alone", data="--site s0 s1 s2 --dev test")
    assert status == 0 and "of 3 sites" in out and "s2 alone" in out
    sizes = [line.split()[2] for line in err.splitlines() if line.startswith("Training on")]
    assert sizes == ["234", "54", "78", "102"]
    rows = json.loads(Path("out/comparison.json").read_text())["rows"]
    assert [row["alone"] for row in rows] == [None, "site-1", "site-2", "site-3"]


def test_a_site_alone_is_never_shown_as_private(compare):
    _, out, _ = compare("--clients 3 --epsilon 2,4 --dp-unit sentence --alone")
    assert out.count("nothing shared, no DP") == 6 and "outside every ε" in out
    assert [path.name[:19] for path in sorted(Path("out").glob("*alone*"))] == [
        f"seed-1-site-{number}-alone" for number in "123"
    ]
    row = json.loads(Path("out/comparison.json").read_text())["rows"][1]
    assert (row["settings"], row["beside"], row["privacy"]) == ({}, "epsilon=2", None)
    page = Path("out/report.html").read_text("utf-8")
    assert "dp_unit" not in page and "There is no differential privacy" in page


def test_the_data_sets_total_counts_every_run_and_one_past_its_limit_is_named(compare):
    flags = "--clients 3 --vocab hashed --epsilon 2 --dp-unit sentence --dataset compared"
    status, out, _ = compare(f"{flags} --sample-rate 1 --epsilon-limit 3.3 --seed 1,2,3")
    total = total_spent("compared", 1e-5)
    note = f"when this comparison ended: {statement(total, 1e-5, 'sentence')}"
    page = Path("out/report.html").read_text("utf-8")
    assert 2.5 < total <= 3.3 and note in out and note in page
    assert "when this run ended" not in page
    assert status == 1 and "seed=3. It failed" in out and "pass its limit" in out


def test_none_in_a_list_does_not_void_the_total_of_earlier_private_runs(compare):
    flags = "--clients 3 --rounds 1 --vocab hashed --dp-unit document"
    assert compare(f"{flags} --epsilon 4 --dataset z", "--out", "first")[0] == 0
    for more in (["--out", "second"], ["--out", "first", "--resume"]):
        status, _, err = compare(f"{flags} --epsilon 4,none --dataset z", *more)
        assert status == 2 and "--no-dp" in err and total_spent("z", 1e-5) <= 4
    assert not Path("second").exists()
    assert compare(f"{flags} --epsilon 4,none --dataset z --no-dp --resume --out first")[0] == 0
    assert compare(f"{flags} --epsilon 4,none --dataset fresh")[0] == 0
    assert total_spent("z", 1e-5) is total_spent("fresh", 1e-5) is None


def test_a_refused_resume_trains_nothing_and_an_interrupted_one_is_kept(compare, monkeypatch):
    compare("--clients 3 --vocab hashed")
    status, _, err = compare("--resume --seed 2,1", data="--train test")
    assert status == 2 and "differs" in err and len(list(Path("out").glob("*/plan.toml"))) == 1
    with monkeypatch.context() as patch:
        patch.setattr("secfedner.train.compare.run_in", mock.Mock(side_effect=KeyboardInterrupt))
        assert compare("--resume --seed none,1,2")[0] == 130
    (row,) = json.loads(compare("--resume --json")[1])["rows"]
    assert [run["seed"] for run in row["runs"]] == [1, 2]


def test_a_census_that_overflows_does_not_cost_the_other_runs(compare, tmp_path):
    (tmp_path / "many").write_text(
        "".join(f"w{n:x} O\n" if n % 9 else f"\nAda B-PER\nw{n:x} O\n" for n in range(13_000))
    )
    flags = "--clients 3 --vocab census,hashed --census-max-words 10 --rounds 1 --variation 0"
    flags += " --local-epochs 0.01"
    status, out, _ = compare(flags, data="--train many --test test")
    assert status == 1 and "vocab=hashed" in out and "vocab=census seed=1. It failed" in out


def test_every_row_of_the_demo_gets_the_same_text(compare, toy_demo):
    _, out, err = compare("--clients 1,7 --rounds 1 --local-epochs 0.01", data="")
    assert "synthetic" in out and err.count("Training on 2,400 sentences") == 2
    digests = [
        json.loads(path.read_text())["digests"] for path in Path("out").glob("*/inputs.json")
    ]
    assert digests[0]["test"] == digests[1]["test"]


def test_a_run_that_fails_does_not_cost_the_others(compare):
    status, out, err = compare("--clients 7 --max-dropouts 1 --simulate-dropout 0,0.99")
    assert (
        status == 1
        and "simulate-dropout=0  " in out
        and "It failed" in out
        and "1 of the runs" in err
    )


def test_file_names_stay_text(compare, tmp_path):
    names = ["=cmd<b>.txt", "[red]\x1b,x\udcff.txt"]
    for name in names:
        write_vectors(tmp_path / name)
    flags = "--clients 1 --rounds 1 --vectors"
    assert compare(flags, names[1], "--out", "single")[0] == 0
    names[1] = (tmp_path / names[1]).rename(tmp_path / names[1].replace(",", "")).name
    status, out, _ = compare(flags, ",".join(names))
    assert status == 0 and r"[red]\x1bx\udcff.txt" in out and "\x1b" not in out
    assert ",'=cmd<b>.txt," in Path("out/comparison.csv").read_text("utf-8")
    page = Path("out/report.html").read_text("utf-8")
    assert "=cmd&lt;b&gt;.txt" in page and "cmd<b>" not in page


@pytest.mark.parametrize(
    ("cell", "safe"),
    [("=1", "'=1"), (" +1", "' +1"), ("@a", "'@a"), ("a;-1", "a;'-1"), ("a=1", "a=1"), (-1, -1)],
)
def test_no_cell_of_the_csv_is_a_formula(cell, safe):
    assert _never_a_formula(cell) == safe


def test_a_setting_is_left_out_of_the_runs_that_have_no_use_for_it():
    axes = {"clients": [1, 8], "split": ["uniform", "skewed"], "epsilon": [None, 1.0]}
    cells = grid_cells(axes | {"delta": [1e-6], "batch_size": [5]})
    assert len(cells) == 6 and all(Plan(**cell).clients for cell in cells)
    assert cells[:2] == [
        {"clients": 1, "epsilon": None, "batch_size": 5},
        {"clients": 1, "epsilon": 1.0, "delta": 1e-6},
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vocab hashed,hashd", "'public', 'hashed'"),
        ("--clients 3,2", "three sites or more"),
        ("--clients 3,500", "500 sites but only"),
        ("--clients 3,x", "'x' is not a whole number"),
        ("--clients 3,,4", "an item is empty"),
        ("--secure-agg on,no", "on, off or on,off"),
        ("--vocab hashed,census --epsilon 3 --dp-unit sentence", "would void"),
        ("--clients 3,4 --delta 1e-6", "--epsilon"),
        ("--vocab public,hybrid", "secfedner data get glove"),
        ("--vocab hashed,public --vectors absent", "absent: no such file"),
        ("--epsilon none,3 --dataset notes --epsilon-limit 9", "unbounded"),
        ("--epsilon 3 --dataset notes --alone", "unbounded"),
        ("--dataset notes --measure", "trains each row once more"),
        ("--stand-ins on,none", "give on, all or off"),
        ("--out train", "not an empty folder"),
        ("--plan train", "train, line 1"),
        (f"--seed {','.join(map(str, range(84)))}", "1,008 runs"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_is_refused_before_anything_is_written(compare, flags, message):
    status, out, err = compare(flags)
    assert (status, out) == (2, "") and message in err and not Path("out").exists()


def test_it_needs_held_out_data_and_something_to_resume(compare, command):
    assert "Add --test" in compare("", data="--train train")[2]
    assert (
        "needs --test"
        in compare("--preset paper --vectors v.txt", data="--train train --dev test")[2]
    )
    assert "no comparison to resume" in command("compare", "--resume")[2]


def test_the_example_puts_its_rows_beside_the_papers(compare, command, capsys, monkeypatch):
    def in_this_process(words, stdout):
        assert words[:3] == [sys.executable, "-m", "secfedner"]
        status, out, _ = command(*words[3:])
        return subprocess.CompletedProcess(words, status, out)

    for name in ("eng.train", "eng.testa", "eng.testb"):
        write_conll(Path(name), SITES[0])
    script = str(Path(__file__).parents[2] / "examples/paper_table.py")
    flags = ". --vectors v.txt --plan plan.toml --rounds 1 --workers 1 --out out"
    monkeypatch.setattr(sys, "argv", [script, *flags.split()])
    monkeypatch.setattr(subprocess, "run", in_this_process)
    runpy.run_path(script)
    out = capsys.readouterr().out
    rows = [line.split(" | ") for line in out.splitlines()[2:]]
    assert [row[-1] for row in rows] == ["90.51 |", "88.57 |", "88.34 |", "87.32 |", "87.39 |"]
    assert len(list(Path("out").glob("*/*/result.json"))) == 5


def test_an_encoder_is_compared_with_none_and_used_by_each_site_alone(command, encoder):
    Path("small.toml").write_text("hidden = 12\nchar_filters = 0\ntable_rows = 64\nrounds = 1\n")
    sites = [write_conll(Path(f"{n}.conll"), site) for n, site in enumerate(SITES[:3])]
    words = ("compare", "--plan", "small.toml", "--site", *sites, "--test", sites[0], "--json")
    words += ("--workers", 1, "--min-subjects", 1, "--encoder", encoder)
    rows = json.loads(command(*words)[1])["rows"]
    assert [row["name"] for row in rows] == ["encoder=none", f"encoder={encoder.name}"]
    assert len(json.loads(command(*words, "--alone", "--out", "alone")[1])["rows"]) == 4
    plans = [path.read_text() for path in Path("alone").glob("*/plan.toml")]
    assert len(plans) == 4 and all('encoder_context = "document"' in plan for plan in plans)
