"""From each word's scores to entities and their confidences, for any model that ends in a CRF."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from secfedner.models import crf
from secfedner.models.local_model import Prediction
from secfedner.models.packing import Packing, length_groups
from secfedner.models.tagset import Tagset


class Loops(Protocol):
    """The CRF's inner loops, in C or in NumPy."""

    @property
    def crf_passes(self) -> crf.RunPasses: ...

    @property
    def add_best_paths(self) -> crf.AddPaths: ...


def decode(
    emissions: NDArray[np.float32],
    sentence_lengths: NDArray[np.int64],
    chain: crf.Chain,
    tagset: Tagset,
    recall: float | None,
    loops: Loops,
) -> Prediction:
    """Decoding sees a sentence whole, so no entity is cut.

    With `recall`, a word stays outside the entities only if it is at least that likely to be so.
    """
    starts = np.cumsum(sentence_lengths) - sentence_lengths
    tags, log_factors = np.empty(len(emissions), np.int64), np.empty(len(emissions))
    is_doubtful, inside = np.empty(len(tags), bool), np.empty(len(tags))
    with np.errstate(all="ignore"):
        for group in length_groups(sentence_lengths):
            packing = Packing(sentence_lengths[group])
            places = packing.gather(starts[group])
            scores = emissions[places].astype(np.float64)
            best = crf.decode(scores, chain, packing, loops.add_best_paths)
            posterior = _posterior(scores, chain, packing, loops)
            is_doubtful[places], inside[places] = best == 0, 1 - posterior.outside()
            if recall:
                scores[~_widened(best, posterior, recall, tagset.continues)] = -np.inf
                best = crf.decode(scores, chain, packing, loops.add_best_paths)
            tags[places] = best
            log_factors[places] = posterior.log_factors(best, tagset.continues)
    spans = tagset.spans(tags, starts)
    lengths = np.array([span.end - span.start for each in spans for span in each], np.int64)
    firsts = np.cumsum(lengths) - lengths
    sums = np.add.reduceat(log_factors[tags > 0], firsts)
    misses = np.add.reduceat(np.where(tags > 0, 0, np.nan_to_num(inside, nan=1)), starts)
    doubtful = is_doubtful[tags > 0][firsts]
    return Prediction(spans, np.exp(sums).tolist(), doubtful.tolist(), misses.tolist())


def marginals(
    emissions: NDArray[np.float32],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    chain: crf.Chain,
    loops: Loops,
) -> NDArray[np.float32]:
    """Each word's probability of each tag. It is zero outside the sentences that are named."""
    found = np.zeros_like(emissions)
    for group in length_groups(lengths):
        packing = Packing(lengths[group])
        places = packing.gather(starts[group])
        passes = _posterior(emissions[places].astype(np.float64), chain, packing, loops).passes
        found[places] = np.nan_to_num(passes.forward * passes.backward)
    return found


def _posterior(
    emissions: crf.Scores, chain: crf.Chain, packing: Packing, loops: Loops
) -> crf.Posterior:
    scores, transitions = crf.scaled(emissions, chain, packing)
    moves = np.exp(transitions)
    return crf.Posterior(loops.crf_passes(np.exp(scores), moves, packing), moves, packing)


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
