"""The ε and δ that hold for whoever has a model, and what they mean for one person."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from secfedner.plan.lineage import Lineage, adds_up
from secfedner.plan.settings import DPTarget, Settings
from secfedner.privacy.accountant import rounded_up, statement

# The `privacy` of a result or of an audit. docs/formats.md lists its keys.
Privacy = Mapping[str, Any]

WHAT_DP_IS = (
    "Differential privacy adds noise, so that a model is about as likely with any one unit of the "
    "data as without it. A smaller ε is more private, and δ is roughly the chance that the bound "
    "fails."
)
WEAKER_ANCESTOR = (
    "This model's ε does not cover the text that its ancestors read. An earlier run had no "
    "differential privacy, had it for another unit, or had data for which its ε does not hold."
)
UNITS = {
    "sentence": "The unit of privacy is one sentence. A person who is in several sentences is not "
    "protected by this bound.",
    "document": "The unit of privacy is one document, so the bound holds for a person who is in "
    "just one. For a person in two, it is much weaker: ε doubles, and δ grows too.",
    "subject": "The unit of privacy is one subject, such as a patient: all the documents that one "
    "site files under that person's id. For a patient of two sites, the bound is much weaker: ε "
    "doubles, and δ grows too. The bound does not protect a doctor or a relative who is in "
    "several patients' notes.",
    "site": "The unit of privacy is a whole site, with its text or with none. The bound above is "
    "for one person within a site. For a person at two sites, ε doubles again, and δ grows too.",
}
# No bound means anything from here on, and e to a far higher power would overflow.
_HUGE_EPSILON = 50


@dataclass(frozen=True)
class Bound:
    """The most that a model reveals about one `unit`, which can be more than its last run's ε.

    `causes` say why it is more. It is for the last run alone unless it `covers_ancestors`.
    """

    epsilon: float
    delta: float
    unit: str
    causes: tuple[str, ...]
    covers_ancestors: bool

    @classmethod
    def of(cls, run: DPTarget, ancestors: Lineage) -> "Bound":
        """Any ancestor may have read the same people, so their ε add up, and so do their δ."""
        epsilon, delta, unit = run
        causes, covers = [], adds_up(ancestors, unit)
        if ancestors and covers:
            epsilon += sum(origin.epsilon or 0 for origin in ancestors if origin)
            delta += sum(origin.delta or 0 for origin in ancestors if origin)
            causes.append("with the earlier models")
        if unit == "site":
            delta *= 1 + math.exp(min(epsilon, _HUGE_EPSILON))
            epsilon, unit = of_one_person(epsilon, unit), "person"
            causes.insert(0, "twice that of their site")
        if causes:
            # A float's error in a sum must not round 3.1 up to 3.11.
            epsilon = float(f"{epsilon:.12g}")
            delta = min(rounded_up(float(f"{delta:.12g}"), 2), 1.0)
        return cls(epsilon, delta, unit, tuple(causes), covers)

    def __str__(self) -> str:
        words = statement(self.epsilon, self.delta, self.unit)
        if not self.covers_ancestors:
            return f"{words}, from this run alone"
        return f"{words}, {', '.join(self.causes)}" if self.causes else words

    def meaning(self) -> str:
        """What a test for one unit can do, at the ε that is shown, which is rounded up."""
        ratio = math.exp(min(rounded_up(self.epsilon, 3), _HUGE_EPSILON))
        found = math.ceil(100 * min(0.01 * ratio + self.delta, 1 - (0.99 - self.delta) / ratio))
        outcome = f"it finds at most {found} in 100"
        if found >= 100:
            outcome = "this ε is too large to limit how many it finds"
        training = "training" if self.covers_ancestors else "the last run"
        return (
            "Suppose that someone holds the model and all the other data, and tests whether a "
            f"given {self.unit} was used in {training}. If the test wrongly accuses 1 in 100 of "
            f"those that were not used, {outcome} of those that were."
        )


def spent_by(plan: Settings, privacy: Privacy) -> DPTarget:
    """The guarantee of this run by itself, for the people of every site."""
    return DPTarget(plan.epsilon_for_all(privacy["epsilon"]), privacy["delta"], privacy["unit"])


def last_target(lineage: Lineage) -> DPTarget | None:
    """The guarantee of the last run that a model records."""
    last = lineage[-1] if lineage else None
    if last is None or last.epsilon is None or last.delta is None or last.unit is None:
        return None
    return DPTarget(last.epsilon, last.delta, last.unit)


def of_one_person(epsilon: float, unit: str) -> float:
    """A site with a person, and the site without, are each within ε of an empty site."""
    return 2 * epsilon if unit == "site" else epsilon


def for_one_person(run: DPTarget | None, ancestors: Lineage) -> list[str]:
    """Paragraphs for a reader who does not know differential privacy."""
    if run is None:
        return [
            "No differential privacy is known to limit what the model reveals about a person in "
            "its training text. Someone who holds the model may be able to tell that a word or a "
            "sentence was in that text. Guard the model as you guard the notes."
        ]
    bound = Bound.of(run, ancestors)
    paragraphs = [f"{WHAT_DP_IS} Here the bound is {bound}.", bound.meaning(), UNITS[run.unit]]
    if not bound.covers_ancestors:
        paragraphs.append(WEAKER_ANCESTOR)
    return paragraphs
