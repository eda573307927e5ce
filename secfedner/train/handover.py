"""How a successor run gets the state of the run before it.

One site gives the state's bits to a secure sum, and the others give zeros. So it travels under the
new group secret, which the sites seal to each other's signed, one-time X25519 keys. It has a sum's
seals, and a site that crashes takes it from the log again.
"""

from dataclasses import dataclass, replace

import numpy as np

from secfedner.errors import InputError, ProtocolError
from secfedner.models.kinds import model_for, relabelled
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.state import GlobalModel, SharedState
from secfedner.secagg._keys import KEY_BYTES
from secfedner.train.rings import Integers
from secfedner.vocab.census import word_count

_COUNTS, _KEY, _HASH = 2, KEY_BYTES // 4, 4
# A site may have taken a sum or two that the giver had not read when the run was stopped.
MOST_BEHIND = 2


def handover_length(weights: int, census_words: int) -> int:
    return _COUNTS + _KEY + _HASH * census_words + 3 * weights


@dataclass(frozen=True, repr=False)
class Carried:
    """What a site brings along from an earlier run."""

    state: SharedState
    old_key: bytes | None = None  # its vocabulary key, if the plan says that this is out of use
    is_outdated: bool = False  # the site missed the end of the run whose model is handed over


def carried_state(
    earlier: ResolvedPlan,
    state: SharedState,
    model: GlobalModel,
    plan: ResolvedPlan,
    keeps_key: bool,
) -> Carried:
    """A site's state under the `earlier` plan, with its key in it, as `plan` needs it."""
    words = word_count(state.census)
    old, new = model_for(earlier.network, words), model_for(plan.network, words)
    vectors = [
        relabelled(each, old, earlier.data.labels, new, plan.data.labels)
        for each in (model.weights, model.mean, model.variance)
    ]
    key, old_key = (state.inherited_key, None) if keeps_key else (None, state.inherited_key)
    for vector in vectors if old_key else ():
        for name, part in new.split(vector).items():
            if name.endswith("table"):
                part[:] = 0
    carried = replace(model, weights=vectors[0], mean=vectors[1], variance=vectors[2])
    return Carried(SharedState(census=state.census, model=carried, inherited_key=key), old_key)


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


def check_handover(
    total: Integers, own: Carried | None, plan: ResolvedPlan, name: str
) -> str | None:
    """A site that was in an earlier run vouches for what a newcomer gets. Returns any warning."""
    giver, (model, key, census) = plan.giver, unpacked(total, plan)
    closed, found = plan.continues.round if plan.continues else 0, None
    if model.round > closed + MOST_BEHIND:
        found = f"is from round {model.round}, after the plan's last"
    elif key and ((plan.continues and plan.continues.fresh_key) or (own and key == own.old_key)):
        raise ProtocolError("handover", "the plan has a fresh key, and an old one was given")
    elif own and own.state.model:
        ours = own.state.model
        lead, is_current = ours.round - model.round, not own.old_key or not key
        if lead > MOST_BEHIND:
            found = f"is {lead} rounds behind this site's"
        elif census != own.state.census or (is_current and key != own.state.inherited_key):
            found = "has another vocabulary than this site's"
        elif own.is_outdated:
            return (
                f"This site could not compare the model that {giver} handed over with its own, "
                "since it missed the end of the run before."
            )
        elif lead or not is_current:
            return (
                f"This site could not compare the model that {giver} handed over, of round "
                f"{model.round}, with its own, of round {ours.round}."
            )
        elif not np.array_equal(ours.weights, model.weights):
            found = "differs from this site's"
    if found:
        raise InputError(
            f"The model that {giver} hands over {found}. Ask the coordinator to amend the run "
            f"again, with --giver {name}. If this site's own copy is the faulty one, move its "
            "earlier run folders away, and ask to be removed and added again."
        )
    return None
