"""A finished model as the start of a later run, which inherits its weights, key and census."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.federation._global_step import GlobalModel
from secfedner.federation._shared_state import SharedState
from secfedner.federation._sources import Pretrained
from secfedner.model import _storage
from secfedner.model._blueprint import Blueprint, layout_for
from secfedner.plan import Plan
from secfedner.vocab._hashing import HASH_BYTES


def start_from(
    plan: Plan, given: Pretrained, progress: Progress, may_complete: bool = True
) -> tuple[Plan, SharedState | None, Pretrained]:
    """The plan with the model's network, the state before the first round, and its encoder."""
    path = given.initial_model
    if path is None:
        if plan.initial_model:
            raise InputError(
                f"The plan starts from the model with the weights digest {plan.initial_model}. "
                "Give its folder with --from."
            )
        return plan, None, given
    blueprint, weights = _storage.load(path, given.vectors_file, given.encoder, progress)
    needed = {
        "initial_model": hashlib.sha256(weights.tobytes()).hexdigest(),
        **_settings(blueprint),
    }
    fixed = needed.keys() & plan._given.keys() if may_complete else needed
    if clashes := [
        name for name in needed if name in fixed and getattr(plan, name) != needed[name]
    ]:
        raise InputError(
            f"{path} does not fit the plan. To start from it, the plan needs: "
            f"{'; '.join(f'{name} = {needed[name]}' for name in clashes)}."
        )
    plan = plan.replace(**needed)
    if layout_for(plan, blueprint.census) != blueprint.layout:
        raise _other_network(path)
    if blueprint.encoder and blueprint.encoder.files:
        given = replace(given, encoder=blueprint.encoder.files.name)
    return (
        plan,
        SharedState(0, blueprint.census, GlobalModel.initial(weights), blueprint.key),
        given,
    )


def _settings(blueprint: Blueprint) -> dict[str, Any]:
    layout, census = blueprint.layout, blueprint.census
    settings: dict[str, Any] = {
        "labels": blueprint.labels,
        "vocab": blueprint.vocab,
        "tokeniser": blueprint.tokeniser,
        "hidden": layout.hidden,
        "char_filters": layout.char_filters,
        "table_dimension": layout.table_dimension,
        "vectors_digest": blueprint.vectors and blueprint.vectors.digest,
        "vectors_dimension": layout.vector_dimension or None,
        "initial_census_words": None if census is None else len(census) // HASH_BYTES,
    }
    settings["encoder_digest"] = None
    if blueprint.encoder:
        settings |= blueprint.encoder.spec.settings()
        # The network can learn to do with more context, or with less.
        del settings["encoder_context"]
    if layout.char_dimension:
        settings["char_dimension"] = layout.char_dimension
    if layout.table_size and census is None:
        settings["table_rows"] = layout.table_size
    return settings


def _other_network(path: Path) -> InputError:
    return InputError(
        f"{path} has another network than the plan. Give --preset paper if it was trained with "
        "that, and otherwise leave it out."
    )
