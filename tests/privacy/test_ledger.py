import json
import shutil
from pathlib import Path
from unittest import mock

import pytest
from runs import SITES, private_plan, small_plan

from secfedner import InputError, RunError, Tagger, audit, run
from secfedner.auditing.datasets import loosen_ledger, show_ledger
from secfedner.privacy import accountant
from secfedner.privacy.accountant import PrivacyEvent, epsilon_of
from secfedner.privacy.ledger import Ledgers, held_ledgers
from secfedner.secagg import Coordinator
from secfedner.secagg import _messages as m
from secfedner.secagg._wire import decode

# Few rounds at a sampling rate of one keep the accounting quick.
PLAN = private_plan(rounds=6, sample_rate=1.0)
DATA = {"sites": [site[:2] for site in SITES[:3]], "workers": 1}
pytestmark = pytest.mark.filterwarnings("ignore:There are only")


@pytest.fixture(autouse=True)
def ledgers(tmp_path, monkeypatch):
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    return tmp_path / "ledgers"


def charged(ledgers):
    files = sorted(ledgers.rglob("*.json"))
    return [sum(s["steps"] for s in json.loads(f.read_text())["runs"].values()) for f in files]


class Crash(BaseException):
    pass


def run_until_upload(number, monkeypatch, plan=PLAN, **options):
    """Crash when the coordinator has been handed this many uploads."""
    uploads, receive = [], Coordinator.receive

    def crashing(coordinator, message):
        if isinstance(decode(message).body, m.Upload):
            uploads.append(decode(message).sender)
            if len(uploads) == number:
                raise Crash
        receive(coordinator, message)

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Coordinator, "receive", crashing)
        run(plan, **(DATA | options))
    return uploads


@pytest.mark.parametrize("number", [1, 3, 5])
def test_a_step_is_in_the_ledger_before_its_upload_leaves(number, tmp_path, ledgers, monkeypatch):
    uploads = run_until_upload(number, monkeypatch, out=tmp_path / "run")
    assert charged(ledgers) == [uploads.count(site) for site in range(3)]


def test_nothing_is_sent_if_the_ledger_cannot_be_written(tmp_path, monkeypatch):
    sent, rename, receive = [], Path.replace, Coordinator.receive

    def disk_full(source, target):
        if "ledgers" in target.parts and b'"steps": 1' in source.read_bytes():
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", disk_full)
    monkeypatch.setattr(Coordinator, "receive", lambda c, b: sent.append(b) or receive(c, b))
    with pytest.raises(RunError, match="disk is full"):
        run(PLAN, out=tmp_path / "run", **DATA)
    assert sent and not any(isinstance(decode(message).body, m.Upload) for message in sent)


def test_redone_rounds_count_so_a_crashing_run_ends_within_its_epsilon(
    tmp_path, ledgers, monkeypatch
):
    options = {"out": tmp_path / "run", "resume": True}
    run_until_upload(5, monkeypatch, **options)
    run_until_upload(3, monkeypatch, **options)
    result = run(**options, **DATA)
    assert charged(ledgers) == [6, 6, 5]
    assert (result.rounds, result.privacy["steps"]) == (4, 6)
    assert 0.99 * PLAN.epsilon < result.privacy["epsilon"] <= PLAN.epsilon


def test_a_copy_of_the_run_folder_gets_no_second_budget(tmp_path, ledgers, monkeypatch):
    run_until_upload(7, monkeypatch, out=tmp_path / "run")
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    first, second = (run(out=out, resume=True, **DATA) for out in (tmp_path / "run", copy))
    assert (first.rounds, second.rounds, max(charged(ledgers))) == (5, 2, 6)


def test_a_budget_that_crashes_used_up_gives_a_clear_error(tmp_path, monkeypatch):
    run_until_upload(1, monkeypatch, PLAN.replace(rounds=1), out=tmp_path / "run")
    with pytest.raises(RunError, match="spent before any round ended"):
        run(out=tmp_path / "run", resume=True, **DATA)


