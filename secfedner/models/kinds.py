"""The kinds of model, and the one that a plan asks for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from secfedner.models.bilstm_crf.model import BiLstmCrf
from secfedner.models.combined import Combined
from secfedner.models.linear.model import LinearCrf
from secfedner.models.local_model import LocalModel, ModelSpec, Weights
from secfedner.plan.sections import NetworkConfig
from secfedner.vocab.census import word_count
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.pinned_classes import find_word_classes
from secfedner.vocab.vectors import Vectors
from secfedner.vocab.word_classes import WordClasses

if TYPE_CHECKING:
    from secfedner.plan.resolved import ResolvedPlan

MODEL_KINDS: dict[str, type[LocalModel]] = {
    kind.kind: kind for kind in (BiLstmCrf, LinearCrf, Combined)
}


def model_for(config: NetworkConfig, census_words: int = 0) -> LocalModel:
    return MODEL_KINDS[config.kind].of(config, census_words)


def spec_for(
    plan: "ResolvedPlan",
    vectors: Vectors | None,
    key: bytes,
    census: bytes | None,
    encoder: Encoder | None = None,
) -> ModelSpec:
    config = plan.network
    model = model_for(config, word_count(census))
    return ModelSpec(
        labels=config.labels,
        vocab=config.vocab,
        model=model,
        vectors=vectors,
        key=key if model.table_size else None,
        census=census,
        tokeniser=plan.data.tokeniser,
        encoder=encoder,
        is_varied=bool(plan.data.variation),
        memory=plan.data.memory,
        word_classes=word_classes_of(plan),
    )


def word_classes_of(plan: "ResolvedPlan") -> WordClasses | None:
    """Those that the plan pins. A machine that has others is refused."""
    if not (plan.network.has_word_classes and plan.word_classes_digest):
        return None
    return find_word_classes(plan.word_classes_digest, plan.locale)


def relabelled(
    vector: Weights, old: LocalModel, before: Sequence[str], new: LocalModel, after: Sequence[str]
) -> Weights:
    """A vector of the `old` model, for one with more labels. What is new is zero."""
    if before == after:
        return vector.copy()
    grown, had, has = np.zeros(new.size, np.float32), old.label_axes(before), new.label_axes(after)
    for (name, part), whole in zip(
        old.split(vector).items(), new.split(grown).values(), strict=True
    ):
        places: list[Sequence[int]] = [range(size) for size in part.shape]
        for axis, names in enumerate(had.get(name, ())):
            if names:
                places[axis] = list(map(list(has[name][axis] or ()).index, names))
        whole[np.ix_(*places)] = part
    return grown
