"""Precision, recall and F1 of whole entities, their intervals, and the entities that are missed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from secfedner._data.alignment import on_gold_words, unaided_text
from secfedner._data.document import Document, Entity, Sentence, Span
from secfedner._data.tags import iob2
from secfedner._features.words import Features
from secfedner._model.bilstm_crf.layout import Weights
from secfedner._model.bilstm_crf.network import Network
from secfedner._model.bilstm_crf.prediction import predict
from secfedner._model.local_model import ModelSpec

RESAMPLES = 1000


@dataclass(frozen=True, kw_only=True)
class TypeScores:
    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Fractions, micro-averaged. An entity is right only if its span and its label both are.

    Of the `documents`, the two shares are those with an entity that was not found exactly, and
    those with an entity of which redaction would leave some.
    """

    precision: float
    recall: float
    f1: float
    by_type: Mapping[str, TypeScores]
    documents: int | None = field(default=None, compare=False)
    share_with_a_miss: float | None = field(default=None, compare=False)
    share_with_a_leak: float | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Intervals:
    """The two ends of each score's 95% interval."""

    precision: list[float]
    recall: list[float]
    f1: list[float]


def score(sentences: Sequence[Sentence], predicted: Sequence[Sequence[Span]]) -> Scores:
    # seqeval imports scikit-learn, which `tag` should not wait for.
    from seqeval.metrics.sequence_labeling import precision_recall_fscore_support

    gold = [sentence.spans for sentence in sentences]
    labels = sorted({span.label for spans in (*gold, *predicted) for span in spans})
    if not labels:
        return Scores(precision=0.0, recall=0.0, f1=0.0, by_type={})
    # seqeval parses labels and sorts them, so it gets plain ones in the same order.
    aliases = {label: f"T{index:06}" for index, label in enumerate(labels)}
    true, found = (
        [_iob2(len(s.words), spans, aliases) for s, spans in zip(sentences, every, strict=True)]
        for every in (gold, predicted)
    )
    total = precision_recall_fscore_support(true, found, average="micro", zero_division=0)
    each = precision_recall_fscore_support(true, found, average=None, zero_division=0)
    by_type = {
        label: TypeScores(precision=float(p), recall=float(r), f1=float(f1), support=int(count))
        for label, p, r, f1, count in zip(labels, *each, strict=True)
    }
    precision, recall, f1 = map(float, total[:3])
    return Scores(precision=precision, recall=recall, f1=f1, by_type=by_type)


def bootstrap(
    sentences: Sequence[Sentence], predicted: Sequence[Sequence[Span]]
) -> tuple[Intervals, dict[str, Intervals]]:
    """Percentile intervals from resampled sentences: for all entities, and for each label."""
    gold = [sentence.spans for sentence in sentences]
    labels = sorted({span.label for spans in (*gold, *predicted) for span in spans})
    columns = {label: index for index, label in enumerate(labels)}
    # An event is a right, a predicted or a gold entity, with its sentence and its counter.
    events = [
        (row, kind * len(labels) + columns[span.label])
        for row, (true, found) in enumerate(zip(gold, predicted, strict=True))
        for kind, spans in enumerate((set(true) & set(found), found, true))
        for span in spans
    ]
    rows, counters = np.array(events, np.int64).reshape(-1, 2).T
    rng, counts = np.random.default_rng(0), np.empty((RESAMPLES, 3 * len(labels)))
    for resample in counts:
        copies = np.bincount(rng.integers(len(gold), size=len(gold)), minlength=len(gold))
        resample[:] = np.bincount(counters, copies[rows], len(resample))
    by_label = counts.reshape(RESAMPLES, 3, len(labels))

    def intervals(right: np.ndarray, found: np.ndarray, true: np.ndarray) -> Intervals:
        scores = (right / np.maximum(total, 0.5) for total in (found, true, (found + true) / 2))
        return Intervals(*(np.percentile(values, [2.5, 97.5]).tolist() for values in scores))

    each = {label: intervals(*by_label[:, :, index].T) for label, index in columns.items()}
    return intervals(*by_label.sum(axis=2).T), each


def _iob2(length: int, spans: Sequence[Span], aliases: dict[str, str]) -> list[str]:
    return iob2(length, (span._replace(label=aliases[span.label]) for span in spans))


class Scorer:
    def __init__(self, spec: ModelSpec, sentences: Sequence[Sentence]) -> None:
        self._sentences = sentences
        self._features = Features.of(unaided_text(sentences), spec.vocabulary())
        self._network = Network(spec.layout, spec.tagset())

    def scores(self, weights: Weights) -> Scores:
        return score(self._sentences, self.spans(weights))

    def spans(self, weights: Weights) -> list[tuple[Span, ...]]:
        self._network.weights[:] = weights
        return on_gold_words(self._sentences, predict(self._network, self._features).spans)


class Miss(NamedTuple):
    document: int
    place: str
    entity: Entity
    leaks: bool  # some of its words are in no predicted entity, so redaction would leave them


def misses(documents: Sequence[Document], predicted: Sequence[Sequence[Span]]) -> Iterator[Miss]:
    each = iter(predicted)
    for number, document in enumerate(documents, start=1):
        entities = iter(document.entities)
        for sentence, found in zip(document._sentences, each, strict=False):
            exact, covered = set(found), {w for start, end, _ in found for w in range(start, end)}
            for span, entity in zip(sentence.spans, entities, strict=False):
                if span not in exact:
                    leaks = not covered.issuperset(range(span.start, span.end))
                    yield Miss(number, document._place, entity, leaks)
