"""From what an observer worked out about each guess, to how well it told planted from decoy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.linear_model import LogisticRegression

AttackFeature = NDArray[np.floating]
Detection = dict[str, Any]
_FALSE_ALARMS, _RESAMPLES = 0.01, 1000
# An audit makes some thirty tests, and should almost never report a leak that is not there.
SIGNIFICANCE = 0.0001


def attack(attack_features: Sequence[AttackFeature], truth: NDArray[np.bool_]) -> Detection:
    """The observer is told the truth about a third of the names, and is scored on the others."""
    is_told = np.zeros(len(truth), bool)
    for group in (np.flatnonzero(truth), np.flatnonzero(~truth)):
        is_told[group[::3]] = True
    ranks = stats.rankdata(np.nan_to_num([np.zeros(len(truth)), *attack_features]), axis=1)
    inputs = stats.norm.ppf(ranks / (len(truth) + 1)).T
    judge = LogisticRegression(max_iter=1000).fit(inputs[is_told], truth[is_told])
    return detection(judge.decision_function(inputs[~is_told]), truth[~is_told])


def detection(scores: AttackFeature, truth: NDArray[np.bool_]) -> Detection:
    """The intervals are 95%, over resampled names. They leave out the spread between runs."""
    scores = np.nan_to_num(scores)
    inside, outside, rng = scores[truth], scores[~truth], np.random.default_rng(0)
    again = [
        _rates(rng.choice(inside, len(inside)), rng.choice(outside, len(outside)))
        for _ in range(_RESAMPLES)
    ]
    auc, found = _rates(inside, outside)
    auc_ends, found_ends = np.percentile(again, [2.5, 97.5], axis=0).T
    # Resampling shows no doubt about a rate of 0 or 1, and the exact interval does.
    exact = stats.binomtest(round(found * len(inside)), len(inside)).proportion_ci()
    chance = stats.mannwhitneyu(inside, outside, alternative="greater").pvalue
    return {
        "auc": auc,
        "auc_interval": auc_ends.tolist(),
        "tpr": found,
        "tpr_interval": [
            float(min(found_ends[0], exact.low)),
            float(max(found_ends[1], exact.high)),
        ],
        "leak_found": bool(chance < SIGNIFICANCE),
        "positives": len(inside),
        "negatives": len(outside),
    }


def _rates(inside: AttackFeature, outside: AttackFeature) -> tuple[float, float]:
    """The AUC, and the share that is found with at most 1% false alarms."""
    outside = np.sort(outside)
    beaten = sum(np.searchsorted(outside, inside, side).mean() for side in ("left", "right")) / 2
    threshold = outside[-1 - math.floor(_FALSE_ALARMS * len(outside))]
    return float(beaten / len(outside)), float(np.mean(inside > threshold))
