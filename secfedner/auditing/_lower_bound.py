"""Test the claimed ε: gradient canaries go through the real sampling, clip, noise and masks."""

from typing import Any

import numpy as np

from secfedner._model.bilstm_crf.clipping import UnitClipper
from secfedner._model.bilstm_crf.layout import Weights
from secfedner._model.local_model import ModelSpec, layout_for
from secfedner._privacy.accountant import PrivacyEvent
from secfedner._progress import Progress
from secfedner.auditing._guessing import Game, choose_game
from secfedner.auditing._rehearsal import rehearsal
from secfedner.federation._global_step import GlobalModel
from secfedner.federation._host import Holding
from secfedner.federation._machine import ComputeOptions
from secfedner.federation._preparation import Inputs
from secfedner.federation._updates import LocalTraining, WholeSite
from secfedner.plan import Plan

_CLIP_TRIALS, _CLIP_BATCH = 16, 32


def lower_bounds(
    plan: Plan, canaries: int, compute: ComputeOptions, progress: Progress
) -> dict[str, Any]:
    claimed = plan.epsilon or 0.0
    spend = PrivacyEvent(plan.noise_multiplier or 0.0, plan.sample_rate or 0.0, plan.rounds)
    count = min(canaries, layout_for(plan, None).size)
    game = choose_game(count, claimed, plan.delta or 0.0, spend)
    right, right_without_noise = (
        play(plan, game, factor, compute, progress) for factor in (1.0, 0.0)
    )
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
    plan: Plan,
    game: Game,
    noise_factor: float,
    compute: ComputeOptions,
    progress: Progress,
) -> int:
    """The right guesses of the strongest observer that the plan's ε covers.

    It knows all other data, so there is none. The colluders take their own noise out of each sum,
    and as many sites as the plan allows stay away.
    """
    rng = np.random.default_rng([plan.seed, 0xCA9A])
    places = rng.choice(layout_for(plan, None).size, game.canaries, replace=False)
    is_in = rng.random(game.canaries) < 0.5
    others = plan.clients - 1
    insiders = others if plan.dp_noise == "local" else min(plan.colluders, others)
    task = "Canaries" if noise_factor else "Control: no noise"
    with rehearsal(plan, [((), ())] * plan.clients, compute, progress) as run:
        run.tell(run.names[:-1], "hold_only_canaries", [], noise_factor)
        run.tell(run.names[-1:], "hold_only_canaries", places[is_in].tolist(), noise_factor)
        run.prepare(Inputs())
        scores = np.zeros(game.canaries)
        for _ in run.rounds(task, run.names[insiders:-1][: plan.max_dropouts]):
            if (total := run.others_sum(insiders)) is not None:
                scores += total[places]
    return game.right_guesses(scores, is_in)


def largest_move(plan: Plan, spec: ModelSpec, weights: Weights, holding: Holding) -> float:
    """How far one more real unit moved a batch's clipped sum, at most, in clip norms.

    Real units are clipped by code that a gradient canary cannot enter.
    """
    (sentences, sizes), norm = holding, plan.clip_norm or 0.0
    if not plan._samples_units:
        site = WholeSite(LocalTraining(plan, spec, sentences, 0, "cpu"))
        return float(np.linalg.norm(site.clipped_sum(GlobalModel.initial(weights), norm)) / norm)
    clipper = UnitClipper(spec.layout, spec.tagset(), sentences, sizes, spec.vocabulary())
    clipper.load(weights)
    rng, moves = np.random.default_rng(0), []
    for _ in range(_CLIP_TRIALS):
        units = rng.permutation(len(clipper))[:_CLIP_BATCH]
        moves.append(clipper.clipped_sum(units, norm) - clipper.clipped_sum(units[1:], norm))
    return float(np.linalg.norm(moves, axis=1).max() / norm)
