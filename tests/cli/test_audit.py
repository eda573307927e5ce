import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w
from outside import FIXTURES
from runs import SITES, SMALL, resolved, small_plan, write_conll

from secfedner import Plan, audit
from secfedner.auditing.attacks.planting import Amounts
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.plan.resolved import ResolvedPlan


def test_the_exit_status_follows_the_worst_finding(command):
    assert command("audit")[0] == 0 and command("audit", "--fail-on", "medium")[0] == 1
    status, out, _ = command("audit", "--no-secure-agg", "--json")
    worst = json.loads(out)["findings"][0]
    assert status == 1 and worst.keys() == {"id", "severity", "message", "fix"}
    assert (worst["id"], worst["severity"]) == ("no-secure-aggregation", "high")
    assert command("audit", "--no-secure-agg", "--fail-on", "never")[0] == 0
    assert not list(Path().iterdir())


def test_a_plan_file_is_audited_with_its_flags_even_if_run_would_refuse_it(command):
    Path("plan.toml").write_text("clients = 2\n")
    status, out, _ = command("audit", "plan.toml")
    assert status == 1 and "too-few-sites" in out and "Who can learn" not in out
    assert command("audit", "plan.toml", "--clients", 3)[0] == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nowhere.toml"], "no such file"),
        (["."], "no run folder"),
        (["--epsilon", "-1"], "epsilon is wrong"),
        (["--dataset", "notes", "--epsilon-limit", "3"], "Add --epsilon"),
        ([".", "--rounds", "3"], "has its own settings"),
    ],
)
def test_bad_input_is_not_a_finding(command, words, cause):
    status, out, err = command("audit", *words)
    assert (status, out) == (2, "") and cause in err


def test_the_page_stands_alone_and_leaves_the_folder_free_for_the_run(command, toy_demo):
    Path("plan.toml").write_text(
        'labels = ["<script>", "DATE", "LOC", "ORG", "PER"]\nrounds = 1\nwarm_start = 0'
    )
    words = ("--plan", "plan.toml", "--epsilon", 3, "--dp-unit", "subject", "--out", "run")
    assert command("audit", *words)[0] == command("audit", *words)[0] == 0
    page = Path("run/audit.html").read_text("utf-8")
    assert "ε ≤ 3 (δ = 1e-05, per subject)" in page and "at most 21 in 100" in page
    assert "<script" not in page and "Nothing was measured" in page and "verified" not in page
    assert command("run", *words, "--workers", 1)[0] == 0
    assert json.loads(command("audit", "run", "--json")[1])["privacy"]["source"] == "ledger"


def test_a_measured_audit_is_kept_and_never_replaced(command, monkeypatch):
    few = Amounts(20, 100, 20, 600, 2, 200)
    monkeypatch.setattr("secfedner.auditing.attacks.measure.Amounts", lambda: few)
    settings = {"model": "bilstm", "rounds": 2, "epsilon": 1.0, "dp_unit": "sentence", "clients": 3}
    Path("plan.toml").write_text(tomli_w.dumps(SMALL | settings))
    data = write_conll(Path("notes.conll"), SITES[3])
    _, out, err = command("audit", "plan.toml", "--train", data, "--measure", "--workers", 1)
    (page,) = Path("runs").glob("audit-*/audit.html")
    text = page.read_text("utf-8")
    assert "No violation found" in out and "catches halved noise" in text and str(page) in err
    assert not any(entity.text in text for note in SITES[3] for entity in note.entities)
    assert json.loads(page.with_suffix(".json").read_text())["measured"]["epsilon"]["claimed"] == 1
    status, _, err = command("audit", "--out", page.parent)
    assert status == 2 and "measured audit" in err


def test_measuring_on_the_demo_corpus_drops_no_finding_about_the_plan(
    command, monkeypatch, toy_demo
):
    monkeypatch.setattr("secfedner.auditing.attacks.measure.measure", lambda job, *_: (None, []))
    Path("plan.toml").write_text(
        'labels = ["DRUG"]\nepsilon = 1.0\ndp_units = 1000000\ndelta = 1e-5'
    )
    status, out, _ = command("audit", "plan.toml", "--measure", "--json")
    assert status == 0 and json.loads(out)["findings"][0]["id"] == "large-delta"


@pytest.fixture
def trials(monkeypatch):
    """The plans that --measure would attack."""
    plans = []

    def measure(job, *_):
        plans.append(job.plan)
        return None, []

    monkeypatch.setattr("secfedner.auditing.attacks.measure.measure", measure)
    return plans


