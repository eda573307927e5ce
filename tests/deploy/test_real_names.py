"""No site trains on real names unless its own policy allows that, or its run began so."""

import pytest
from consortium import Consortium
from runs import LABELS, resolved

from secfedner import InputError, Plan
from secfedner.deploy import coordinator, site
from secfedner.deploy.enrolment.amendment import Amendment, check_successor, successor_of
from secfedner.deploy.enrolment.policy import Policy
from secfedner.deploy.position import Position
from secfedner.plan.resolved import ResolvedPlan

PRIVATE = {"epsilon": 8.0, "dp_units": 200, "noise_multiplier": 9.0}
USUAL = {"DATE": "date", "LOC": "place", "ORG": "organisation", "PER": "person"}


def objections(plan, policy=None, **more):
    return "; ".join((policy or Policy()).objections(plan, **more))


def plan_with(**settings):
    return resolved(Plan(**{"clients": 3, "labels": (*LABELS, "DRUG")} | settings))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"stand_ins": "off"}, "trains on real names, with no differential privacy"),
        ({"stand_ins": "off", **PRIVATE, "epsilon": 1000.0}, "promises next to nothing"),
        ({"stand_ins": "off", **PRIVATE, "delta": 0.1}, "promises next to nothing"),
        ({"stand_ins": "PER=none"}, "identifiers of PER"),
        ({"stand_ins": "DATE=place"}, "identifiers of DATE"),
        ({"stand_ins": "all,PER=date"}, "identifiers of PER"),
        ({"label_map": {"PATIENT": "DRUG"}}, "identifiers of PATIENT"),
        ({"label_map": {"STREET": "LOC"}}, "identifiers of STREET"),
        ({"label_map": {"STAFF": "O"}, "stand_ins": "STAFF=none"}, "identifiers of STAFF"),
    ],
)
def test_the_default_policy_demands_stand_ins_or_differential_privacy(settings, said):
    plan = plan_with(**settings)
    assert said in objections(plan)
    assert not objections(plan, Policy(allow_real_names=True))
    assert not objections(plan, has_begun=True)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"stand_ins": "all,DATE=place"},
        {"stand_ins": "LOC=organisation,DRUG=other"},
        {"label_map": {"PATIENT": "PER", "STAFF": "O", "CITY": "LOC", "MEDICATION": "DRUG"}},
        {"stand_ins": "off", **PRIVATE},
    ],
)
def test_the_default_policy_accepts_what_protects_names(settings):
    assert not objections(plan_with(**settings))


@pytest.mark.parametrize("label", ["PER", "PATIENT"])
def test_the_policy_judges_the_stored_kinds_and_not_the_setting(label):
    """A site may map PATIENT to O by itself, and then obeys the kind that the plan has for it."""
    plan = ResolvedPlan.of(plan_with(), stand_in_kinds=USUAL | {label: "none"})
    assert plan.stand_ins == "on" and f"identifiers of {label}" in objections(plan)


def test_only_the_site_that_would_train_on_real_names_objects():
    own = {"s0000": {"unannotated": ["PER"]}, "s0001": {"label_map": {"NAME": "DRUG"}}}
    plan = plan_with(sites=own | {"s0002": {"unannotated": ["DRUG"]}})
    assert "of PER," in objections(plan, site="s0000")
    assert "of NAME," in objections(plan, site="s0001")
    assert not objections(plan, site="s0002")


def join(federation, **more):
    return site.join(
        federation.hub.path / "invitation.json",
        digest=federation.plan.digest.hex(),
        dir=federation.folder / "ward-00",
        train=federation.folder / "ward-00.conll",
        **more,
    )


def test_a_policy_from_the_released_version_refuses_real_names_until_it_is_relaxed(tmp_path):
    federation, path = Consortium(tmp_path, stand_ins="off"), tmp_path / "ward-00/policy.toml"
    path.write_text("version = 1\nmin_sites = 3\n")
    with pytest.raises(InputError, match="allow_real_names is not set"):
        join(federation, yes=True)
    path.write_text("allow_real_names = true\nmin_subjects = 1\n")
    with pytest.raises(InputError, match="needs consent"):
        join(federation)


