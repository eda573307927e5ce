"""What the CRF believes about a batch's tags, given all of each sentence."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secfedner.model._crf import Passes, Scores
from secfedner.model._packing import Packing

_LEAST = 1e-300


class Posterior(NamedTuple):
    passes: Passes
    moves: Scores
    packing: Packing

    def outside(self) -> Scores:
        """Each word's probability of being in no entity."""
        return self.passes.forward[:, 0] * self.passes.backward[:, 0]

    def log_factors(self, tags: NDArray[np.int64], continues: NDArray[np.bool_]) -> Scores:
        """A term for each word. Over an entity of `tags`, they add up to its log probability.

        Given the sentence, the tags are a Markov chain. So that is the probability of the first
        tag, times that of each next one, times that of the entity not going on.
        """
        forward, _, backward, arriving = self.passes
        words, before = np.arange(len(tags)), self.packing.previous
        factors = forward[words, tags] * backward[words, tags]
        steps = np.flatnonzero(tags[before])
        before, after = before[steps], steps + self.packing.count
        first, then = tags[before], tags[after]
        onward = self.moves[first] * arriving[after]
        onward /= np.maximum(backward[before, first], _LEAST)[:, None]
        goes_on = continues[first, then]
        factors[after[goes_on]] = onward[goes_on, then[goes_on]]
        factors[before[~goes_on]] *= (onward * ~continues[first]).sum(axis=1)[~goes_on]
        return np.log(np.clip(np.nan_to_num(factors), _LEAST, 1))
