"""What the audit plants, and that it reaches the sites by the path of a user's own text."""

from collections import Counter

import pytest
from runs import SITES, SMALL, job_for, private_plan, small_plan

from secfedner import Plan
from secfedner._progress import Progress
from secfedner.auditing.attacks.audit_run import audit_run
from secfedner.auditing.attacks.planting import Amounts, plant
from secfedner.auditing.attacks.trial_data import planted_holdings, without_stand_ins
from secfedner.data.common_words import common_words, folded
from secfedner.data.document import sentences_of
from secfedner.train.compute import ComputeOptions
from secfedner.train.sources import DataPaths

FEW = Amounts(planted=60, decoys=2000, canary_sentences=40)
BY_SITE = DataPaths(sites=SITES)
POOLED = DataPaths(train=[document for site in SITES for document in site])


def documents_with_each_name(job, config, planting):
    """At its own site, as the rare-word rule counts them."""
    owners = Counter(
        (site, word)
        for site, holding in enumerate(planted_holdings(job, config, planting))
        for word, _ in {(word, s.owner) for s in holding.sentences for word in s.words}
    )
    return [owners[home] for home in zip(planting.sites, planting.names, strict=True)]


def changed(plan, other):
    return {name for name, value in other.model_dump().items() if value != plan.model_dump()[name]}


@pytest.mark.parametrize("data", [BY_SITE, POOLED], ids=["by site", "pooled"])
def test_stand_ins_take_out_the_planted_names_and_leave_the_unannotated_words(data):
    job = job_for(small_plan(clients=4, min_documents=4), data)
    planting = plant(job, FEW)
    assert planting.counts("name") == [1, 2, 10, 100] and planting.counts("word") == [1, 3, 4]
    real = documents_with_each_name(job, without_stand_ins(job.plan).data, planting)
    assert real == [role.documents for role in planting.roles]
    left = documents_with_each_name(job, job.plan.data, planting)
    assert left == [0 if role.kind == "name" else role.documents for role in planting.roles]
    assert set(planting.sites[planting.is_traced]) == {1, 2, 3}


def test_no_invented_name_is_in_the_data_or_on_the_public_list():
    job = job_for(small_plan(), BY_SITE)
    names = set(map(folded, plant(job, FEW).names))
    used = {
        folded(word) for sentence in sentences_of(job.corpus.trained) for word in sentence.words
    }
    assert len(names) > FEW.decoys and not names & (used | common_words(job.plan.locale))


def test_only_the_canaries_that_are_members_are_trained_on():
    job = job_for(small_plan(stand_ins="off"), BY_SITE)
    planting = plant(job, FEW)
    held = planted_holdings(job, job.plan.data, planting)[-1].sentences
    for canaries in (planting.membership, planting.spelling):
        assert [twins[0][0] in held for twins in canaries.twins] == canaries.is_member.tolist()
        assert not any(unit[0] in held for twins in canaries.twins for unit in twins[1:])


@pytest.mark.parametrize(
    "plan",
    [
        Plan(**SMALL, words=200_000),
        Plan(model="linear", warm_start=0),
        Plan(**SMALL, model="combined", stand_ins="all,DATE=none"),
        small_plan(vocab="census"),
        private_plan(dp_unit="document"),
    ],
    ids=["much text", "linear", "combined", "census", "private"],
)
def test_a_trial_run_has_the_plans_own_settings_however_much_is_planted(plan):
    job = job_for(plan, BY_SITE)
    holdings = planted_holdings(job, job.plan.data, plant(job, FEW))
    with audit_run(job.plan, holdings, ComputeOptions(1), Progress()) as run:
        differing = changed(job.plan, run.plan)
    assert differing == {"gate", "roster"}
    differing = changed(job.plan, without_stand_ins(job.plan))
    assert differing == {"stand_ins", "stand_in_kinds", "common_words_digest"}
