"""What the coordinator refuses to propose, and what a site refuses to believe."""

from dataclasses import replace

import numpy as np
import pytest
from consortium import Consortium

from secfedner import InputError, ProtocolError
from secfedner.deploy.enrolment.amendment import Amendment, check_successor, successor_of
from secfedner.deploy.enrolment.site_dir import Card, SiteDir
from secfedner.deploy.position import Position
from secfedner.deploy.stored_runs import Predecessors
from secfedner.plan.lineage import ancestors_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.account import Account
from secfedner.privacy.budget import Budget
from secfedner.privacy.ledger import Ledgers
from secfedner.privacy.noise import Mechanism
from secfedner.runs.inputs import Inputs
from secfedner.runs.state import GlobalModel, SharedState
from secfedner.train.handover import Carried, check_handover, packed
from secfedner.train.schedule import Schedule

AT_ROUND_5 = Position(step=7, round=5, checkpoints={"ward-02": 90, "ward-03": 99})
PRIVATE = {"epsilon": 3.0, "dp_units": 200}


@pytest.fixture
def federation(tmp_path):
    return Consortium(tmp_path, sites=5, rounds=10)


def amended(plan, position=AT_ROUND_5, **asked):
    return successor_of(plan, position, Amendment(**asked), plan.deployed.authority)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"removed": ["nobody"]}, "not on the roster"),
        ({"removed": ["ward-00", "ward-01", "ward-02"]}, "three sites"),
        ({"removed": ["ward-00"], "giver": "ward-00"}, "holds it and stays"),
        ({"settings": {"labels": ["PER"]}}, "only add labels"),
        ({"settings": {"rounds": 4}}, "has closed 5"),
        ({"settings": {"rounds": 5}, "fresh_key": True}, "No round is left"),
        ({"settings": {"colluders": 2}}, "cannot claim more"),
        ({"settings": {"pool_scores": True}}, "cannot begin to pool"),
        ({"settings": {"epsilon": 9.0}}, "cannot change epsilon"),
    ],
)
def test_a_successor_that_cannot_work_is_not_proposed(federation, asked, cause):
    with pytest.raises(InputError, match=cause):
        amended(federation.plan, **asked)


def test_a_site_with_a_new_identity_has_left_and_joins(federation, tmp_path):
    SiteDir(tmp_path / "again").create("ward-03", b"")
    card = Card.load(tmp_path / "again/card.json")
    with pytest.raises(InputError, match="`remove` the old one"):
        amended(federation.plan, added=[card])
    chain = amended(federation.plan, added=[card], removed=["ward-03"]).continues
    assert (chain.giver, chain.joined, chain.left) == ("ward-02", ("ward-03",), {"ward-03": True})


@pytest.mark.parametrize(
    ("settings", "chain", "cause"),
    [
        ({"seed": 2}, {}, "seed"),
        ({"min_documents": 3}, {}, "min_documents"),
        ({}, {"plans": ("0" * 64,)}, "list of earlier plans"),
        ({}, {"left": {}}, "who has left"),
        ({}, {"left": {"ward-04": False}}, "who has left"),
        ({}, {"joined": ()}, "who has left or joins"),
    ],
)
def test_a_site_that_was_there_refuses_a_false_account(federation, settings, chain, cause):
    card = Card.load(federation.add_site("new"))
    honest = amended(federation.plan, added=[card], removed=["ward-04"])
    check_successor(federation.plan, honest, True)
    told = ResolvedPlan.of(honest, **settings, continues=honest.continues.model_copy(update=chain))
    with pytest.raises(InputError, match=cause):
        check_successor(federation.plan, told, True)


def test_a_run_that_had_no_min_documents_gets_it_and_stays_in_the_lineage(federation):
    old = ResolvedPlan.of(federation.plan, min_documents=1)
    plan = amended(amended(old))
    assert plan.training.min_documents == 2
    (origin,) = ancestors_of(plan, ancestors_of(plan, ()))
    assert (origin.plan_digest, origin.min_documents) == (old.digest.hex(), 1)
    hidden = plan.continues.model_copy(update={"had_rare_words": False})
    with pytest.raises(InputError, match="rare words"):
        check_successor(old, ResolvedPlan.of(plan, continues=hidden), True)


