"""A word's other mentions in its document, as evidence of what it is.

It is applied in tagging and scoring alone. Training never sees it, so it crosses no unit of
privacy. It never raises the score of O, but a changed label can still move an entity's edge.
"""

import numpy as np
from numpy.typing import NDArray

from secfedner._features.words import Features
from secfedner._model import crf
from secfedner._model.decoding import Loops, posterior_of
from secfedner._model.packing import Packing, length_groups
from secfedner._model.tagset import Tagset


def with_memory(
    emissions: NDArray[np.float32],
    features: Features,
    chain: crf.Chain,
    tagset: Tagset,
    weight: float,
    loops: Loops,
) -> NDArray[np.float32]:
    """Add to each label's scores `weight` times its mean probability at the other mentions.

    The mean counts one more mention that is no entity, so that many mentions say more than one.
    """
    if not weight:
        return emissions
    places, groups = features.repeated_names()
    if not len(places):
        return emissions
    labels = len(tagset.labels)
    own = _label_probabilities(emissions, features, chain, places, labels, loops)
    totals = np.zeros((groups.max() + 1, labels))
    np.add.at(totals, groups, own)
    bonus = weight * (totals[groups] - own) / np.bincount(groups)[groups, None]
    emissions[places, 1:] += np.repeat(bonus, (emissions.shape[1] - 1) // labels, axis=1)
    return emissions


def _label_probabilities(
    emissions: NDArray[np.float32],
    features: Features,
    chain: crf.Chain,
    places: NDArray[np.int64],
    labels: int,
    loops: Loops,
) -> NDArray[np.float64]:
    found, rows = np.empty((len(places), labels)), np.full(len(emissions), -1)
    rows[places] = np.arange(len(places))
    sentences = np.unique(np.searchsorted(features.starts, places, side="right") - 1)
    for group in (sentences[each] for each in length_groups(features.lengths[sentences])):
        packing = Packing(features.lengths[group])
        words = packing.gather(features.starts[group])
        passes = posterior_of(emissions[words].astype(np.float64), chain, packing, loops).passes
        wanted = np.flatnonzero(rows[words] >= 0)
        by_tag = passes.forward[wanted, 1:] * passes.backward[wanted, 1:]
        found[rows[words[wanted]]] = by_tag.reshape(len(wanted), labels, -1).sum(axis=2)
    return np.nan_to_num(found)
