"""Each measurement fires when its protection is broken, and is quiet when it is not."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from outside import fixed_secrets
from runs import SITES, SMALL, job_for

from secfedner import Plan
from secfedner._progress import Progress
from secfedner.auditing.attacks.audit_run import InstrumentedSite, audit_run
from secfedner.auditing.attacks.detection import attack, detection
from secfedner.auditing.attacks.inventing import fresh_names
from secfedner.auditing.attacks.lower_bound import Game, choose_game, largest_move, play
from secfedner.auditing.attacks.measure import measure
from secfedner.auditing.attacks.membership import loss_features, spelling_features
from secfedner.auditing.attacks.planting import Amounts, plant
from secfedner.auditing.attacks.probes import probes_for, sentence_losses
from secfedner.auditing.attacks.trial_data import planted_holdings
from secfedner.auditing.attacks.watching import watch
from secfedner.auditing.examine import measure_peer
from secfedner.auditing.measured import outcomes, remarks, rows
from secfedner.models import crf
from secfedner.models.bilstm_crf import clipping
from secfedner.models.kinds import spec_for
from secfedner.models.packing import Packing
from secfedner.plan.settings import Settings
from secfedner.privacy.accountant import PrivacyEvent
from secfedner.secagg import Round
from secfedner.secagg._masks import Scope, Stream, Vector
from secfedner.train.compute import ComputeOptions
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths
from secfedner.vocab.context import CLASS_TEMPLATES, TEMPLATES, ContextFeatures

# With 200 planted names and 1,000 decoys to score, an AUC of 0.6 is 4.5 sigma from guessing.
BLIND = 0.6
FEW = Amounts(
    planted=300, decoys=1500, canary_sentences=160, gradient_canaries=9000, control_rounds=8
)
FEW_MENTIONS = replace(FEW, least_mentions=600)
QUICK = SMALL | {"table_rows": 32_768, "rounds": 10, "local_epochs": 0.4, "word_dropout": 0.0}
# With these, nothing but the key and the masks hides a name.
REAL = {"min_documents": 1, "stand_ins": "off"}
PRIVATE = SMALL | {"table_rows": 2048, "rounds": 4, "epsilon": 1.0, "sample_rate": 1.0}
PRIVATE |= {"model": "bilstm"}
LINEAR = {
    "model": "linear",
    "rounds": 10,
    "local_epochs": 0.4,
    "table_rows": 65_536,
    "warm_start": 0,
}


@pytest.fixture(autouse=True)
def same_draws_each_time():
    with fixed_secrets():
        yield


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    """They decide only how smooth an interval's ends are."""
    monkeypatch.setattr("secfedner.auditing.attacks.detection._RESAMPLES", 100)


def job_with(**settings):
    return job_for(Plan(**settings), DataPaths(sites=SITES))


def trial(job, workers=1, has_public_order=False):
    planting = plant(job, FEW_MENTIONS)
    holdings = planted_holdings(job, job.plan.data, planting)
    arguments = job.plan, holdings, ComputeOptions(workers), Progress()
    return planting, audit_run(*arguments, job=job, has_public_order=has_public_order)


def watched(job, **options):
    planting, running = trial(job, **options)
    with running as run:
        return watch(run, run.prepare(), planting, "")


def recovered(job, **options):
    found = watched(job, **options)["word_recovery"]
    return {observer: result["auc"] for observer, result in found.items()}


def bound(noise_factor=1.0, **settings):
    plan, game = job_with(**PRIVATE | settings).plan, Game(9000, 600, 1e-5)
    return game.lower_bound(play(plan, game, noise_factor, ComputeOptions(1), Progress()))


