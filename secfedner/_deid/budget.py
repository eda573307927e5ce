"""Score the whole redaction on annotated notes, and choose a threshold for a leak budget.

The budget is conformal risk control (Angelopoulos et al. 2022): of n subjects, take the lowest
threshold with (leaking + 1) / (n + 1) <= budget. A subject leaks by the share of its notes that do.
"""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from secfedner._data.document import Document
from secfedner._data.options import ReadWarnings
from secfedner._data.view import Edit
from secfedner._deid.finder import Finder
from secfedner._deid.key import Key
from secfedner._deid.operators import Operators
from secfedner._deid.profile import Profile
from secfedner._deid.recognisers import Recognisers, with_findings
from secfedner._deid.spans import Record
from secfedner._inference.pipeline import CASELESS, Pipeline
from secfedner._inference.scoring import RESAMPLES
from secfedner.errors import InputError, RunError

# Fixed before any note is seen, from the least to the most aggressive. 0 adds no doubtful word.
THRESHOLDS = (0.0, *(round(1 - m / 10**e, 8) for e in range(1, 7) for m in (7, 5, 4, 3, 2, 1.5, 1)))
_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Outcome:
    """What redaction did to one annotated note. A word is a run of letters and digits."""

    entities: Counter[str]
    leaking: Counter[str]  # the entities with a letter or a digit left
    words: Counter[str]  # those in entities, by label
    words_left: Counter[str]
    removed: int  # all the words of which some part was replaced
    removed_rightly: int

    @property
    def leaks(self) -> bool:
        return any(self.leaking.values())

    @classmethod
    def of(cls, document: Document, edits: Sequence[Edit]) -> "Outcome":
        text, covered, inside = document.text, *(bytearray(len(document.text)) for _ in range(2))
        for start, end, new in edits:
            # An age that the profile lets stand is still there.
            if new != text[start:end]:
                covered[start:end] = b"\1" * (end - start)
        entities, leaking, words, left = (Counter[str]() for _ in range(4))
        for entity in document.entities:
            inside[entity.start : entity.end] = b"\1" * (entity.end - entity.start)
            own = [word.span() for word in _WORD.finditer(text, entity.start, entity.end)]
            missed = sum(covered.find(0, *word) >= 0 for word in own)
            entities[entity.label] += 1
            leaking[entity.label] += missed > 0
            words[entity.label] += len(own)
            left[entity.label] += missed
        removed = [w.span() for w in _WORD.finditer(text) if covered.find(1, *w.span()) >= 0]
        rightly = sum(inside.find(1, *word) >= 0 for word in removed)
        return cls(entities, leaking, words, left, len(removed), rightly)


def outcomes_of(
    documents: Sequence[Document],
    pipeline: Pipeline,
    profile: Profile,
    recall: float | None,
    notices: ReadWarnings,
) -> list[Outcome]:
    finder, recognisers = Finder(pipeline, profile, recall), Recognisers(profile)
    records = (Record([d.text], f"document {n}", d.subject) for n, d in enumerate(documents, 1))
    found = list(with_findings(records, partial(map, finder.find)))
    for record, findings in found:
        recognisers.learn(record, findings)
        notices.add(CASELESS, record.place, findings[0].is_unreadable_case)
    operators = Operators(profile, Key(), notices)
    for record, findings in found:
        operators.apply(record, recognisers.spans(record, findings))
    return [Outcome.of(d, record.edits[0]) for d, (record, _) in zip(documents, found, strict=True)]


def subjects_of(documents: Sequence[Document]) -> NDArray[np.int64]:
    """A number for each note's subject. A note with none is its own, together with its copies."""
    numbers: dict[tuple[str | None, str], int] = {}
    keys = ((d.subject, "" if d.subject else d.text) for d in documents)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def summary(
    outcomes: Sequence[Outcome], subjects: NDArray[np.int64], direct: Collection[str] | None
) -> dict[str, Any]:
    """Fractions, each with its 95% interval. What needs `direct` is None without it."""
    labels = sorted({label for outcome in outcomes for label in outcome.entities})
    figures: dict[str, Any] = {"documents": len(outcomes), "subjects": int(subjects.max()) + 1}
    intervals: dict[str, list[float] | None] = {}
    for suffix, chosen in (("", labels), ("_of_direct", direct)):
        clean, recall = f"documents_clean{suffix}", f"word_recall{suffix}"
        if chosen is None:
            figures |= {clean: None, recall: None}
            intervals |= {clean: None, recall: None}
            continue
        is_clean = [not any(o.leaking[label] for label in chosen) for o in outcomes]
        words = [sum(o.words[label] for label in chosen) for o in outcomes]
        left = [sum(o.words_left[label] for label in chosen) for o in outcomes]
        figures[clean], intervals[clean] = share_of_documents(is_clean, subjects)
        figures[recall], intervals[recall] = _ratio(np.subtract(words, left), words, subjects)
    rightly, removed = zip(*((o.removed_rightly, o.removed) for o in outcomes), strict=True)
    figures["word_precision"], intervals["word_precision"] = _ratio(rightly, removed, subjects)
    by_type = {label: _of_type(label, outcomes) for label in labels}
    return figures | {"intervals": intervals, "by_type": by_type}


