"""The GPU's code path. Without a GPU, it runs on the CPU and on torch's tensors with no data."""

import numpy as np
import pytest
import torch
from networks import TAGSET, build
from runs import DEMO, SITES, fixed_vocabulary_key, private_plan, small_plan

import secfedner
from secfedner.models.bilstm_crf.batch import Dropout, make_batch
from secfedner.models.bilstm_crf.reference import DeviceNetwork, ReferenceNetwork
from secfedner.models.bilstm_crf.training import Trainer
from secfedner.plan.sections import TrainingConfig

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize(("mode", "char_filters"), [("hybrid", 5), ("public", 0)])
def test_training_on_a_device_moves_the_weights_as_the_fast_path_does(
    device, mode, char_filters, tmp_path
):
    fast, features, sentences = build([9, 7, 7, 4, 2, 1], mode, tmp_path, char_filters)
    other, before = DeviceNetwork(fast.layout, TAGSET, device), fast.weights.copy()
    other.weights[:] = before
    for network in (fast, other):
        trainer = Trainer(
            network, sentences, features.vocabulary, TrainingConfig(1, 3, 0.1, 2, 0.3, 1), ()
        )
        trainer.train(1)
        trainer.train(2)
    assert np.abs(fast.weights - before).max() > 0.02
    np.testing.assert_allclose(other.weights, fast.weights, atol=1e-5 if device == "cpu" else 2e-3)


def test_every_input_is_moved_to_the_networks_device(tmp_path):
    network, features, _ = build([5, 2], "hybrid", tmp_path)
    reference = ReferenceNetwork(network.layout, TAGSET, network.weights).to("meta")
    dropout = Dropout.draw(0.5, 7, network.layout.inputs, 12, np.random.default_rng(0))
    batch = make_batch(features, features.starts, features.lengths)
    tensors = *reference._emissions(batch, dropout), *reference._constrained().values()
    assert {tensor.device.type for tensor in tensors} == {"meta"}


@pytest.fixture
def devices(monkeypatch):
    """The CPU stands in for the GPU, and each use of it is noted."""
    used = []

    def stand_in(layout, tagset, device):
        used.append(device)
        return DeviceNetwork(layout, tagset, "cpu")

    monkeypatch.setattr("secfedner.train.compute.check_device", lambda _: None)
    monkeypatch.setattr("secfedner.models.bilstm_crf.training.DeviceNetwork", stand_in)
    return used


def test_a_run_trains_every_site_on_the_device(devices, tmp_path):
    plan = small_plan(rounds=12, local_epochs=1, global_learning_rate=0.08, dropout=0.1)
    with fixed_vocabulary_key():
        result = secfedner.run(plan, sites=SITES, test=DEMO.test, out=tmp_path, device="cuda:1")
    assert devices == ["cuda:1"] * 4 and result.f1 > 0.3


@pytest.mark.filterwarnings("ignore:There are only")
def test_sentences_are_clipped_on_the_cpu_whatever_the_device(devices, tmp_path):
    with pytest.warns(UserWarning, match="clipped on the CPU"):
        secfedner.run(private_plan(), sites=SITES, out=tmp_path, device="cuda")
    assert devices == []


@needs_gpu
def test_a_run_on_a_gpu_learns(tmp_path):
    plan = small_plan(rounds=40, local_epochs=1, global_learning_rate=0.04, dropout=0.1)
    with fixed_vocabulary_key():
        result = secfedner.run(plan, sites=SITES, test=DEMO.test, out=tmp_path, device="cuda")
    assert result.f1 > 0.6