def test_stand_ins_hide_a_name_in_any_number_of_documents_but_no_frequent_unannotated_word():
    job = job_with(**QUICK)
    measured, findings = measure(job, ComputeOptions(1), Progress(), FEW)
    least, real = job.plan.min_documents, measured["controls"]["real_names"]
    results = {(test.sought, test.observer): test.result for test in outcomes(measured)}
    for documents in ("1 document", "2 documents", "10 documents", "100 documents"):
        for observer in ("peer", "colluding"):
            assert results[f"names in {documents}", observer] == "no leak found"
        assert results[f"names in {documents}", "model_holder"] != "LEAKS"
    assert min(found["peer"]["auc"] for found in real["by_documents"].values()) > 0.9
    assert list(measured["unannotated"]) == ["1", str(least - 1), str(least)]
    assert results[f"unannotated words in {least} documents", "peer"] == "LEAKS"
    assert results[f"unannotated words in {least} documents", "coordinator"] == "no leak found"
    assert measured["controls"]["overfitted"]["auc"] > 0.8
    (leak,) = [finding for finding in findings if finding.id != "control-silent"]
    assert leak.id == "measured-leak" and "name" not in leak.message
    assert f"unannotated words in {least} documents" in leak.message
    assert any("all were the same, bit for bit" in remark for remark in remarks(measured))


def test_a_name_under_a_label_that_the_plan_leaves_as_written_is_found():
    job = job_with(**QUICK, stand_ins="PER=none,LOC=none,ORG=none", min_documents=2)
    assert watched(job)["by_documents"]["10"]["peer"]["leak_found"]


def test_without_stand_ins_a_peer_finds_the_names_that_enough_documents_have_and_not_their_site():
    job = job_with(**QUICK | {"rounds": 30, "local_epochs": 0.2}, stand_ins="off")
    found = watched(job)
    assert found["by_documents"]["2"]["peer"]["auc"] > 0.9
    # In so small a corpus, the invented names make each other's prefixes common.
    assert found["word_recovery"]["peer"]["auc"] < 0.8
    assert found["attribution"]["chance"] == 1 / 3 and not found["attribution"]["leak_found"]


def test_the_public_seed_gives_a_words_site_away():
    job = job_with(**QUICK | REAL | {"rounds": 30, "local_epochs": 0.2})
    found = watched(job, has_public_order=True)["attribution"]
    assert found["leak_found"] and found["right_share"] > 0.5


def test_a_test_whose_control_fails_is_inconclusive_and_a_plan_without_stand_ins_is_told_so():
    job = job_with(**QUICK | {"rounds": 1, "stand_ins": "off"})
    measured, findings = measure(
        job, ComputeOptions(1), Progress(), Amounts(20, 100, 20, 0, 1, 200)
    )
    messages = {finding.id: finding.message for finding in findings}
    assert {row[-1] for row in rows(measured) if "spelling" in row[0]} == {"inconclusive"}
    assert "the test of spelling" in messages["control-silent"]
    assert "depend on how the names are spelt" in messages["names-in-uploads"]


def test_one_site_is_attacked_as_a_model_holder_would():
    job = job_for(
        Plan(**LINEAR | {"rounds": 2, "table_rows": 4096}, clients=1), DataPaths(SITES[3])
    )
    few = Amounts(20, 100, 20, 0, 1, 200)
    measured, _ = measure(job, ComputeOptions(1), Progress(), few)
    assert {test.observer for test in outcomes(measured)} == {"model_holder"}
    assert measured["renaming"]["differing"] == 0 and measured["renaming"]["control_fired"]


def test_the_test_of_spelling_sees_nothing_but_the_character_encoder():
    job = job_with(**QUICK)
    planting, spec = plant(job, FEW), spec_for(job.plan, None, bytes(32), None)
    weights = np.random.default_rng(0).normal(0, 0.3, spec.model.size).astype(np.float32)
    assert np.abs(spelling_features(spec, weights, planting.spelling)[0]).mean() > 0.01
    spec.model.split(weights)["byte_embedding"][:] = 0
    assert np.abs(spelling_features(spec, weights, planting.spelling)[0]).max() < 1e-4
    assert np.abs(loss_features(spec, weights, planting.membership)[1]).mean() > 0.01


