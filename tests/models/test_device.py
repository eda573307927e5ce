"""The GPU's code path. Without a GPU, it runs on the CPU and on torch's tensors with no data."""

import numpy as np
import pytest
import torch
from networks import TAGSET, WITHOUT_LOC, build
from runs import DEMO, SITES, fixed_vocabulary_key, private_plan, resolved, small_plan

import secfedner
from secfedner._gpu import computing_on
from secfedner.models.bilstm_crf.batch import Dropout, make_batch
from secfedner.models.bilstm_crf.device import DeviceNetwork
from secfedner.models.bilstm_crf.reference import ReferenceNetwork
from secfedner.models.bilstm_crf.training import Trainer
from secfedner.plan.sections import TrainingConfig
from secfedner.train.compute import ComputeOptions

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize(
    ("mode", "char_filters", "tagset"), [("hybrid", 5, TAGSET), ("public", 0, WITHOUT_LOC)]
)
def test_training_on_a_device_moves_the_weights_as_the_fast_path_does(
    device, mode, char_filters, tagset, tmp_path
):
    fast, features, sentences = build([9, 7, 7, 4, 2, 1], mode, tmp_path, char_filters, 6, tagset)
    other, before = DeviceNetwork(fast.layout, tagset, device), fast.weights.copy()
    other.weights[:] = before
    for network in (fast, other):
        trainer = Trainer(
            network, sentences, features.vocabulary, TrainingConfig(1, 3, 0.1, 2, 0.3, 1), ()
        )
        trainer.train(1)
        with torch.no_grad():
            trainer.train(2)
    assert np.abs(fast.weights - before).max() > 0.02
    np.testing.assert_allclose(other.weights, fast.weights, atol=1e-5 if device == "cpu" else 5e-5)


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


def test_a_run_that_trains_on_the_cpu_keeps_all_its_cores_whatever_the_device(devices, monkeypatch):
    monkeypatch.setattr("secfedner.train.compute.usable_cores", lambda: 7)
    private = private_plan(dp_units=99, noise_multiplier=1.0)
    plans = small_plan(model="bilstm"), secfedner.Plan(model="linear"), private
    assert [ComputeOptions(device="cuda").processes(resolved(plan)) for plan in plans] == [1, 7, 7]


@pytest.fixture
def program_with_tf32():
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


@pytest.mark.skipif(torch.__version__ < "2.11", reason="this torch has other switches")
def test_tf32_is_off_only_during_our_own_work(program_with_tf32):
    switches = torch.backends.cuda.matmul, torch.backends.cudnn.rnn
    with pytest.raises(RuntimeError, match="a bug"), computing_on("cuda"):
        during = [switch.fp32_precision for switch in switches]
        raise RuntimeError("a bug")
    assert during == ["ieee", "ieee"]
    assert torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.allow_tf32


@needs_gpu
def test_a_gpu_takes_the_cpus_step_in_a_program_that_uses_tf32(program_with_tf32, tmp_path):
    fast, features, sentences = build([12] * 32, "hybrid", tmp_path, 32, 64)
    fast.weights *= 0.2
    other, before = DeviceNetwork(fast.layout, TAGSET, "cuda"), fast.weights.copy()
    config = TrainingConfig(1, 32, 1.0, 100, 0.3, 1)
    expected, found = (
        Trainer(network, sentences, features.vocabulary, config, ()).delta(before, 1)
        for network in (fast, other)
    )
    assert np.linalg.norm(found - expected) < 2e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB."),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_gpu_is_named_with_the_fix(error, monkeypatch, tmp_path):
    def fail(*_):
        raise error

    monkeypatch.setattr(ReferenceNetwork, "to", fail)
    layout = build([2], "hashed", tmp_path)[0].layout
    with pytest.raises(secfedner.RunError, match=r"GPU cuda:1 ran out of memory.*device.*cpu"):
        DeviceNetwork(layout, TAGSET, "cuda:1")


@needs_gpu
def test_a_worker_whose_gpu_is_full_says_so_and_the_run_goes_on(monkeypatch, tmp_path):
    limit = "import torch\ntorch.cuda.set_per_process_memory_fraction(1e-6)\n"
    (tmp_path / "sitecustomize.py").write_text(limit)
    given = {"sites": SITES, "out": tmp_path / "run", "device": "cuda", "workers": 2}
    with monkeypatch.context() as patch:
        # A worker inherits the path, and so starts with the limit.
        patch.syspath_prepend(tmp_path)
        with pytest.raises(secfedner.RunError, match="GPU cuda ran out of memory"):
            secfedner.run(small_plan(model="bilstm"), **given)
    assert secfedner.run(small_plan(model="bilstm"), resume=True, **given).epochs > 0


@needs_gpu
def test_a_combined_model_with_an_encoder_trains_and_tags_on_a_gpu(encoder, tmp_path):
    plan = small_plan(model="combined", vocab="hashed", rounds=20, global_learning_rate=0.04)
    given = {"sites": SITES, "test": DEMO.test, "encoder": encoder, "out": tmp_path}
    result = secfedner.run(plan, device="cuda", **given)
    tagger = secfedner.Tagger.load(tmp_path, device="cuda")
    assert result.f1 > 0.4 and tagger.evaluate(DEMO.test).f1 == pytest.approx(result.f1, abs=0.05)
