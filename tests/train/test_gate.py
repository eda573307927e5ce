"""The gate, the handover's arithmetic, and a model that gains a label."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import DEMO, LABELS, SITES, fixed_vocabulary_key, killed_at_its_end, resolved, small_plan

import secfedner
from secfedner import InputError, Plan, Tagger
from secfedner.models.kinds import model_for, relabelled
from secfedner.privacy.noise import Mechanism
from secfedner.runs.folder import RunFolder
from secfedner.train.gate import Gate, Measure, norm_of, with_another
from secfedner.train.updates import WeightedUpdates

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TEST = DEMO.test[:25]
GATE = Gate(factor=4, total_size=100, floor=10, bound=1000)


@given(st.lists(st.integers(-(2**31), 2**31 - 1), min_size=1, max_size=50))
def test_a_norm_is_close_to_the_true_one_and_never_overflows(values):
    assert norm_of(np.array(values, np.int32)) == pytest.approx(
        math.hypot(*values), rel=1e-3, abs=1
    )


@pytest.mark.parametrize(
    ("found", "history", "passes"),
    [
        ((400, 100), [(100, 100)] * 3, True),
        ((401, 100), [(100, 100), (100, 100), (900, 100)], False),
        ((1000, 100), [], True),
        ((1001, 100), [], False),
        ((10, 100), [(1, 100)], True),
        # A large site is back, after rounds without it.
        ((900, 100), [(100, 30)] * 10, True),
        ((900, 30), [(100, 100)] * 10, False),
    ],
)
def test_a_sum_passes_within_the_usual_size_and_the_plans_bound(found, history, passes):
    assert (GATE.objection(found, tuple(history)) is None) == passes


def test_a_weight_must_fit_the_sites_that_are_in_the_sum():
    def measured(weight, is_whole):
        return GATE.measure(np.array([3, 4, weight], np.int32), is_whole)

    assert (measured(100, True), measured(50, False)) == ((5, 100), (10, 50))
    assert [measured(*each) for each in ((99, True), (101, False), (0, False))] == [None] * 3
    assert with_another(((1, 1),) * 10, Measure(2, 1)) == ((1, 1),) * 9 + ((2, 1),)


def test_under_dp_the_bound_is_close_above_the_noise():
    asked = Plan(clients=5, epsilon=3.0, dp_units=100, noise_multiplier=20.0, gate=4.0)
    plan, weights = resolved(asked), 200_000
    mechanism, gate = Mechanism.of(plan.privacy, weights), Gate.of(plan, weights, 0, 5)
    total = sum(mechanism.release(np.zeros(weights))[0] for _ in range(5))
    assert gate.objection(gate.measure(total, True), ()) is None
    assert "the plan allows" in gate.objection(gate.measure(total + total // 4, True), ())


def test_a_skipped_sum_leaves_the_model_and_adam_as_they_were(tmp_path, monkeypatch):
    make = WeightedUpdates.make

    def making(updates, model):
        vector, warning = make(updates, model)
        vector[:-1] = 2**28 + 2**12 if model.round == 3 else vector[:-1]
        return vector, warning

    monkeypatch.setattr(WeightedUpdates, "make", making)
    stepped = []
    for gate in (None, 0.0):
        result = killed_at_its_end(
            small_plan(gate=gate), sites=SITES, out=tmp_path / str(gate), workers=1
        )
        model = RunFolder(result.folder).checkpoint()[0].model
        stepped.append((result.skipped_rounds, bool(model.variance.min() > 1e-5)))
    assert stepped == [(1, False), (0, True)]


@pytest.mark.parametrize("kind", ["bilstm", "linear", "paper"])
def test_a_model_with_more_labels_in_any_order_has_its_old_weights_in_their_places(kind):
    asked = (
        Plan(model="linear", table_rows=64)
        if kind == "linear"
        else small_plan(preset="paper" if kind == "paper" else None, vocab="hashed")
    )
    network, more = resolved(asked).network, ("PER", "B", "LOC", "DATE", "O2", "ORG")
    old, new = model_for(network), model_for(replace(network, labels=more))
    weights = np.arange(1, old.size + 1, dtype=np.float32)
    grown = relabelled(weights, old, LABELS, new, more)
    assert np.array_equal(np.sort(grown[grown > 0]), weights)
    place = {
        labels: model.label_axes(labels)["transitions"][0].index
        for model, labels in ((old, LABELS), (new, more))
    }
    before, after = old.split(weights)["transitions"], new.split(grown)["transitions"]
    assert (
        before[place[LABELS]("B-LOC"), place[LABELS]("I-PER")]
        == after[place[more]("B-LOC"), place[more]("I-PER")]
    )


@pytest.mark.parametrize("kind", ["bilstm", "linear"])
@fixed_vocabulary_key()
def test_a_run_from_a_model_learns_a_new_label_and_keeps_the_old(kind, tmp_path):
    plan = (
        Plan(model="linear", rounds=15, warm_start=0, table_rows=4096, min_subjects=1)
        if kind == "linear"
        else small_plan(rounds=30, local_epochs=1, global_learning_rate=0.05, dropout=0.1)
    )
    first = secfedner.run(
        plan.replace(label_map={"LOC": "O"}), sites=SITES, out=tmp_path / "a", workers=1
    )
    later = {"sites": SITES, "test": TEST, "initial_model": first.folder, "workers": 1}
    with pytest.raises(InputError, match="list them too with `labels`"):
        secfedner.run(plan, **later, out=tmp_path / "b")
    with pytest.raises(InputError, match="may list more labels"):
        secfedner.run(plan.replace(labels=("LOC", "PER")), **later, out=tmp_path / "b")
    start = secfedner.run(
        plan.replace(labels=LABELS, rounds=1, global_learning_rate=1e-9),
        **later,
        out=tmp_path / "b",
    )
    assert start.by_type["PER"].f1 == pytest.approx(
        Tagger.load(first.folder).evaluate(TEST).by_type["PER"].f1, abs=0.1
    )
    result = secfedner.run(plan.replace(labels=LABELS), **later, out=tmp_path / "c")
    assert result.by_type["LOC"].f1 > 0.6 and result.by_type["PER"].f1 > 0.7