def test_a_trial_on_the_demo_corpus_keeps_only_the_stand_ins_of_its_own_labels(
    command, trials, toy_demo
):
    Path("plan.toml").write_text('stand_ins = "all,WHO=person,DATE=none"\nmodel = "combined"')
    assert command("audit", "plan.toml", "--measure", "--json")[0] == 0
    assert (trials[0].stand_ins, trials[0].model) == ("all,DATE=none", "combined")


def test_a_trial_on_the_demo_corpus_has_the_model_that_is_audited(command, trials, toy_demo):
    assert command("audit", "--measure", "--json")[0] == 0
    assert trials[0].model == "bilstm"


def test_a_trial_has_the_kinds_that_the_sites_of_a_stored_plan_obey(command, trials):
    kinds = {"DATE": "date", "LOC": "place", "ORG": "organisation", "PER": "none"}
    plan = ResolvedPlan.of(resolved(small_plan(clients=3)), stand_in_kinds=kinds)
    Path("plan.toml").write_bytes(plan.toml())
    data = write_conll(Path("notes.conll"), SITES[3])
    command("audit", "plan.toml", "--train", data, "--measure", "--json")
    assert plan.stand_ins == "on" and trials[0].label_kinds == kinds


def test_the_command_that_resumes_a_run_audits_that_run(command, model):
    copy = shutil.copytree(model, "run")
    assert json.loads(command("audit", "--resume", "--out", copy, "--json")[1])["plan_digest"]
    assert "not about" in command("audit", "--out", copy)[2]


def test_an_audit_displays_in_a_notebook_without_restyling_it():
    found = audit(Plan(epsilon=3.0, dp_unit="subject", labels=["<script>"], warm_start=0))
    shown = found._repr_html_()
    assert found.verdict.sentence in shown and "unnamed-dataset" in shown
    assert not any(tag in shown for tag in ("<style", "<script", "<html"))


def test_the_rules_load_no_torch(model):
    script = (
        "import sys, secfedner as s; s.audit(sys.argv[1]);"
        "s.audit(s.Plan(epsilon=3.0, sample_rate=0.1, noise_multiplier=3.0));"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, model]).returncode == 0


def test_less_protection_does_not_mend_the_exit_status_and_nothing_says_passes(command):
    for flags in ([], ["--epsilon", 12, "--dp-unit", "subject"]):
        status, out, _ = command("audit", *flags, "--out", "page")
        page = Path("page/audit.html").read_text("utf-8")
        assert status == 0 and out.split()[:2] == ["Verdict", "Unprotected:"]
        assert "passes" not in out + page and 'class="verdict unprotected"' in page
        status, out, _ = command("audit", *flags, "--vocab", "public", "--fail-on", "medium")
        assert status == 1 and "The audit fails" in out


@pytest.mark.parametrize("version", ["v3", "v7"])
def test_an_invitation_is_audited_as_its_sites_will_take_it(command, version):
    path = FIXTURES / version / "coordinator/invitation.json"
    for words in ([path], ["--plan", path]):
        found = json.loads(command("audit", *words, "--json")[1])
        assert found["plan_digest"] == Invitation.load(path).plan.digest.hex()
    assert audit(path).verdict.sentence == found["verdict"]["sentence"]
    Path("other.json").write_text('{"version": 1, "plan": {"version": 1}}')
    status, _, err = command("audit", "other.json")
    assert status == 2 and "invitation.json" in err


def test_lists_of_values_set_plans_side_by_side(command):
    Path("plan.toml").write_text('epsilon = 1.0\ndp_unit = "subject"\ndp_units = 400\n')
    words = "audit", "plan.toml", "--epsilon", "none,8,3", "--dataset", "listed"
    status, out, _ = command(*words, "--json", "--out", "pages")
    plans = json.loads(out)["plans"]
    assert status == 0 and [(each["name"], each["verdict"]["level"]) for each in plans] == [
        ("epsilon=none", "unprotected"),
        ("epsilon=8", "limited"),
        ("epsilon=3", "protected"),
    ]
    assert "Limited:" in Path("pages/plan-2/audit.html").read_text("utf-8")
    status, out, _ = command(*words, "--secure-agg", "on,off")
    assert status == 1 and all(word in out for word in ("0.37%", "exposed", "refused"))
    status, out, err = command("audit", "--epsilon", "3,-1")
    assert (status, out) == (2, "") and "epsilon=-1: " in err
