"""Ways to run the network's inner loops. They differ in speed and in rounding alone.

FAST is for training. EVEN is for clipping: it gives each row the same bits, wherever
the row stands and however many there are.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from secfedner.models import crf
from secfedner.models.bilstm_crf import characters, lstm
from secfedner.models.bilstm_crf.batch import Words
from secfedner.models.packing import Packing


class Arithmetic(NamedTuple):
    """One implementation of each inner loop."""

    encode_characters: Callable[[Tensor, Tensor, Words], tuple[Tensor, Tensor]]
    character_gradients: Callable[[Tensor, Tensor, Words, Tensor, Tensor], tuple[Tensor, Tensor]]
    lstm_forward: Callable[[Tensor, Tensor, Tensor, Packing], lstm.LstmTrace]
    lstm_backward: Callable[[Tensor, lstm.LstmTrace, Tensor, Packing], Tensor]
    crf_passes: crf.RunPasses


@contextmanager
def one_thread() -> Iterator[None]:
    """Small batches gain little from threads, and a fixed count keeps results reproducible."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # Denormals slow the products down. The global step must see the default, so this is undone.
    torch.set_flush_denormal(True)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def _even_sigmoid(values: Tensor) -> None:
    """torch's own sigmoid rounds the last few values of an array differently from the rest."""
    values.neg_().exp_().add_(1).reciprocal_()


PORTABLE = Arithmetic(
    characters.encode,
    characters.gradients,
    lstm.forward,
    lstm.backward,
    crf.passes,
)
PORTABLE_EVEN = PORTABLE._replace(
    lstm_forward=partial(lstm.forward, sigmoid=_even_sigmoid),
    crf_passes=partial(crf.passes, product=partial(np.einsum, "si,ij->sj")),
)
try:
    from secfedner.models.bilstm_crf import compiled
except ImportError:
    # The install found no C compiler, or the CPU is too old for the kernels.
    FAST, EVEN = PORTABLE, PORTABLE_EVEN
else:
    FAST = Arithmetic(
        compiled.encode_characters,
        compiled.character_gradients,
        compiled.lstm_forward,
        compiled.lstm_backward,
        compiled.crf_passes,
    )
    # These loops treat every row alike. The character tables would let a weight that is not finite
    # reach the sum through a byte that no sentence has, and so past the check on each sentence.
    EVEN = FAST._replace(
        encode_characters=characters.encode, character_gradients=characters.gradients
    )
