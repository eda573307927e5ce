"""The verdict's order, and that the fixes do what they say."""

import json
import re
from dataclasses import replace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import LABELS, SITES, private_plan, small_plan

from secfedner import Finding, InputError, Plan, audit, run
from secfedner.auditing.review import review
from secfedner.auditing.targets import AuditTarget
from secfedner.models.storage import read_lineage
from secfedner.plan.fields import PRIVACY_SETTINGS
from secfedner.plan.lineage import Origin
from secfedner.plan.resolve import DataSummary, complete
from secfedner.plan.rules import Facts
from secfedner.report.statements.verdict import verdict_on_lineage, verdict_on_plan
from secfedner.report.summary import print_summary

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CAREFUL = {"epsilon": 3.0, "dp_unit": "subject", "dp_units": 5000, "labels": LABELS}
_PAGES = ("report.html", "audit.html", "model/MODEL_CARD.md")
NO_DP = Origin("a", 3, 2)
EXPOSED = Origin("b", 3, None, "subject", 0.5, 1e-6, is_exposed=True)


def private(epsilon, unit="subject"):
    return Origin("b", 3, None, unit, epsilon, 1e-6)


ANCESTORS = [None, NO_DP, Origin("a", 3, 1), private(1.0), private(8.0), private(1.0, "sentence")]


@st.composite
def plans(draw):
    def one_of(*values):
        return draw(st.sampled_from(values))

    given = {"clients": one_of(8, 5, 3, 1), "secure_agg": one_of(True, True, False)}
    given["vocab"] = one_of("hashed", "public")
    if epsilon := one_of(1.0, 0.5, 2.0, 3.0, 4.0, 6.0, 10.0, 12.0, None):
        unit = one_of("subject", "subject", "site", "document", "sentence")
        given |= {"epsilon": epsilon, "dp_unit": unit, "delta": one_of(1e-7, 1e-5, 1e-3, 0.1)}
        given["dp_noise"] = one_of("shared", "local") if given["secure_agg"] else "local"
        given["dp_units"] = None if unit == "site" else one_of(400, 50_000, None)
    ancestors = draw(st.lists(st.sampled_from(ANCESTORS), max_size=1))
    return given, Facts(dataset=one_of("generated", None), ancestors=tuple(ancestors))


def weakenings(given, facts):
    """Each is the same plan with one protection less."""
    changes = [{"secure_agg": False}, {"min_documents": 1}, {"vocab": "hashed"}]
    if given["clients"] >= 5:
        changes.append({"max_dropouts": 1})
    if given.get("epsilon"):
        changes.append(dict.fromkeys(("epsilon", *PRIVACY_SETTINGS)))
        changes += [{"epsilon": given["epsilon"] * factor} for factor in (1.5, 30)]
        changes += [{"delta": min(given["delta"] * 100, 0.4)}, {"dp_noise": "shared"}]
        changes += [{"dp_unit": "sentence"}, {"examples_digest": "0" * 64}]
        if given["dp_unit"] != "sentence":
            changes.append({"dp_unit": "document"})
    for change in changes:
        yield given | change, facts
    for ancestor in ANCESTORS:
        yield given, replace(facts, ancestors=(*facts.ancestors, ancestor))
    yield given, replace(facts, dataset=None)


def audited(given, facts):
    plan = complete(Plan.draft(**given), DataSummary(given["clients"]), {})
    # The forecast is slow, and has no part in the verdict.
    with mock.patch("secfedner.auditing.review.forecast", lambda _: []):
        return review(AuditTarget(plan, facts))


@settings(max_examples=80)
@given(plans())
def test_taking_a_protection_away_never_improves_the_verdict_or_the_exit_status(case):
    before = audited(*case)
    assert not before.refused
    for weaker, facts in weakenings(*case):
        after = audited(weaker, facts)
        assert after.verdict.rank <= before.verdict.rank, (weaker, facts)
        for fail_on in ("high", "medium", "low"):
            assert before.passes(fail_on) or not after.passes(fail_on), (weaker, facts, fail_on)


