"""A successor's plan: how the coordinator proposes one, and how a site checks it.

A live roster never changes, since every key is bound to it. A successor is a new run, with a new
group secret, that the sites confirm like any other.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from secfedner.deploy.enrolment.site_dir import Card
from secfedner.deploy.position import Position
from secfedner.errors import InputError
from secfedner.plan.fields import Continuation, FinishedChain
from secfedner.plan.replaced import (
    Replaced,
    label_map_of,
    listed,
    weakened_by_kind,
    weakened_by_map,
)
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.settings import Settings
from secfedner.plan.stand_ins import usual_kind
from secfedner.secagg._terms import MIN_SUM
from secfedner.train.job import check_sizes
from secfedner.train.schedule import Handover, Schedule

# Nothing here changes the network's inputs or the noise multiplier.
AMENDABLE = (
    "labels",
    "rounds",
    "max_dropouts",
    "colluders",
    "dp_units",
    "sites",
    "gate",
    "pool_scores",
)
# A later run has an ε of its own, and these follow from that.
OF_ONE_CHAIN = ("epsilon", "delta", "sample_rate", "global_learning_rate", "noise_multiplier")
_DERIVED = (
    *("roster", "clients", "authority", "continues"),
    *("min_documents", "initial_census_words", "stand_in_kinds"),
)


@dataclass(frozen=True)
class Amendment:
    """What the coordinator asks to change."""

    added: Sequence[Card] = ()
    removed: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    fresh_key: bool = False
    giver: str | None = None


def successor_of(
    earlier: ResolvedPlan, position: Position, asked: Amendment, authority: str
) -> ResolvedPlan:
    fixed = sorted(asked.settings.keys() - set(AMENDABLE))
    if fixed:
        raise InputError(
            f"A successor cannot change {fixed[0]}, only {', '.join(AMENDABLE)}. For a new ε, use "
            "`coordinator next`. For more, start a new federation with --initial-model."
        )
    return plan_after(earlier, position, asked, authority, lambda chain: chain)


def plan_after(
    earlier: ResolvedPlan,
    position: Position,
    asked: Amendment,
    authority: str,
    recast: Callable[[Continuation], Continuation],
) -> ResolvedPlan:
    """`recast` may turn a successor's account of the past into a later run's."""
    old, roster = earlier, _roster(earlier, asked)
    sites = {name: own for name, own in (old.sites or {}).items() if name in roster}
    settings = {"sites": sites or None, **asked.settings}
    settings |= {"roster": roster, "clients": len(roster), "authority": authority}
    if position.has_asked_counts or position.step >= Schedule(earlier).last_round.number:
        # Two totals for one model would differ by exactly the counts of a site that left or came.
        settings["pool_scores"] = None
    # No successor lets a word that occurs once write to the table.
    counts = old.vocab != "census" and old.least_documents is not None
    if counts:
        settings["min_documents"] = max(old.min_documents, 2)
    if old.takes_census and position.round:
        settings["initial_census_words"] = position.census_words
    chain = _continuation(earlier, position, roster, asked, counts or old.counts_documents)
    chain = recast(chain)
    plan = ResolvedPlan.of(old, **settings, continues=chain)
    if old.has_stand_ins:
        added = {label: usual_kind(label) for label in plan.labels or ()}
        plan = ResolvedPlan.of(plan, stand_in_kinds=added | old.label_kinds)
    _check_changes(old, plan, chain)
    check_sizes(plan.checked())
    return plan


def as_finished(last: ResolvedPlan) -> FinishedChain:
    before = last.continues
    return FinishedChain(
        end=len(before.plans) + 1 if before else 1,
        sites=len({*last.names, *(before.left if before else ())}),
        labels=last.data.labels,
        weakened=_weakened(last),
        min_documents=1 if _had_rare_words(last) else last.min_documents,
        epsilon=last.epsilon,
        delta=last.delta,
    )


def _weakened(plan: ResolvedPlan) -> tuple[str, ...]:
    replaced = Replaced.of(plan)
    return replaced.weakened if replaced else ()


def _roster(earlier: ResolvedPlan, asked: Amendment) -> dict[str, str]:
    before = _members(earlier)
    unknown = sorted(set(asked.removed) - before.keys())
    if unknown:
        raise InputError(f"{unknown[0][:40]!r} is not on the roster: {', '.join(earlier.names)}.")
    roster = {name: key for name, key in before.items() if name not in asked.removed}
    for card in asked.added:
        if card.name in roster or card.public_key in roster.values():
            raise InputError(
                f"The name or the identity of {card.name} is on the roster already. For a new "
                "certificate, use `coordinator renew`. For a new identity, --remove the old one "
                "too."
            )
        roster[card.name] = card.public_key
    if len(roster) < MIN_SUM:
        raise InputError(
            f"At least three sites must remain, and that leaves {len(roster)}. Add a site too."
        )
    return roster


def _members(plan: ResolvedPlan) -> dict[str, str]:
    return dict(plan.roster or {})


def _continuation(
    earlier: ResolvedPlan,
    position: Position,
    roster: dict[str, str],
    asked: Amendment,
    counts: bool,
) -> Continuation:
    before, members = earlier.continues, _members(earlier)
    plans = (*(before.plans if before else ()), earlier.digest.hex())
    finished = before.finished if before else None
    if not (position.round or finished):
        return Continuation(plans=plans, round=0)
    # If the earlier plan's own handover never took place, what it meant to do still stands.
    undone = before if before and before.giver and position.step < Handover.number else None
    stayed = {name for name, _ in members.items() & roster.items()}
    # A site that is removed and added again has lost its copy.
    holders = sorted(stayed - {*asked.removed, *(undone.joined if undone else ())})
    furthest = {str(undone.giver): 1} if undone else position.checkpoints
    giver = asked.giver or max(holders, key=lambda name: furthest.get(name, 0), default="")
    if giver not in holders:
        raise InputError(
            "The model must be handed over by a site that holds it and stays. Those are: "
            f"{', '.join(holders) or 'none'}."
        )
    is_fresh = asked.fresh_key or bool(undone and undone.fresh_key)
    left = (before.left if before else {}) | dict.fromkeys(members.keys() - stayed, True)
    keeps_key = earlier.network.trains_a_table and not is_fresh
    return Continuation(
        plans=plans,
        round=position.round,
        giver=giver,
        joined=tuple(sorted(roster.keys() - set(holders))),
        left={name: had and keeps_key for name, had in sorted(left.items())},
        key_since=len(plans) if is_fresh else before.key_since if before else 0,
        had_rare_words=_had_rare_words(earlier) and counts,
        weakened=_weakened(earlier) or None,
        finished=finished,
    )


def _had_rare_words(plan: ResolvedPlan) -> bool:
    """Whether a word in a single document has written to the table."""
    return plan.least_documents == 1 or bool(plan.continues and plan.continues.had_rare_words)


def _check_changes(old: ResolvedPlan, new: Settings, chain: Continuation) -> None:
    missing = [label for label in old.labels or () if label not in (new.labels or ())]
    if missing:
        raise InputError(f"A successor can only add labels. List {', '.join(missing)} too.")
    for name in sorted((old.roster or {}).keys() & (new.roster or {}).keys()):
        before, after = (weakened_by_map(each, label_map_of(each, name)) for each in (old, new))
        if new.has_stand_ins and after - before:
            raise InputError(
                f"The label map of {name} would weaken the stand-ins for {listed(after - before)}, "
                "which a successor cannot do. Map them as before, or start a new federation."
            )
    if new.colluders > old.colluders:
        raise InputError(
            f"The rounds so far withstand {old.colluders} colluding, and a successor cannot claim "
            "more for them. Leave --colluders out, or start a new federation."
        )
    if new.pool_scores and not old.pool_scores:
        raise InputError("A successor cannot begin to pool scores. Leave pool_scores out.")
    if old.epsilon and new.rounds != old.rounds and old.digest.hex() in chain.own_plans:
        raise InputError(
            "The noise was set for the plan's rounds, so other --rounds would not keep its ε. For "
            "more training, let this run finish, and use `coordinator next`."
        )
    if new.rounds < chain.round:
        raise InputError(
            f"--rounds counts the whole chain, which has closed {chain.round}. Raise it."
        )
    if chain.fresh_key and (not old.trains_a_table or old.vocab == "census"):
        cause = (
            "its census is made of the old key's hashes" if old.trains_a_table else "it has no key"
        )
        raise InputError(f"This model cannot get a fresh key: {cause}. Leave out --fresh-key.")
    if new.rounds == chain.round and (chain.fresh_key or new.labels != old.labels):
        more = "Use `coordinator next`" if old.epsilon else "Raise --rounds"
        raise InputError(f"No round is left to learn a new table or label in. {more}.")


def check_successor(earlier: ResolvedPlan, plan: ResolvedPlan, has_model: bool) -> None:
    """What a plan says of the past is shown to every site, and only those that were there know."""
    if plan.continues is None:
        return
    untrue = next(_untruths(earlier, plan, plan.continues, has_model), None)
    if untrue:
        raise InputError(
            f"This plan says that it continues the run {earlier.digest.hex()[:12]}, but its "
            f"{untrue} does not fit that run. Do not join: tell the other sites."
        )
    _check_changes(earlier, plan, plan.continues)


def _untruths(
    earlier: ResolvedPlan, plan: ResolvedPlan, chain: Continuation, has_model: bool
) -> Iterator[str]:
    free = (*AMENDABLE, *_DERIVED, *(OF_ONE_CHAIN if has_ended(earlier, chain) else ()))
    for name in Settings.model_fields:
        if name not in free and getattr(earlier, name) != getattr(plan, name):
            yield name
    if not _has_true_finished_chains(earlier, chain):
        yield "account of the finished runs"
    # An added label's usual kind may differ by release, but the label must not lose by it.
    has_same_kinds = earlier.label_kinds.items() <= plan.label_kinds.items()
    weakens = plan.has_stand_ins and weakened_by_kind(plan) - weakened_by_kind(earlier)
    if weakens or not has_same_kinds:
        yield "stand_in_kinds"
    before = earlier.continues.plans if earlier.continues else ()
    if chain.plans[: len(before) + 1] != (*before, earlier.digest.hex()):
        yield "list of earlier plans"
    if plan.min_documents not in (earlier.min_documents, max(earlier.min_documents, 2)):
        yield "min_documents"
    if not (chain.giver and has_model):
        return
    gone = {each for each, _ in _members(earlier).items() - _members(plan).items()}
    come = {each for each, _ in _members(plan).items() - _members(earlier).items()}
    left = (earlier.continues.left if earlier.continues else {}) | dict.fromkeys(gone, True)
    keeps_key = earlier.network.trains_a_table and holds_key(earlier, chain)
    hides_a_leaver = any(
        each not in chain.left or (had_key and keeps_key and not chain.left[each])
        for each, had_key in left.items()
    )
    # Others may have joined in a later run, whose handover this site missed.
    hides_a_newcomer = chain.plans[-1] == earlier.digest.hex() and not come <= set(chain.joined)
    if hides_a_leaver or hides_a_newcomer:
        yield "account of who has left or joins"
    if not has_ended(earlier, chain) and not set(_weakened(earlier)) <= set(_weakened(plan)):
        yield "account of real names"
    if _had_rare_words(earlier) and plan.counts_documents and not chain.had_rare_words:
        yield "account of rare words"


def _has_true_finished_chains(earlier: ResolvedPlan, chain: Continuation) -> bool:
    """A newcomer takes the model's ε from this account, so those who were there vouch for it."""
    known = (earlier.continues.finished if earlier.continues else None) or ()
    claimed = chain.finished or ()
    if not has_ended(earlier, chain):
        return claimed == known
    if claimed[: len(known)] != known or len(claimed) == len(known):
        return False
    own, true = claimed[len(known)], as_finished(earlier)
    if own.end == true.end:
        return own == true
    # Successors came after this plan, and may have changed the rest.
    has_same_bound = (own.epsilon, own.delta) == (true.epsilon, true.delta)
    hides_more = set(true.weakened) - set(own.weakened) or own.min_documents > true.min_documents
    return own.end > true.end and has_same_bound and not hides_more


def has_ended(earlier: ResolvedPlan, chain: Continuation) -> bool:
    """Whether, by a later plan's account, this one is of a finished chain, with another ε."""
    digest = earlier.digest.hex()
    return digest in chain.plans and digest not in chain.own_plans


def holds_key(earlier: ResolvedPlan, chain: Continuation) -> bool:
    """Whether this earlier run's vocabulary key is still in use, by the successor's account."""
    return earlier.digest.hex() in chain.plans[chain.key_since :]
