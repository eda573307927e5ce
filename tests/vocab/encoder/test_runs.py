import shutil
from dataclasses import replace

import numpy as np
import pytest
from encoders import write_encoder
from runs import DEMO, SITES, job_for, killed_at_its_end, private_plan, small_plan, write_vectors

from secfedner import InputError, Plan, Tagger, audit, run
from secfedner._progress import Progress
from secfedner.auditing.attacks.measure import measure
from secfedner.auditing.attacks.planting import Amounts
from secfedner.data.document import join_sentences, passages_of, sentences_of
from secfedner.train.compute import ComputeOptions
from secfedner.train.sources import DataPaths

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
POOLED = [note for site in SITES for note in site]


def job_with(plan, encoder, train=POOLED):
    return job_for(plan, DataPaths(train), encoder=encoder)


def test_a_model_learns_from_the_encoder_alone_and_finds_it_again(encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("SECFEDNER_FEATURES", str(tmp_path / "features"))
    own = shutil.copytree(encoder, tmp_path / "own")
    plan = small_plan(
        rounds=30, local_epochs=1, global_learning_rate=0.04, dropout=0.1, char_filters=0
    )
    result = run(plan, sites=SITES, test=SITES[0], encoder=own, out=tmp_path / "run", workers=2)
    assert result.f1 > 0.6 and not list(result.folder.glob("model/*.key"))
    assert Plan.load(result.folder / "plan.toml").vocab == "encoder"

    shutil.rmtree(tmp_path / "features")
    tagger = Tagger.load(result.folder)
    assert tagger.evaluate(SITES[0]).f1 == result.f1 and tagger.tag("") == []
    assert tagger.tag(SITES[0][0].text) and not (tmp_path / "features").exists()
    moved = own.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="Give `encoder`"):
        Tagger.load(result.folder)
    with pytest.raises(InputError, match="not the encoder that training used"):
        Tagger.load(result.folder, encoder=write_encoder(tmp_path / "other", seed=1))
    assert Tagger.load(result.folder, encoder=moved).tag(DEMO.test[0].text) == tagger.tag(
        DEMO.test[0].text
    )


@pytest.mark.parametrize("vocab", ["public", "hybrid", "census"])
def test_it_goes_beside_any_vocabulary_resumes_and_seeds_a_run(encoder, tmp_path, vocab):
    vectors, first = write_vectors(tmp_path / "vectors.txt"), tmp_path / "first"
    plan = small_plan(rounds=2, vocab=vocab, census_max_words=3000 if vocab == "census" else None)
    result = killed_at_its_end(
        plan, sites=SITES, vectors=vectors, encoder=encoder, out=first, workers=1
    )
    assert run(out=first, resume=True, sites=SITES, workers=1).model_digest == result.model_digest
    plan = Plan(rounds=1, min_subjects=1)
    later = run(plan, sites=SITES[1:], initial_model=first, out=tmp_path / "x", workers=1)
    layouts = [Tagger.load(folder)._pipeline.spec.model for folder in (first, later.folder)]
    assert layouts[0] == layouts[1] and layouts[0].encoder_dimension == 32


def test_a_simulated_site_takes_context_only_from_documents_that_it_holds_whole(encoder):
    sites = job_with(small_plan(clients=3, variation=0.0, stand_ins="off"), encoder).corpus.sites
    held = [[s.words for s in passage] for site in sites for passage in passages_of(site)]
    assert sorted(held) == sorted([s.words for s in note.sentences] for note in POOLED)
    unmarked = [join_sentences(sentences_of(POOLED), is_delimited=False)]
    assert job_with(small_plan(clients=3), encoder, unmarked).plan.encoder.context == "sentence"


@pytest.mark.parametrize("unit", ["sentence", "document", "subject"])
def test_context_never_crosses_a_unit_of_privacy(encoder, unit):
    corpus = job_with(private_plan(clients=3, dp_unit=unit), encoder).corpus
    for sentences, sizes in zip(corpus.sites, corpus.unit_sizes, strict=True):
        assert not any(sentences[first].follows for first in np.cumsum(sizes) - sizes)
        assert any(sentence.follows for sentence in sentences) == (unit != "sentence")


def test_a_document_is_refused_as_the_context_of_a_private_sentence(encoder):
    with pytest.raises(InputError, match="one sentence would change the features"):
        Plan(epsilon=3.0, dp_unit="sentence", encoder_context="document")
    with pytest.raises(InputError, match="settings for an encoder"):
        run(Plan(vocab="encoder"), sites=SITES)


def test_a_private_plan_with_an_encoder_is_audited_and_measured(encoder):
    found = audit(encoder="someone/not-downloaded")
    assert [finding.id for finding in found.findings] == ["no-dp"]
    assert any("as private as the text" in limit for limit in found.limits)
    job = job_with(private_plan(clients=3, rounds=2), encoder)
    with ComputeOptions(1).with_features() as compute:
        job = replace(job, features=compute.features)
        measured, _ = measure(job, compute, Progress(), Amounts(20, 100, 20, 600, 1, 200))
    assert measured["renaming"]["differing"] == 0 and measured["renaming"]["control_fired"]
    assert 0.99 < measured["largest_move"] < 1 and measured["unmasked_share"] < 1e-3
