"""The evidence of the masking, with which a simulation ends."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from runs import SITES, private_plan, small_plan, write_conll

from secfedner import run
from secfedner.report.masking import evidence
from secfedner.runs.folder import RunFolder
from secfedner.secagg import Coordinator
from secfedner.secagg._masks import Scope
from secfedner.secagg._messages import Upload
from secfedner.secagg._wire import decode
from secfedner.train import masking
from secfedner.train.masking import compared, sample_of
from secfedner.train.schedule import Training
from secfedner.train.site import FederatedSite

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def train(out, plan, **options):
    return run(plan, **{"sites": SITES, "out": out, "workers": 1} | options)


def random_values(seed):
    return np.random.default_rng(seed).integers(-(2**31), 2**31, 20_000, np.int32)


def test_each_check_catches_a_flaw_that_the_others_miss():
    true, mask = random_values(1), random_values(2)
    assert compared(true + mask, true)["looks_random"]
    few_bare = np.where(np.arange(len(true)) < 10, true, true + mask)
    signs_bare = (mask & 0x7FFFFFFF) | (true & np.int32(-(2**31)))
    not_uniform = mask & np.int32(~0x01010101)
    for received in (few_bare, signs_bare, not_uniform):
        assert not compared(received, true)["looks_random"]
    assert compared(few_bare, true)["unchanged"] == 10
    assert compared(signs_bare, true)["same_bits"] == pytest.approx(0.5 + 1 / 64, abs=0.003)
    assert compared(not_uniform, true)["entropy"] == 7


def test_a_long_vector_is_sampled_from_end_to_end(monkeypatch):
    monkeypatch.setattr(masking, "_MOST_VALUES", 4)
    assert sample_of(np.arange(10, dtype=np.int32)).tolist() == [0, 3, 6, 9]


def test_the_figures_are_those_of_the_bytes_that_arrived(tmp_path, monkeypatch):
    received, receive = [], Coordinator.receive
    monkeypatch.setattr(Coordinator, "receive", lambda c, b: received.append(b) or receive(c, b))
    found = train(tmp_path, small_plan(rounds=2)).masking
    uploads = [each for each in received if isinstance(decode(each).body, Upload)]
    # The first sum is of the sites' sizes.
    updates = uploads[len(SITES) :]
    assert (found["updates"], found["bytes"]) == (8, sum(map(len, updates)))
    test = found["test"]
    assert test["values"] == len(decode(updates[0]).body.vector[16:]) // 4
    assert test["upload"]["looks_random"] and test["sum"]["looks_random"]
    assert test["control"]["entropy"] < 7.5 < test["upload"]["entropy"]
    assert not test["control"]["looks_random"]
    assert found == json.loads((tmp_path / "result.json").read_text())["masking"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "What the coordinator received" in page and "It is no proof" in page


def test_a_sum_without_its_pads_fails_the_test(tmp_path, monkeypatch):
    monkeypatch.setattr(Scope, "pads", lambda *_: [])
    with pytest.warns(UserWarning, match="masks FAILED"):
        test = train(tmp_path, small_plan(rounds=1)).masking["test"]
    assert test["upload"]["looks_random"] and test["sum"]["unchanged"] == test["values"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "masks FAILED" in page and "masks were on" not in page


@pytest.mark.parametrize(
    ("flags", "said", "unsaid"),
    [
        ([], "masks were on", "could read each"),
        (["--no-secure-agg"], "could read each site's update", "masks were on"),
        (["--vocab", "census", "--census-max-words", 2000], "does read its sum", "FAILED"),
    ],
)
def test_the_command_ends_with_what_could_be_read(command, flags, said, unsaid):
    Path("plan.toml").write_text("hidden = 4\nchar_filters = 0\ntable_rows = 64\nrounds = 1\n")
    quick = "--plan", "plan.toml", "--clients", 3, "--workers", 1, "--out", "run"
    status, out, _ = command("run", "--train", write_conll(Path("t"), SITES[0]), *quick, *flags)
    out = " ".join(out.split())
    assert status == 0 and "3 updates" in out and said in out and unsaid not in out
    test = json.loads(Path("run/result.json").read_text())["masking"]["test"]
    assert (test["upload"]["unchanged"] == test["values"]) == ("--no-secure-agg" in flags)


def test_one_site_has_no_evidence(tmp_path):
    assert train(tmp_path, small_plan(rounds=1), sites=SITES[:1]).masking is None
    assert "coordinator received" not in (tmp_path / "report.html").read_text("utf-8")


def test_under_dp_the_control_is_the_sum_which_has_all_the_noise(tmp_path):
    with mock.patch.object(masking, "compared", wraps=compared) as spy:
        train(tmp_path, private_plan(rounds=1))
    (_, update), (_, total), (control, _) = (each.args for each in spy.call_args_list)
    assert np.array_equal(control, total) and not np.array_equal(control, update)


def test_the_test_waits_for_a_round_with_a_sum_and_for_a_site_that_is_in_it(tmp_path):
    silent = {1: {"site-3": 0, "site-4": 0}, 2: {"site-1": 1}}
    with mock.patch("secfedner.train.simulate.simulated_dropouts", lambda _, s: silent[s.round]):
        found = train(tmp_path, small_plan(rounds=2, max_dropouts=1)).masking
    assert (found["updates"], found["test"]["round"]) == (3, 2)
    assert found["test"]["upload"]["looks_random"] and found["test"]["sum"]["looks_random"]


@pytest.mark.parametrize("has_record", [True, False])
def test_a_resumed_run_counts_each_update_once_with_any_number_of_workers(tmp_path, has_record):
    plan, real = small_plan(rounds=4), FederatedSite.begin

    def begin(site, step):
        if step == Training(3):
            raise KeyboardInterrupt
        return real(site, step)

    with mock.patch.object(FederatedSite, "begin", begin), pytest.raises(KeyboardInterrupt):
        train(tmp_path, plan)
    folder = RunFolder(tmp_path)
    state, record = folder.checkpoint()
    before = record.pop("masking")
    if not has_record:
        folder.save_checkpoint(state, record)
    found = train(tmp_path, plan, resume=True, workers=1 if has_record else 2).masking
    if has_record:
        assert (found["updates"], found["test"]) == (16, before["test"])
    else:
        assert evidence(plan, found).received.startswith("8 updates from round 3 on")
        assert found["test"]["round"] == 3 and found["test"]["upload"]["looks_random"]
