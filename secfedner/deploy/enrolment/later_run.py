"""The plan of a later run, which starts from a finished one's model and spends an ε of its own."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from secfedner.deploy.enrolment.amendment import AMENDABLE, Amendment, as_finished, plan_after
from secfedner.deploy.position import Position
from secfedner.errors import InputError
from secfedner.plan.fields import Continuation
from secfedner.plan.files import checked_singly
from secfedner.plan.recipes import defaults_for
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.accountant import calibrate
from secfedner.train.schedule import Schedule

_CHANGEABLE = (*AMENDABLE, "epsilon", "delta")
# The recipes work these out from ε and the number of units.
_FOLLOW_THE_BUDGET = ("delta", "sample_rate", "rounds", "global_learning_rate")


def later_run_of(
    earlier: ResolvedPlan, position: Position, asked: Amendment, authority: str
) -> ResolvedPlan:
    """If `earlier` is itself a later run that has taken no step, this one replaces it."""
    recast: Callable[[Continuation], Continuation] = partial(_after_the_end, earlier)
    if is_new_later_run(earlier) and not position.step:
        recast = _without_the_last_plan
    elif position.step != Schedule(earlier).signing.number:
        raise InputError(
            f"A later run starts from a finished model, and this run is at round {position.round} "
            f"of {earlier.rounds}. Go on with `coordinator serve`, or change it with `amend`."
        )
    fixed = sorted(asked.settings.keys() - set(_CHANGEABLE))
    if not earlier.epsilon:
        fixed += sorted(asked.settings.keys() & {"epsilon", "delta", "dp_units"})
    if fixed:
        raise InputError(
            f"A later run of this plan cannot set {fixed[0]}. For that, start a new federation "
            "with --initial-model."
        )
    if earlier.epsilon:
        asked = replace(asked, settings=_with_new_noise(earlier, checked_singly(asked.settings)))
    return plan_after(earlier, position, asked, authority, recast)


def is_new_later_run(plan: ResolvedPlan) -> bool:
    return bool(plan.continues and plan.continues.finished and not plan.continues.own_plans)


def _after_the_end(last: ResolvedPlan, chain: Continuation) -> Continuation:
    finished = (*(chain.finished or ()), as_finished(last))
    return chain.model_copy(update={"round": 0, "weakened": None, "finished": finished})


def _without_the_last_plan(chain: Continuation) -> Continuation:
    plans = chain.plans[:-1]
    key_since = min(chain.key_since, len(plans))
    return chain.model_copy(update={"plans": plans, "weakened": None, "key_since": key_since})


def _with_new_noise(earlier: ResolvedPlan, changes: Mapping[str, Any]) -> dict[str, Any]:
    """What was a default in the earlier plan is worked out again. What was chosen stays."""
    old = earlier.model_dump(exclude_none=True)
    usual = [name for name in _FOLLOW_THE_BUDGET if defaults_for(old).get(name) == old[name]]
    chosen = {name: old[name] for name in old.keys() - set(usual)} | dict(changes)
    new = defaults_for(chosen) | chosen
    if "delta" not in changes:
        # A ledger's limit keeps its δ, and refuses a run with a larger one.
        new["delta"] = min(new["delta"], old["delta"])
    noise = calibrate(new["epsilon"], new["delta"], new["sample_rate"], new["rounds"])
    return {**changes, **{name: new[name] for name in usual}, "noise_multiplier": noise}
