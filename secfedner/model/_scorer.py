"""Score changing weights on fixed sentences."""

from collections.abc import Sequence

from secfedner.data._cutting import on_gold_words, unaided_text
from secfedner.data._documents import Sentence, Span
from secfedner.model._blueprint import Blueprint
from secfedner.model._network import Network
from secfedner.model._prediction import predict
from secfedner.model._scoring import Scores, score
from secfedner.model._weights import Weights
from secfedner.vocab._features import Features


class Scorer:
    def __init__(self, blueprint: Blueprint, sentences: Sequence[Sentence]) -> None:
        self._sentences = sentences
        self._features = Features.of(unaided_text(sentences), blueprint.vocabulary())
        self._network = Network(blueprint.layout, blueprint.tagset())

    def scores(self, weights: Weights) -> Scores:
        return score(self._sentences, self.spans(weights))

    def spans(self, weights: Weights) -> list[tuple[Span, ...]]:
        self._network.weights[:] = weights
        return on_gold_words(self._sentences, predict(self._network, self._features).spans)
