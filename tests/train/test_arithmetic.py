"""The global step."""

import hashlib

import numpy as np
import pytest
import torch

from secfedner import Plan
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.runs.state import GlobalModel
from secfedner.train.server_optimizer import adam_step, plain_step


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
