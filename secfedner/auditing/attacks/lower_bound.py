"""Test the claimed ε: gradient canaries go through the real sampling, clip, noise and masks.

Right guesses about them give a lower bound on ε (Steinke, Nasr and Jagielski 2023).
"""

import bisect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from secfedner._progress import Progress
from secfedner.auditing.attacks.audit_run import audit_run
from secfedner.models.kinds import model_for
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.accountant import PrivacyEvent
from secfedner.privacy.noise import DPConfig
from secfedner.runs.state import GlobalModel
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Holding
from secfedner.train.updates import units_for

_DOUBT = 0.05
_GUESS_COUNTS = (200, 1000, 10_000)
_SIMULATIONS = 400
_CLIP_TRIALS, _CLIP_BATCH = 16, 32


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


def lower_bounds(
    plan: ResolvedPlan,
    privacy: DPConfig,
    canaries: int,
    compute: ComputeOptions,
    progress: Progress,
) -> dict[str, Any]:
    claimed, spend = privacy.epsilon, privacy.event
    count = min(canaries, model_for(plan.network).size)
    game = choose_game(count, claimed, privacy.delta, spend)
    right = play(plan, game, 1.0, compute, progress)
    right_without_noise = play(plan, game, 0.0, compute, progress)
    return {
        "claimed": claimed,
        "bound": game.lower_bound(right),
        "violation_found": game.lower_bound(right) > claimed,
        "right": right,
        "guesses": game.guesses,
        "canaries": game.canaries,
        "reach": game.reach,
        # Drawn afresh: the estimate that picked the game would flatter it.
        "power": game.power(claimed, spend, np.random.default_rng(1)),
        "bound_without_noise": game.lower_bound(right_without_noise),
    }


def play(
    plan: ResolvedPlan, game: Game, noise_factor: float, compute: ComputeOptions, progress: Progress
) -> int:
    """The right guesses of the strongest observer that the plan's ε covers.

    It knows all other data, so there is none. The colluders take their own noise out of each sum,
    and as many sites as the plan allows stay away.
    """
    rng = np.random.default_rng([plan.seed, 0xCA9A])
    places = rng.choice(model_for(plan.network).size, game.canaries, replace=False)
    is_in = rng.random(game.canaries) < 0.5
    others = len(plan.names) - 1
    insiders = others if plan.dp_noise == "local" else min(plan.terms.colluders, others)
    task = "Canaries" if noise_factor else "Control: no noise"
    with audit_run(plan, [Holding(())] * len(plan.names), compute, progress) as run:
        run.hold_only_canaries(places[is_in], noise_factor)
        run.prepare()
        scores = np.zeros(game.canaries)
        for _ in run.rounds(task, run.plan.names[insiders:-1][: plan.max_dropouts]):
            if (total := run.others_sum(insiders)) is not None:
                scores += total[places]
    return game.right_guesses(scores, is_in)


def largest_move(
    plan: ResolvedPlan, privacy: DPConfig, spec: ModelSpec, weights: Weights, holding: Holding
) -> float:
    """How far one more real unit moved a batch's clipped sum, at most, in clip norms.

    Real units are clipped by code that a gradient canary cannot enter.
    """
    norm = privacy.clip_norm
    if not plan.data.sampled_unit:
        site = units_for(plan, privacy, spec, (), holding, "cpu")
        return float(np.linalg.norm(site.clipped_sum(GlobalModel.initial(weights), norm)) / norm)
    clipper = spec.model.clipper(spec, *holding)
    clipper.load(weights)
    rng, moves = np.random.default_rng(0), []
    for _ in range(_CLIP_TRIALS):
        units = rng.permutation(len(clipper))[:_CLIP_BATCH]
        moves.append(clipper.clipped_sum(units, norm) - clipper.clipped_sum(units[1:], norm))
    return float(np.linalg.norm(moves, axis=1).max() / norm)
