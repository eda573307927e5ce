"""The linear CRF as a `LocalModel`. Only training and clipping import torch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from secfedner.data.document import Sentence
from secfedner.models.linear.layout import LinearLayout
from secfedner.models.linear.prediction import LinearPredictor
from secfedner.models.local_model import Clipper, LocalTrainer, ModelSpec, Predictor, Seed
from secfedner.models.tagset import Tagset
from secfedner.plan.sections import NetworkConfig, TrainingConfig


@dataclass(frozen=True)
class LinearCrf(LinearLayout):
    """The linear CRF's sizes, and the makers of its trainer, clipper and predictor."""

    kind: ClassVar[str] = "linear"

    @classmethod
    def of(cls, config: NetworkConfig, census_words: int) -> Self:
        return cls(
            len(config.labels),
            config.table_rows,
            config.vectors_dimension,
            config.encoder_dimension,
            config.has_word_classes,
        )

    @classmethod
    def from_manifest(cls, stored: dict[str, Any], labels: Sequence[str]) -> Self:
        model = cls(**stored)
        if model.labels != len(labels) or model.table_size < 1:
            raise ValueError
        return model

    def manifest(self) -> dict[str, Any]:
        return asdict(self)

    def settings(self) -> dict[str, Any]:
        return {"model": self.kind}

    def label_axes(self, labels: Sequence[str]) -> dict[str, list[Sequence[str] | None]]:
        tags, columns = Tagset(labels, "BI").names, ["O", *(f"-{n}" for n in labels), "B", "I"]
        return {"transitions": [tags, tags], "dense": [None, columns], "table": [None, columns]}

    def trainer(
        self,
        spec: ModelSpec,
        sentences: Sequence[Sentence],
        config: TrainingConfig,
        seed: Seed,
        device: str,
    ) -> LocalTrainer:
        """It trains on the CPU: a step touches a few rows, which is too little for a GPU."""
        from secfedner.models.linear.training import LinearTrainer

        return LinearTrainer(self, spec, sentences, config, seed)

    def clipper(
        self, spec: ModelSpec, sentences: Sequence[Sentence], unit_sizes: Sequence[int]
    ) -> Clipper:
        from secfedner.models.linear.training import LinearClipper

        return LinearClipper(self, spec, sentences, unit_sizes)

    def predictor(self, spec: ModelSpec) -> Predictor:
        return LinearPredictor(self, spec)
