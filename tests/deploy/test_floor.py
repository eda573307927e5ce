"""A site with too few subjects takes no part, in a simulation or in a deployment."""

import pytest
from consortium import Consortium
from runs import DEMO, SITES, corpus_for, small_plan, write_conll

from secfedner import InputError, Plan, audit, compare, run
from secfedner.deploy import site
from secfedner.deploy.enrolment.policy import Policy
from secfedner.train.floor import small_sites
from secfedner.train.job import preview
from secfedner.train.sources import DataPaths


def with_subjects(count, number=0):
    """The demo has two notes for each patient."""
    return DEMO.sites[number][: 2 * count]


def objections(sites=None, train=None, **settings):
    plan = Plan(locale="en_US", **settings)
    plan, corpus, _ = preview(plan, DataPaths(sites=sites, train=train), {})
    return list(map(str, small_sites(plan, corpus)))


def test_the_floor_is_twenty_subjects_at_every_site():
    large = [with_subjects(20, number) for number in range(2)]
    assert objections([*large, with_subjects(20, 2)]) == []
    (said,) = objections([*large, with_subjects(19, 2)])
    assert "site-3 has only 19 subjects, and a site needs 20" in said
    assert "--min-subjects 19" in said and "each document" not in said
    assert objections([*large, with_subjects(19, 2)], min_subjects=19) == []
    assert objections([*large, with_subjects(20, 2)], min_subjects=21)


def test_copies_of_one_note_do_not_lift_a_site_over_the_floor():
    sites = [with_subjects(20, 0), with_subjects(20, 1), DEMO.sites[2][:1] * 30]
    (said,) = objections(sites, subject="none")
    assert "has only 1 subject," in said and "each document counts as one." in said


def test_the_refusal_says_that_it_counted_sentences(tmp_path):
    paths = [write_conll(tmp_path / f"{n}.conll", SITES[n][:2]) for n in range(3)]
    for path in paths:
        path.write_text(path.read_text().replace("-DOCSTART- O\n", ""))
    assert max(corpus_for(Plan(), DataPaths(sites=paths)).subjects) > 2
    (said,) = objections(paths)
    assert "marks no documents, each sentence" in said


def test_the_floor_spares_sites_that_are_nobodys_or_that_send_nothing():
    assert objections(train=SITES[0], clients=3) == []
    assert objections(clients=32) == []
    assert objections(SITES[:1]) == []


def test_noise_spares_a_small_site_only_if_its_bound_promises_something():
    assert objections(SITES, epsilon=8.0) == []
    assert objections(SITES, epsilon=8.0, dp_unit="site") == []
    assert objections(SITES, epsilon=1000.0)
    assert objections(SITES, epsilon=1.0, delta=0.1)


def test_run_and_compare_refuse_before_they_write(tmp_path):
    plan, out = small_plan(min_subjects=None), tmp_path / "out"
    with pytest.raises(InputError, match=r"site-1 has only 5 subjects.*few-subjects"):
        run(plan, sites=SITES, out=out, workers=1)
    with pytest.raises(InputError, match="site-1 has only 5 subjects"):
        compare(plan, sites=SITES, test=DEMO.test, vocab=["hashed"], out=out, workers=1)
    assert not out.exists()
    found = audit(plan, sites=SITES)
    assert found.verdict.level == "refused" and found.findings[0].id == "few-subjects"


def join(federation):
    name = federation.names[0]
    return site.join(
        federation.hub.path / "invitation.json",
        digest=federation.plan.digest.hex(),
        dir=federation.folder / name,
        train=federation.folder / f"{name}.conll",
    )


def test_a_small_site_refuses_to_join_whatever_the_plan_says(tmp_path):
    federation = Consortium(tmp_path, min_subjects=1)
    assert "min_subjects" not in federation.plan.stored()
    # As the released version wrote it, with no word of the floor.
    (tmp_path / "ward-00/policy.toml").write_text("version = 1\nmin_sites = 3\n")
    with pytest.raises(InputError, match=r"ward-00 has only 9 subjects.*lower min_subjects in"):
        join(federation)
    assert not federation.run_folder("ward-00").has_run


@pytest.mark.parametrize(
    ("least", "settings"), [(9, {}), (Policy().min_subjects, {"epsilon": 3.0, "dp_units": 200})]
)
def test_a_lower_floor_or_noise_lets_a_small_site_go_on_to_its_consent(tmp_path, least, settings):
    with pytest.raises(InputError, match="Joining needs consent"):
        join(Consortium(tmp_path, policy={"min_subjects": least}, **settings))