@pytest.mark.parametrize(
    ("change", "facts", "level", "words"),
    [
        ({}, {}, "protected", "may be shared"),
        ({}, {"dataset": None}, "limited", "nothing here counts"),
        ({"epsilon": 8.0}, {}, "limited", "can reach 8"),
        ({"examples_digest": "0" * 64}, {}, "limited", "public examples"),
        (
            {},
            {"ancestors": (private(0.5),)},
            "protected",
            "ε ≤ 3.5 (δ = 1.1e-05, per subject), with",
        ),
        ({}, {"ancestors": (private(3.0),)}, "limited", "can reach 6"),
        ({}, {"ancestors": (private(8.0),)}, "unprotected", "can reach 11"),
        ({}, {"ancestors": (NO_DP,)}, "unprotected", "earlier"),
        ({}, {"ancestors": (EXPOSED,)}, "unprotected", "earlier"),
        ({}, {"ancestors": (None,)}, "unprotected", "earlier"),
        ({}, {"ancestors": (private(1.0, "document"),)}, "unprotected", "earlier"),
        ({}, {"ancestors": (Origin("a", 3, 1),)}, "exposed", "occurs once"),
        ({"epsilon": 12.0}, {}, "unprotected", "next to nothing"),
        ({"delta": 2e-4}, {}, "unprotected", "δ is so large"),
        ({"dp_unit": "document"}, {}, "unprotected", "protects no person"),
        ({"dp_unit": "sentence"}, {}, "unprotected", "protects no person"),
        ({"dp_unit": "site", "dp_units": None}, {}, "limited", "ε ≤ 6 (δ = 0.00022, per person)"),
        ({"dp_unit": "site", "dp_units": None, "epsilon": 4.9}, {}, "unprotected", "δ is so large"),
        ({"dp_unit": "site", "dp_units": None, "split": "uniform"}, {}, "unprotected", "simulated"),
        ({}, {"shared_subjects": True}, "exposed", "at several sites"),
        ({"epsilon": 50.0, "dp_noise": "local", "secure_agg": False}, {}, "exposed", "coordinator"),
    ],
)
def test_the_verdict_follows_what_a_person_can_rely_on(change, facts, level, words):
    plan, facts = Plan.draft(**CAREFUL | {"clients": 5} | change), Facts(**{"dataset": "d"} | facts)
    total = facts.dataset and {"epsilon": plan.epsilon}
    verdict = verdict_on_plan(plan, facts, {"dataset": total})
    assert verdict.level == level and words in verdict.sentence
    assert verdict.sentence.startswith(level.capitalize()) and ". " not in verdict.sentence


def test_a_model_away_from_its_run_is_never_simply_protected():
    lineages = [(private(1.0),), (NO_DP, private(1.0)), (private(1.0), NO_DP), (None,)]
    levels = [verdict_on_lineage(lineage).level for lineage in lineages]
    assert levels == ["limited", "unprotected", "unprotected", "unprotected"]


@pytest.mark.parametrize(
    ("unit", "first", "bound", "found"),
    [("subject", 3.0, (3.1, 2e-5), 23), ("site", 1.0, (2.2, 8.01e-5), 10)],
)
def test_every_account_gives_the_bound_for_a_person_with_the_ancestors(
    unit, first, bound, found, command, capsys, tmp_path
):
    def plan(epsilon):
        sampled = {"sample_rate": 1.0} if unit == "subject" else {}
        return private_plan(rounds=1, epsilon=epsilon, dp_unit=unit, **sampled)

    data, out = {"sites": SITES, "dataset": f"built-on-{unit}"}, tmp_path / "b"
    run(plan(first), out=tmp_path / "a", workers=1, **data)
    before = audit(plan(0.1), initial_model=tmp_path / "a", **data)
    result = run(plan(0.1), initial_model=tmp_path / "a", out=out, workers=1, **data)
    after = audit(out, out=out)
    assert before.verdict.level == after.verdict.level == "protected"
    print_summary(result)
    pages = {name: (out / name).read_text("utf-8") for name in _PAGES}
    away = verdict_on_lineage(read_lineage(out)).sentence
    accounts = [capsys.readouterr().out, command("audit", out)[1], before._repr_html_()]
    for text in (away, *pages.values(), *accounts):
        pattern = r"bounded amount[^ε]*ε ≤ (\S+) \(δ = (\S+), per (\w+)\)"
        amounts = re.findall(pattern, " ".join(text.split()))
        assert len(amounts) >= (1 if text is away else 3)
        for epsilon, delta, whose in amounts:
            assert (float(epsilon), float(delta)) == pytest.approx(bound, rel=0.015)
            assert whose == {"site": "person"}.get(unit, unit)
    assert all(f"at most {found} in 100" in pages[name] for name in _PAGES[1:])


def test_a_measured_leak_exposes_a_protected_plan(monkeypatch, tmp_path, toy_demo):
    leak = Finding("measured-leak", "medium", "Found.", "Fix.")
    monkeypatch.setattr("secfedner.auditing.attacks.measure.measure", lambda *_: (None, [leak]))
    plan = Plan(**CAREFUL, rounds=1, warm_start=0, locale="en_US")
    assert audit(plan, dataset="unleaked").verdict.level == "protected"
    found = audit(plan, dataset="unleaked", measure=True, out=tmp_path)
    assert found.verdict.level == "exposed" and "planted text" in found.verdict.sentence
    assert 'class="verdict exposed"' in (tmp_path / "audit.html").read_text("utf-8")