def share_of_documents(
    marks: Sequence[bool], subjects: NDArray[np.int64]
) -> tuple[float, list[float]]:
    """The interval is exact, since resampling gives no width where nothing leaks."""
    share, count = sum(marks) / len(marks), int(subjects.max()) + 1
    # Subjects are what is drawn.
    low, high = binomtest(round(share * count), count).proportion_ci()
    return share, [min(float(low), share), max(float(high), share)]


def wide_interval(
    parts: Sequence[int], wholes: Sequence[int], subjects: NDArray[np.int64]
) -> tuple[float, list[float]]:
    """Resampling is too narrow for few entities, and the exact one where a subject has many."""
    share, (low, high) = _ratio(parts, wholes, subjects)
    exact = binomtest(sum(parts), sum(wholes)).proportion_ci()
    return share, [min(low, float(exact.low)), max(high, float(exact.high))]


def _ratio(parts: Any, wholes: Any, subjects: NDArray[np.int64]) -> tuple[float, list[float]]:
    """With an interval from resampled subjects. With nothing to count, it is 0."""
    part, whole = (np.bincount(subjects, each) for each in (parts, wholes))
    if (count := np.count_nonzero(whole)) and part.sum() in (0, whole.sum()):
        # Every resample would agree, and so claim certainty.
        exact = binomtest(np.count_nonzero(part), count)
        return float(exact.statistic), list(map(float, exact.proportion_ci()))
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(part), size=len(part)) for _ in range(RESAMPLES))
    ratios = [part[draw].sum() / max(whole[draw].sum(), 1) for draw in draws]
    return float(part.sum() / max(whole.sum(), 1)), np.percentile(ratios, [2.5, 97.5]).tolist()


def _of_type(label: str, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    words, left = (
        sum(o.words[label] for o in outcomes),
        sum(o.words_left[label] for o in outcomes),
    )
    return {
        "entities": sum(outcome.entities[label] for outcome in outcomes),
        "entities_leaking": sum(outcome.leaking[label] for outcome in outcomes),
        "documents_leaking": sum(outcome.leaking[label] > 0 for outcome in outcomes),
        "word_recall": 1 - left / max(words, 1),
    }


def _leaking_subjects(leaks: Sequence[bool], subjects: NDArray[np.int64]) -> float:
    return float((np.bincount(subjects, leaks) / np.maximum(np.bincount(subjects), 1)).sum())


def most_leaking(leaks: Sequence[bool], subjects: NDArray[np.int64]) -> float:
    """The upper 95% limit on the share of a new subject's notes that leak."""
    leaking = math.ceil(round(_leaking_subjects(leaks, subjects), 9))
    return float(binomtest(leaking, len(set(subjects)), alternative="less").proportion_ci().high)


def choose_threshold(
    leaks_at: Callable[[float], Sequence[bool]], subjects: NDArray[np.int64], budget: float
) -> float:
    """`leaks_at` says which notes leak. None leaks more at a higher threshold, so this bisects."""
    count = len(set(subjects))
    if count < (needed := math.ceil(round(1 / budget, 9)) - 1):
        raise InputError(
            f"The notes are too few: a budget of {budget:g} needs at least {needed:,} subjects or "
            f"notes, and there are {count:,}. Annotate more, or raise --max-leak."
        )

    @cache
    def bound(threshold: float) -> float:
        return round((_leaking_subjects(leaks_at(threshold), subjects) + 1) / (count + 1), 12)

    if (best := bound(THRESHOLDS[-1])) > budget:
        raise RunError(
            f"No threshold reaches a budget of {budget:g}: the most aggressive one reaches "
            f"{math.ceil(best * 1000) / 1000:g}. Raise --max-leak, or see which types leak with "
            f"--recall {THRESHOLDS[-1]}, and train on more of them or add them to the profile."
        )
    return THRESHOLDS[bisect_left(THRESHOLDS, True, key=lambda each: bound(each) <= budget)]
