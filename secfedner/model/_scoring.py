"""Precision, recall and F1 of whole entities, by seqeval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from secfedner.data._documents import Sentence, Span


@dataclass(frozen=True, kw_only=True)
class TypeScores:
    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Fractions, micro-averaged. An entity is right only if its span and its label both are."""

    precision: float
    recall: float
    f1: float
    by_type: Mapping[str, TypeScores]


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


def _iob2(length: int, spans: Sequence[Span], aliases: dict[str, str]) -> list[str]:
    tags = ["O"] * length
    for start, end, label in spans:
        tags[start:end] = [f"B-{aliases[label]}"] + [f"I-{aliases[label]}"] * (end - start - 1)
    return tags