def test_every_account_of_a_run_opens_with_one_verdict_which_follows_the_total(command, tmp_path):
    plan = private_plan(rounds=1, epsilon=3.0, dp_unit="subject", dp_units=60, sample_rate=1.0)

    def verdict_after(name):
        run(plan, sites=SITES, dataset="totalled", out=tmp_path / name, workers=1)
        verdict = audit(tmp_path / name, out=tmp_path / name).verdict
        start = verdict.sentence[:110]
        for page in ("audit.html", "report.html", "model/MODEL_CARD.html"):
            body = (tmp_path / name / page).read_text("utf-8").partition("</h1>")[2]
            assert start in body[:400], page
        assert start in " ".join(command("audit", name)[1].split())[:150]
        return verdict

    assert verdict_after("a").level == "protected"
    second = verdict_after("b")
    assert second.level == "limited" and "together have an ε of 4.4" in second.sentence
    run(
        small_plan(rounds=1),
        sites=SITES,
        dataset="totalled",
        no_dp=True,
        out=tmp_path / "c",
        workers=1,
    )
    assert "protects no person" in audit(tmp_path / "a").verdict.sentence


TYPED = {"FIELD": "patient_id", "LIST": "PER,LOC", "N": "400", "SUBJECTS": "400", "NAME": "fixed"}


def followed(flags, fix):
    """The flags of someone who does just what the fix says."""
    using, _, without = fix.removesuffix(".").partition("without")
    assert using.startswith("Train"), fix
    flags = flags | {k: TYPED.get(v, v) for k, v in re.findall(r"(--[\w-]+) ([\w.-]+)", using)}
    if sites := re.search(r"(\d+) sites", using):
        flags["--clients"] = sites[1]
    return {
        flag: value for flag, value in flags.items() if flag not in without.replace(",", "").split()
    }


@pytest.mark.parametrize(
    "words",
    [
        "",
        "--min-documents 1 --local-epochs 2 --batch-size 5",
        "--min-documents 2 --model combined",
        "--preset paper",
        "--vocab census --census-min-sites 4 --census-max-words 999",
        "--max-dropouts 2 --simulate-dropout 0.1",
        "--no-secure-agg --clients 2",
        "--no-secure-agg --clients 4 --max-dropouts 2 --colluders 2 --min-documents 1",
        "--epsilon 12 --delta 0.01 --dp-unit sentence --dp-units 90000",
        "--epsilon 6 --dp-unit document",
        "--epsilon 1 --dp-unit subject --dp-units 3000000 --delta 1e-5",
        "--epsilon 50 --dp-unit subject --dp-noise local --no-secure-agg --clients 2",
        "--epsilon 1 --dp-unit site --local-epochs 1 --min-documents 3 --train absent.conll",
    ],
)
def test_each_fix_works_alone_and_all_of_them_together_end_in_protection(command, words):
    def audit_of(flags):
        typed = [word for pair in flags.items() for word in pair if word]
        status, out, err = command("audit", *typed, "--json")
        assert status in (0, 1), (flags, err)
        found = json.loads(out)
        assert not found["refused"], (flags, found["findings"])
        return {each["id"]: each["fix"] for each in found["findings"]}, found["verdict"]["level"]

    flags = dict(re.findall(r"(--[\w-]+)(?: ([^-\s]\S*))?", words))
    for _ in range(3):
        fixes, level = audit_of(flags)
        for name, fix in fixes.items():
            assert name not in audit_of(followed(flags, fix))[0], fix
        forwards = backwards = flags
        for first, last in zip(fixes.values(), reversed(fixes.values()), strict=True):
            forwards, backwards = followed(forwards, first), followed(backwards, last)
        assert forwards == backwards
        flags = forwards
    assert (fixes, level) == ({}, "protected")


def test_the_audit_and_the_run_agree_on_what_a_ledger_refuses(tmp_path):
    def plan(epsilon=1.0, **more):
        return private_plan(rounds=1, epsilon=epsilon, dp_units=60, sample_rate=1.0, **more)

    def agreed(plan, name, **account):
        found = audit(plan, sites=SITES, **account)
        try:
            run(plan, sites=SITES, out=tmp_path / name, workers=1, **account)
        except InputError:
            assert found.verdict.level == "refused" and not found.passes()
            return found.findings[0].id
        assert found.verdict.level != "refused" and found.passes()
        return found.privacy and found.privacy["dataset"]["name"]

    run(plan(), sites=SITES, dataset="capped", epsilon_limit=2.0, out=tmp_path / "a", workers=1)
    assert agreed(plan(2.0), "b", dataset="capped") == "over-the-limit"
    assert agreed(plan(0.1, delta=1e-4), "c", dataset="capped") == "over-the-limit"
    assert agreed(plan(), "d", initial_model=tmp_path / "a") == "capped"
    assert agreed(small_plan(rounds=1), "e", dataset="capped") == "limit-without-dp"
    assert agreed(plan(), "f", dataset="open") == "open"
    assert agreed(small_plan(rounds=1), "g", dataset="open") == "no-dp-after-dp"
    assert agreed(small_plan(rounds=1), "h", dataset="open", no_dp=True) is None
