"""A model knows the runs that trained it, and every account of it says so."""

import json

import pytest
from outside import FIXTURES
from runs import SITES, private_plan, small_plan

from secfedner import InputError, Plan, Tagger, audit, run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def card_after(out, plan, sites, start=None, **more):
    run(plan, sites=sites, initial_model=start, out=out, workers=1, **more)
    return (out / "model/MODEL_CARD.md").read_text("utf-8")


def test_a_card_lists_each_ancestors_sites_unit_and_epsilon(tmp_path):
    first, second, third = (tmp_path / name for name in "abc")
    assert "Ancestor" not in card_after(first, small_plan(rounds=1), SITES[:3])
    private = private_plan(rounds=1, epsilon=2.0, dp_unit="document", sample_rate=1.0)
    card = card_after(second, private, SITES, first / "model")
    assert "**Ancestor 1**: trained at 3 sites, with no differential privacy." in card
    assert "Nothing is known to bound what it learns about its ancestors" in card
    card = card_after(third, Plan(rounds=1), SITES[:1], second / "model", no_dp=True)
    page, found = (third / "report.html").read_text("utf-8"), audit(third)
    for account in (card, page, str(found.observers)):
        assert "held all the text" not in account
        assert "trained at 3 sites, with no differential privacy" in account
        assert "trained at 4 sites, with ε ≤ 2 (δ = 1e-05, per document)" in account
    assert "Ancestor 3" in audit(initial_model=third).observers


def test_a_resumed_run_keeps_its_ancestors_without_their_folder(tmp_path, monkeypatch):
    # As in a run that was killed just before it finished.
    monkeypatch.setattr("secfedner.runs.folder.RunFolder.erase_keys_and_state", lambda _: None)
    card_after(tmp_path / "a", small_plan(rounds=1, min_documents=1), SITES[:3])
    card = card_after(out := tmp_path / "b", Plan(rounds=1), SITES[:1], tmp_path / "a")
    assert "occurred only once left a trace" in card
    (tmp_path / "a").rename(tmp_path / "gone")
    (out / "result.json").unlink()
    run(sites=SITES[:1], out=out, resume=True, workers=1)
    manifest = json.loads((path := out / "model/model.json").read_text())
    assert [(each["sites"], each["min_documents"]) for each in manifest["lineage"]] == [
        (3, 1),
        (1, Plan().min_documents),
    ]
    for lost in ([], None, [manifest["lineage"][0] | {"epsilon": 1.0}]):
        path.write_text(json.dumps(manifest | {"lineage": lost}))
        with pytest.raises(InputError, match="damaged"):
            Tagger.load(out)


def test_the_ancestor_of_an_old_model_is_unknown(tmp_path):
    notes, old = FIXTURES / "v1/notes.conll", FIXTURES / "v1/census-model"
    card = card_after(tmp_path, Plan(rounds=1, locale="en_US"), [notes], old)
    assert "**Ancestor 1**: unknown" in card and "held all the text" not in card
