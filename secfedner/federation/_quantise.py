"""FedAvg's weighted mean, on integers."""

import numpy as np
from numpy.typing import NDArray

from secfedner._model.bilstm_crf.layout import Weights
from secfedner.errors import ProtocolError, RunError

Integers = NDArray[np.int32]

_SCALE = 2**24
# The sites' shares add up to one, so with every change within this limit the sum cannot overflow.
LIMIT = 127.0


def quantise(delta: Weights, size: int, total_size: int) -> tuple[Integers, int]:
    """A site's vector, and the number of values that had to be clipped. Overwrites `delta`."""
    low, high = float(delta.min()), float(delta.max())
    if not (np.isfinite(low) and np.isfinite(high)):
        raise RunError("Training diverged: a weight is not finite. Lower --learning-rate.")
    clipped = 0
    if max(-low, high) > LIMIT:
        clipped = int(np.count_nonzero(np.abs(delta) > LIMIT))
        np.clip(delta, -LIMIT, LIMIT, out=delta)
    delta *= np.float32(_SCALE * size / total_size)
    vector = np.empty(len(delta) + 1, np.int32)
    vector[:-1] = np.rint(delta, out=delta)
    vector[-1] = size
    return vector, clipped


def average(total: Integers, total_size: int) -> Weights:
    """The weighted mean over the sites that are in the sum."""
    if not 0 < total[-1] <= total_size:
        raise ProtocolError("weight", "a sum's weight is not between one and the sites' total")
    mean = total[:-1].astype(np.float32)
    mean *= np.float32(total_size / (_SCALE * int(total[-1])))
    return mean
