"""A recogniser for Presidio's `AnalyzerEngine`. It needs the `presidio` extra."""

import sys
from collections.abc import Mapping

from secfedner._environment import VERSION, require_extra

require_extra("presidio", "presidio_analyzer", "secfedner.presidio")

from presidio_analyzer import AnalysisExplanation, EntityRecognizer, RecognizerResult

from secfedner._arguments import wrong_type
from secfedner.errors import InputError
from secfedner.models.rules import require_labels
from secfedner.models.tagging import check_recall
from secfedner.tagger import Tagger

__all__ = ["SecfednerRecognizer"]

_PRESIDIOS_NAMES = {"PER": "PERSON", "LOC": "LOCATION", "ORG": "ORGANIZATION", "DATE": "DATE_TIME"}


class SecfednerRecognizer(EntityRecognizer):
    """Gives Presidio the entities that `Tagger.tag` finds, each with its confidence as the score.

    Args:
        tagger: The model, from `Tagger.load`.
        language: The code that you pass to `analyze`. Presidio uses a recogniser for no other.
        labels: Presidio's entity type for each of the model's labels. PER, LOC, ORG and DATE
            become PERSON, LOCATION, ORGANIZATION and DATE_TIME unless you name them here. Any
            other label keeps its name.
        recall: As in `Tagger.tag`. The doubtful words that it adds have low scores.
    """

    def __init__(
        self,
        tagger: Tagger,
        *,
        language: str,
        labels: Mapping[str, str] | None = None,
        recall: float | None = None,
    ) -> None:
        if not isinstance(tagger, Tagger):
            raise wrong_type("tagger", tagger, "a Tagger, from `Tagger.load`")
        require_labels(tagger.loaded.spec)
        if not isinstance(labels, Mapping | None):
            raise wrong_type("labels", labels, 'a mapping like {"PATIENT": "PERSON"}')
        if not set(labels or ()) <= set(tagger.labels):
            raise InputError(
                f"Each key of `labels` must be one of the model's: {', '.join(tagger.labels)}."
            )
        check_recall(recall)
        names = {**_PRESIDIOS_NAMES, **(labels or {})}
        self._types = {label: names.get(label, label) for label in tagger.labels}
        self._tagger, self._recall = tagger, recall
        types = sorted(set(self._types.values()))
        super().__init__(types, supported_language=language, version=VERSION)

    def load(self) -> None:
        """Presidio calls this. The model is already loaded."""

    def analyze(
        self, text: str, entities: list[str] | None, nlp_artifacts: object = None
    ) -> list[RecognizerResult]:
        """Presidio calls this, with the entity types that were asked for."""
        results = []
        for entity in self._tagger.tag(text, recall=self._recall):
            if not entities or self._types[entity.label] in entities:
                # Presidio drops a result whose score is 0.
                score = max(entity.confidence or 0, sys.float_info.min)
                why = AnalysisExplanation(
                    type(self).__name__, score, textual_explanation=entity.label
                )
                kind = self._types[entity.label]
                results.append(RecognizerResult(kind, entity.start, entity.end, score, why))
        return results
