"""The private recipe, its choice of unit, and the warm start that costs no ε."""

from unittest import mock

import numpy as np
import pytest
from consortium import Consortium
from runs import DEMO, LABELS, SITES, fixed_vocabulary_key, job_for, write_conll, write_vectors

from secfedner import InputError, Plan, ProtocolError, Redactor, Tagger, audit, run
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.folder import RunFolder
from secfedner.train import site
from secfedner.train.assets import AssetPaths
from secfedner.train.checkpoint import Checkpointer
from secfedner.train.grid import with_default_question
from secfedner.train.schedule import WarmStart
from secfedner.train.sources import DataPaths

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"epsilon": 1.0, "dp_unit": "subject", "rounds": 2, "table_rows": 2048, "warm_start": 60}
QUICK["locale"] = "en_US"


def trained(out, sites=SITES, settings=(), **more):
    with fixed_vocabulary_key():
        plan = Plan(**QUICK | dict(settings))
        return run(plan, sites=sites, test=DEMO.test, out=out, workers=1, **more)


def plan_for(**settings):
    return job_for(Plan(**{"epsilon": 3.0} | settings), DataPaths(sites=SITES)).plan


def test_the_recipe_follows_from_the_unit_the_count_epsilon_and_the_assets():
    public = {"epsilon": 3.0, "dp_unit": "subject", "labels": LABELS}
    few, many = (Plan(**public, dp_units=count) for count in (750, 100_000))
    assert (few.model, few.sample_rate, few.warm_start) == ("linear", 1.0, 2000)
    assert many.sample_rate < 0.2 and many.rounds > few.rounds
    assert few.replace(epsilon=1.0).global_learning_rate < few.global_learning_rate
    assert few.replace(vectors_digest="0" * 64).vocab == "hybrid"
    for settings in ({"vocab": "public"}, {"dp_unit": "site"}, {"model": "bilstm"}):
        plan = Plan(epsilon=3.0, **settings)
        assert plan.model != "linear" and (plan.rounds, plan.warm_start) == (200, None)


def test_a_stored_plan_is_whole_so_that_no_default_can_change_it(tmp_path):
    plan = plan_for()
    assert (plan.locale, plan.warm_labels["hospital"], plan.warm_start) == ("en_US", "ORG", 2000)
    (tmp_path / "plan.toml").write_bytes(plan.toml())
    assert ResolvedPlan.read(tmp_path / "plan.toml").digest == plan.digest
    assert plan_for(label_map=dict.fromkeys(LABELS, "THING")).warm_start is None


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"model": "linear", "hidden": 8}, "no use for hidden"),
        ({"epsilon": 3.0, "hidden": 8}, 'or give `model="bilstm"`'),
        ({"model": "linear", "vocab": "public"}, "always has hashed features"),
        ({"warm_start": 10, "model": "bilstm"}, "only the linear model has a warm start"),
        ({"epsilon": 1.0, "locale": "xx_YY"}, "such as en_GB"),
        ({"epsilon": 1.0, "warm_labels": {"dog": "PER"}}, "Use one of patient"),
        ({"epsilon": 1.0, "labels": ["A"], "warm_labels": {"age": "B"}}, "not among the labels"),
        ({"epsilon": 1.0, "labels": ["A"], "warm_start": 10}, "knows none of these labels"),
        ({"epsilon": 1.0, "initial_model": "0" * 64, "warm_start": 10}, "has no warm start"),
    ],
)
def test_settings_that_cannot_work_are_refused_with_the_fix(settings, hint):
    with pytest.raises(InputError, match=hint):
        Plan(**settings)


@pytest.mark.parametrize("unit", ["sentence", "subject"])
def test_the_summary_and_the_card_open_with_it_if_no_person_is_protected(
    command, tmp_path, unit, toy_demo
):
    flags = "--epsilon", 1, "--rounds", 1, "--warm-start", 0, "--workers", 1, "--out", "run"
    status, out, err = command("run", *flags, "--dp-unit", unit)
    card = (tmp_path / "run/model/MODEL_CARD.md").read_text("utf-8")
    for top in (out.split()[:40], card.split()[:42]):
        says = "protects no person" in " ".join(top) and "--dp-unit subject" in " ".join(top)
        assert says == (unit == "sentence")
    assert status == 0 and "secfedner data get glove" in " ".join(err.split())


def test_the_warm_start_reads_no_private_text_and_is_not_charged(tmp_path):
    given, give = [], site.FederatedSite._give

    def noting(self, step, vector):
        if isinstance(step, WarmStart):
            given.append(np.array(vector))
        return give(self, step, vector)

    with mock.patch.object(site.FederatedSite, "_give", noting):
        result = trained(tmp_path / "a", settings={"labels": LABELS})
        trained(
            tmp_path / "b", [DEMO.dev[12 * n : 12 * n + 12] for n in range(4)], {"labels": LABELS}
        )
    assert np.array_equal(given[:4], given[4:]) and len(given) == 8
    assert np.count_nonzero(given[0]) > 1000 and not np.any(given[1:4])
    assert result.privacy["steps"] == 2
    cold = trained(tmp_path / "c", settings={"warm_start": 0})
    assert result.f1 > cold.f1 + 0.15