@pytest.mark.parametrize("harm", ["lost", "rolled back", "one rolled back", "cut", "negative"])
def test_a_run_does_not_go_on_without_its_ledger(harm, tmp_path, ledgers, monkeypatch):
    run_until_upload(9, monkeypatch, out=tmp_path / "run")
    paths = sorted(ledgers.rglob("*.json"))
    for path in paths if harm == "rolled back" else paths[:1]:
        steps = '"steps": -3' if harm == "negative" else '"steps": 1'
        text = path.read_text()
        path.write_text(text[:-9] if harm == "cut" else text.replace('"steps": 3', steps))
        if harm == "lost":
            path.unlink()
    with pytest.raises(InputError, match="Restore"):
        run(out=tmp_path / "run", resume=True, **DATA)


def test_a_ledger_one_step_behind_is_noticed_where_dropouts_are_allowed(
    tmp_path, ledgers, monkeypatch
):
    run_until_upload(13, monkeypatch, PLAN.replace(max_dropouts=1), sites=SITES, out=tmp_path / "r")
    path = max(ledgers.rglob("*.json"))
    path.write_text(path.read_text().replace('"steps": 4', '"steps": 2'))
    with pytest.raises(InputError, match="Restore"):
        run(out=tmp_path / "r", resume=True, sites=SITES, workers=1)


def test_a_limit_binds_even_if_its_run_was_refused(tmp_path):
    for options in ({"epsilon_limit": 0.01}, {}):
        with pytest.raises(InputError, match="would pass its limit"):
            run(PLAN, dataset="notes", out=tmp_path / "run", **options, **DATA)


