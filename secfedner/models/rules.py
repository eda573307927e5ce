"""`rules`, which stands where a model would, and finds nothing. The safety nets then work alone."""

from collections.abc import Iterable, Iterator

import numpy as np

from secfedner.errors import InputError
from secfedner.models.linear.model import LinearCrf
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.models.tagging import Guesses, Pipeline

RULES = "rules"
NO_MODEL = (
    "`rules` has no model, so a name or a place is removed only if it is a known value or on a "
    "list. To find the others, name a model such as starter:en_GB."
)
_CANNOT_TAG = (
    "Tagging gives what a model finds, and `rules` has no model, so it would find nothing. Name "
    "one, such as starter:en_GB. To apply the rules alone, redact the text."
)


def no_model() -> tuple[ModelSpec, Weights]:
    """A model with no label."""
    model = LinearCrf(labels=0, table_size=1)
    spec = ModelSpec(
        labels=(),
        vocab="hashed",
        model=model,
        vectors=None,
        key=bytes(32),
        census=None,
        tokeniser="fine",
        lineage=(),
        is_varied=True,
    )
    return spec, np.zeros(model.size, np.float32)


def require_labels(spec: ModelSpec) -> None:
    """For all that gives a model's own entities, and applies no rule."""
    if not spec.labels:
        raise InputError(_CANNOT_TAG)


class IdlePipeline(Pipeline):
    """For a model with no label, which need not read a text to know that it finds nothing."""

    def guesses(self, texts: Iterable[tuple[str, str]], recall: float | None) -> Iterator[Guesses]:
        return (Guesses([], 0.0) for _ in texts)
