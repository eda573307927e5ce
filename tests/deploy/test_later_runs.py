"""What a later run's plan says of the finished ones, and what a site refuses to believe of it."""

import pytest
from consortium import Consortium

from secfedner import InputError
from secfedner.deploy.enrolment.amendment import Amendment, check_successor, successor_of
from secfedner.deploy.enrolment.later_run import later_run_of
from secfedner.deploy.position import Position
from secfedner.plan.lineage import ancestors_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.accountant import epsilon_of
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
