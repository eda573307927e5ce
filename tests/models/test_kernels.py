import numpy as np
import pytest
import torch

from secfedner.models.bilstm_crf.arithmetic import FAST, PORTABLE
from secfedner.models.packing import Packing

_kernels = pytest.importorskip(
    "secfedner.models.bilstm_crf._kernels", reason="the C kernels were not built"
)


def floats(*shape):
    return np.zeros(shape, np.float32)


def test_the_kernels_are_used_where_they_were_built():
    assert all(fast is not portable for fast, portable in zip(FAST, PORTABLE, strict=True))


def test_the_gates_are_accurate_saturate_and_keep_nan():
    values = torch.tensor([*np.linspace(-30, 30, 4001), -1e30, 1e30, -np.inf, np.inf, np.nan])
    gates = values.float()[None, :, None].repeat(2, 1, 4)
    packing = Packing(np.ones(len(values), np.int64))
    trace = FAST.lstm_forward(gates, torch.zeros(2, 1, 4), torch.zeros(2, 1, 4), packing)
    np.testing.assert_allclose(trace.gates[0, :, 0], values.float().double().sigmoid(), atol=2e-7)
    np.testing.assert_allclose(trace.gates[0, :, 2], values.float().double().tanh(), atol=4e-7)


@pytest.mark.parametrize(
    ("place", "wrong"),
    [
        (0, 0),
        (0, 3),
        (1, np.array([1, 2])),
        (1, np.array([4, -1])),
        (1, np.array([2**62, 2**62])),
        (1, np.array([], np.int64)),
        (1, np.array([2, 1], np.int32)),
        (2, floats(31)),
        (3, np.zeros(16)),
        (4, floats(96)[::2]),
        (7, floats(11)),
    ],
)
def test_arrays_that_do_not_fit_are_refused(place, wrong):
    arguments = [2, np.array([2, 1]), floats(32), floats(16), floats(48), *floats(3, 12)]
    assert _kernels.lstm_forward(*arguments) is None
    arguments[place] = wrong
    with pytest.raises(ValueError, match=r"do not fit|contiguous"):
        _kernels.lstm_forward(*arguments)


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("index", [-1, 5])
def test_an_index_out_of_range_is_refused(place, index):
    symbols, offsets = np.zeros((2, 3), np.int64), np.zeros(1, np.int64)
    arrays = [symbols, offsets, floats(3, 5, 4), np.zeros((1, 4), np.int32), floats(1, 4)]
    assert _kernels.unpool_windows(4, *arrays) is None
    arrays[place].flat[-1] = index
    with pytest.raises(ValueError, match="do not fit"):
        _kernels.unpool_windows(4, *arrays)
