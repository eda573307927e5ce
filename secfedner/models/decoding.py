"""From each word's scores to entities and their confidences, for any model that ends in a CRF.

Sentences lie one after another, and `lengths` has the number of words in each.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secfedner.models import crf
from secfedner.models.local_model import Prediction
from secfedner.models.packing import Packing, length_groups
from secfedner.models.tagset import Tagset

_Emissions = NDArray[np.float32]
_Indices = NDArray[np.int64]


class Tags(NamedTuple):
    """Each has a value for each word."""

    tags: _Indices
    factors: crf.Scores  # over an entity, they multiply to its probability
    inside: crf.Scores  # the probability of being in some entity
    is_doubtful: NDArray[np.bool_]  # whether it is in none but for `recall`


class Loops(NamedTuple):
    """`best_tags` and `marginals`, in NumPy or in C. They differ in speed and in rounding alone."""

    best_tags: Callable[[_Emissions, _Indices, crf.Chain, NDArray[np.bool_], float | None], Tags]
    marginals: Callable[[_Emissions, _Indices, crf.Chain, _Indices], _Emissions]


def decode(
    emissions: _Emissions,
    lengths: _Indices,
    chain: crf.Chain,
    tagset: Tagset,
    recall: float | None,
    loops: Loops,
) -> Prediction:
    """Decoding sees a sentence whole, so no entity is cut.

    With `recall`, a word stays outside the entities only if it is at least that likely to be so.
    """
    starts = np.cumsum(lengths) - lengths
    with np.errstate(all="ignore"):
        found = loops.best_tags(emissions, lengths, chain, tagset.continues, recall)
    spans, is_entity = tagset.spans(found.tags, starts), found.tags > 0
    sizes = np.array([span.end - span.start for each in spans for span in each], np.int64)
    firsts = np.cumsum(sizes) - sizes
    factors = np.clip(np.nan_to_num(found.factors[is_entity]), crf.LEAST, 1)
    confidences = np.exp(np.add.reduceat(np.log(factors), firsts))
    misses = np.add.reduceat(np.where(is_entity, 0, np.nan_to_num(found.inside, nan=1)), starts)
    doubtful = found.is_doubtful[is_entity][firsts]
    return Prediction(spans, confidences.tolist(), doubtful.tolist(), misses.tolist())


def best_tags(
    emissions: _Emissions,
    lengths: _Indices,
    chain: crf.Chain,
    continues: NDArray[np.bool_],
    recall: float | None,
) -> Tags:
    starts, count = np.cumsum(lengths) - lengths, len(emissions)
    found = Tags(np.empty(count, np.int64), np.empty(count), np.empty(count), np.empty(count, bool))
    for group in length_groups(lengths):
        packing = Packing(lengths[group])
        places = packing.gather(starts[group])
        scores = emissions[places].astype(np.float64)
        best, posterior = crf.decode(scores, chain, packing), _posterior(scores, chain, packing)
        found.is_doubtful[places], found.inside[places] = best == 0, 1 - posterior.outside()
        if recall:
            scores[~_widened(best, posterior, recall, continues)] = -np.inf
            best = crf.decode(scores, chain, packing)
        found.tags[places], found.factors[places] = best, posterior.factors(best, continues)
    return found


def marginals(
    emissions: _Emissions, lengths: _Indices, chain: crf.Chain, places: _Indices
) -> _Emissions:
    """The probability of each tag for the words at these places, which are in order."""
    starts, found = np.cumsum(lengths) - lengths, np.empty_like(emissions)
    sentences = np.unique(np.searchsorted(starts, places, side="right") - 1)
    for group in (sentences[indices] for indices in length_groups(lengths[sentences])):
        packing = Packing(lengths[group])
        words = packing.gather(starts[group])
        passes = _posterior(emissions[words].astype(np.float64), chain, packing).passes
        found[words] = np.nan_to_num(passes.forward * passes.backward)
    return found[places]


IN_NUMPY = Loops(best_tags, marginals)


def _posterior(emissions: crf.Scores, chain: crf.Chain, packing: Packing) -> crf.Posterior:
    scores, transitions = crf.scaled(emissions, chain, packing)
    moves = np.exp(transitions)
    return crf.Posterior(crf.passes(np.exp(scores), moves, packing), moves, packing)


def _widened(
    best: NDArray[np.int64], posterior: crf.Posterior, recall: float, continues: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The tags that each word may take: the best path's entities stay, and doubts make new ones."""
    packing, allowed = posterior.packing, np.eye(len(continues), dtype=bool)[best]
    is_doubtful = (best == 0) & ~(posterior.outside() >= recall)
    entity_tags = np.ones_like(allowed)
    entity_tags[packing.count :] = ~continues[best[packing.previous]]
    entity_tags[:, 0] = False
    return np.where(is_doubtful[:, None], entity_tags, allowed)
