"""Score the whole redaction on annotated notes, and choose a threshold for a leak budget.

A subject leaks if any of its notes does, so the number that leak is binomial. The budget takes the
lowest threshold whose exact 95% upper limit is within it. That choice needs no correction: a higher
threshold never leaks more, so any wrong choice means that one fixed threshold passed, the highest
that is truly over the budget, and the chance of that is at most 5%.
"""

import hashlib
import math
import os
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta, binomtest

from secfedner._files import read_bytes
from secfedner.data.document import Document, bare_text
from secfedner.data.options import ReadWarnings
from secfedner.data.view import Edit
from secfedner.errors import InputError, RunError
from secfedner.models.scoring import RESAMPLES
from secfedner.models.tagging import Pipeline
from secfedner.redact.key import Key
from secfedner.redact.operators import Operators
from secfedner.redact.profile import Profile, ProfileLike, as_profile
from secfedner.redact.spans import Detection, Record
from secfedner.redact.workers import Search

# Fixed before any note is seen, from the least to the most aggressive. 0 adds no doubtful word.
THRESHOLDS = (
    0.0,
    *(round(1 - m / 10**e, 11) for e in range(1, 10) for m in (7, 5, 4, 3, 2, 1.5, 1)),
)
_CONFIDENCE = 0.95
_MOST_SUBJECTS = 10**15  # only to end the search for the number that is needed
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
    def of(
        cls, document: Document, edits: Sequence[Edit], unjudged: Sequence[Detection] = ()
    ) -> "Outcome":
        """What the `unjudged` spans removed is neither right nor wrong, outside the entities."""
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
        for span in unjudged:
            covered[span.start : span.end] = bytes(
                map(min, covered[span.start : span.end], inside[span.start : span.end])
            )
        removed = [w.span() for w in _WORD.finditer(text) if covered.find(1, *w.span()) >= 0]
        rightly = sum(inside.find(1, *word) >= 0 for word in removed)
        return cls(entities, leaking, words, left, len(removed), rightly)


def outcomes_of(
    documents: Sequence[Document],
    pipeline: Pipeline,
    profile: Profile,
    recall: float | None,
    notices: ReadWarnings,
    unannotated: Collection[str] = (),
) -> list[Outcome]:
    """Removing an entity of an `unannotated` type does not count against precision."""
    records = [Record([d.text], f"document {n}", d.subject) for n, d in enumerate(documents, 1)]
    scans = Search(pipeline, profile, recall).search(records)
    operators, outcomes = Operators(profile, Key(), notices), []
    for record, own in zip(records, scans, strict=True):
        operators.learn(record, own)
    for document, record, (scan,) in zip(documents, records, scans, strict=True):
        operators.finish(record, [scan])
        unjudged = [span for span in scan.spans if span.label in unannotated]
        outcomes.append(Outcome.of(document, record.edits[0], unjudged))
    return outcomes


def method_of(profile: ProfileLike, recall: float | None) -> str:
    """For a model card."""
    rules = "no profile"
    if isinstance(profile, str | os.PathLike):
        digest = hashlib.sha256(read_bytes(Path(profile))).hexdigest()
        rules = f"the profile whose SHA-256 is `{digest}`"
    elif profile is not None:
        digest = hashlib.sha256(as_profile(profile).model_dump_json().encode()).hexdigest()
        rules = f"a program's profile, whose `model_dump_json()` has the SHA-256 `{digest}`"
    threshold = f"`--recall {recall}`" if recall else "no `--recall`"
    return f"The notes were redacted as `secfedner redact` does, with {rules} and {threshold}."


def subjects_of(documents: Sequence[Document]) -> NDArray[np.int64]:
    """A number for each note's subject. A note with none is its own, together with its copies."""
    numbers: dict[tuple[str | None, str], int] = {}
    keys = ((d.subject, "" if d.subject else bare_text(d)) for d in documents)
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
    # Subjects are what is drawn. A part of one is rounded outwards, or a leak could vanish.
    marked = Fraction(sum(marks), len(marks)) * count
    low = binomtest(math.floor(marked), count).proportion_ci().low
    high = binomtest(math.ceil(marked), count).proportion_ci().high
    return share, [float(low), float(high)]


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
    count = np.count_nonzero(whole)
    if count and part.sum() in (0, whole.sum()):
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


@lru_cache(maxsize=4096)
def upper_limit(leaking: float, count: int) -> float:
    """The exact (Clopper-Pearson) one-sided limit on a share, from `leaking` of `count`."""
    if leaking >= count:
        return 1.0
    return float(beta.ppf(_CONFIDENCE, leaking + 1, count - leaking))


def leaking_subjects(leaks: Sequence[bool], subjects: NDArray[np.int64]) -> int:
    """Those with a note that leaks, or more if that would understate the share of the notes."""
    with_a_leak = int(np.count_nonzero(np.bincount(subjects, leaks)))
    by_notes = math.ceil(Fraction(int(np.sum(leaks)), len(leaks)) * len(set(subjects)))
    return max(with_a_leak, by_notes)


def subjects_needed(share: float, budget: float) -> int:
    """How many subjects show that the budget is met, if this lower share of them leaks."""

    def is_enough(count: int) -> bool:
        return upper_limit(share * count, count) <= budget

    return bisect_left(range(_MOST_SUBJECTS), True, key=is_enough)


def choose_threshold(
    leaks_at: Callable[[float], Sequence[bool]], subjects: NDArray[np.int64], budget: float
) -> float:
    """`leaks_at` says which notes leak. None leaks more at a higher threshold, so this bisects."""
    count, fewest = len(set(subjects)), subjects_needed(0, budget)
    if count < fewest:
        raise InputError(
            f"The notes are too few: to show a budget of {budget:g} with 95% confidence takes at "
            f"least {fewest:,} subjects, even if none leaks, and there are {count:,}. Annotate "
            "more subjects' notes, or raise --max-leak."
        )

    def is_within(threshold: float) -> bool:
        return upper_limit(leaking_subjects(leaks_at(threshold), subjects), count) <= budget

    if not is_within(THRESHOLDS[-1]):
        raise RunError(_out_of_reach(leaks_at(THRESHOLDS[-1]), subjects, budget))
    return THRESHOLDS[bisect_left(THRESHOLDS, True, key=is_within)]


def _out_of_reach(leaks: Sequence[bool], subjects: NDArray[np.int64], budget: float) -> str:
    count, leaking = len(set(subjects)), leaking_subjects(leaks, subjects)
    if leaking / count < budget:
        needed = max(subjects_needed(leaking / count, budget), count + 1)
        more = f"At that rate, it would take about {needed:,} subjects: annotate more."
    else:
        more = "At that rate, no number of subjects would be enough."
    return (
        f"No threshold reaches a budget of {budget:g} with 95% confidence. At the most aggressive "
        f"one, {np.sum(leaks):,} of {len(leaks):,} notes leak, which counts as {leaking:,} of "
        f"{count:,} subjects. {more} These notes support --max-leak "
        f"{math.ceil(upper_limit(leaking, count) * 1000) / 1000:g}. To leak less, see which types "
        f"leak with --recall {THRESHOLDS[-1]}, and train on more of them or add them to the "
        "profile."
    )
