"""The Bi-LSTM-CRF as a `LocalModel`. Only training and clipping import torch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from secfedner.data.document import Sentence
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.prediction import NetworkPredictor
from secfedner.models.local_model import Clipper, LocalTrainer, ModelSpec, Predictor, Seed
from secfedner.models.tagset import Tagset
from secfedner.plan.sections import NetworkConfig, TrainingConfig
from secfedner.vocab.census import CensusTable
from secfedner.vocab.hashing import HashedTable
from secfedner.vocab.word_classes import CLASS_FLAGS
from secfedner.vocab.words import FLAGS


@dataclass(frozen=True)
class BiLstmCrf(ParameterLayout):
    """The network's sizes, and the makers of its trainer, clipper and predictor."""

    kind: ClassVar[str] = "bilstm"

    @classmethod
    def of(cls, config: NetworkConfig, census_words: int) -> Self:
        size, slots = (config.table_rows, HashedTable.slots) if config.trains_a_table else (0, 0)
        if config.vocab == "census":
            size, slots = census_words + 1, CensusTable.slots
        # The paper's count of parameters leaves room for no flag, no E or S tag and no end score.
        is_bare = config.preset is not None
        flags = FLAGS + CLASS_FLAGS if config.has_word_classes else FLAGS
        return cls(
            tags=1 + len("BI" if is_bare else "BIES") * len(config.labels),
            hidden=config.hidden,
            vector_dimension=config.vectors_dimension,
            flags=0 if is_bare else flags,
            char_filters=config.char_filters,
            char_dimension=0 if is_bare and not config.char_filters else config.char_dimension,
            table_size=size,
            table_slots=slots,
            table_dimension=config.table_dimension,
            end_scores=not is_bare,
            encoder_dimension=config.encoder_dimension,
            has_word_classes=config.has_word_classes,
        )

    @classmethod
    def from_manifest(cls, stored: dict[str, Any], labels: Sequence[str]) -> Self:
        model = cls(**stored)
        if model.tags != len(Tagset.of_size(labels, model.tags)):
            raise ValueError
        if model.has_word_classes != (model.flags > FLAGS):
            raise ValueError
        return model

    def manifest(self) -> dict[str, Any]:
        return asdict(self)

    def settings(self) -> dict[str, Any]:
        settings = {n: getattr(self, n) for n in ("hidden", "char_filters", "table_dimension")}
        settings["model"] = self.kind
        return settings | ({"char_dimension": self.char_dimension} if self.char_dimension else {})

    def label_axes(self, labels: Sequence[str]) -> dict[str, list[Sequence[str] | None]]:
        tags = Tagset.of_size(labels, self.tags).names
        vectors = ("output_bias", "start", "end") if self.end_scores else ("output_bias",)
        return {"output": [None, tags], "transitions": [tags, tags], **{n: [tags] for n in vectors}}

    def tagset(self, spec: ModelSpec) -> Tagset:
        return Tagset.of_size(spec.labels, self.tags, spec.unannotated)

    def trainer(
        self,
        spec: ModelSpec,
        sentences: Sequence[Sentence],
        config: TrainingConfig,
        seed: Seed,
        device: str,
    ) -> LocalTrainer:
        from secfedner.models.bilstm_crf.training import Trainer, network_on

        network = network_on(device, self, self.tagset(spec), config.precision)
        return Trainer(network, sentences, spec.vocabulary(), config, seed, spec.stand_ins)

    def clipper(
        self, spec: ModelSpec, sentences: Sequence[Sentence], unit_sizes: Sequence[int]
    ) -> Clipper:
        from secfedner.models.bilstm_crf.clipping import UnitClipper

        return UnitClipper(self, self.tagset(spec), sentences, unit_sizes, spec.vocabulary())

    def predictor(self, spec: ModelSpec) -> Predictor:
        return NetworkPredictor(self, self.tagset(spec), spec.vocabulary(), spec.memory)
