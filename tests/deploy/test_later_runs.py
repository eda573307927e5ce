"""What a later run's plan says of the finished ones, and what a site refuses to believe of it."""

import pytest
from consortium import Consortium

from secfedner import InputError
from secfedner.deploy.enrolment.amendment import Amendment, check_successor, successor_of
from secfedner.deploy.enrolment.later_run import later_run_of
from secfedner.deploy.enrolment.site_dir import Card, SiteDir
from secfedner.deploy.position import Position
from secfedner.deploy.stored_runs import Predecessors
from secfedner.plan.lineage import ancestors_of
from secfedner.plan.replaced import Replaced
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.accountant import epsilon_of
from secfedner.runs.inputs import Inputs
from secfedner.train.schedule import Handover, Schedule


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    return Consortium(folder, sites=4, epsilon=3.0, dp_units=40_000, rounds=10).plan


def later(plan, removed=(), **settings):
    end = Position(step=Schedule(plan).signing.number, round=plan.rounds)
    return later_run_of(plan, end, Amendment((), removed, settings), plan.deployed.authority)


def test_it_has_noise_and_a_ledger_entry_of_its_own_and_keeps_what_was_chosen(first):
    plan = later(first, epsilon=1.0, dp_units=1_000_000)
    assert 0.98 < epsilon_of([plan.privacy.event], plan.delta) <= 1
    assert plan.first_digest == plan.digest.hex() and plan.founding_digest == first.digest.hex()
    assert (plan.delta, plan.rounds) == (1e-7, 10) and plan.sample_rate < first.sample_rate
    check_successor(first, plan, has_model=True)


def test_a_newcomer_learns_of_every_finished_run_from_the_plan_alone(first):
    second = later(first, epsilon=1.0, labels=[*first.labels, "PHONE"])
    third = later(second, epsilon=0.5)
    origins = ancestors_of(third, ())
    assert [origin.epsilon for origin in origins] == [3, 1]
    assert ["PHONE" in origin.stand_ins.labels for origin in origins] == [False, True]
    assert ancestors_of(third, origins) == origins
    for earlier in (first, second):
        check_successor(earlier, third, has_model=True)


@pytest.mark.parametrize("step", [0, Handover.number])
def test_it_can_be_amended_before_its_first_round_within_its_own_epsilon(first, step):
    second = later(first, epsilon=1.0)
    asked = Amendment(removed=[second.giver])
    plan = successor_of(second, Position(step=step), asked, first.deployed.authority)
    assert plan.giver in plan.names and plan.first_digest == second.digest.hex()
    assert [origin.epsilon for origin in ancestors_of(plan, ())] == [3]
    for earlier in (first, second):
        check_successor(earlier, plan, has_model=True)
    with pytest.raises(InputError, match="its epsilon"):
        check_successor(second, ResolvedPlan.of(plan, epsilon=2.0), has_model=True)


@pytest.mark.parametrize("lie", [{"epsilon": 0.1}, {"delta": 1e-12}, {"sites": 9}])
def test_a_site_that_was_there_refuses_a_false_account_of_the_finished_run(first, lie):
    plan = later(first)
    finished = (plan.continues.finished[0].model_copy(update=lie),)
    forged = ResolvedPlan.of(
        plan, continues=plan.continues.model_copy(update={"finished": finished})
    )
    with pytest.raises(InputError, match="account of the finished runs"):
        check_successor(first, forged, has_model=True)


def test_it_needs_a_finished_run_and_the_same_kind_of_privacy(first, tmp_path):
    with pytest.raises(InputError, match="at round 4 of 10"):
        later_run_of(first, Position(step=6, round=4), Amendment(), first.deployed.authority)
    with pytest.raises(InputError, match="cannot set dp_unit"):
        later(first, dp_unit="sentence")
    plain = Consortium(tmp_path).plan
    with pytest.raises(InputError, match="cannot set epsilon"):
        later(plain, epsilon=3.0)
    assert [origin.epsilon for origin in ancestors_of(later(plain, rounds=9), ())] == [None]


def test_its_delta_stays_within_a_ledgers_limit_unless_it_is_given(first):
    assert later(first, dp_units=100).delta == first.delta == 1e-6
    assert later(first, dp_units=100, delta=1e-5).delta == 1e-5


def test_one_that_has_taken_no_step_is_replaced_unless_that_hides_a_site(tmp_path):
    federation = Consortium(tmp_path, epsilon=3.0, dp_units=200, rounds=10)
    first, home = federation.plan, SiteDir(tmp_path / "ward-01")
    authority, end = (
        first.deployed.authority,
        Position(step=Schedule(first).signing.number, round=10),
    )
    new = Card.load(federation.add_site("new"))
    refused = later_run_of(first, end, Amendment([new], settings={"epsilon": 30.0}), authority)
    changes = Amendment(removed=["new"], settings={"epsilon": 1.0, "rounds": 20})
    plan = later_run_of(refused, Position(), changes, authority)
    assert plan.epsilon == 1 and [origin.epsilon for origin in ancestors_of(plan, ())] == [3]
    for begun in (first, refused):
        home.run_of(begun.digest).set_up(begun, Inputs(), {}, None, {})
    Predecessors(home, plan).carried("ward-01")
    with pytest.raises(InputError, match="which this plan leaves out"):
        Predecessors(home, later(first)).carried("ward-01")


def test_what_an_earlier_run_exposed_is_not_forgotten_with_the_site_that_left(tmp_path):
    sites = {"ward-03": {"unannotated": ["PER"]}}
    first = Consortium(tmp_path, sites=4, min_documents=1).plan
    first = ResolvedPlan.of(first, sites=sites)
    asked = Amendment(removed=["ward-03"])
    second = successor_of(first, Position(step=4, round=2), asked, first.deployed.authority)
    assert Replaced.of(second).weakened == ("PER",)
    forged = ResolvedPlan.of(
        second, continues=second.continues.model_copy(update={"weakened": None})
    )
    with pytest.raises(InputError, match="account of real names"):
        check_successor(first, forged, has_model=True)
    for last in (first, second):
        plan = later(last)
        check_successor(first, plan, has_model=True)
        origin = ancestors_of(plan, ())[0]
        assert (origin.min_documents, origin.stand_ins.weakened) == (1, ("PER",))
