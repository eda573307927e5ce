"""The Bi-LSTM that reads word classes."""

import json

import numpy as np
import pytest
from runs import SITES, job_for, small_plan

from secfedner import InputError, Plan, Tagger, run
from secfedner._progress import Progress
from secfedner.models.kinds import model_for
from secfedner.models.storage import load_model
from secfedner.train.sources import DataPaths
from secfedner.vocab.word_classes import CLASS_FLAGS, hide_lists, word_classes_for
from secfedner.vocab.words import FLAGS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DATA = DataPaths(sites=SITES)
MUCH = {"words": 200_000}


def test_flags_tell_a_common_word_from_a_name_and_from_an_unknown_word():
    the, name, unknown, number = word_classes_for("en_US").flags(["the", "Smith", "qxzj", "12"])
    assert the[1] and not unknown[1:].any() and unknown[0] and not number.any()
    assert name[-3] and len(name) == CLASS_FLAGS


def test_only_stand_ins_lose_their_lists_and_only_some():
    name, unknown, number = word_classes_for("en_US").flags(["Smith", "qxzj", "12"])
    flags = np.repeat([name, name, number], 1000, axis=0)
    hide_lists(flags, np.arange(3000) >= 1000, np.random.default_rng(0))
    written, drawn, numbers = np.split(flags, 3)
    assert (written == name).all() and (numbers == number).all()
    assert (drawn == name).all(axis=1).mean() == pytest.approx(0.6, abs=0.05)
    assert (drawn == unknown).all(axis=1).mean() == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize(
    "settings",
    [
        {"words": 100_000},
        MUCH | {"model": "combined"},
        MUCH | {"model": "bilstm", "epsilon": 3.0, "dp_unit": "site"},
    ],
)
def test_other_networks_read_none(settings):
    assert job_for(small_plan(**settings), DATA).plan.word_classes_digest is None


def test_a_stored_plan_keeps_its_network_when_it_is_run_again():
    stored = job_for(small_plan(**MUCH), DATA).plan
    for digest in (stored.word_classes_digest, None):
        again = stored.as_request().replace(word_classes_digest=digest)
        assert job_for(again, DATA).plan.word_classes_digest == digest


def test_a_model_keeps_its_classes_and_hands_them_on(tmp_path):
    folder = run(small_plan(rounds=1, **MUCH), sites=SITES, out=tmp_path, workers=1).folder
    spec, _ = load_model(folder, None, None, Progress())
    assert spec.model.flags == FLAGS + CLASS_FLAGS
    assert spec.word_classes.digest == word_classes_for("en_US").digest
    assert all(each.confidence > 0 for each in Tagger.load(folder).tag("Smith came", recall=0.999))
    later = job_for(Plan(min_subjects=1, locale="en_US"), DATA, initial_model=folder).plan
    assert model_for(later.network) == spec.model

    manifest = json.loads((folder / "model/model.json").read_text())
    manifest["layout"]["has_word_classes"] = False
    (folder / "model/model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged"):
        Tagger.load(folder)
