import numpy as np
import pytest
from runs import DEMO, SITES, corpus_for, resolved, write_vectors

from secfedner import Plan, Tagger, run
from secfedner.data.document import sentences_of
from secfedner.models.kinds import model_for
from secfedner.models.storage import load_model
from secfedner.plan.resolved import ResolvedPlan
from secfedner.train.letter_case import hides_case
from secfedner.train.sources import DataPaths
from secfedner.vocab import load_vectors


def test_it_has_the_papers_settings_and_count_of_parameters():
    plan = Plan(preset="paper", labels=["LOC", "MISC", "ORG", "PER"], vectors_dimension=300)
    assert model_for(resolved(plan).network).size == 322_690
    assert (plan.seed, plan.learning_rate, plan.batch_size, plan.dropout) == (1990, 0.01, 20, 0.5)
    assert (plan.rounds, plan.local_epochs, plan.global_step) == (200, 4, "plain")
    assert plan.max_gradient_norm is None and plan.secure_agg


def test_a_given_setting_overrides_it_and_a_stored_plan_keeps_it(tmp_path):
    plan = resolved(Plan(preset="paper", rounds=3, vectors_dimension=300))
    (tmp_path / "plan.toml").write_bytes(plan.toml())
    assert plan.rounds == 3 and ResolvedPlan.read(tmp_path / "plan.toml").digest == plan.digest


def test_it_trains_on_the_dev_set_too():
    corpus = corpus_for(Plan(preset="paper"), DataPaths(SITES[0], dev=SITES[1], test=SITES[2]))
    assert sum(map(len, corpus.sites)) == len(sentences_of(SITES[0] + SITES[1]))
    assert corpus.dev == [] and corpus.test == sentences_of(SITES[2])


def test_a_round_is_the_size_weighted_mean_of_the_sites_models(tmp_path):
    vectors = write_vectors(tmp_path / "v.txt")
    plan, out = Plan(preset="paper", rounds=1, hidden=8, min_subjects=1), tmp_path / "run"
    with pytest.warns(UserWarning, match="no letter case.*glove-cased"):
        result = run(plan, sites=SITES, test=DEMO.test, vectors=vectors, out=out, workers=1)
    spec, weights = load_model(out, None, None, None)
    start, plan = spec.model.initial_weights(1990), ResolvedPlan.load(out / "plan.toml")
    sites = [sentences_of(site) for site in SITES]
    deltas = [
        spec.model.trainer(spec, site, plan.training, (plan.seed, index), "cpu").delta(start, 1)
        for index, site in enumerate(sites)
    ]
    expected = start + np.average(deltas, axis=0, weights=list(map(len, sites)))
    assert np.abs(expected - start).max() > 0.01 and result.epochs == pytest.approx(4)
    np.testing.assert_allclose(weights, expected, atol=1e-6)
    assert Tagger.load(out).evaluate(DEMO.test).by_type == result.by_type


def test_the_summed_reading_differs_only_in_the_scale_of_the_loss():
    given = {"labels": ["LOC", "MISC", "ORG", "PER"], "vectors_dimension": 300}
    paper, summed = (Plan(preset=name, **given) for name in ("paper", "paper-summed"))
    assert model_for(resolved(summed).network).size == 322_690
    assert summed.learning_rate == pytest.approx(paper.learning_rate * paper.batch_size)
    changed = {name for name, value in summed if value != getattr(paper, name)}
    assert changed == {"preset", "learning_rate", "precision"}


@pytest.mark.parametrize(
    ("table", "text", "is_hidden"),
    [
        ("köln 1 2\nin 2 1\n", "In Köln", True),
        ("köln 1 2\nKöln 1 2\n", "In Köln", True),
        ("köln 1 2\nKöln 2 1\n", "In Köln", False),
        ("東京 1 2\n", "東京", False),
    ],
)
def test_letter_case_is_judged_by_the_tables_own_words(table, text, is_hidden, tmp_path):
    (tmp_path / "v.txt").write_text(table, encoding="utf-8")
    assert hides_case(load_vectors(tmp_path / "v.txt"), text.split()) == is_hidden
