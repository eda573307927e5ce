"""A finished model as the start of a later run, which inherits its weights, key and census."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from secfedner._features.hashing import HASH_BYTES
from secfedner._model.local_model import ModelSpec, layout_for
from secfedner._model.storage import load_model
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.federation._global_step import GlobalModel
from secfedner.federation._shared_state import SharedState
from secfedner.federation._sources import AssetPaths
from secfedner.plan import Plan


def start_from(
    plan: Plan, given: AssetPaths, progress: Progress, may_complete: bool = True
) -> tuple[Plan, SharedState | None, AssetPaths]:
    """The plan with the model's network, the state before the first round, and its encoder."""
    path = given.initial_model
    if path is None:
        if plan.initial_model:
            raise InputError(
                f"The plan starts from the model with the weights digest {plan.initial_model}. "
                "Give its folder with --from."
            )
        return plan, None, given
    spec, weights = load_model(path, given.vectors_file, given.encoder, progress)
    needed = {
        "initial_model": hashlib.sha256(weights.tobytes()).hexdigest(),
        **_settings(spec),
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
    if layout_for(plan, spec.census) != spec.layout:
        raise _other_network(path)
    if spec.encoder and spec.encoder.files:
        given = replace(given, encoder=spec.encoder.files.name)
    return (
        plan,
        SharedState(0, spec.census, GlobalModel.initial(weights), spec.key),
        given,
    )


def _settings(spec: ModelSpec) -> dict[str, Any]:
    layout, census = spec.layout, spec.census
    settings: dict[str, Any] = {
        "labels": spec.labels,
        "vocab": spec.vocab,
        "tokeniser": spec.tokeniser,
        "hidden": layout.hidden,
        "char_filters": layout.char_filters,
        "table_dimension": layout.table_dimension,
        "vectors_digest": spec.vectors and spec.vectors.digest,
        "vectors_dimension": layout.vector_dimension or None,
        "initial_census_words": None if census is None else len(census) // HASH_BYTES,
    }
    settings["encoder_digest"] = None
    if spec.encoder:
        settings |= spec.encoder.config.settings()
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
