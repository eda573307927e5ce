"""The linear CRF in training: clipped sums for differential privacy, and local SGD."""

import math
from collections.abc import Sequence

import numpy as np

from secfedner.data.document import Sentence
from secfedner.data.variation import with_every_form
from secfedner.models.bilstm_crf.arithmetic import one_thread
from secfedner.models.linear.features import tagset_of
from secfedner.models.linear.inputs import Examples, RowBatch
from secfedner.models.linear.layout import LinearLayout
from secfedner.models.linear.network import LinearNetwork
from secfedner.models.local_model import ModelSpec, Seed, Weights, generator
from secfedner.models.packing import round_batches
from secfedner.plan.sections import TrainingConfig
from secfedner.privacy.noise import CLIP_MARGIN, Floats
from secfedner.vocab.context import Indices


class LinearClipper:
    """Each unit goes through the network by itself, so no other can change its bits."""

    is_batched = True  # on no machine is there a quicker way

    def __init__(
        self,
        layout: LinearLayout,
        spec: ModelSpec,
        sentences: Sequence[Sentence],
        unit_sizes: Sequence[int],
    ) -> None:
        self._network = LinearNetwork(layout, tagset_of(spec))
        self._examples = Examples(sentences, spec)
        self._edges = np.cumsum([0, *unit_sizes])
        # Which stand-in was drawn teaches nothing, and would take a share of the clip norm.
        features = self._examples.features
        starts = zip(features.starts.tolist(), sentences, strict=True)
        drawn = [start + place for start, sentence in starts for place in sentence.drawn]
        self._writes = ~features.naming(np.array(drawn)) if drawn else None

    def __len__(self) -> int:
        return len(self._edges) - 1

    def load(self, weights: Weights) -> None:
        self._network.weights[:] = weights

    def clipped_sum(self, units: Indices, norm: float) -> Floats:
        network, examples, most = self._network, self._examples, CLIP_MARGIN * norm
        total = np.zeros(network.layout.size)
        parts = network.layout.split(total)
        with one_thread(), np.errstate(all="ignore"):
            for first, after in zip(self._edges[units], self._edges[units + 1], strict=True):
                batch = examples.batch(np.arange(first, after))
                if self._writes is not None:
                    batch.writes = self._writes[batch.places]
                gradient = network.gradient(batch, examples)
                size = gradient.norm()
                if math.isfinite(size):
                    gradient.add_to(parts, most / max(size, most))
        return total


class LinearTrainer:
    """A round's result depends only on the weights, the seed and the round's number."""

    def __init__(
        self,
        layout: LinearLayout,
        spec: ModelSpec,
        sentences: Sequence[Sentence],
        config: TrainingConfig,
        seed: Seed,
    ) -> None:
        self._network = LinearNetwork(layout, tagset_of(spec))
        self._config, self._seed, self._size = config, seed, len(sentences)
        sentences = with_every_form(sentences) if config.variation else sentences
        if spec.stand_ins:
            # Once for each form of a sentence, since its features cost more than a step on it.
            sentences = spec.stand_ins.filled(sentences, [1] * len(sentences), seed)
        self._examples, self._writes = Examples(sentences, spec), None
        if config.min_documents > 1:
            owners = [sentence.owner for sentence in sentences]
            is_exempt = spec.stand_ins.is_exempt if spec.stand_ins else None
            features = self._examples.features
            self._writes = features.is_common(owners, config.min_documents, is_exempt)

    def delta(self, weights: Weights, round: int) -> Weights:
        network, config, rng = self._network, self._config, generator(self._seed, 0, round)
        network.weights[:], lengths = weights, self._examples.features.lengths
        # A run that diverges is caught, with a clear error, when its update is quantised.
        with one_thread(), np.errstate(all="ignore"):
            for chosen in round_batches(self._seed, self._size, lengths, config, round, rng):
                gradient = network.gradient(self._batch(chosen, rng), self._examples)
                gradient.add_to(network.parts, -config.step_size(gradient.norm, len(chosen)))
            network.weights -= weights
        return network.weights

    def _batch(self, chosen: Indices, rng: np.random.Generator) -> RowBatch:
        """A feature that is dropped out reads an arbitrary row, as an unseen one does."""
        batch = self._examples.batch(chosen)
        batch.writes = rng.random(batch.rows.shape, np.float32) >= self._config.dropout
        dropped = np.flatnonzero(~batch.writes)
        batch.rows.flat[dropped] = rng.integers(self._network.layout.table_size, size=len(dropped))
        if self._writes is not None:
            batch.writes &= self._writes[batch.places]
        return batch
