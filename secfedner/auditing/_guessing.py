"""From right guesses about canaries to a lower bound on ε (Steinke, Nasr and Jagielski 2023)."""

import bisect
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from secfedner._privacy.accountant import PrivacyEvent

_DOUBT = 0.05
_GUESS_COUNTS = (200, 1000, 10_000)
_SIMULATIONS = 400


@dataclass(frozen=True)
class Game:
    """Each canary is in by a coin's flip. The highest scores are guessed in, the lowest out."""

    canaries: int
    guesses: int
    delta: float

    def right_guesses(self, scores: NDArray[np.floating], is_in: NDArray[np.bool_]) -> int:
        half = self.guesses // 2
        order = np.argpartition(scores, [half - 1, len(scores) - half])
        return int(np.count_nonzero(~is_in[order[:half]]) + np.count_nonzero(is_in[order[-half:]]))

    def chance_of(self, right: int, epsilon: float) -> float:
        """No (ε, δ)-private mechanism lets this many be right with a greater chance."""
        tails = stats.binom.sf(np.arange(right - 1, -2, -1), self.guesses, special.expit(epsilon))
        slopes = (tails[1:] - tails[0]) / np.arange(1, len(tails))
        return float(tails[0] + 2 * self.canaries * self.delta * slopes.max(initial=0))

    def lower_bound(self, right: int) -> float:
        """The largest ε, in hundredths, that this result rules out with 95% confidence."""
        ruled_out = bisect.bisect_left(
            range(2000), True, key=lambda steps: self.chance_of(right, steps / 100) > _DOUBT
        )
        return max(ruled_out - 1, 0) / 100

    @property
    def reach(self) -> float:
        return self.lower_bound(self.guesses)

    def power(self, epsilon: float, spend: PrivacyEvent, rng: np.random.Generator) -> float:
        """The simulated chance of a bound above `epsilon`, were the noise half of the plan's."""
        needed = bisect.bisect_left(
            range(self.guesses + 1), True, key=lambda r: self.chance_of(r, epsilon) <= _DOUBT
        )
        if needed > self.guesses:
            return 0.0
        noise, caught = spend.noise_multiplier / 2 * math.sqrt(spend.steps), 0
        for _ in range(_SIMULATIONS):
            is_in = rng.random(self.canaries) < 0.5
            scores = rng.normal(0, noise, self.canaries)
            scores[is_in] += rng.binomial(spend.steps, spend.sample_rate, np.count_nonzero(is_in))
            caught += self.right_guesses(scores, is_in) >= needed
        return caught / _SIMULATIONS


def choose_game(canaries: int, epsilon: float, delta: float, spend: PrivacyEvent) -> Game:
    """From the plan alone, before any canary is drawn: the guesses with the most power."""
    counts = dict.fromkeys(min(count, max(canaries // 6 * 2, 2)) for count in _GUESS_COUNTS)
    games, rng = [Game(canaries, count, delta) for count in counts], np.random.default_rng(0)
    return max(
        games, key=lambda game: (round(game.power(epsilon, spend, rng), 1), game.reach > epsilon)
    )