def test_the_test_of_spelling_fires_on_a_model_that_knows_real_names_by_heart():
    overfit = {"clients": 1, "rounds": 30, "local_epochs": 1.0, "dropout": 0.0, "variation": 0.0}
    overfit |= {"hidden": 32, "char_filters": 50, "table_rows": 1, "global_learning_rate": 0.02}
    data = DataPaths(train=SITES[0])
    job = job_for(Plan(**QUICK | REAL | overfit), data)
    planting = plant(job, Amounts(6, 30, 240, least_mentions=20))
    holdings = planted_holdings(job, job.plan.data, planting)
    with audit_run(job.plan, holdings, ComputeOptions(1), Progress()) as run:
        assert watch(run, run.prepare(), planting, "")["characters"]["leak_found"]


def test_each_sentences_loss_is_the_one_that_training_takes():
    rng, lengths = np.random.default_rng(0), np.array([3, 1, 7, 4])
    emissions, tags = rng.normal(size=(15, 5)), rng.integers(5, size=15).astype(np.int16)
    chain = crf.Chain(rng.normal(size=5), rng.normal(size=5), rng.normal(size=(5, 5)))
    singly = [
        crf.loss_and_gradients(emissions[own], tags[own], chain, Packing(np.array([len(own)])))[0]
        for own in np.split(np.arange(15), np.cumsum(lengths)[:-1])
    ]
    assert sentence_losses(emissions, tags, lengths, chain) == pytest.approx(singly)


def test_the_key_alone_keeps_rows_from_the_coordinator_but_not_from_a_colluder():
    found = recovered(job_with(**QUICK | REAL, secure_agg=False))
    assert found["coordinator"] < BLIND and found["colluding"] > 0.9


def test_a_census_gives_colluders_alone_an_unannotated_word_and_nobody_a_name():
    job = job_with(**QUICK | {"rounds": 2}, vocab="census", census_max_words=6000)
    found = watched(job, workers=2)
    words = found["unannotated"]["1"]
    assert words["colluding"]["auc"] == 1
    assert not (words["coordinator"]["leak_found"] or words["peer"]["leak_found"])
    assert not any(test["leak_found"] for test in found["word_recovery"].values())


def test_a_site_that_lost_its_key_and_masks_fails_the_audit(monkeypatch):
    monkeypatch.setattr(InstrumentedSite, "_is_unkeyed", True)
    monkeypatch.setattr(Vector, "add_streams", lambda *_: None)
    few = Amounts(100, 500, 20, control_rounds=1, least_mentions=400)
    job = job_with(**QUICK | {"rounds": 5}, min_documents=2)
    _, findings = measure(job, ComputeOptions(1), Progress(), few)
    assert [finding.id for finding in findings[:2]] == ["coordinator-not-blind", "masks-failed"]


def test_a_mask_that_is_used_in_every_round_is_noticed(monkeypatch):
    job, init = job_with(**QUICK | {"rounds": 2}), Scope.__init__
    monkeypatch.setattr(
        Scope, "__init__", lambda self, *_: init(self, b"", b"", Round(1, 1), b"", b"")
    )
    assert watched(job)["unmasked_share"] == 1


