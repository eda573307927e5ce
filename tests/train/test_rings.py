"""FedAvg on integers, in 32 bits and in 16."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import resolved, small_plan

from secfedner import InputError, Plan, RunError
from secfedner.deploy.log_size import log_bytes
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.state import GlobalModel
from secfedner.secagg._terms import MAX_SITES
from secfedner.train.gate import Gate
from secfedner.train.rings import Ring16, Ring32, average, ring_for
from secfedner.train.schedule import Schedule, Sizes, Training, WarmStart
from secfedner.train.updates import WeightedUpdates


def vectors_of(ring, deltas, sizes):
    rng, total_size = np.random.default_rng(0), int(sum(sizes))
    return [
        ring.vector(np.array(delta, np.float32), size, total_size, rng)[0]
        for delta, size in zip(deltas, sizes, strict=True)
    ]


@pytest.mark.parametrize("present", [[0, 1, 2], [0, 2]])
@pytest.mark.parametrize(("ring", "error"), [(Ring32(), 3e-7), (Ring16(1001, 1.0, 4), 1e-4)])
def test_the_integer_sum_gives_the_weighted_mean_of_the_sites_in_it(present, ring, error):
    sizes = np.array([200, 872, 1_000_000])
    deltas = np.random.default_rng(0).normal(0, 0.1, (3, 1001)).astype(np.float32)
    total = sum(np.array(vectors_of(ring, deltas, sizes))[present])
    expected = np.average(deltas[present], axis=0, weights=sizes[present])
    assert total[-1] == sizes[present].sum()
    np.testing.assert_allclose(average(ring, total, sizes.sum()), expected, atol=error)


def test_a_value_out_of_range_is_counted_and_cannot_overflow_the_sum():
    vector, clipped = Ring32().vector(np.array([1e30, -500, 1], np.float32), 1, 1)
    assert clipped == 2
    assert average(Ring32(), vector, 1).tolist() == [127, -127, 1]


@pytest.mark.parametrize("ring", [Ring32(), Ring16(2, 1.0, 1)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_value_is_an_error(ring, value):
    with pytest.raises(RunError, match="diverged"):
        vectors_of(ring, [[0, value]], [1])


def test_a_word_is_its_low_value_plus_65536_times_its_high_value():
    ring = Ring16(7, 30_720.0, 1)
    values = [-1, 1, 5, -30_720, -30_720, 30_720, -2]
    (vector,) = vectors_of(ring, [values], [70_000])
    pairs = zip(values[::2], [*values[1::2], 0], strict=True)
    assert vector.tolist() == [*(low + 65_536 * high for low, high in pairs), 70_000]
    assert ring.values(vector).tolist() == values


def test_the_head_has_four_times_the_range_of_the_other_weights():
    ring, delta = Ring16(4, 1.0, 1, slice(1, 3)), [0.9, -3.9, 3.9, -0.9]
    vector, clipped = ring.vector(np.array(delta, np.float32), 1, 1, np.random.default_rng(0))
    assert not clipped
    np.testing.assert_allclose(average(ring, vector, 1), delta, atol=4 / 30_720)


@pytest.mark.parametrize(("count", "is_told"), [(100, False), (101, True)])
def test_the_operator_is_told_when_more_than_a_few_values_were_clipped(count, is_told):
    trainer = mock.Mock(delta=lambda *_: np.full(count, 2, np.float32))
    updates = WeightedUpdates(trainer, Ring16(count, 1.0, 1), b"secret", 1, 1)
    _, warning = updates.make(GlobalModel(None, None, None))
    assert ("101 changes" in (warning or "")) == is_told


def assert_no_overflow(sizes, limit):
    """Each pair of signs, at the limit and beyond it, with every value rounded up or down."""
    signs = np.array([1, 1, 1, -1, -1, 1, -1, -1], np.float32)
    delta = np.concatenate([signs * np.nextafter(np.float32(limit), 0), signs * 1e30])
    ring = Ring16(len(delta), limit, len(sizes))
    for draw in (0, 2**64 - 1):
        rng = mock.Mock(**{"bit_generator.random_raw.return_value": np.full(5, draw, np.uint64)})
        vectors = [ring.vector(delta.copy(), size, sum(sizes), rng)[0] for size in sizes]
        total = np.sum(vectors, axis=0, dtype=np.int64)
        assert np.abs(total).max() < 2**31
        exact = np.sum([ring.values(vector) for vector in vectors], axis=0, dtype=np.int64)
        assert np.array_equal(ring.values(total.astype(np.int32)), exact)
        assert np.array_equal(np.sign(exact), np.sign(delta))


@settings(max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 10**7), max_size=20), st.floats(1e-6, 1e6))
def test_no_sum_of_honest_sites_overflows_16_bits(sizes, limit):
    assert_no_overflow([1, *sizes], limit)


def test_nor_does_that_of_the_most_sites_that_a_roster_may_have():
    assert_no_overflow([1001] * (MAX_SITES - 1) + [1], 0.7)


def test_rounding_has_no_bias_and_leaves_a_zero_alone():
    values, repeats = np.array([0, 0.01, -0.01, 0.5, -7.3, 20_000.25]), 50_000
    ring = Ring16(len(values) * repeats, 30_720.0, 1)
    (vector,) = vectors_of(ring, [np.tile(values, repeats)], [1])
    rounded = ring.values(vector).reshape(repeats, -1)
    assert (np.abs(rounded - values) < 1).all()
    np.testing.assert_allclose(rounded.mean(axis=0), values, atol=0.007)
    assert rounded.mean(axis=0)[1:3] == pytest.approx([0.01, -0.01], rel=0.2)


@pytest.mark.parametrize("size", [1, 70, 130, 900])
def test_a_clipped_value_is_the_same_whatever_the_sites_share(size):
    ring, delta = Ring16(2, 1.0, 8), np.array([5, -50], np.float32)
    vector, clipped = ring.vector(delta, size, 1000, np.random.default_rng(0))
    assert (ring.values(vector).tolist(), clipped) == ([255, -255], 2)


def test_the_rounding_follows_the_sites_secret_and_the_round_and_nothing_before():
    trainer = mock.Mock(delta=lambda *_: np.full(200, 0.5, np.float32))

    def made(secret, *rounds):
        updates = WeightedUpdates(trainer, Ring16(200, 30_720.0, 1), secret, 1, 1)
        return [updates.make(GlobalModel(None, None, None, r))[0].tobytes() for r in rounds]

    first, second = made(b"secret", 0, 1)
    assert made(b"secret", 1, 1) == [second, second]
    assert len({first, second, *made(b"another", 1)}) == 3


@pytest.mark.parametrize(
    ("asked", "bits"),
    [
        ({}, 16),
        ({"model": "linear", "clients": 32}, 16),
        ({"clients": 33}, 32),
        ({"max_dropouts": 1}, 32),
        ({"global_step": "plain"}, 32),
        ({"model": "linear", "vectors_digest": "0" * 64, "vectors_dimension": 50}, 32),
        ({"clients": 1}, 32),
        ({"max_gradient_norm": 1e9}, 32),
        ({"learning_rate": 10.0}, 32),
        ({"epsilon": 3.0}, 32),
        ({"epsilon": 3.0, "dp_unit": "site"}, 32),
        ({"preset": "paper"}, 32),
        ({"preset": "paper-summed"}, 32),
    ],
)
def test_16_bits_are_the_default_only_where_they_are_enough(asked, bits):
    assert Plan(**asked).ring_bits == bits


def test_a_new_run_from_a_stored_plan_chooses_its_ring_again(tmp_path):
    (tmp_path / "plan.toml").write_bytes(resolved(small_plan()).toml())
    assert Plan.load(tmp_path / "plan.toml").ring_bits == 16
    assert Plan.load(tmp_path / "plan.toml", clients=500).ring_bits == 32


@pytest.mark.parametrize(
    "asked", [{"epsilon": 3.0, "dp_unit": "site"}, {"preset": "paper"}, {"max_gradient_norm": 1e9}]
)
def test_16_bits_are_refused_with_noise_or_with_no_cap_on_a_step(asked):
    with pytest.raises(InputError, match="Leave out ring_bits"):
        Plan(**asked, ring_bits=16)


def test_a_stored_plan_without_the_setting_keeps_32_bits_and_so_does_its_successor():
    written = resolved(small_plan()).stored()
    assert written.pop("ring_bits") == 16
    plan = ResolvedPlan(written)
    assert plan.stored() == written and ring_for(plan, 10, 100) == Ring32()
    assert plan.as_request().ring_bits == ResolvedPlan.of(plan, rounds=9).ring_bits == 32


def test_only_the_training_rounds_are_halved():
    narrow, wide = (resolved(small_plan(ring_bits=bits)) for bits in (16, 32))
    lengths = [
        [Schedule(plan).secure_sum(step, 0).length for step in (Training(1), Sizes(), WarmStart())]
        for plan in (narrow, wide)
    ]
    weights = Schedule(wide).model_size(0)
    assert lengths == [[math.ceil(weights / 2) + 1, 1, weights + 2], [weights + 1, 1, weights + 2]]
    assert 0.5 < log_bytes(narrow, 4) / log_bytes(wide, 4) < 0.6


def test_a_tiny_sites_rounding_does_not_alarm_it():
    plan, weights, total_size = resolved(small_plan()), 500_000, 100_000
    ring = ring_for(plan, weights, total_size)
    step = plan.learning_rate * plan.max_gradient_norm
    delta = np.full(weights, step / math.sqrt(weights), np.float32)
    vector, _ = ring.vector(delta, 20, total_size, np.random.default_rng(0))
    gate = Gate.of_own(plan, weights, 20, total_size)
    norm = gate.measure(vector, True).norm * total_size // 20
    assert 3 * ring.scale * step < norm and gate.objection((norm, 20), ()) is None


@pytest.mark.parametrize("bits", [16, 32])
def test_the_gate_refuses_noise_a_scaled_update_and_a_false_weight(bits):
    plan, weights, sizes = resolved(small_plan(clients=4, ring_bits=bits)), 20_000, [300] * 4
    ring, gate = ring_for(plan, weights, 1200), Gate.of(plan, weights, 1200, 4)
    rng = np.random.default_rng(0)
    deltas = rng.laplace(0, 0.002, (4, weights))
    own, *others = vectors_of(ring, deltas, sizes)
    history = (gate.measure(own + sum(others), True),)

    def objection(vector):
        return gate.objection(gate.measure(vector + sum(others), True), history)

    def made_from(delta):
        return vectors_of(ring, [delta, *deltas[1:]], sizes)[0]

    assert objection(own) is None
    assert "its usual size" in objection(made_from(rng.normal(0, 2, weights)))
    assert "its usual size" in objection(made_from(-100 * deltas[0]))
    # Faults that strike the words, after the rounding.
    noise = rng.integers(-(2**27), 2**27, len(own) - 1, np.int32)
    for words in (noise, -100 * own[:-1]):
        assert "its usual size" in objection(np.append(words, own[-1]))
    assert "cannot be true" in objection(np.append(own[:-1], own[-1] - 1))
