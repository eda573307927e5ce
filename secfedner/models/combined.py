"""The Bi-LSTM-CRF and the linear CRF as one model. They train side by side, and vote in tagging.

They make different mistakes, and only because neither sees the other's scores in training.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from secfedner.data.document import Sentence, Text
from secfedner.errors import RunError
from secfedner.models.bilstm_crf.model import BiLstmCrf
from secfedner.models.bilstm_crf.prediction import NetworkPredictor
from secfedner.models.linear.model import LinearCrf
from secfedner.models.linear.prediction import LinearPredictor
from secfedner.models.local_model import (
    Clipper,
    LocalTrainer,
    ModelSpec,
    Prediction,
    Predictor,
    Seed,
    Weights,
)
from secfedner.models.tagset import Tagset
from secfedner.plan.sections import NetworkConfig, TrainingConfig

# The weight of the linear model's log probabilities, and the least probability that counts.
_VOTE, _FLOOR = 0.6, 1e-4
_PREFIX = "linear_"


@dataclass(frozen=True)
class Combined:
    """The linear model's weights follow the network's output layer, and move as fast as that."""

    kind: ClassVar[str] = "combined"
    network: BiLstmCrf
    linear: LinearCrf

    @classmethod
    def of(cls, config: NetworkConfig, census_words: int) -> Self:
        linear = LinearCrf(len(config.labels), config.table_rows)
        return cls(BiLstmCrf.of(config, census_words), linear)

    @classmethod
    def from_manifest(cls, stored: dict[str, Any], labels: Sequence[str]) -> Self:
        network = BiLstmCrf.from_manifest(stored["network"], labels)
        return cls(network, LinearCrf.from_manifest(stored["linear"], labels))

    def manifest(self) -> dict[str, Any]:
        return {"network": self.network.manifest(), "linear": self.linear.manifest()}

    def settings(self) -> dict[str, Any]:
        return self.network.settings() | {"model": self.kind}

    @property
    def size(self) -> int:
        return self.network.size + self.linear.size

    @property
    def head(self) -> slice:
        return slice(self.network.head.start, self.network.head.stop + self.linear.size)

    @property
    def table_size(self) -> int:
        return self.network.table_size

    @property
    def vector_dimension(self) -> int:
        return self.network.vector_dimension

    @property
    def encoder_dimension(self) -> int:
        return self.network.encoder_dimension

    def apart(self, weights: Weights) -> tuple[Weights, Weights]:
        front, linear, table = np.split(weights, [self.network.head.stop, self.head.stop])
        return np.concatenate([front, table]), linear

    def together(self, network: Weights, linear: Weights) -> Weights:
        front, table = np.split(network, [self.network.head.stop])
        return np.concatenate([front, linear, table])

    def split(self, weights: Weights) -> dict[str, Weights]:
        _, linear, table = np.split(weights, [self.network.head.stop, self.head.stop])
        parts = self.network.split(weights)
        parts["table"] = table.reshape(parts["table"].shape)
        return parts | {_PREFIX + name: part for name, part in self.linear.split(linear).items()}

    def label_axes(self, labels: Sequence[str]) -> dict[str, list[Sequence[str] | None]]:
        linear = {_PREFIX + name: axes for name, axes in self.linear.label_axes(labels).items()}
        return self.network.label_axes(labels) | linear

    def initial_weights(self, seed: int, input_scale: float = 1.0) -> Weights:
        network = self.network.initial_weights(seed, input_scale)
        return self.together(network, self.linear.initial_weights(seed))

    def linear_spec(self, spec: ModelSpec) -> ModelSpec:
        """Vectors and an encoder are left to the network."""
        return replace(spec, model=self.linear, vectors=None, encoder=None)

    def trainer(
        self,
        spec: ModelSpec,
        sentences: Sequence[Sentence],
        config: TrainingConfig,
        seed: Seed,
        device: str,
    ) -> LocalTrainer:
        network = self.network.trainer(spec, sentences, config, seed, device)
        own = self.linear_spec(spec), sentences, config.for_the_linear_part()
        return _Trainer(self, network, self.linear.trainer(*own, seed, device))

    def clipper(
        self, spec: ModelSpec, sentences: Sequence[Sentence], unit_sizes: Sequence[int]
    ) -> Clipper:
        raise RunError("A plan with this model has no differential privacy. This is a bug.")

    def predictor(self, spec: ModelSpec) -> Predictor:
        return _Predictor(self, spec)


@dataclass(frozen=True)
class _Trainer:
    """Trains each part by itself, on the same sentences."""

    model: Combined
    network: LocalTrainer
    linear: LocalTrainer

    def delta(self, weights: Weights, round: int) -> Weights:
        network, linear = self.model.apart(weights)
        deltas = self.network.delta(network, round), self.linear.delta(linear, round)
        return self.model.together(*deltas)


class _Predictor:
    """The network decodes, with the linear model's votes added to its scores."""

    def __init__(self, model: Combined, spec: ModelSpec) -> None:
        tagset, self._model = model.network.tagset(spec), model
        self._network = NetworkPredictor(model.network, tagset, spec.vocabulary(), spec.memory)
        self._linear = LinearPredictor(model.linear, model.linear_spec(spec))
        # For each IOBES tag, its IOB2 one.
        names = Tagset(spec.labels, "BI").names
        self._tags = [
            names.index({"E": "I", "S": "B"}.get(n[0], n[0]) + n[1:]) for n in tagset.names
        ]

    def load(self, weights: Weights) -> None:
        network, linear = self._model.apart(weights)
        self._network.load(network)
        self._linear.load(linear)

    def prepare(self, text: Text) -> Callable[[float | None], Prediction]:
        probabilities = self._linear.prepare_probabilities(text)

        def votes() -> Weights:
            return np.take(_VOTE * np.log(probabilities() + _FLOOR), self._tags, axis=1)

        return self._network.prepare(text, votes)
