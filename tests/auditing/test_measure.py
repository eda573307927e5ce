"""Each measurement fires when its protection is broken, and is quiet when it is not."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from outside import fixed_secrets
from runs import SITES, SMALL, job_for

from secfedner import Plan
from secfedner._progress import Progress
from secfedner.auditing.attacks.audit_run import InstrumentedSite, audit_run
from secfedner.auditing.attacks.detection import attack, detection
from secfedner.auditing.attacks.lower_bound import Game, choose_game, largest_move, play
from secfedner.auditing.attacks.measure import measure, planted
from secfedner.auditing.attacks.planting import Amounts, _fresh_names
from secfedner.auditing.attacks.word_recovery import loss_features, spelling_features, watch
from secfedner.auditing.measured import rows
from secfedner.models.bilstm_crf import clipping
from secfedner.models.kinds import spec_for
from secfedner.plan.settings import Settings
from secfedner.privacy.accountant import PrivacyEvent
from secfedner.secagg import Round
from secfedner.secagg._masks import Scope, Stream, Vector
from secfedner.train.compute import ComputeOptions
from secfedner.train.sources import DataPaths
from secfedner.vocab.context import TEMPLATES, ContextFeatures
from secfedner.vocab.hashing import normal_form

# With 200 planted names and 1,000 decoys to score, an AUC of 0.6 is 4.5 sigma from guessing.
BLIND = 0.6
FEW = Amounts(
    planted=400, decoys=2000, canary_sentences=80, gradient_canaries=9000, control_rounds=8
)
QUICK = SMALL | {"table_rows": 32_768, "rounds": 10, "local_epochs": 0.4, "word_dropout": 0.0}
QUICK |= {"min_documents": 1}
PRIVATE = SMALL | {"table_rows": 2048, "rounds": 4, "epsilon": 1.0, "sample_rate": 1.0}
PRIVATE |= {"model": "bilstm"}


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


def recovered(workers=1, **settings):
    job = job_with(**QUICK | settings)
    planting, holdings = planted(job, FEW)
    with audit_run(job.plan, holdings, ComputeOptions(workers), Progress()) as run:
        found = watch(run, run.prepare(job), planting, "")["word_recovery"]
    return {observer: result["auc"] for observer, result in found.items()}


def bound(noise_factor=1.0, **settings):
    plan, game = job_with(**PRIVATE | settings).plan, Game(9000, 600, 1e-5)
    return game.lower_bound(play(plan, game, noise_factor, ComputeOptions(1), Progress()))


def test_planted_names_are_new_and_only_the_chosen_ones_are_in_the_data():
    job = job_with(**QUICK | {"min_documents": 3})
    planting, holdings = planted(job, FEW)
    before = {normal_form(w) for site in job.corpus.sites for s in site for w in s.words}
    after = Counter(
        (site, word)
        for site, (sentences, _) in enumerate(holdings)
        for word, _ in {(word, s.owner) for s in sentences for word in s.words}
    )
    assert not before & set(map(normal_form, planting.names))
    homes = zip(planting.sites, planting.names, strict=True)
    assert [after[home] for home in homes] == planting.documents.tolist()
    assert planting.counts == [1, 2, 3] and set(planting.sites[planting.is_spread]) == {1, 2, 3}
    assert [
        each[0][0] in holdings[-1][0] for each in planting.canaries
    ] == planting.is_member.tolist()


def test_a_whole_measurement_fires_its_controls_and_reports_the_peers_leak():
    measured, findings = measure(job_with(**QUICK), ComputeOptions(1), Progress(), FEW)
    recovery, controls = measured["word_recovery"], measured["controls"]
    assert 1 - BLIND < recovery["coordinator"]["auc"] < BLIND and recovery["peer"]["auc"] > 0.9
    assert controls["naive"]["word_recovery"]["coordinator"]["auc"] > 0.75
    assert controls["overfitted"]["auc"] > 0.8 and controls["characters"]["auc"] > 0.7
    assert "measured-leak" in [finding.id for finding in findings]


def watched(has_public_order=False, **settings):
    job = job_with(**QUICK | {"rounds": 30, "local_epochs": 0.2} | settings)
    planting, holdings = planted(job, FEW)
    arguments = job.plan, holdings, ComputeOptions(1), Progress(), has_public_order
    with audit_run(*arguments) as run:
        return watch(run, run.prepare(job), planting, "")


def test_a_peer_finds_the_names_that_enough_documents_have_and_not_their_site():
    found = watched(min_documents=2)
    assert found["by_documents"]["2"]["peer"]["auc"] > 0.9
    # In so small a corpus, the invented names make each other's prefixes common.
    assert found["word_recovery"]["peer"]["auc"] < 0.8
    assert found["attribution"]["chance"] == 1 / 3 and found["attribution"]["right_share"] < 0.44


def test_the_public_seed_gives_a_names_site_away():
    found = watched(has_public_order=True)["attribution"]
    assert found["leak_found"] and found["right_share"] > 0.6


def test_the_test_of_spelling_sees_nothing_but_the_character_encoder():
    job = job_with(**QUICK)
    planting, spec = planted(job, FEW)[0], spec_for(job.plan, None, bytes(32), None)
    weights = np.random.default_rng(0).normal(0, 0.3, spec.model.size).astype(np.float32)
    assert np.abs(spelling_features(spec, weights, planting.canaries)[0]).mean() > 0.01
    spec.model.split(weights)["byte_embedding"][:] = 0
    assert np.abs(spelling_features(spec, weights, planting.canaries)[0]).max() < 1e-4
    assert np.abs(loss_features(spec, weights, planting.canaries)[1]).mean() > 0.01


def test_the_key_alone_keeps_rows_from_the_coordinator_but_not_from_a_colluder():
    found = recovered(secure_agg=False)
    assert found["coordinator"] < BLIND and found["colluding"] > 0.9


def test_a_census_gives_a_rare_name_away_to_colluders_alone():
    found = recovered(workers=2, vocab="census", census_max_words=4000, rounds=2)
    assert found["colluding"] == 1 and max(found["coordinator"], found["peer"]) < BLIND


def test_a_site_that_lost_its_key_and_masks_fails_the_audit(monkeypatch):
    monkeypatch.setattr(InstrumentedSite, "_is_unkeyed", True)
    monkeypatch.setattr(Vector, "add_streams", lambda *_: None)
    few = replace(FEW, canary_sentences=20, control_rounds=1)
    _, findings = measure(job_with(**QUICK), ComputeOptions(1), Progress(), few)
    assert [finding.id for finding in findings[:2]] == ["coordinator-not-blind", "masks-failed"]


def test_a_mask_that_is_used_in_every_round_is_noticed(monkeypatch):
    job, init = job_with(**QUICK | {"rounds": 2}), Scope.__init__
    monkeypatch.setattr(
        Scope, "__init__", lambda self, *_: init(self, b"", b"", Round(1, 1), b"", b"")
    )
    planting, holdings = planted(job, FEW)
    with audit_run(job.plan, holdings, ComputeOptions(1), Progress()) as run:
        assert watch(run, run.prepare(job), planting, "")["unmasked_share"] == 1


def test_a_small_update_gives_away_the_public_vectors_that_it_read(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "vectors.txt"
    names = _fresh_names([], None, 3000, rng)
    rows = (" ".join([name, *map("{:.3f}".format, rng.normal(size=200))]) for name in names)
    path.write_text("\n".join(rows))
    plan = Plan(**QUICK | {"rounds": 10, "local_epochs": 0.1})
    job = job_for(plan, DataPaths(sites=SITES), vectors=path)
    planting, holdings = planted(job, FEW)
    with audit_run(job.plan, holdings, ComputeOptions(1), Progress()) as run:
        found = watch(run, run.prepare(job), planting, "")["word_recovery"]
    assert found["peer"]["auc"] > 0.75 and found["coordinator"]["auc"] < BLIND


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
    with audit_run(job.plan, planted(job, FEW)[1], ComputeOptions(1), Progress()) as run:
        run.prepare(job)
        list(run.rounds(""))
        assert np.array_equal(run.upload_without_pad(), run.others_sum(3))
        assert not np.array_equal(run.upload(), run.others_sum(3))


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
    few = Amounts(20, 100, 20, gradient_canaries=600, control_rounds=1)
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


LINEAR = {"model": "linear", "rounds": 10, "local_epochs": 0.4, "table_rows": 65_536}


def test_a_peer_finds_a_name_by_its_neighbours_rows_unless_the_rule_covers_them(monkeypatch):
    def peers(**settings):
        job = job_with(**LINEAR | settings)
        planting, holdings = planted(job, FEW)
        with audit_run(job.plan, holdings, ComputeOptions(1), Progress()) as run:
            return watch(run, run.prepare(job), planting, "")["word_recovery"]["peer"]["auc"]

    assert peers(min_documents=1) > 0.95 and peers() < 0.75
    rule, is_context = ContextFeatures.is_common, [name == "word-1" for name in TEMPLATES]
    monkeypatch.setattr(ContextFeatures, "is_common", lambda *given: rule(*given) | is_context)
    assert peers() > 0.85


def test_a_private_linear_plan_is_measured_on_whole_documents_and_its_controls_fire():
    settings = {"epsilon": 1.0, "dp_unit": "document", "rounds": 3, "warm_start": 20}
    job = job_with(**settings, table_rows=8192)
    planting, holdings = planted(job, FEW)
    assert holdings[-1][1][-1] == 6 and len({s.owner for s in planting.canaries[0][0]}) == 1
    measured, findings = measure(job, ComputeOptions(1), Progress(), FEW)
    assert [finding.id for finding in findings] == [] and 0.99 < measured["largest_move"] <= 1
    assert measured["controls"]["overfitted"]["auc"] > 0.9 > measured["membership"]["auc"]
    assert measured["epsilon"]["bound"] <= 1 < measured["epsilon"]["bound_without_noise"]
    assert "Documents, by a model holder" in [row[0] for row in rows(measured)]
