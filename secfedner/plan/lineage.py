"""Where a model came from: the runs that trained it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from secfedner.plan.replaced import Replaced
from secfedner.plan.settings import Settings


@dataclass(frozen=True)
class Origin:
    """One run that trained a model. `unit`, `epsilon` and `delta` are None if it had no DP."""

    plan_digest: str
    sites: int
    min_documents: int | None
    unit: str | None = None
    epsilon: float | None = None
    delta: float | None = None
    subject: str | None = None  # the field that named each document's subject
    first_plan_digest: str | None = None  # of its chain, by which the ledger knows the run
    is_exposed: bool = False  # it went on with data for which its ε does not hold
    stand_ins: Replaced | None = None  # None if it trained on the text as written
    starter: str | None = None  # the locale of a starter, which read generated notes alone

    def __post_init__(self) -> None:
        if len({self.unit is None, self.epsilon is None, self.delta is None}) > 1:
            raise ValueError


# Oldest first. None stands for the runs behind a model that does not say where it came from.
Lineage = tuple[Origin | None, ...]


def starter_of(lineage: Lineage) -> str | None:
    """The locale of a model that is a starter, and so has read no private text."""
    return lineage[0].starter if len(lineage) == 1 and lineage[0] else None


def ancestors_of(plan: Settings, recorded: Lineage) -> Lineage:
    """A run that started or learnt from a model, and has no record of it, has unknown ancestors."""
    known = _of_private_text(recorded)
    if not recorded and (plan.initial_model or plan.teacher):
        known = (None,)
    listed = {origin.first_plan_digest or origin.plan_digest for origin in known if origin}
    known += tuple(each for each in _finished_chains(plan) if each.first_plan_digest not in listed)
    if plan.continues and plan.continues.had_rare_words:
        # The chain's first runs protected less than its plan now says.
        digest = plan.continues.plans[0]
        privacy = plan.dp_unit, plan.epsilon, plan.delta
        first = Origin(digest, plan.clients, 1, *privacy, stand_ins=Replaced.of(plan))
        is_listed = any(origin and origin.plan_digest == first.plan_digest for origin in known)
        return known if is_listed else (*known, first)
    return known


def _finished_chains(plan: Settings) -> Iterator[Origin]:
    """By the plan's own account, which is all that a site that was not in them has."""
    if not plan.continues:
        return
    plans, start = plan.continues.plans, 0
    counts_documents = plan.vocab != "census" and plan.least_documents is not None
    for chain in plan.continues.finished or ():
        replaced = Replaced.of(plan)
        if replaced:
            kinds = {label: replaced.kinds.get(label, "none") for label in chain.labels}
            replaced = replace(replaced, kinds=kinds, weakened=chain.weakened)
        yield Origin(
            plan_digest=plans[chain.end - 1],
            sites=chain.sites,
            min_documents=chain.min_documents if counts_documents else None,
            unit=plan.dp_unit,
            epsilon=chain.epsilon,
            delta=chain.delta,
            subject=plan.subject,
            first_plan_digest=plans[start],
            stand_ins=replaced,
        )
        start = chain.end


def is_private(ancestors: Lineage) -> bool:
    runs = _of_private_text(ancestors)
    return all(each and each.epsilon is not None and not each.is_exposed for each in runs)


def adds_up(ancestors: Lineage, unit: str | None) -> bool:
    """Whether each has an ε for this unit. One for a sentence says nothing of a subject."""
    runs = _of_private_text(ancestors)
    return all(origin and origin.unit == unit and not origin.is_exposed for origin in runs)


def _of_private_text(lineage: Lineage) -> Lineage:
    """A starter read nobody's text, so it needs no ε and no stand-ins."""
    return tuple(origin for origin in lineage if not (origin and origin.starter))
