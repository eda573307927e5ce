"""The CRF on packed batches: its loss with an analytic gradient, Viterbi, and the posterior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secfedner.models.packing import Packing

Scores = NDArray[np.float64]
LEAST = 1e-300


class Chain(NamedTuple):
    """Scores for the first tag, the last tag, and each pair (from, to)."""

    start: Scores
    end: Scores
    transitions: Scores


class Pairs(NamedTuple):
    """The factors of the transitions' gradient, a row for each word after the first step.

    Where several paths agree with the annotation, `agreeing` has their `leaving` and `arriving`,
    and stands in for `gold`.
    """

    leaving: Scores
    arriving: Scores
    moves: Scores
    gold: tuple[NDArray[np.int16], NDArray[np.int16]]
    agreeing: tuple[Scores, Scores] | None = None

    def at(self, rows: NDArray[np.int64]) -> "Pairs":
        gold = self.gold[0][rows], self.gold[1][rows]
        agreeing = self.agreeing and (self.agreeing[0][rows], self.agreeing[1][rows])
        return Pairs(self.leaving[rows], self.arriving[rows], self.moves, gold, agreeing)

    def gradient(self, weights: Scores) -> Scores:
        """Each row's marginals minus its gold pair, summed with these weights."""
        gradient = (self.leaving.T * weights) @ self.arriving * self.moves
        if self.agreeing:
            gradient -= (self.agreeing[0].T * weights) @ self.agreeing[1] * self.moves
        else:
            np.subtract.at(gradient, self.gold, weights)
        return gradient


class Passes(NamedTuple):
    """Each is (words, tags), but `totals`: the column that scaled each forward row to sum to 1."""

    forward: Scores
    totals: Scores
    backward: Scores
    arriving: Scores


RunPasses = Callable[[Scores, Scores, Packing], Passes]


def passes(
    likelihood: Scores, moves: Scores, packing: Packing, product: Callable[..., Scores] = np.matmul
) -> Passes:
    """The forward-backward algorithm. It rescales each step in place of taking logs."""
    forward, totals = likelihood.copy(), np.empty((len(likelihood), 1))
    before = 0
    for offset, size in zip(packing.offsets, packing.sizes, strict=True):
        here = forward[offset : offset + size]
        if offset:
            here *= product(forward[before : before + size], moves)
        here /= np.add.reduce(here, axis=1, keepdims=True, out=totals[offset : offset + size])
        before = offset

    moves_back = np.ascontiguousarray(moves.T)
    backward, arriving = np.ones_like(forward), likelihood / totals
    for before, offset, size in reversed(_steps_after_the_first(packing)):
        here = arriving[offset : offset + size]
        here *= backward[offset : offset + size]
        product(here, moves_back, out=backward[before : before + size])
    return Passes(forward, totals, backward, arriving)


def scaled(emissions: Scores, chain: Chain, packing: Packing) -> tuple[Scores, Scores]:
    """The words' scores, with those for the ends, and the transitions'. Each peaks at zero."""
    scores = emissions.copy()
    scores[: packing.count] += chain.start
    scores[packing.last] += chain.end
    scores -= scores.max(axis=1, keepdims=True)
    return scores, chain.transitions - chain.transitions.max()


def loss_and_gradients(
    emissions: Scores,
    tags: NDArray[np.int16],
    chain: Chain,
    packing: Packing,
    run_passes: RunPasses = passes,
    agreeing: NDArray[np.bool_] | None = None,
) -> tuple[float, Scores, Pairs]:
    """The summed negative log-likelihood. Its gradient is the marginals minus the gold counts.

    `emissions` is (words, tags). With `agreeing` (see `Tagset`), the likelihood is that of all the
    paths that agree with `tags`, and their marginals are the gold counts.
    """
    count, words = packing.count, np.arange(len(tags))
    scores, transitions = scaled(emissions, chain, packing)
    moves = np.exp(transitions)
    forward, totals, backward, arriving = run_passes(np.exp(scores), moves, packing)
    at_emissions, gold_pairs = forward * backward, (tags[packing.previous], tags[count:])
    pairs = Pairs(forward[packing.previous], arriving[count:], moves, gold_pairs)
    if agreeing is None:
        gold = scores[words, tags].sum() + transitions[gold_pairs].sum()
        at_emissions[words, tags] -= 1
    else:
        allowed = np.where(agreeing[tags], scores, -np.inf)
        peaks = allowed.max(axis=1, keepdims=True)
        within = run_passes(np.exp(allowed - peaks), moves, packing)
        gold = (np.log(within.totals) + peaks).sum()
        at_emissions -= within.forward * within.backward
        pairs = pairs._replace(agreeing=(within.forward[packing.previous], within.arriving[count:]))
    return float(np.log(totals).sum() - gold), at_emissions, pairs


def _add_best_paths(best: Scores, transitions: Scores, packing: Packing) -> None:
    """Viterbi's forward pass: add to each word's scores the best way to arrive at each tag."""
    for before, offset, size in _steps_after_the_first(packing):
        # With the sentences along the last axis, NumPy's inner loops are the long ones.
        leaving = np.ascontiguousarray(best[before : before + size].T)
        best[offset : offset + size] += (leaving[:, None] + transitions[:, :, None]).max(axis=0).T


def _steps_after_the_first(packing: Packing) -> list[tuple[int, int, int]]:
    """For each: the offset of the step before, its own offset, and its size."""
    return list(zip(packing.offsets, packing.offsets[1:], packing.sizes[1:], strict=False))


def decode(emissions: Scores, chain: Chain, packing: Packing) -> NDArray[np.int64]:
    """The best tag of each word, in packed order."""
    best = emissions.copy()
    best[: packing.count] += chain.start
    _add_best_paths(best, chain.transitions, packing)
    tags = np.empty(len(best), np.int64)
    tags[packing.last] = (best[packing.last] + chain.end).argmax(axis=1)
    # Finding the one pointer that a path uses is cheaper than storing all of them.
    for before, offset, size in reversed(_steps_after_the_first(packing)):
        into = chain.transitions.T[tags[offset : offset + size]]
        tags[before : before + size] = (best[before : before + size] + into).argmax(axis=1)
    return tags


class Posterior(NamedTuple):
    """The probabilities of a batch's tags, given its sentences."""

    passes: Passes
    moves: Scores
    packing: Packing

    def outside(self) -> Scores:
        """Each word's probability of being in no entity."""
        return self.passes.forward[:, 0] * self.passes.backward[:, 0]

    def factors(self, tags: NDArray[np.int64], continues: NDArray[np.bool_]) -> Scores:
        """A term for each word. Over an entity of `tags`, they multiply to its probability.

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
        onward /= np.maximum(backward[before, first], LEAST)[:, None]
        goes_on = continues[first, then]
        factors[after[goes_on]] = onward[goes_on, then[goes_on]]
        factors[before[~goes_on]] *= (onward * ~continues[first]).sum(axis=1)[~goes_on]
        return factors