def test_a_sites_own_label_map_cannot_leave_names_unless_its_policy_allows_that(tmp_path, capsys):
    federation = Consortium(tmp_path)
    with pytest.raises(InputError, match=r"may be trained on for DOCTOR.*set allow_real_names"):
        join(federation, label_map={"DOCTOR": "ORG"})
    for policy in tmp_path.rglob("policy.toml"):
        policy.write_text(policy.read_text().replace("real_names = false", "real_names = true"))
    with (
        pytest.warns(UserWarning, match="real identifiers may be trained on for DOCTOR"),
        pytest.raises(InputError, match="needs consent"),
    ):
        join(federation, label_map={"DOCTOR": "ORG"})
    assert "may be trained on for DOCTOR" in " ".join(capsys.readouterr().err.split())
    page = next(tmp_path.glob("*/audits/*.html")).read_text("utf-8")
    assert "PER by names" in page and "LOC, ORG where all the words are common" in page


def test_the_coordinator_must_name_the_locale_and_is_told_what_it_chooses(tmp_path):
    for name in "abc":
        site.init(name, dir=tmp_path / name)

    def notes(folder, **settings):
        cards, plan = sorted(tmp_path.glob("*/card.json")), Plan(**settings)
        return " ".join(coordinator.init(cards, plan, advertise="hub", dir=tmp_path / folder).notes)

    with pytest.raises(InputError, match="has no text to tell them from, so give them with"):
        notes("1", labels=["NOMBRE_SUJETO_ASISTENCIA", "FECHAS"])
    given = notes("2", labels=LABELS, locale="de_DE")
    assert "those of de_DE" in given and "allow_real" not in given
    assert "needs allow_real_names" in notes("3", labels=LABELS, stand_ins="off")


def amended(plan, **settings):
    position = Position(step=4, round=2, checkpoints={"ward-00": 9})
    return successor_of(plan, position, Amendment(settings=settings), plan.deployed.authority)


def test_a_successor_keeps_the_stand_ins_and_gives_a_new_label_its_usual_kind(tmp_path):
    first = Consortium(tmp_path, stand_ins="all,ORG=other", locale="en_GB").plan
    plan = amended(first, labels=[*LABELS, "DRUG", "PHONE"])
    assert plan.label_kinds == USUAL | {"ORG": "other", "DRUG": "none", "PHONE": "phone"}
    assert (plan.replaces_common, plan.locale) == (True, "en_GB")
    check_successor(first, plan, has_model=True)
    with pytest.raises(InputError, match="cannot change stand_ins"):
        amended(first, stand_ins="off")


def test_a_successor_of_a_plan_from_before_stand_ins_has_none(tmp_path):
    written = Consortium(tmp_path, stand_ins="off").plan.stored()
    first = ResolvedPlan({name: written[name] for name in written.keys() - {"stand_ins"}})
    plan = amended(first, labels=[*LABELS, "PHONE"])
    assert not plan.has_stand_ins and plan.min_documents == first.min_documents
    check_successor(first, plan, has_model=True)
    # A site that was not there cannot tell a successor from a plan that only says so.
    assert not objections(plan, has_begun=True) and objections(plan)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"stand_ins": "off"}, "its stand_ins"),
        ({"locale": "de_DE"}, "its locale"),
        ({"common_words_digest": "0" * 64}, "its common_words_digest"),
        ({"stand_in_kinds": USUAL | {"PER": "none"}}, "its stand_in_kinds"),
        ({"stand_in_kinds": USUAL | {"DATE": "id"}}, "its stand_in_kinds"),
        ({"stand_in_kinds": USUAL | {"PATIENT": "none"}}, "its stand_in_kinds"),
        ({"sites": {"ward-00": {"label_map": {"PER": "ORG"}}}}, "weaken the stand-ins for PER"),
    ],
)
def test_a_site_refuses_a_successor_that_changes_the_stand_ins(tmp_path, changes, cause):
    first = Consortium(tmp_path).plan
    with pytest.raises(InputError, match=cause):
        check_successor(first, ResolvedPlan.of(amended(first), **changes), has_model=True)
