"""Train the linear CRF on public text, which needs no rounds, no clipping and no noise."""

from collections.abc import Sequence

import numpy as np

from secfedner._progress import Progress
from secfedner.data.document import Sentence
from secfedner.models.bilstm_crf.arithmetic import one_thread
from secfedner.models.linear.features import tagset_of
from secfedner.models.linear.inputs import Examples, RowBatch
from secfedner.models.linear.layout import LinearLayout
from secfedner.models.linear.network import Gradient, LinearNetwork
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.models.packing import length_batches

_BATCH_SENTENCES = 48
_RATES = {"table": 0.25, "transitions": 0.1, "dense": 0.05}
# Generated notes are easy. A model that often lacks a feature learns to use all the others.
_DROPOUT = 0.3
_FIRST_SQUARES = 0.1


def trained(
    layout: LinearLayout,
    spec: ModelSpec,
    sentences: Sequence[Sentence],
    epochs: int,
    progress: Progress,
    dropout: float = _DROPOUT,
) -> Weights:
    """By AdaGrad, under which a rare word's feature learns from its few occurrences."""
    examples, network = Examples(sentences, spec), LinearNetwork(layout, tagset_of(spec))
    squares = layout.split(np.full(layout.size, _FIRST_SQUARES, np.float32))
    rng, lengths = np.random.default_rng(0), examples.features.lengths
    batches = [
        chosen
        for _ in range(epochs)
        for chosen in length_batches(rng.permutation(len(lengths)), lengths, _BATCH_SENTENCES, rng)
    ]
    with one_thread(), np.errstate(all="ignore"):
        for done, chosen in enumerate(batches):
            gradient = network.gradient(
                _thinned(examples.batch(chosen), layout, dropout, rng), examples
            )
            # The steps shrink over the second half, so that the last batches count for no more.
            _step(network.parts, squares, gradient, min(1, 2 * (1 - done / len(batches))))
            if done % 100 == 0 or done + 1 == len(batches):
                progress.advance("Training the starter", done + 1, len(batches))
    return network.weights.copy()


def _thinned(
    batch: RowBatch, layout: LinearLayout, dropout: float, rng: np.random.Generator
) -> RowBatch:
    """A feature that is dropped out reads an arbitrary row, as an unseen one does."""
    batch.writes = rng.random(batch.rows.shape, np.float32) >= dropout
    dropped = np.flatnonzero(~batch.writes)
    batch.rows.flat[dropped] = rng.integers(layout.table_size, size=len(dropped))
    return batch


def _step(
    weights: dict[str, Weights], squares: dict[str, Weights], gradient: Gradient, share: float
) -> None:
    for name, rate in _RATES.items():
        rows = gradient.rows if name == "table" else slice(None)
        slope = getattr(gradient, name).numpy()
        summed = squares[name][rows] + slope * slope
        squares[name][rows] = summed
        weights[name][rows] -= np.float32(rate * share) * slope / np.sqrt(summed)