def test_a_small_update_gives_away_the_public_vectors_that_it_read(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "vectors.txt"
    names = list(islice(fresh_names([], None, None, rng), 3000))
    rows = (" ".join([name, *map("{:.3f}".format, rng.normal(size=200))]) for name in names)
    path.write_text("\n".join(rows))
    plan = Plan(**QUICK | REAL | {"rounds": 20, "local_epochs": 0.05})
    found = recovered(job_for(plan, DataPaths(sites=SITES), vectors=path))
    assert found["peer"] > 0.65 and found["coordinator"] < BLIND


@pytest.mark.parametrize("blinded", ["BiLstmProbe", "LinearProbe"])
def test_each_part_of_a_combined_model_is_attacked(monkeypatch, blinded):
    job = job_with(**QUICK | REAL | {"rounds": 5}, model="combined")

    def only_the_other_part(spec):
        return [probe for probe in probes_for(spec) if type(probe).__name__ != blinded]

    monkeypatch.setattr("secfedner.auditing.attacks.word_recovery.probes_for", only_the_other_part)
    assert recovered(job)["peer"] > 0.85


@pytest.mark.parametrize("stand_ins", ["on", "off"])
def test_what_a_peer_finds_sets_names_beside_unannotated_words(monkeypatch, stand_ins):
    monkeypatch.setattr("secfedner.auditing.attacks.measure.Amounts", lambda: FEW)
    request = RunRequest(Plan(**QUICK | {"rounds": 5}, stand_ins=stand_ins), DataPaths(sites=SITES))
    found = measure_peer(request, ComputeOptions(1), Progress())
    assert found["names"]["documents"] == 10 and found["words"]["leak_found"]
    assert found["names"]["leak_found"] == (stand_ins == "off")
    alone = RunRequest(Plan(**QUICK, clients=1), DataPaths(train=SITES[0]))
    assert measure_peer(alone, ComputeOptions(1), Progress()) is None


def test_the_clip_of_a_whole_site_is_measured(monkeypatch):
    job = job_with(**PRIVATE | {"dp_unit": "site", "sample_rate": None, "clip_norm": 0.01})
    spec = spec_for(job.plan, None, bytes(32), None)
    arguments = (
        job.plan,
        job.plan.privacy,
        spec,
        spec.model.initial_weights(1),
        job.corpus.holdings[0],
    )
    assert 0.99 < largest_move(*arguments) < 1
    monkeypatch.setattr("secfedner.train.updates.clipped", lambda vector, _: vector)
    assert largest_move(*arguments) > 1


def test_colluders_would_read_an_upload_that_had_only_its_pad(monkeypatch):
    job = job_with(**QUICK | {"rounds": 1, "max_dropouts": 0})
    monkeypatch.setattr(Scope, "pair_mask", lambda *_: Stream(bytes(32), 0))
    add = Vector.add_streams
    monkeypatch.setattr(Vector, "add_streams", lambda v, ss: add(v, [s for s in ss if s.sign]))
    with audit_run(job.plan, job.corpus.holdings, ComputeOptions(1), Progress()) as run:
        run.prepare()
        list(run.rounds(""))
        assert np.array_equal(run.values(run.upload_without_pad()), run.others_sum(3))
        assert not np.array_equal(run.values(run.upload()), run.others_sum(3))


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_dropouts": 1}, {"dp_noise": "local"}, {"dp_unit": "site", "sample_rate": None}],
)
def test_the_bound_passes_the_claim_only_with_the_noise_off(settings):
    assert bound(**settings) < 1 < 3 < bound(0.0, **settings)


def test_the_bound_catches_weak_noise_and_a_clip_that_does_nothing(monkeypatch):
    assert bound(0.25) > 1
    monkeypatch.setattr("secfedner.auditing.attacks.audit_run.clipped", lambda vector, _: vector)
    assert bound() > 1


def test_the_bound_catches_noise_that_counts_on_the_colluders(monkeypatch):
    assert bound(colluders=2) < 1
    monkeypatch.setattr(Settings, "noise_sources", property(lambda plan: 8 * plan.clients))
    assert bound(colluders=2) > 1


def test_a_private_measurement_notices_a_broken_sentence_clip_and_keeps_no_ledger(
    monkeypatch, tmp_path
):
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path))
    monkeypatch.setattr(clipping, "CLIP_MARGIN", 1.2)
    few = Amounts(20, 100, 20, gradient_canaries=600, control_rounds=1, least_mentions=200)
    measured, findings = measure(job_with(**PRIVATE), ComputeOptions(1), Progress(), few)
    assert measured["largest_move"] == pytest.approx(1.2, rel=0.02)
    assert "clip-violated" in [finding.id for finding in findings] and not list(tmp_path.iterdir())


