"""The two operations that are fastest in a form whose rounding depends on the batch's shape."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


class Arithmetic(NamedTuple):
    sigmoid: Callable[[Tensor], object]  # in place
    product: Callable[..., NDArray[np.float64]]  # of two matrices, with an optional `out`


def _even_sigmoid(values: Tensor) -> None:
    """torch's own sigmoid rounds the last few values of an array differently from the rest."""
    values.neg_().exp_().add_(1).reciprocal_()


FAST = Arithmetic(Tensor.sigmoid_, np.matmul)
# Each row gets the same bits, wherever it stands and however many there are.
EVEN = Arithmetic(_even_sigmoid, partial(np.einsum, "si,ij->sj"))