def test_a_smaller_roster_adds_more_noise_each_and_no_other_noise_joins_the_entry(tmp_path):
    plan = Consortium(tmp_path, sites=5, rounds=10, **PRIVATE).plan
    later = amended(plan, removed=["ward-04"])
    for each, sources in ((plan, 4), (later, 3)):
        mechanism = Mechanism.of(each.privacy, 1000)
        noise = mechanism.sigma * sources**0.5 / mechanism.sensitivity
        assert noise == pytest.approx(plan.privacy.noise_multiplier, rel=1e-3)

    def budget(privacy):
        ledgers = Ledgers(tmp_path / "ledgers")
        return Budget(privacy, later.first_digest, ["a"], Account("x"), ledgers)

    budget(plan.privacy).open_new_run()
    budget(plan.privacy).charge("a")
    assert budget(later.privacy).steps_left("a") == 9
    with pytest.raises(InputError, match="another noise"):
        budget(replace(later.privacy, noise_multiplier=2 * later.privacy.noise_multiplier))


def state_at(plan, number, weight=1.0, key=b"k" * 32):
    weights = np.full(Schedule(plan).model_size(0), weight, np.float32)
    model = replace(GlobalModel.initial(weights), round=number, steps=number)
    return SharedState(model=model, inherited_key=key)


def handed(plan, given, own):
    return check_handover(packed(given, given.model), own, plan, "own")


def test_a_site_vouches_for_the_model_that_is_handed_over(federation):
    plan = amended(federation.plan)
    own = Carried(state_at(plan, 5))
    assert handed(plan, state_at(plan, 5), own) is None
    assert all("could not compare" in handed(plan, state_at(plan, n, 2.0), own) for n in (4, 6))
    for given, cause in (
        (state_at(plan, 5, 2.0), "differs"),
        (state_at(plan, 2), "3 rounds behind"),
        (state_at(plan, 8), "after the plan's last"),
        (state_at(plan, 4, key=b"x" * 32), "another vocabulary"),
    ):
        with pytest.raises(InputError, match=cause):
            handed(plan, given, own)


def test_a_giver_cannot_keep_the_old_key_in_use(federation):
    fresh = amended(federation.plan, removed=["ward-04"], fresh_key=True)
    later = amended(fresh)
    # The second site has missed the fresh key's handover, and still knows the old one.
    for plan, own in ((fresh, None), (later, Carried(state_at(later, 5, key=None), b"k" * 32))):
        with pytest.raises(ProtocolError, match="fresh key"):
            handed(plan, state_at(plan, 5), own)


def test_a_site_that_missed_a_handover_accepts_the_next_honest_plan(federation):
    card = Card.load(federation.add_site("new"))
    missed = amended(federation.plan, added=[card], removed=["ward-04"], fresh_key=True)
    plan = amended(missed)
    assert (plan.continues.left, plan.continues.joined) == ({"ward-04": False}, ())
    check_successor(federation.plan, plan, True)


@pytest.mark.parametrize(
    "position", [Position(step=12, round=10), replace(AT_ROUND_5, has_asked_counts=True)]
)
def test_scores_are_pooled_once_in_a_chain(tmp_path, position):
    plan = Consortium(tmp_path, sites=4, rounds=10, pool_scores=True).plan
    assert amended(plan).pool_scores and not amended(plan, position).pool_scores


def begun(federation, plan, **record):
    """The first site, with a folder of this plan that has no model yet."""
    home = SiteDir(federation.folder / "ward-00")
    home.run_of(plan.digest).set_up(plan, Inputs(), {}, None, {})
    home.run_of(plan.digest).save_checkpoint(SharedState(), record)
    return home


def test_a_site_holds_a_plan_to_every_run_of_the_chain_that_it_has_begun(tmp_path):
    federation = Consortium(tmp_path, sites=5, rounds=10, pool_scores=True)
    first, home = federation.plan, SiteDir(tmp_path / "ward-00")
    honest = amended(first)

    def refusal(plan):
        with pytest.raises(InputError) as caught:
            Predecessors(home, plan).carried("ward-00")
        return str(caught.value)

    assert "holds none of them" in refusal(honest)
    assert (
        Predecessors(
            home, amended(first, added=[Card.load(home.card_path)], removed=["ward-00"])
        ).carried("ward-00")
        is None
    )
    begun(federation, first)
    assert Predecessors(home, honest).carried("ward-00") is None
    assert "its seed does not fit" in refusal(ResolvedPlan.of(honest, seed=9))
    assert "holds none." in refusal(amended(first, giver="ward-00"))
    begun(federation, honest, has_given_counts=True)
    assert "which this plan leaves out" in refusal(amended(first, removed=["ward-04"]))
    assert "second total" in refusal(amended(honest))
