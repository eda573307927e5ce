"""A run that starts from the starter, its word classes, and the locale that both need."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from consortium import Consortium
from runs import LABELS, SITES, job_for, small_plan

from secfedner import InputError, Plan, Tagger, audit, run
from secfedner._progress import Progress
from secfedner.models.kinds import word_classes_of
from secfedner.models.storage import load_model, save_model, weights_digest
from secfedner.plan.lineage import Origin, adds_up, ancestors_of, is_private
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.folder import RunFolder
from secfedner.starter.building import PUBLIC_KEY, build_starter
from secfedner.starter.labels import OWN_LABELS
from secfedner.train.assets import AssetPaths, reopen_assets
from secfedner.train.from_starter import with_own_labels
from secfedner.train.job import preview
from secfedner.train.sources import DataPaths
from secfedner.vocab.word_classes import WordClasses, word_classes_for

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"rounds": 2, "table_rows": 2048, "min_subjects": 1}
DATA = DataPaths(sites=SITES)


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("starter")
    save_model(folder, *build_starter("en_US", Progress(), notes=3), None)
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    plan, out = Plan(**QUICK, warm_start=20), tmp_path_factory.mktemp("run")
    return run(plan, sites=SITES, initial_model="starter:en_US", out=out, workers=1).folder


def test_it_is_trained_anew_under_the_runs_own_key_and_labels(trained):
    spec, weights = load_model(trained, None, None, Progress())
    plan = ResolvedPlan.load(trained / "plan.toml")
    assert spec.key != PUBLIC_KEY and spec.labels == LABELS and len(spec.lineage) == 1
    assert spec.word_classes.digest == plan.word_classes_digest == word_classes_for("en_US").digest
    # Two rounds alone move no weight this far.
    assert np.abs(weights).max() > 2 * plan.rounds * plan.global_learning_rate
    assert "DATE" in [each.label for each in Tagger.load(trained).tag("Seen on 3 March 2021 .")]


def test_a_starters_folder_gives_no_key_and_no_ancestor_and_so_voids_no_epsilon(starter):
    job = job_for(Plan(epsilon=3.0), DATA, initial_model=starter)
    assert (job.plan.model, job.plan.initial_model, job.assets.initial) == ("linear", None, None)
    assert job.plan.warm_start and job.facts.ancestors == ()
    plan = Plan(epsilon=3.0, dp_units=500)
    assert audit(plan, initial_model=starter).verdict == audit(plan).verdict


def test_a_starter_among_the_ancestors_needs_no_epsilon():
    origin = Origin("0" * 64, 0, None, starter="en_US")
    assert is_private((origin,)) and adds_up((origin,), "subject")
    assert not is_private((replace(origin, starter=None),))
    assert ancestors_of(Plan(teacher="0" * 64), (origin,)) == ()


def test_the_public_key_is_refused_by_digest_and_under_another_lineage(starter, tmp_path):
    spec, weights = load_model(starter, None, None, Progress())
    with pytest.raises(InputError, match="whose key is public"):
        job_for(Plan(initial_model=weights_digest(weights)), DATA, initial_model=starter)
    save_model(tmp_path, replace(spec, lineage=(None,)), weights, None)
    with pytest.raises(InputError, match="the starter's vocabulary key"):
        job_for(Plan(), DATA, initial_model=tmp_path)


@pytest.mark.parametrize(
    ("settings", "name", "hint"),
    [
        ({"model": "bilstm"}, "starter:en_US", "has the linear model"),
        ({"warm_start": 0}, "starter:en_US", "has the linear model"),
        ({}, "starter:de_DE", "The starter is for de_DE"),
        ({}, "starter:xx", "such as en_GB"),
    ],
)
def test_what_does_not_fit_a_starter_is_refused(settings, name, hint):
    with pytest.raises(InputError, match=hint):
        job_for(Plan(**settings), DATA, initial_model=name)


def test_only_data_with_most_of_the_starters_labels_keeps_the_rest_of_them():
    most = [*OWN_LABELS[2:], "FIRM"]
    assert set(with_own_labels(most, Progress())) == {*OWN_LABELS, "FIRM"}
    own = {"PER": "PATIENT", "LOC": "CITY", "ORG": "FIRM"}
    plan = job_for(Plan(label_map=own), DATA, initial_model="starter:en_US").plan
    assert set(plan.labels) == {*own.values(), "DATE"}


def test_a_model_has_its_locale_without_its_run_folder(trained, tmp_path):
    shutil.copytree(trained / "model", tmp_path / "copy")
    assert load_model(tmp_path / "copy", None, None, Progress())[0].locale == "en_US"


def test_a_coordinator_starts_from_a_starter_and_from_no_other_model(tmp_path, trained):
    def plan_from(model, folder):
        sizes = {"hidden": None, "char_filters": None, "table_dimension": None}
        given = AssetPaths.named(None, model)
        return Consortium(tmp_path / folder, given=given, labels=None, locale=None, **sizes).plan

    plan = plan_from("starter:en_US", "a")
    assert (plan.labels, plan.locale, plan.model) == (OWN_LABELS, "en_US", "linear")
    assert plan.warm_up.notes and plan.word_classes_digest
    folder, other = RunFolder(tmp_path / "run"), AssetPaths.named(None, "starter:en_GB")
    with pytest.raises(InputError, match="does not start from this starter"):
        reopen_assets(plan, other, folder, Progress(), is_first=False)
    with pytest.raises(InputError, match="takes only a starter"):
        plan_from(trained, "b")


def test_few_notes_start_from_the_starter_unless_the_plan_asks_for_the_bilstm():
    def model_of(**settings):
        plan = preview(Plan(**settings), DATA, {})[0]
        return plan.model, bool(plan.warm_start)

    assert model_of() == model_of(model="linear") == ("linear", True)
    unknown = {label: f"X{number}" for number, label in enumerate(LABELS[1:])}
    for settings in ({"hidden": 12}, {"warm_start": 0}, {"words": 10**5}, {"label_map": unknown}):
        assert model_of(**settings) == ("bilstm", False)


def test_a_machine_with_other_word_classes_is_refused_and_an_older_plan_has_none(trained):
    plan = ResolvedPlan.load(trained / "plan.toml")
    with pytest.raises(InputError, match="Install the versions of faker"):
        word_classes_of(ResolvedPlan.of(plan, word_classes_digest="0" * 64))
    assert word_classes_of(ResolvedPlan.of(plan, word_classes_digest=None)) is None


def test_a_run_from_a_model_takes_its_table_and_not_this_machines(trained, tmp_path):
    spec, weights = load_model(trained, None, None, Progress())
    other = WordClasses(spec.word_classes.content[:700])
    save_model(tmp_path, replace(spec, word_classes=other), weights, None)
    plan = job_for(Plan(), DATA, initial_model=tmp_path).plan
    assert word_classes_of(plan).content == other.content


def test_a_text_in_another_language_than_the_plans_is_refused(tmp_path):
    with pytest.raises(InputError, match="locale is de_DE, but the text reads like en_US"):
        run(small_plan(locale="de_DE", stand_ins="off"), sites=SITES, out=tmp_path)


def test_a_private_run_needs_a_locale_only_if_something_uses_it():
    plan = Plan(epsilon=3.0, stand_ins="off")
    with pytest.raises(InputError, match="The generated notes need"):
        preview(plan, DATA, {})
    assert preview(plan.replace(warm_start=0), DATA, {})[0].locale is None
