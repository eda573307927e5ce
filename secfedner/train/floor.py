"""The floor on a site's subjects.

A site with next to no text adds next to nothing to a sum. So it hides nobody of its own, and of
the two other sites in that sum, each can read the other's update.
"""

from collections.abc import Iterator

from secfedner.errors import InputError
from secfedner.plan.fields import MIN_SUBJECTS
from secfedner.plan.risks import has_bound
from secfedner.plan.rules import Facts, Finding, high
from secfedner.plan.settings import Settings
from secfedner.train.corpus import Corpus

COUNTS_SENTENCES = (
    "Some text marks no documents, so the floor on a site's subjects counted its sentences, which "
    "may all be about one person. Mark the documents, or add --subject."
)


def needs_floor(plan: Settings) -> bool:
    """Under differential privacy a site adds its noise, however little text it has.

    ε then holds for every site. A refusal would only tell the others something about a count,
    with no noise.
    """
    return plan.clients > 1 and not has_bound(plan)


def shortfall(name: str, subjects: int, least: int, facts: Facts) -> str:
    """Why a site with so few is refused, and what was counted."""
    counted = "subject" if subjects == 1 else "subjects"
    message = (
        f"{name} has only {subjects} {counted}, and a site needs {least}. One so small hides "
        "nobody, and lets a peer work out another site's update."
    )
    if facts.counts_sentences:
        message += " Where no subject is named, each document counts as one, and in text that "
        message += "marks no documents, each sentence."
    elif not facts.has_subjects:
        message += " Where no subject is named, each document counts as one."
    return message


def is_simulated_with_floor(plan: Settings, corpus: Corpus) -> bool:
    """Sites that are split from --train, or made up, are nobody's."""
    return needs_floor(plan) and not plan.split and not corpus.synthetic


def small_sites(plan: Settings, corpus: Corpus) -> Iterator[Finding]:
    if not is_simulated_with_floor(plan, corpus):
        return
    least = plan.min_subjects or MIN_SUBJECTS
    subjects, name = min(zip(corpus.subjects, corpus.shown.values(), strict=True))
    if subjects < least:
        yield high(
            "few-subjects",
            shortfall(name, subjects, least, corpus.facts),
            "Give it more text, merge it with another site, or leave it out. To simulate it as it "
            f"is, add --min-subjects {max(subjects, 1)}.",
        )


def check_floor(plan: Settings, corpus: Corpus) -> None:
    """Before a new simulation. A deployed site obeys its own policy."""
    for finding in small_sites(plan, corpus):
        raise InputError(f"{finding} [{finding.id}]")
