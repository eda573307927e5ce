"""Ways to run the network's inner loops. They differ in speed and in rounding alone.

FAST is for training and tagging. EVEN is for clipping: it gives each row the same bits, wherever
the row stands and however many there are.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from secfedner.model import _characters, _crf, _lstm
from secfedner.model._batch import Words
from secfedner.model._packing import Packing


class Arithmetic(NamedTuple):
    encode_characters: Callable[[Tensor, Tensor, Words], tuple[Tensor, Tensor]]
    character_gradients: Callable[[Tensor, Tensor, Words, Tensor, Tensor], tuple[Tensor, Tensor]]
    lstm_forward: Callable[[Tensor, Tensor, Tensor, Packing], _lstm.LstmTrace]
    lstm_backward: Callable[[Tensor, _lstm.LstmTrace, Tensor, Packing], Tensor]
    crf_passes: _crf.RunPasses
    add_best_paths: _crf.AddPaths


def _even_sigmoid(values: Tensor) -> None:
    """torch's own sigmoid rounds the last few values of an array differently from the rest."""
    values.neg_().exp_().add_(1).reciprocal_()


PORTABLE = Arithmetic(
    _characters.encode,
    _characters.gradients,
    _lstm.forward,
    _lstm.backward,
    _crf.passes,
    _crf.add_best_paths,
)
PORTABLE_EVEN = PORTABLE._replace(
    lstm_forward=partial(_lstm.forward, sigmoid=_even_sigmoid),
    crf_passes=partial(_crf.passes, product=partial(np.einsum, "si,ij->sj")),
)
try:
    from secfedner.model import _compiled
except ImportError:
    # The install found no C compiler, or the CPU is too old for the kernels.
    FAST, EVEN = PORTABLE, PORTABLE_EVEN
else:
    FAST = Arithmetic(*(getattr(_compiled, name) for name in Arithmetic._fields))
    # These loops treat every row alike. The character tables would let a weight that is not finite
    # reach the sum through a byte that no sentence has, and so past the check on each sentence.
    EVEN = FAST._replace(
        encode_characters=_characters.encode, character_gradients=_characters.gradients
    )