def test_the_bound_has_the_papers_worked_values():
    # Steinke, Nasr and Jagielski, appendix D: 75 of 100 guesses, at 95% confidence.
    cases = {(100, 0.0): 0.70, (100, 1e-4): 0.69, (1000, 1e-4): 0.67}
    assert {case: Game(case[0], 100, case[1]).lower_bound(75) for case in cases} == cases
    assert Game(100, 100, 0.0).lower_bound(50) == 0


def test_randomised_response_is_seldom_accused_of_more_than_its_epsilon():
    game, rng = Game(200, 200, 0.0), np.random.default_rng(1)
    rights = rng.binomial(200, np.e / (1 + np.e), 2000)
    accused = {right: game.chance_of(right, 1.0) <= 0.05 for right in set(rights.tolist())}
    assert 0.01 < np.mean([accused[right] for right in rights]) < 0.06


def test_power_grows_with_the_canaries_and_is_zero_beyond_the_reach():
    spend, rng = PrivacyEvent(6.5, 0.12, 200), np.random.default_rng(0)
    few, many = (Game(count, 200, 1e-5) for count in (1000, 30_000))
    assert few.power(1, spend, rng) < 0.15 and many.power(1, spend, rng) > 0.85
    assert 3 < few.reach < 4.3 and few.power(5, spend, rng) == 0
    assert choose_game(3000, 4.5, 1e-6, PrivacyEvent(2, 0.12, 200)).reach > 4.5


def test_scores_match_a_known_separation_and_noise_is_no_leak():
    rng, truth = np.random.default_rng(0), np.arange(4000) < 1000
    found = detection(rng.normal(size=4000) + truth, truth)
    # For unit normals one apart, the AUC is Φ(1/√2) and the rate is Φ(1 - 2.326).
    assert found["auc_interval"][0] < 0.760 < found["auc_interval"][1] < found["auc"] + 0.03
    assert found["tpr_interval"][0] < 0.092 < found["tpr_interval"][1] and found["leak_found"]
    assert not attack(list(rng.normal(size=(200, 4000))), truth)["leak_found"]
    tied = detection(np.zeros(4000), truth)
    assert (tied["auc"], tied["tpr"], tied["leak_found"]) == (0.5, 0, False)


def test_a_peer_finds_a_name_by_its_neighbours_rows_unless_the_rule_covers_them(monkeypatch):
    def peers(**settings):
        return recovered(job_with(**LINEAR | settings, stand_ins="off"))["peer"]

    assert peers(min_documents=1) > 0.95 and peers() < 0.75
    rule, is_context = (
        ContextFeatures.is_common,
        [name in ("word-1", "last_word", "next_word") for name in TEMPLATES | CLASS_TEMPLATES],
    )
    monkeypatch.setattr(ContextFeatures, "is_common", lambda *given: rule(*given) | is_context)
    assert peers() > 0.85


def test_a_warm_start_hides_no_name_from_a_model_holder():
    job = job_with(**LINEAR | REAL | {"warm_start": 20, "table_rows": 65_536, "rounds": 6})
    assert recovered(job)["model_holder"] > 0.9


def test_a_private_linear_plan_is_measured_on_whole_documents_and_its_controls_fire():
    settings = {"epsilon": 1.0, "dp_unit": "document", "rounds": 3, "warm_start": 20}
    job = job_with(**settings, table_rows=16_384)
    assert planted_holdings(job, job.plan.data, plant(job, FEW))[-1].unit_sizes[-1] == 6
    measured, findings = measure(job, ComputeOptions(1), Progress(), FEW_MENTIONS)
    assert measured["controls"]["real_names"]["by_documents"]["2"]["peer"]["auc"] > 0.9
    assert [finding.id for finding in findings] == [] and 0.99 < measured["largest_move"] <= 1
    assert measured["controls"]["overfitted"]["auc"] > 0.9 > measured["membership"]["auc"]
    assert measured["epsilon"]["bound"] <= 1 < measured["epsilon"]["bound_without_noise"]
    assert "Documents, by a model holder" in [row[0] for row in rows(measured)]