def test_a_limit_that_is_set_during_a_run_stops_it_and_keeps_its_model(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr("secfedner.train.run.simulate", mock.Mock(side_effect=Crash))
        run(PLAN, dataset="notes", out=tmp_path / "run", **DATA)
    with pytest.warns(UserWarning, match="allows 3 of the 6 rounds"):
        stopped = run(out=tmp_path / "run", resume=True, epsilon_limit=3, **DATA)
    assert 2 < stopped.privacy["epsilon"] <= 3 and Tagger.load(stopped.folder).labels


def test_runs_add_up_on_a_named_data_set_alone(tmp_path):
    first, other, unnamed, second = (
        run(PLAN, dataset=name, out=tmp_path / str(number), **DATA).privacy
        for number, name in enumerate(["notes", "letters", None, "Notes"])
    )
    assert first["dataset"]["epsilon"] == other["dataset"]["epsilon"] == first["epsilon"]
    assert unnamed["dataset"] is None and second["epsilon"] == first["epsilon"]
    both = epsilon_of([PrivacyEvent(first["noise_multiplier"], 1.0, 12)], 1e-5)
    assert second["dataset"]["epsilon"] == both > 1.4 * first["epsilon"]


def test_a_limit_keeps_its_delta_and_only_its_own_command_loosens_it(tmp_path, command):
    limit, options = 1.25 * PLAN.epsilon, {"dataset": "notes", "out": tmp_path / "b", **DATA}
    assert run(PLAN, epsilon_limit=limit, **options | {"out": tmp_path / "a"}).rounds == 6
    for plan, more, reason in (
        (PLAN, {}, "would pass its limit"),
        (PLAN, {"sites": SITES}, "would pass its limit"),
        (PLAN.replace(epsilon=0.5, delta=1e-3), {}, "cannot have a larger δ"),
        (PLAN.replace(epsilon=0.5, delta=1e-3), {"epsilon_limit": limit}, "cannot have a larger δ"),
        (PLAN, {"epsilon_limit": 50}, "no run can raise"),
    ):
        with pytest.raises(InputError, match=reason):
            run(plan, **options | more)
    assert not (tmp_path / "b").exists()
    assert "Limit: ε ≤ 5 (δ = 1e-05, per subject)" in command("ledger", "show", "notes")[1]
    assert command("ledger", "loosen", "nots", "--epsilon-limit", 50)[0] == 2
    said = command("ledger", "loosen", "notes", "--epsilon-limit", 50)[1]
    assert "Limit: ε ≤ 50 (δ = 1e-05, per subject)" in said
    assert run(PLAN.replace(delta=1e-7), epsilon_limit=20, **options).rounds == 6
    assert "Limit: ε ≤ 20 (δ = 1e-05, per subject)" in command("ledger", "show", "notes")[1]


def test_a_program_reads_a_ledger_and_loosens_its_limit(tmp_path):
    spent = run(PLAN, dataset="notes", epsilon_limit=5, out=tmp_path / "a", **DATA).privacy
    shown = show_ledger("notes")
    assert (shown.private_runs, shown.epsilon, shown.epsilon_limit) == (1, spent["epsilon"], 5)
    loosened = loosen_ledger("notes", epsilon_limit=8, delta=1e-6)
    assert (loosened.epsilon_limit, loosened.delta) == (8, 1e-6)
    for wrong in (
        {"epsilon_limit": "9"},
        {"epsilon_limit": None},
        {"delta": "0.1"},
        {"delta": 0.5},
    ):
        with pytest.raises(InputError):
            loosen_ledger("notes", **{"epsilon_limit": 9} | wrong)
    with pytest.raises(TypeError):
        show_ledger(None)
    assert show_ledger("NOTES") == loosened and loosened.epsilon > shown.epsilon


def test_a_limit_tells_a_student_a_fix_that_it_can_follow(command, tmp_path):
    run(PLAN, dataset="notes", epsilon_limit=5, out=tmp_path / "capped", **DATA)
    run(PLAN, dataset="letters", out=tmp_path / "free", **DATA)
    Path("raw.txt").write_text("Ada Norberg was seen today.")
    flags = "--unlabelled", "raw.txt", "--no-dp", "--rounds", 1, "--workers", 1, "--out", "student"
    # So noisy a teacher may find nothing, so the student has annotated notes too.
    Path("own.conll").write_text(f"Ada B-{SITES[0][0].entities[0].label}\nleft O\n")
    flags += "--train", "own.conll", "--locale", "en_US"
    status, _, err = command("distil", "capped", *flags)
    assert (
        status == 2 and "to distil, take the teacher and the notes from a data set with no" in err
    )
    status, _, err = command("distil", "free", *flags)
    assert status == 0, err


@pytest.mark.parametrize("more", [{"version": 1}, {"version": 2, "without_dp": ["open"]}])
def test_a_ledger_of_an_earlier_format_goes_on_whole(more, tmp_path):
    spend = {"noise_multiplier": 2.0, "sample_rate": 0.5, "steps": 7}
    stored = {
        "unit": "subject",
        "limit": {"epsilon": 9, "delta": 1e-5},
        "runs": {"r": spend},
    } | more
    (tmp_path / "a.json").write_text(json.dumps(stored))
    Ledgers(tmp_path).charge("r", "a")
    book = Ledgers(tmp_path)
    assert (book.spends(), book.limit(), book.unit()) == ({"r": (2, 0.5, 8)}, (9, 1e-5), "subject")
    assert book.without_dp() == set(more.get("without_dp", ()))
    (tmp_path / "a.json").write_text(json.dumps(stored | {"version": 2, "without_dp": []}))
    with pytest.raises(InputError, match="damaged"):
        Ledgers(tmp_path)


def test_a_refused_run_does_not_fix_the_data_sets_unit(tmp_path):
    options = {"dataset": "notes", "out": tmp_path / "run", **DATA}
    with pytest.raises(InputError, match="would pass its limit"):
        run(PLAN.replace(dp_unit="sentence", epsilon=8.0), epsilon_limit=5, **options)
    assert run(PLAN, **options).rounds == 6
    assert run(resume=True, **(options | {"dataset": "NOTES"})).privacy["unit"] == "subject"


def test_a_ledger_folder_that_cannot_be_made_is_bad_input(tmp_path, ledgers):
    ledgers.write_text("a file")
    with pytest.raises(InputError, match="set SECFEDNER_LEDGERS"):
        run(PLAN, out=tmp_path / "run", **DATA)


def test_the_audit_fails_a_run_whose_accountant_understated_epsilon(tmp_path, monkeypatch):
    run(PLAN, out=tmp_path / "honest", **DATA)
    honest = audit(tmp_path / "honest")
    assert honest.privacy["checked_twice"] and honest.passes()
    true = accountant._epsilon
    monkeypatch.setattr(accountant, "_epsilon", lambda *args: 0.9 * true(*args))
    monkeypatch.setattr("secfedner.plan.resolve.calibrate", accountant.calibrate.__wrapped__)
    assert run(PLAN, out=tmp_path / "run", **DATA).privacy["epsilon"] <= PLAN.epsilon
    found = audit(tmp_path / "run")
    assert {"epsilon-exceeded", "result-disagrees"} <= {finding.id for finding in found.findings}
    assert found.privacy["epsilon"] > 1.1 * PLAN.epsilon


def test_a_unit_is_charged_for_whichever_site_spent_most(ledgers):
    book = Ledgers(ledgers)
    for name, site in (("first", "a"), ("second", "b")):
        book.open_run(name, ["a", "b"], "sentence", PrivacyEvent(2.0, 0.5, 0))
        book.charge(name, site)
    assert [spend.steps for spend in Ledgers(ledgers).spends().values()] == [1, 1]


def test_what_would_spoil_the_account_is_refused(tmp_path, ledgers, monkeypatch):
    run_until_upload(1, monkeypatch, dataset="notes", out=tmp_path / "run")
    new, resumed = {"out": tmp_path / "new"}, {"out": tmp_path / "run", "resume": True}
    for plan, options, reason in (
        (PLAN.replace(dp_unit="document"), {"dataset": "notes", **new}, "do not add up"),
        (small_plan(), {"epsilon_limit": 3, **new}, "Add `epsilon`"),
        (PLAN, {"epsilon_limit": 3, **new}, "Name it with `dataset`"),
        (PLAN, {"dataset": "../notes", **new}, "ASCII letters"),
        (PLAN, {"dataset": "", **new}, "ASCII letters"),
        (PLAN, {"epsilon_limit": float("nan"), **new}, "above zero"),
        (PLAN, {"epsilon_limit": 0, **new}, "above zero"),
        (PLAN, {"dataset": "other", **resumed}, "not started with `dataset`"),
    ):
        with pytest.raises(InputError, match=reason):
            run(plan, **options, **DATA)
    with held_ledgers(ledgers / "datasets/notes"), pytest.raises(InputError, match="Another run"):
        run(PLAN, dataset="notes", **new, **DATA)
    with pytest.raises(InputError, match="differ from run to run"):
        run(PLAN.replace(dp_unit="site"), train=SITES[0], dataset="pooled", **new)
    assert not new["out"].exists()


def test_a_limit_refuses_a_run_without_differential_privacy(tmp_path):
    run(PLAN, **DATA, dataset="notes", epsilon_limit=9, out=tmp_path / "a")
    with pytest.raises(InputError, match="has a limit of ε = 9"):
        run(small_plan(), **DATA, dataset="Notes", out=tmp_path / "b")
    assert not (tmp_path / "b").exists()
    assert audit(dataset="notes").findings[0].id == "limit-without-dp"
    assert audit(tmp_path / "a").privacy["dataset"]["epsilon"] < 9


@pytest.mark.filterwarnings("ignore:The total")
def test_after_a_run_without_differential_privacy_the_total_is_unbounded(tmp_path):
    run(PLAN, **DATA, dataset="notes", out=tmp_path / "a")
    open_run = {"sites": SITES, "dataset": "notes", "out": tmp_path / "b", "workers": 1}
    with pytest.raises(InputError, match="accept that with `no_dp=True`"):
        run(small_plan(rounds=1), **open_run)
    with pytest.warns(UserWarning, match="unbounded"):
        run(small_plan(rounds=1), no_dp=True, **open_run)
    with pytest.raises(InputError, match="no limit can hold"):
        run(PLAN, **DATA, dataset="notes", epsilon_limit=50, out=tmp_path / "c")
    later = run(PLAN, **DATA, dataset="notes", out=tmp_path / "c")
    assert later.privacy["dataset"] == {"name": "notes", "epsilon": None}
    with pytest.raises(InputError, match="no limit can hold"):
        run(**DATA, out=tmp_path / "a", resume=True, epsilon_limit=50)
    for result in (later, run(**DATA, out=tmp_path / "a", resume=True)):
        assert "notes: unbounded" in (result.folder / "report.html").read_text("utf-8")
    for name in "abc":
        assert "unbounded" in audit(tmp_path / name).observers["All runs"]