def test_sites_that_hold_different_warm_starts_get_no_sum(tmp_path):
    opened, average = iter(range(99)), site.average
    with (
        mock.patch.object(site, "average", lambda *sums: average(*sums) + (next(opened) == 2)),
        pytest.raises(ProtocolError, match="same model"),
    ):
        trained(tmp_path / "run")


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_run_that_stops_at_its_warm_start_goes_on_and_trains_it_once(tmp_path, has_checkpoint):
    examples, checkpoint = write_conll(tmp_path / "public.conll", DEMO.dev), Checkpointer.checkpoint

    def stop(*arguments):
        if has_checkpoint:
            checkpoint(*arguments)
        raise KeyboardInterrupt

    with mock.patch.object(Checkpointer, "checkpoint", stop), pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "run", public_examples=examples)
    assert bool(RunFolder(tmp_path / "run").checkpoint()[0].model) == has_checkpoint
    with mock.patch.object(site, "warm_change", wraps=site.warm_change) as change:
        result = trained(tmp_path / "run", resume=True)
    assert change.call_count == (not has_checkpoint) and result.rounds == 2 and result.f1 > 0.7


def test_public_examples_are_pinned_named_as_outside_epsilon_and_never_training_text(tmp_path):
    examples = write_conll(tmp_path / "public.conll", DEMO.dev)
    result = trained(tmp_path / "run", settings={"warm_start": 0}, public_examples=examples)
    found = audit(result.folder)
    assert result.f1 > 0.7 and "the public examples" in found.not_protected
    assert "public-examples" in [finding.id for finding in found.findings]
    stored = Plan.load(result.folder / "plan.toml")
    other = write_conll(tmp_path / "other.conll", DEMO.dev[1:])
    for plan, path, hint in (
        (stored, None, "Give them with `public_examples`"),
        (stored, other, "does not have these public examples"),
        (Plan(**QUICK), write_conll(tmp_path / "own.conll", SITES[1][:2]), "2 of the public"),
        (Plan(), examples, "without differential privacy"),
    ):
        with pytest.raises(InputError, match=hint):
            run(plan, sites=SITES, public_examples=path, out=tmp_path / "refused")


@pytest.mark.parametrize("dense", ["vectors", "encoder"])
def test_a_linear_model_is_stored_tags_redacts_and_is_started_from(tmp_path, encoder, dense):
    assets = {dense: encoder if dense == "encoder" else write_vectors(tmp_path / "vectors.txt")}
    first = trained(tmp_path / "first", settings={"warm_start": 20}, **assets)
    tagger = Tagger.load(first.folder)
    assert tagger.evaluate(DEMO.test).f1 == first.f1 and tagger.tag(" ") == []
    plan = Plan(rounds=8, local_epochs=1, min_subjects=1)
    later = run(
        plan,
        sites=SITES,
        test=DEMO.test,
        initial_model=first.folder,
        no_dp=True,
        out=tmp_path / "later",
        workers=1,
    )
    assert later.f1 > max(first.f1, 0.8) and Plan.load(later.folder / "plan.toml").model == "linear"
    note = Redactor(Tagger.load(later.folder)).redact(
        "Signed by Ada Velkinson for Norbury Clinic ."
    )
    assert "Velkinson" not in note and "Signed by" in note


def test_a_coordinator_refuses_examples_that_the_first_site_could_not_use(tmp_path):
    examples = AssetPaths(examples=write_conll(tmp_path / "public.conll", DEMO.dev))
    with pytest.raises(InputError, match="labels that the plan does not: DATE, ORG"):
        Consortium(
            tmp_path,
            given=examples,
            labels=["LOC", "PER"],
            epsilon=1.0,
            dp_units=100,
            model="bilstm",
        )


def test_the_bilstm_can_start_warm_too(tmp_path):
    cold, warm = (
        trained(
            tmp_path / str(notes), settings={"model": "bilstm", "hidden": 16, "warm_start": notes}
        )
        for notes in (0, 150)
    )
    assert warm.f1 > cold.f1 + 0.1


def test_the_audit_gives_the_noise_beside_measured_runs_before_any_data_is_read():
    def said(**settings):
        return " ".join(audit(Plan(epsilon=8.0, dp_unit="subject", clients=5, **settings)).forecast)

    # One Gaussian at this ε and δ has a deviation of 0.600. Four of five shares must give that.
    assert "about 0.67 times" in said(dp_units=750) and "is 0.089% of" in said(dp_units=750)
    assert "about 1.3 times" in said(dp_units=750, dp_noise="local")
    assert "750 documents, ε = 8 and no vectors" in said(dp_units=800)
    assert "750 documents, ε = 8" not in said(dp_units=100)
    assert "--dp-units" in said() and "--encoder" in said()
    assert "--encoder" not in said(vectors_digest="0" * 64) and not audit(Plan()).forecast


def test_a_stored_plan_starts_from_its_model_as_the_error_advises(tmp_path):
    first = trained(tmp_path / "first")
    stored, data = Plan.load(first.folder / "plan.toml"), {"sites": SITES, "workers": 1}
    with pytest.raises(InputError, match="Add `warm_start=0`"):
        run(stored, initial_model=first.folder, out=tmp_path / "refused", **data)
    later = run(
        stored.replace(warm_start=0), initial_model=first.folder, out=tmp_path / "b", **data
    )
    assert later.rounds == 2


def test_the_linear_models_default_comparison_is_with_vectors_and_without():
    assert with_default_question({"model": ["linear"]}, False)["vocab"] == ["hybrid", "hashed"]
