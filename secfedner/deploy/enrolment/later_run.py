"""The plan of a later run, which starts from a finished one's model and spends an ε of its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from secfedner.deploy.enrolment.amendment import AMENDABLE, Amendment, plan_after
from secfedner.deploy.position import Position
from secfedner.errors import InputError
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
    if position.step != Schedule(earlier).signing.number:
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
    return plan_after(earlier, position, asked, authority, is_later_run=True)


def _with_new_noise(earlier: ResolvedPlan, changes: Mapping[str, Any]) -> dict[str, Any]:
    """What was a default in the earlier plan is worked out again. What was chosen stays."""
    old = earlier.model_dump(exclude_none=True)
    usual = [name for name in _FOLLOW_THE_BUDGET if defaults_for(old).get(name) == old[name]]
    chosen = {name: old[name] for name in old.keys() - set(usual)} | dict(changes)
    new = defaults_for(chosen) | chosen
    noise = calibrate(new["epsilon"], new["delta"], new["sample_rate"], new["rounds"])
    return {**changes, **{name: new[name] for name in usual}, "noise_multiplier": noise}
