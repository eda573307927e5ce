"""A word's other mentions in its document, as evidence of what it is.

It is applied in tagging and scoring alone. Training never sees it, so it crosses no unit of
privacy. It never raises the score of O, but a changed label can still move an entity's edge.
"""

import numpy as np
from numpy.typing import NDArray

from secfedner.models import crf
from secfedner.models.decoding import Loops
from secfedner.models.tagset import Tagset
from secfedner.vocab.words import Features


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
    Those in the very same run of capitalised words count a second time.
    """
    if not weight:
        return emissions
    places, *groupings = features.repeated_names()
    if not len(places):
        return emissions
    by_tag = loops.marginals(emissions, features.lengths, chain, places)[:, 1:]
    by_tag = by_tag.reshape(len(places), len(tagset.labels), -1)
    own = by_tag.sum(axis=2, dtype=np.float64)
    for groups in groupings:
        totals = np.zeros((groups.max() + 1, own.shape[1]))
        np.add.at(totals, groups, own)
        bonus = weight * (totals[groups] - own) / np.bincount(groups)[groups, None]
        emissions[places, 1:] += np.repeat(bonus, by_tag.shape[2], axis=1)
    return emissions
