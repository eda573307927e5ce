"""How a successor run gets the state of the run before it.

One site gives the state's bits to a secure sum, and the others give zeros. So it travels under the
new group secret, which the sites seal to each other's signed, one-time X25519 keys. It has a sum's
seals, and a site that crashes takes it from the log again.
"""

from dataclasses import replace

import numpy as np

from secfedner._config.resolve import ResolvedPlan
from secfedner._features.census import word_count
from secfedner._federated.server_optimizer import GlobalModel, SharedState
from secfedner._federated.updates import Integers
from secfedner._model.kinds import model_for, relabelled
from secfedner.errors import InputError
from secfedner.secagg._keys import KEY_BYTES

_COUNTS, _KEY, _HASH = 2, KEY_BYTES // 4, 4
# A site may have taken a sum or two that the giver had not read when the run was stopped.
MOST_BEHIND = 2


def handover_length(weights: int, census_words: int) -> int:
    return _COUNTS + _KEY + _HASH * census_words + 3 * weights


def carried_state(
    earlier: ResolvedPlan, state: SharedState, model: GlobalModel, key: bytes, plan: ResolvedPlan
) -> SharedState:
    """A site's state under the `earlier` plan, as `plan` needs it."""
    words = word_count(state.census)
    old, new = model_for(earlier.network, words), model_for(plan.network, words)
    vectors = [
        relabelled(each, old, earlier.data.labels, new, plan.data.labels)
        for each in (model.weights, model.mean, model.variance)
    ]
    keeps_key = new.table_size and not (plan.continues and plan.continues.fresh_key)
    for vector in () if keeps_key or not new.table_size else vectors:
        new.split(vector)["table"][:] = 0
    carried = replace(model, weights=vectors[0], mean=vectors[1], variance=vectors[2])
    return SharedState(0, state.census, carried, key if keeps_key else None)


def packed(state: SharedState, model: GlobalModel) -> Integers:
    texts = (state.inherited_key or bytes(KEY_BYTES)) + (state.census or b"")
    vectors = (each.view(np.int32) for each in (model.weights, model.mean, model.variance))
    counts = np.array([model.round, model.steps], np.int32)
    return np.concatenate([counts, np.frombuffer(texts, "<i4"), *vectors], dtype=np.int32)


def unpacked(total: Integers, plan: ResolvedPlan) -> tuple[GlobalModel, bytes | None, bytes | None]:
    """The model, the vocabulary's key and the census."""
    ends = np.cumsum([_COUNTS, _KEY, _HASH * plan.network.initial_census_words])
    counts, key, census, rest = np.split(total, ends)
    weights, mean, variance = (part.view(np.float32).copy() for part in np.split(rest, 3))
    return (
        GlobalModel(weights, mean, variance, int(counts[0]), int(counts[1])),
        key.astype("<i4").tobytes() if key.any() else None,
        census.astype("<i4").tobytes() if plan.network.vocab == "census" else None,
    )


def check_handover(total: Integers, own: SharedState | None, giver: str, name: str) -> None:
    """A site that was in the earlier run vouches for what a newcomer gets."""
    if not (own and own.model):
        return
    lead = own.model.round - int(total[0])
    # Not Adam's moments, which a site that has finished has set to zero.
    compared = slice(-2 * len(own.model.weights))
    if lead > MOST_BEHIND:
        found = f"is {lead} rounds behind this site's"
    elif not lead and not np.array_equal(packed(own, own.model)[compared], total[compared]):
        found = "differs from this site's"
    else:
        return
    raise InputError(
        f"The model that {giver} hands over {found}. Ask the coordinator to amend the run again, "
        f"with --giver {name}. If this site's own copy is the faulty one, move its earlier run "
        "folders away, and it joins as a newcomer does."
    )
