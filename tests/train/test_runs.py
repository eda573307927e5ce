import json
import stat

import numpy as np
import pytest
from outside import fixed_secrets
from runs import DEMO, SITES, killed_at_its_end, small_plan, write_vectors
from safetensors.numpy import load_file

from secfedner import InputError, Plan, RunError, Tagger, run
from secfedner.data.document import sentences_of
from secfedner.secagg import Coordinator


@pytest.fixture
def vectors(tmp_path):
    return write_vectors(tmp_path / "vectors.txt")


@pytest.mark.parametrize("vocab", ["public", "hashed", "hybrid", "census"])
def test_every_vocabulary_learns_and_its_saved_model_scores_the_same(vocab, tmp_path, vectors):
    plan = small_plan(
        vocab=vocab, rounds=30, local_epochs=1, global_learning_rate=0.04, dropout=0.1
    )
    given = vectors if vocab in ("public", "hybrid") else None
    with fixed_secrets():
        result = run(
            plan, sites=SITES, test=DEMO.test, vectors=given, out=tmp_path / "run", workers=1
        )
    assert result.f1 > 0.6 and result.epochs == 30
    assert result.history[-1] == {"round": 30, "epochs": 30, "f1": result.f1, "on": "test"}
    assert Tagger.load(result.folder).evaluate(DEMO.test).f1 == result.f1
    assert json.loads((result.folder / "result.json").read_text())["f1"] == result.f1
    assert (result.folder / "model/vocabulary.key").exists() == (vocab != "public")


def test_neither_the_workers_nor_the_masks_change_the_model(tmp_path, vectors):
    def digest(name, workers, **settings):
        plan = small_plan(hidden=100, char_filters=50, **settings)
        return run(
            plan, sites=SITES, vectors=vectors, out=tmp_path / name, workers=workers
        ).model_digest

    expected = digest("one", 1)
    assert digest("two", 2) == expected
    assert digest("plain", 1, secure_agg=False) == expected
    assert digest("recovery", 1, max_dropouts=1, ring_bits=16) == expected
    assert digest("seed", 1, seed=2) != expected


def test_the_seed_does_not_decide_the_keys(tmp_path):
    folders = [
        killed_at_its_end(small_plan(rounds=1), sites=SITES, out=tmp_path / n, workers=1).folder
        for n in "ab"
    ]
    for name in ("model/vocabulary.key", "keys/site-1.identity"):
        assert len({(folder / name).read_bytes() for folder in folders}) == 2


def test_only_the_owner_can_read_a_run(tmp_path):
    folder = killed_at_its_end(
        small_plan(rounds=1), sites=SITES, out=tmp_path / "run", workers=1
    ).folder
    stored = [path for path in (folder, *folder.rglob("*")) if not path.name.startswith(".")]
    assert len(stored) > 15
    assert {stat.S_IMODE(path.stat().st_mode) for path in stored} == {0o600, 0o700}


@pytest.mark.parametrize("secure_agg", [True, False])
def test_a_run_survives_dropouts_and_skips_the_rounds_with_too_many(tmp_path, secure_agg):
    plan = small_plan(rounds=15, max_dropouts=1, simulate_dropout=0.3, secure_agg=secure_agg)
    result = run(plan, sites=SITES, out=tmp_path / "run", workers=1)
    assert 0 < result.skipped_rounds < 12 and result.epochs < 7.5


def test_a_run_whose_rounds_were_all_skipped_saves_no_model(tmp_path):
    plan = small_plan(rounds=2, max_dropouts=1, simulate_dropout=0.99)
    with pytest.raises(RunError, match="Every round was skipped"):
        run(plan, sites=SITES, out=tmp_path / "run", workers=1)
    assert not (tmp_path / "run/model").exists()


def test_plain_fedavg_of_one_full_batch_step_equals_centralised_training(tmp_path, vectors):
    plan = small_plan(
        rounds=2,
        local_epochs=1,
        batch_size=1000,
        dropout=0,
        variation=0.0,
        precision="float32",
        global_step="plain",
        max_gradient_norm=1e9,
        stand_ins="off",  # each site would draw its own
    )
    pooled = [document for site in SITES for document in site]
    federated = run(plan, sites=SITES, vectors=vectors, out=tmp_path / "a", workers=1)
    central = run(plan.replace(clients=1), train=pooled, vectors=vectors, out=tmp_path / "b")
    first, second = (
        load_file(r.folder / "model/weights.safetensors") for r in (federated, central)
    )
    assert np.abs(first["transitions"]).max() > 0.1
    for name in first:
        np.testing.assert_allclose(first[name], second[name], atol=1e-5)
    assert central.f1 is None and central.scored_on is None


@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_that_diverges_says_so(tmp_path, workers):
    plan = small_plan(learning_rate=1000, max_gradient_norm=1e30, local_epochs=3)
    with pytest.raises(RunError, match="diverged"):
        run(plan, sites=SITES, out=tmp_path / "run", workers=workers)


def test_clipping_is_reported_even_with_no_display(tmp_path):
    plan = small_plan(rounds=1, learning_rate=1000, batch_size=1000)
    with pytest.warns(UserWarning, match=r"site-\d, round 1: \d+ changes"):
        run(plan, sites=SITES, out=tmp_path / "run", workers=1)


def test_no_upload_leaves_before_the_site_has_stored_its_secret(tmp_path, monkeypatch):
    stored_by_then, receive = [], Coordinator.receive

    def watching(self, message):
        memory = tmp_path / f"run/keys/site-{message[6] + 1}.memory"
        if self._expected.__name__ == "Upload":
            stored_by_then.append(json.loads(memory.read_text())["has_uploaded"])
        receive(self, message)

    monkeypatch.setattr(Coordinator, "receive", watching)
    run(small_plan(rounds=1), sites=SITES, out=tmp_path / "run", workers=1)
    assert stored_by_then == [True] * 8


def test_a_public_model_holds_no_word_list_and_finds_its_moved_vectors(
    tmp_path, vectors, monkeypatch
):
    folder = run(small_plan(), sites=SITES, vectors=vectors, out=tmp_path / "run", workers=1).folder
    stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    words = {
        word for sentence in sentences_of(SITES[0]) for word in sentence.words if len(word) > 6
    }
    # The model card's own prose has these words.
    words -= {"confirmed", "changed"}
    assert not [word for word in words if word.encode() in stored]

    monkeypatch.setenv("SECFEDNER_CACHE", str(tmp_path / "another machine"))
    moved = vectors.rename(tmp_path / "moved.txt")
    with pytest.raises(InputError, match="with `vectors`"):
        Tagger.load(folder)
    (tmp_path / "other.txt").write_text("the 1 2 3\n")
    with pytest.raises(InputError, match="not the vectors"):
        Tagger.load(folder, vectors=tmp_path / "other.txt")
    assert Tagger.load(folder, vectors=moved).labels == ("DATE", "LOC", "ORG", "PER")


def test_the_stored_plan_starts_an_equal_run(tmp_path, vectors):
    first = run(small_plan(), sites=SITES, vectors=vectors, out=tmp_path / "a", workers=1)
    again = run(Plan.load(first.folder / "plan.toml"), sites=SITES, out=tmp_path / "b", workers=1)
    assert again.model_digest == first.model_digest
    assert Tagger.load(again.folder).labels
