"""What the coordinator refuses to propose, and what a site refuses to believe."""

from dataclasses import replace

import numpy as np
import pytest
from consortium import Consortium
from runs import site_of

from secfedner import InputError, ProtocolError
from secfedner._config.lineage import ancestors_of
from secfedner._config.resolve import ResolvedPlan
from secfedner._deployment.enrolment.amendment import Amendment, check_successor, successor_of
from secfedner._deployment.enrolment.site_dir import Card, SiteDir
from secfedner._deployment.position import Position
from secfedner._federated.handover import check_handover, packed
from secfedner._federated.schedule import Schedule
from secfedner._federated.server_optimizer import GlobalModel, SharedState
from secfedner._privacy.ledger import Account, Budget, Ledgers
from secfedner._privacy.noise import Mechanism
from secfedner._progress import Progress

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
        ({"settings": {"epsilon": 9.0}}, "cannot change epsilon"),
    ],
)
def test_a_successor_that_cannot_work_is_not_proposed(federation, asked, cause):
    with pytest.raises(InputError, match=cause):
        amended(federation.plan, **asked)


def test_a_site_with_a_new_identity_has_left_and_joins(federation, tmp_path):
    SiteDir(tmp_path / "again").create("ward-03", b"")
    card = Card.load(tmp_path / "again/card.json")
    with pytest.raises(InputError, match="--remove the old one"):
        amended(federation.plan, added=[card])
    chain = amended(federation.plan, added=[card], removed=["ward-03"]).continues
    assert (chain.giver, chain.joined, chain.left) == ("ward-02", ("ward-03",), {"ward-03": True})


@pytest.mark.parametrize(
    ("settings", "chain", "cause"),
    [
        ({"seed": 2}, {}, "seed"),
        ({"min_documents": 3}, {}, "min_documents"),
        ({}, {"plans": ("0" * 64,)}, "first plan"),
        ({}, {"left": {}}, "who has left"),
        ({}, {"left": {"ward-04": False}}, "who has left"),
        ({}, {"joined": ()}, "who has left or joins"),
    ],
)
def test_a_site_that_was_there_refuses_a_false_account(federation, settings, chain, cause):
    card = Card.load(federation.add_site("new"))
    honest = amended(federation.plan, added=[card], removed=["ward-04"])
    check_successor(federation.plan, honest, "ward-00")
    told = honest.settings.replace(**settings, continues=honest.continues.model_copy(update=chain))
    with pytest.raises(InputError, match=cause):
        check_successor(federation.plan, ResolvedPlan.of(told), "ward-00")


def test_a_run_that_had_no_min_documents_gets_it_and_stays_in_the_lineage(federation):
    old = ResolvedPlan.of(
        federation.plan.settings.replace(min_documents=None, protocol=None, gate=None)
    )
    plan = amended(amended(old))
    assert (plan.training.min_documents, plan.terms.version, plan.gate) == (2, 2, 4)
    (origin,) = ancestors_of(plan.settings, ancestors_of(plan.settings, ()))
    assert (origin.plan_digest, origin.min_documents) == (old.digest.hex(), 1)
    hidden = plan.continues.model_copy(update={"had_rare_words": False})
    with pytest.raises(InputError, match="rare words"):
        check_successor(old, ResolvedPlan.of(plan.settings.replace(continues=hidden)), "ward-00")


def test_a_smaller_roster_adds_more_noise_each_and_no_other_noise_joins_the_entry(tmp_path):
    plan = Consortium(tmp_path, sites=5, rounds=10, **PRIVATE).plan
    later = amended(plan, removed=["ward-04"])
    for each, sources in ((plan, 4), (later, 3)):
        mechanism = Mechanism.of(each.privacy, 1000)
        noise = mechanism.sigma * sources**0.5 / mechanism.sensitivity
        assert noise == pytest.approx(plan.privacy.noise_multiplier, rel=1e-3)

    def budget(privacy):
        ledgers = Ledgers(tmp_path / "ledgers")
        return Budget(
            privacy, later.settings.first_digest, ["a"], Account("x"), ledgers, Progress()
        )

    budget(plan.privacy).open_new_run()
    budget(plan.privacy).charge("a")
    assert budget(later.privacy).steps_left("a") == 9
    with pytest.raises(InputError, match="another noise"):
        budget(replace(later.privacy, noise_multiplier=2 * later.privacy.noise_multiplier))


def state_at(number, weight=1.0, size=4):
    model = replace(
        GlobalModel.initial(np.full(size, weight, np.float32)), round=number, steps=number
    )
    return SharedState(model=model, inherited_key=b"k" * 32)


def test_a_site_vouches_for_the_model_that_is_handed_over():
    def check(given):
        check_handover(packed(given, given.model), state_at(5), "giver", "own")

    for given in (state_at(5), state_at(4, 2.0), state_at(9, 2.0)):
        check(given)
    for given, cause in ((state_at(5, 2.0), "differs"), (state_at(2), "3 rounds behind")):
        with pytest.raises(InputError, match=cause):
            check(given)


def test_a_giver_cannot_keep_the_old_key_in_use(federation):
    plan = amended(federation.plan, removed=["ward-04"], fresh_key=True)
    site = site_of(plan, "ward-00", SiteDir(federation.folder / "ward-00").open()[1], [])
    given = state_at(5, size=Schedule(plan).model_size(0))
    with pytest.raises(ProtocolError, match="fresh key"):
        site._take_over(packed(given, given.model))
