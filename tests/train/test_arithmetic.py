"""FedAvg on integers, and the global step."""

import hashlib

import numpy as np
import pytest
import torch

from secfedner import Plan, RunError
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.runs.state import GlobalModel
from secfedner.train.server_optimizer import adam_step, plain_step
from secfedner.train.updates import average, quantise


@pytest.mark.parametrize("present", [[0, 1, 2], [0, 2]])
def test_the_integer_sum_gives_the_weighted_mean_of_the_sites_in_it(present):
    sizes = np.array([200, 872, 1_000_000])
    deltas = np.random.default_rng(0).normal(0, 0.1, (3, 1000)).astype(np.float32)
    total = sum(quantise(deltas[i].copy(), sizes[i], sizes.sum())[0] for i in present)
    expected = np.average(deltas[present], axis=0, weights=sizes[present])
    np.testing.assert_allclose(average(total, sizes.sum()), expected, atol=3e-7)


def test_a_value_out_of_range_is_counted_and_cannot_overflow_the_sum():
    vector, clipped = quantise(np.array([1e30, -500, 1], np.float32), 1, 1)
    assert clipped == 2
    assert average(vector, 1).tolist() == [127, -127, 1]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_value_is_an_error(value):
    with pytest.raises(RunError, match="diverged"):
        quantise(np.array([0, value], np.float32), 1, 2)


@pytest.mark.parametrize(("momentum", "factor"), [(0.9, 1.0), (0.5, 3.0), (0.0, 1.0)])
def test_the_adam_step_equals_torchs_with_warm_up_and_decay(momentum, factor):
    rng, rounds = np.random.default_rng(0), 20
    model = GlobalModel.initial(rng.normal(size=50).astype(np.float32))
    plan = Plan(
        rounds=rounds, global_learning_rate=0.01, global_momentum=momentum, head_rate_factor=factor
    )
    initial = model.weights.copy()
    weights = torch.tensor(model.weights, requires_grad=True)
    adam = torch.optim.Adam([weights], betas=(momentum, 0.99), eps=1e-6)
    for share in [0.2, 0.4, 0.6, 0.8] + [1] * 7 + [n / 10 for n in range(9, 0, -1)]:
        delta = rng.normal(0, 1e-4, 50).astype(np.float32)
        weights.grad, adam.param_groups[0]["lr"] = -torch.tensor(delta), 0.01 * share
        adam.step()
        adam_step(model, delta, plan, slice(40, 45))
    change = weights.detach().numpy() - initial
    change[40:45] *= factor
    np.testing.assert_allclose(model.weights - initial, change, atol=3e-6)


def test_the_head_is_the_output_layer_and_the_crf():
    layout = ParameterLayout(5, 7, 3, 12, 4, 3, 16, 6, 2)
    marks = np.zeros(layout.size, np.float32)
    marks[layout.head] = 1
    shares = {name: part.mean() for name, part in layout.split(marks).items() if part.any()}
    assert shares == dict.fromkeys(("output", "output_bias", "start", "end", "transitions"), 1)


def test_initial_weights_and_global_steps_have_the_same_bits_on_every_machine():
    layout = ParameterLayout(tags=5, hidden=7, flags=12, char_filters=4, char_dimension=3)
    model = GlobalModel.initial(layout.initial_weights(1990))
    plan = Plan(rounds=12, global_learning_rate=0.01, head_rate_factor=1.0)
    for seed in range(12):
        adam_step(model, layout.initial_weights(seed) / np.float32(64), plan, layout.head)
    plain_step(model, layout.initial_weights(12))
    assert hashlib.sha256(model.weights.tobytes()).hexdigest()[:16] == "fed21bb54f838b5d"
