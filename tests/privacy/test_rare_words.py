"""A word that too few of a site's subjects or documents have never writes to the table."""

import warnings

import numpy as np
import pytest
import tomli_w
from runs import SITES, job_for, small_plan, write_conll

from secfedner import Document, Entity, InputError, Plan, audit, run
from secfedner.models.kinds import spec_for
from secfedner.plan.resolved import ResolvedPlan
from secfedner.train.sources import DataPaths
from secfedner.train.updates import trainer_for

WORD, PREFIX, SUFFIX, SHAPE = [0, 1, 2], [3], [4], [5]
EVERY = WORD + PREFIX + SUFFIX + SHAPE
USUAL = Plan().min_documents


def note(name, text="left today.", subject=None):
    whole = f"{name} {text} NOTHING else is new."
    return Document(text=whole, entities=[Entity(0, len(name), "PER", name)], subject=subject)


pytestmark = pytest.mark.filterwarnings("ignore:A site has fewer")


def slots_written(word, notes, **settings):
    usual = {"table_rows": 2**18, "local_epochs": 8.0, "word_dropout": 0.0, "dropout": 0.0}
    usual |= {"stand_ins": "off"}
    job = job_for(small_plan(**usual | settings), DataPaths(sites=[notes]))
    spec = spec_for(job.plan, None, bytes(32), None)
    trainer = trainer_for(job.plan, spec, (1, 0), job.corpus.holdings[0], "cpu")
    table = spec.model.split(trainer.delta(spec.model.initial_weights(1), 1))["table"]
    return np.flatnonzero(table[spec.vocabulary().table.rows([word])[0]].any(axis=1)).tolist()


@pytest.mark.parametrize(
    ("notes", "settings", "written"),
    [
        ([], {}, []),
        ([], {"min_documents": 1}, EVERY),
        ([], {"epsilon": 3.0, "dp_unit": "site"}, []),
        ([note(f"Qui{letter}a") for letter in "bcdfghjk"], {}, []),
        ([note(f"Qui{letter}a") for letter in "bcdfghjkl"], {}, PREFIX + SHAPE),
        ([note(f"{letter}xby") for letter in "BCDFGHJKL"], {}, SUFFIX + SHAPE),
        ([note("Quixby", "left. Quixby is well. We saw Quixby.", "7")], {}, []),
        ([note("Quixby", "came.", "8")], {}, EVERY),
        ([note("Quixby", subject="8")], {}, []),
        ([note("QUIXBY", "came.")], {}, EVERY),
        ([note("Quixby", "came.")], {"min_documents": 3}, []),
    ],
)
def test_only_what_enough_documents_hold_writes_its_rows(notes, settings, written):
    assert slots_written("Quixby", [note("Quixby", subject="7"), *notes], **settings) == written


def test_with_stand_ins_the_threshold_is_higher_and_common_words_are_exempt():
    def written(word, notes):
        those = [note("Ada", f"has {word}, on day {day}.") for day in range(notes)]
        return slots_written(word, those, stand_ins="on")

    assert USUAL > 2 and written("fever", 1) == EVERY
    for unannotated in ("alkaptonuria", "Sharma"):
        assert not set(written(unannotated, USUAL - 1)) & set(WORD)
        assert written(unannotated, USUAL) == EVERY


def test_a_name_that_a_note_repeats_or_a_copied_note_counts_once():
    repeating = note("Quixby", "left. Quixby is well. We saw Quixby.")
    assert slots_written("Quixby", [repeating, repeating, note("Ada")]) == []
    assert slots_written("NOTHING", [repeating, note("Ada")]) == EVERY


@pytest.mark.parametrize(
    ("settings", "written"),
    [({}, USUAL), ({"min_documents": 1}, 1), ({"vocab": "census"}, 1), ({"epsilon": 3.0}, 1)],
)
def test_a_new_run_writes_the_setting_also_from_a_stored_plan_that_lacks_it(
    settings, written, tmp_path
):
    stored = job_for(Plan(min_subjects=1, **settings), DataPaths(sites=SITES)).plan.stored()
    assert stored.pop("min_documents") == written
    (tmp_path / "plan.toml").write_text(tomli_w.dumps(stored | {"version": 1}))
    again = job_for(Plan.load(tmp_path / "plan.toml"), DataPaths(sites=SITES)).plan
    assert again.min_documents == (USUAL if "min_documents" in settings else written)


def test_text_with_no_document_marks_gets_a_warning(tmp_path):
    marked = write_conll(tmp_path / "marked.conll", SITES[0])
    plain = tmp_path / "plain.conll"
    plain.write_text(marked.read_text().replace("-DOCSTART- O", ""))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".* repeated from an earlier path")
        run(small_plan(rounds=1), sites=[marked] * 3, out=tmp_path / "a", workers=1)
    with pytest.warns(UserWarning, match="counts its sentences"):
        run(small_plan(rounds=1), sites=[marked, marked, plain], out=tmp_path / "b", workers=1)
    assert "counts its sentences" in (tmp_path / "b/model/MODEL_CARD.md").read_text("utf-8")


def test_rows_that_are_mostly_sentences_and_a_site_of_one_note_get_a_warning(tmp_path):
    rows = [Document(text=f"Ada left {n}.", entities=[Entity(0, 3, "PER", "Ada")]) for n in "123"]
    found = audit(Plan(locale="en_US"), sites=[[*rows, note("Bao")]])
    assert "site's sentences" in found.not_protected[0]
    with pytest.warns(UserWarning, match="never writes to the table"):
        run(small_plan(rounds=1, stand_ins="off"), sites=[[note("Bao")]], out=tmp_path, workers=1)


def test_a_run_does_not_resume_with_its_documents_grouped_otherwise(tmp_path):
    apart = [note("Quixby", subject="7"), note("Quixby", "came.", "8")]
    run(small_plan(rounds=1), sites=[apart], out=tmp_path, workers=1)
    together = [note("Quixby", subject="7"), note("Quixby", "came.", "7")]
    with pytest.raises(InputError, match="training data differs"):
        run(sites=[together], out=tmp_path, resume=True, workers=1)


def test_a_run_that_has_begun_with_every_word_passes_its_audit(tmp_path):
    with pytest.warns(UserWarning, match="rare-words-in-table"):
        run(small_plan(rounds=1, min_documents=1), sites=SITES, out=tmp_path, workers=1)
    assert ResolvedPlan.read(tmp_path / "plan.toml").min_documents == 1
    found = audit(tmp_path)
    assert found.passes() and "rare-words-in-table" in [finding.id for finding in found.findings]
    assert not audit(tmp_path / "plan.toml").passes()
