"""The Bi-LSTM and the linear model as one."""

import numpy as np
import pytest
from runs import DEMO, SITES, resolved, small_plan

from secfedner import InputError, Plan, Tagger, run
from secfedner.data.document import sentences_of, with_owners
from secfedner.models.kinds import model_for, relabelled, spec_for
from secfedner.runs.state import GlobalModel, SharedState
from secfedner.train.handover import carried_state

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_each_part_trains_as_it_would_alone():
    plan, sentences = (
        resolved(small_plan(model="combined", min_documents=2)),
        sentences_of(with_owners(SITES[0])),
    )
    spec = spec_for(plan, None, bytes(32), None)
    model, config = spec.model, plan.training
    start = model.initial_weights(1)
    deltas = model.apart(model.trainer(spec, sentences, config, (1,), "cpu").delta(start, 1))
    parts = (
        model.network.trainer(spec, sentences, config, (1,), "cpu"),
        model.linear.trainer(
            model.linear_spec(spec), sentences, config.for_the_linear_part(), (1,), "cpu"
        ),
    )
    for trainer, own, delta in zip(parts, model.apart(start), deltas, strict=True):
        assert delta.any() and np.array_equal(trainer.delta(own, 1), delta)
    # Rare words are kept out of both tables.
    assert config.for_the_linear_part().min_documents == 2


def test_its_parts_cover_its_weights_once_and_survive_a_new_label():
    old, new = (
        model_for(resolved(small_plan(model="combined", labels=labels)).network)
        for labels in (["A"], ["B", "A"])
    )
    weights = np.arange(1, old.size + 1, dtype=np.float32)
    parts = old.split(weights)
    assert np.array_equal(np.sort(np.concatenate([p.ravel() for p in parts.values()])), weights)
    assert [name for name in parts if name.endswith("table")] == ["table", "linear_table"]
    grown = relabelled(weights, old, ["A"], new, ["B", "A"])
    assert np.array_equal(np.sort(grown[grown > 0]), weights)


def test_a_fresh_key_clears_both_tables():
    plan = resolved(small_plan(model="combined"))
    model = model_for(plan.network)
    trained = GlobalModel(*np.ones((3, model.size), np.float32))
    state = SharedState(inherited_key=bytes(32))
    carried = carried_state(plan, state, trained, plan, keeps_key=False).state.model
    for vector in (carried.weights, carried.mean, carried.variance):
        parts = model.split(vector).items()
        assert {name for name, part in parts if not part.all()} == {"table", "linear_table"}


def test_it_learns_is_stored_and_uses_both_parts(tmp_path):
    plan = small_plan(model="combined", rounds=15, local_epochs=1, global_learning_rate=0.04)
    result = run(plan, sites=SITES, test=DEMO.test, out=tmp_path, workers=1)
    tagger = Tagger.load(tmp_path)
    assert result.skipped_rounds == 0 and tagger.evaluate(DEMO.test).f1 == result.f1 > 0.6
    tagger._pipeline._predictor._linear._weights[:] = 0
    assert tagger.evaluate(DEMO.test).f1 != result.f1 and tagger.tag("") == []


@pytest.mark.parametrize("other", [{"epsilon": 3.0}, {"vocab": "census"}, {"preset": "paper"}])
def test_it_refuses_what_it_cannot_do(other):
    with pytest.raises(InputError, match='`model="combined"` needs'):
        Plan(model="combined", **other)
