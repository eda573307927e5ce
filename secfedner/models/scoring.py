"""Precision, recall and F1 of whole entities, their intervals, and the entities that are missed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secfedner.data.alignment import on_gold_words, unaided_text
from secfedner.data.document import Entity, Sentence, Span, Tokenised
from secfedner.models.local_model import ModelSpec, Weights

RESAMPLES = 1000

Counts = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class TypeScores:
    """One label's scores, as fractions from 0 to 1. `support` counts its true entities."""

    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True, kw_only=True)
class Scores:
    """What `Tagger.evaluate` returns: micro-averaged scores, as fractions from 0 to 1.

    An entity is right only if its span and its label both are. `share_with_a_miss` is the share of
    the documents with an entity that was not found exactly. `share_with_a_leak` is the share with
    an entity that the model's spans do not wholly cover.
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


class CountTable:
    """The right, the predicted and the true entities of each label. Every score comes from this."""

    def __init__(
        self,
        sentences: Sequence[Sentence],
        predicted: Sequence[Sequence[Span]],
        labels: Sequence[str] | None = None,
    ) -> None:
        """Without `labels`, they are all that occur."""
        entities = [
            (row, span.label, kind)
            for row, (sentence, found) in enumerate(zip(sentences, predicted, strict=True))
            for kind, spans in enumerate((set(sentence.spans) & set(found), found, sentence.spans))
            for span in spans
        ]
        self.labels = labels or sorted({label for _, label, _ in entities})
        firsts = {label: 3 * index for index, label in enumerate(self.labels)}
        cells = [(row, firsts[label] + kind) for row, label, kind in entities if label in firsts]
        self._rows, self._cells = np.array(cells, np.int64).reshape(-1, 2).T
        self._sentences = len(sentences)

    def counts(self, copies: Counts | None = None) -> Counts:
        """Shape (labels, 3). `copies` says how often each sentence counts."""
        weights = None if copies is None else copies[self._rows]
        counts = np.bincount(self._cells, weights, 3 * len(self.labels))
        return counts.astype(np.int64).reshape(-1, 3)

    def scores(self) -> Scores:
        return scores_of(self.labels, self.counts())

    def bootstrap(self) -> tuple[Intervals, dict[str, Intervals]]:
        """Percentile intervals from resampled sentences: for all entities, and for each label."""
        resamples = np.array([self.counts(copies) for copies in _resamples(self._sentences)])

        def intervals(counts: Counts) -> Intervals:
            precision, recall, f1 = np.percentile(_ratios(counts), [2.5, 97.5], axis=1).T.tolist()
            return Intervals(precision, recall, f1)

        each = {label: intervals(resamples[:, index]) for index, label in enumerate(self.labels)}
        return intervals(resamples.sum(axis=1)), each


def _resamples(size: int) -> Iterator[Counts]:
    """For each resample, how often it draws each of `size` things."""
    rng = np.random.default_rng(0)
    return (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(RESAMPLES))


def resampled_f1(tables: Sequence[CountTable], groups: Counts) -> NDArray[np.float64]:
    """Shape (tables, resamples). Sentences with one number in `groups` are drawn together."""
    distinct, places = np.unique(groups, return_inverse=True)
    draws = _resamples(len(distinct))
    counts = np.array([[each.counts(d[places]).sum(axis=0) for each in tables] for d in draws])
    f1: NDArray[np.float64] = _ratios(counts)[2]
    return f1


def scores_of(labels: Sequence[str], counts: Counts) -> Scores:
    def named(row: Counts) -> dict[str, Any]:
        return dict(zip(("precision", "recall", "f1"), _ratios(row).tolist(), strict=True))

    rows = zip(labels, counts, strict=True)
    by_type = {label: TypeScores(**named(row), support=int(row[2])) for label, row in rows}
    return Scores(**named(counts.sum(axis=0)), by_type=by_type)


def _ratios(counts: Counts) -> NDArray[np.float64]:
    """From (..., 3) to precision, recall and F1, as (3, ...). With nothing to count, 0."""
    right, found, true = counts.T
    ratios: NDArray[np.float64] = right / np.maximum([found, true, (found + true) / 2], 0.5)
    return ratios


class Scorer:
    """Scores changing weights on fixed sentences."""

    def __init__(self, spec: ModelSpec, sentences: Sequence[Sentence]) -> None:
        self._sentences, self._predictor = sentences, spec.model.predictor(spec)
        self._predict = self._predictor.prepare(unaided_text(sentences))

    def table(self, weights: Weights, labels: Sequence[str] | None = None) -> CountTable:
        self._predictor.load(weights)
        predicted = on_gold_words(self._sentences, self._predict(None).spans)
        return CountTable(self._sentences, predicted, labels)


class Miss(NamedTuple):
    """A true entity that the model did not find exactly."""

    document: int
    place: str
    entity: Entity
    leaks: bool  # some of its words are in no predicted entity, so redaction would leave them


def misses(documents: Sequence[Tokenised], predicted: Sequence[Sequence[Span]]) -> Iterator[Miss]:
    each = iter(predicted)
    for number, document in enumerate(documents, start=1):
        entities = iter(document.entities)
        for sentence, found in zip(document.sentences, each, strict=False):
            exact, covered = set(found), {w for start, end, _ in found for w in range(start, end)}
            for span, entity in zip(sentence.spans, entities, strict=False):
                if span not in exact:
                    leaks = not covered.issuperset(range(span.start, span.end))
                    yield Miss(number, document.place, entity, leaks)
