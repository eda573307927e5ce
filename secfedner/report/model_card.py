"""The model card, which travels with a model to people who never saw its run."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from secfedner._environment import VERSION
from secfedner.plan.lineage import Lineage, adds_up, ancestors_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import risks
from secfedner.plan.rules import Facts
from secfedner.privacy.accountant import rounded_up, statement
from secfedner.report.exposure import limits, origin_in_words, with_collusion
from secfedner.report.held_out import HeldOut, Share, TypeRow
from secfedner.report.markdown import bullets, code, codes, escaped
from secfedner.report.rows import percent
from secfedner.report.verdict import Verdict, public_facts, verdict_on_lineage, verdict_on_plan
from secfedner.runs.folder import RunFolder
from secfedner.runs.result import Result

# A type with a lower recall is named at the top of the card.
WEAK_RECALL = 0.8
_SIMULATED = (
    "This run was a simulation: one machine held all the sites' text and keys. Had the sites been "
    "on separate machines, each party would have seen this:"
)
_NOT_CO_SIGNED = (
    "**Not co-signed.** One site exported this model from its own checkpoint, before the run had "
    "ended. The other sites have not confirmed that they hold the same weights."
)
_TAUGHT = (
    "It learnt from text that a teacher model labelled, and the teacher's runs are its ancestors. "
    "**It has no ε**: a teacher's ε does not cover the text that this run read."
)
_CHAINED = (
    "The earlier rounds ran under the earlier plans below, which may have had other sites, and "
    "allowed more dropouts."
)
_NO_RUN = (
    "This card was made without the finished run that trained the model. So it cannot say what the "
    "coordinator and the other sites could see, or whether the data was real. The card in the "
    "model's own folder does."
)
_USUAL_USE = (
    "to find, or to help remove, the entity types below in text like its training text, with a "
    "person checking the result. Its owners have stated no narrower use"
)
_MISSES = (
    "It misses entities, more so on text unlike its training data. Redaction with it meets no "
    "legal standard by itself."
)
_ONE_UNIT = {
    "sentence": "The unit of privacy is one sentence. A person who is in several sentences is not "
    "protected by this limit.",
    "document": "The unit of privacy is one document, so the limit holds for a person who is in "
    "just one. For a person in two, it is much weaker: ε doubles, and δ grows too.",
    "subject": "The unit of privacy is one subject, such as a patient: all the documents that one "
    "site files under that person's id. For a patient of two sites, the limit is much weaker: ε "
    "doubles, and δ grows too. It does not protect a doctor or a relative who is named in several "
    "patients' notes.",
    "site": "The unit of privacy is a whole site, with its text or with none. For one person "
    "within a site, ε doubles and δ grows too, and they do so again for a person at two sites.",
}
_WEAKER_ANCESTOR = (
    "**This model's ε does not cover the text that its ancestors read.** An earlier run had no "
    "differential privacy, or had it for another unit."
)
_KEPT = (
    "This run did not raise the score on its dev set, so the weights are those of the earlier "
    "model, unchanged."
)
_PARTIES = (
    "A *site* is an organisation that trains on its own notes. In each round it sends an *update*, "
    "its change to the model. The *coordinator* is the server that adds the updates into a *sum*. "
    "*Masks* are random numbers that hide each update on its way."
)


class TrainingRun(NamedTuple):
    """The run that made the model. One that a site exported before the end has no `result`."""

    plan: ResolvedPlan
    facts: Facts
    rounds: int
    result: Result | None = None

    @classmethod
    def finished(cls, folder: RunFolder, plan: ResolvedPlan, result: Result) -> Self:
        return cls(plan, folder.facts(), result.rounds, result)

    @property
    def privacy(self) -> Mapping[str, Any] | None:
        if self.result:
            return self.result.privacy and {**self.result.privacy, "dataset": None}
        return self.plan.target and self.plan.target._asdict() | {"inferred": (), "dataset": None}


@dataclass(frozen=True)
class ModelCard:
    labels: tuple[str, ...]
    digest: str
    run: TrainingRun | None
    held_out: HeldOut | None = None
    intended_use: str | None = None
    language: str | None = None
    # What a model that is away from its run says of itself.
    lineage: Lineage = ()
    is_co_signed: bool = True

    def markdown(self) -> str:
        sections = {
            "# Model card": self._warnings(),
            "## The model": self._model(),
            "## What it finds, and what it leaves": self._scores(),
            "## What this means for one person": self._person(),
            "## Who could learn what": self._parties(),
            "## Limits": [bullets([*self._run_limits(), _MISSES])],
            "## Identity": self._identity(),
            "## Approval": [
                "A digest is a fingerprint. Before you sign, have a site confirm that the "
                "weights digest above is on the card in its own copy of the model.",
                *(
                    f"{field}: {'_' * 28}"
                    for field in (
                        "Approved use",
                        "Conditions",
                        "Name and role",
                        "Date and signature",
                    )
                ),
            ],
        }
        return "\n\n".join(part for item in sections.items() for part in (item[0], *item[1])) + "\n"

    def verdict(self) -> Verdict:
        leaking = self.held_out.leaking if self.held_out else None
        share = _rounded(leaking.value) if leaking and leaking.value else None
        if (
            self.held_out
            and not leaking
            and any(row.removed.value < 1 for row in self.held_out.types)
        ):
            # The files mark no documents, so there is no share of them.
            share = "some"
        if not self.run:
            return verdict_on_lineage(self.lineage, share)
        plan, result = self.run.plan, self.run.result
        privacy = result.privacy if result else None
        return verdict_on_plan(plan, public_facts(plan, self.run.facts), privacy, leaking=share)

    def _warnings(self) -> list[str]:
        """What a reader must know who reads no further."""
        run, held_out = self.run, self.held_out
        said = [f"**{self.verdict().sentence}**"]
        if not self.is_co_signed:
            said.append(_NOT_CO_SIGNED)
        bound = self._bound()
        if bound and not adds_up(self._ancestors(), bound[2]):
            said.append(_WEAKER_ANCESTOR)
        if run and run.result and run.result.synthetic:
            said.append(
                "**This run's data was synthetic, but the weights carry its ancestors' text.**"
                if self._ancestors()
                else "**Its data was synthetic: it is of no use on real text.**"
            )
        if not held_out:
            return [*said, "**This card has no scores**, so it does not say what the model misses."]
        said += [f"**{caveat}**" for caveat in held_out.caveats]
        if weak := [row for row in held_out.types if row.recall.value < WEAK_RECALL]:
            said.append(
                f"**The model often misses these types.** Its recall is below {WEAK_RECALL:.0%}:"
            )
            said.append(bullets(list(map(_weak_type, weak))))
        if untested := sorted({*self.labels} - {row.label for row in held_out.types}):
            said.append(f"**Never tested**, since {held_out.name} has none: {codes(untested)}.")
        if held_out.leaking:
            said.append(
                f"**Redaction left part of an identifier in {_rounded(held_out.leaking.value)} of "
                f"the {held_out.documents:,} test documents.** In new documents like them, the "
                f"share that leak may be as high as {_rounded(held_out.leaking.interval[1])}."
            )
        return said

    def _model(self) -> list[str]:
        guessed = self.held_out and self.held_out.language
        language = f"{guessed} (guessed from the held-out text)" if guessed else "not stated"
        facts = [
            "**What it is**: a named-entity tagger, a model that marks names and other "
            "identifiers in text.",
            f"**Date of this card**: {datetime.date.today()}, written by secfedner {VERSION}.",
            f"**Language**: {escaped(self.language) if self.language else language}.",
            f"**Intended use**: {escaped(self.intended_use or _USUAL_USE).removesuffix('.')}.",
            f"**Entity types**: {codes(self.labels)}.",
        ]
        if not self.run:
            return [bullets([*facts, "**Sites and lineage**: under *Who could learn what*."])]
        plan = self.run.plan
        sites = f"{plan.clients} sites" if plan.clients > 1 else "one site"
        names = f": {codes(sorted(plan.roster or ()))}" if plan.authority else ""
        simulated = ", simulated on one machine" * (not plan.authority and plan.clients > 1)
        lineage = [
            *["It started from an earlier model, whose runs are its ancestors."]
            * bool(plan.initial_model),
            *[_KEPT] * bool(self.run.result and (self.run.result.start or {}).get("kept")),
            *[_TAUGHT] * bool(plan.teacher),
            *[_CHAINED] * bool(plan.continues),
        ]
        facts += [
            f"**Sites**: trained in {self.run.rounds:,} rounds at {sites}{simulated}{names}.",
            f"**Lineage**: {' '.join(lineage) or 'It was not built on any earlier model.'}",
        ]
        return [bullets(facts)]

    def _scores(self) -> list[str]:
        if not (held_out := self.held_out):
            reason = "No held-out entities were scored for this card."
            if self._bound():
                reason = "No ε covers scores, so a private model's own card has none."
            return [
                f"{reason} To measure the model and get "
                "a full card, run `secfedner evaluate MODEL NOTES --card card.html`."
            ]
        scores, entities = held_out.scores, sum(row.entities for row in held_out.types)
        size = f"{entities:,} entities"
        size += f" in {held_out.documents:,} documents" if held_out.documents else ""
        size += f" of {held_out.subjects:,} subjects" if held_out.subjects else ""
        leaks = [
            f"Part of {what} was left in {_rounded(share.value)} of the documents "
            f"({_interval(share)})."
            for share, what in (
                (held_out.leaking, "an entity"),
                (
                    held_out.leaking_direct,
                    f"a direct identifier ({codes(sorted(held_out.direct))})",
                ),
            )
            if share
        ]
        unmarked = "The files do not mark documents, so the share that leak is unknown."
        rows = [
            (
                code(row.label).replace("|", r"\|"),
                f"{row.entities:,}",
                _cell(row.recall),
                _cell(row.removed),
            )
            for row in held_out.types
        ]
        table = [("Type", "Entities", "Recall", "Wholly removed"), ("---", *["---:"] * 3), *rows]
        return [
            f"It was measured on {held_out.name}: {size}. Over all types, it has precision "
            f"{percent(scores.precision)}, recall {percent(scores.recall)} and F1 "
            f"{percent(scores.f1)}.",
            f"{held_out.method} {' '.join(leaks) or unmarked} Whatever nobody annotated, such as "
            "a rare disease, is not counted.",
            "*Recall* is the share of the annotated entities that the model found with the exact "
            "span and type. *Wholly removed* is the share of which redaction left no letter or "
            "digit. Each is in percent, with its 95% interval.",
            "\n".join(f"| {' | '.join(row)} |" for row in table),
            "These figures have no privacy noise, so differential privacy does not cover them. If "
            "the held-out notes are private, remove the figures before this card leaves your "
            "organisation.",
        ]

    def _bound(self) -> tuple[float, float, str] | None:
        """The ε, δ and unit of the last run."""
        if self.run:
            plan, privacy = self.run.plan, self.run.privacy
            if not privacy:
                return None
            return plan.epsilon_for_all(privacy["epsilon"]), privacy["delta"], privacy["unit"]
        last = self.lineage[-1]
        if last is None or last.epsilon is None or last.delta is None or last.unit is None:
            return None
        return last.epsilon, last.delta, last.unit

    def _ancestors(self) -> Lineage:
        if self.run:
            return ancestors_of(self.run.plan, self.run.facts.ancestors)
        return self.lineage[:-1]

    def _person(self) -> list[str]:
        if not (bound := self._bound()):
            known = "There is" if self.run or self.lineage[-1] else "The model records"
            return [
                f"{known} no differential privacy, so nothing limits what the model reveals about "
                "a person in its training text. Someone who holds the model may be able to tell "
                "that a name or a sentence was in that text. Guard the model as you guard the "
                "notes."
            ]
        epsilon, delta, unit = bound
        # From the ε that the card shows, which is rounded up.
        found = rounded_up(math.exp(min(rounded_up(epsilon, 3), 10)) + 100 * delta, 2)
        outcome = (
            f"it finds at most {found:g} in 100 of those that were"
            if found < 100
            else "this ε is too large to limit how many it finds of those that were"
        )
        ancestors, earlier = self._ancestors(), _WEAKER_ANCESTOR
        if adds_up(ancestors, unit):
            earlier = "For text that an ancestor read too, their ε add up, and so do their δ."
        return [
            f"{'The last run' if ancestors else 'Training'} had differential privacy: it added "
            f"noise, which limits what the model can reveal about any one {unit}. The limit is "
            f"{statement(*bound)}. A smaller ε is more private, and δ is roughly the chance that "
            "the limit fails.",
            f"Suppose that someone holds the model and all the other data, and tests whether a "
            f"given {unit} was used in that training. If the test wrongly accuses 1 in 100 of "
            f"those that were not used, {outcome}.",
            _ONE_UNIT[unit] + f" {earlier}" * bool(ancestors),
        ]

    def _parties(self) -> list[str]:
        if not self.run:
            runs = enumerate(map(origin_in_words, self.lineage), start=1)
            listed = bullets([f"**Run {number}**: {words}" for number, words in runs])
            return [_NO_RUN, "These runs trained the model, oldest first:", listed]
        plan = self.run.plan
        sights = with_collusion(plan, self.run.privacy, self.run.facts.ancestors)
        return [
            *[_PARTIES] * (plan.clients > 1),
            *[_SIMULATED] * (not plan.authority and plan.clients > 1),
            bullets([f"**{observer}**: {sight}" for observer, sight in sights.items()]),
        ]

    def _run_limits(self) -> list[str]:
        if not self.run:
            return ["The limits of its run are on the card in the model's own folder."]
        plan, privacy = self.run.plan, self.run.privacy
        found = risks(plan, public_facts(plan, self.run.facts))
        adding_up = (
            "ε is for this run alone. Each other model that is trained on the same data reveals "
            "more, and their ε add up. A text that the training data has several copies of is "
            "less protected."
        )
        weaknesses = [finding.message for finding in found if finding.severity != "low"]
        return [*weaknesses, *[adding_up] * bool(privacy), *limits(plan)]

    def _identity(self) -> list[str]:
        weights = f"Weights digest: `{self.digest}`"
        if not self.run:
            return [bullets([weights])]
        plan = self.run.plan
        earlier_plans = plan.continues.plans if plan.continues else ()
        facts = [
            f"Model: {plan.model}",
            f"Vocabulary: {plan.vocab}",
            *[f"Warm start: first taught on {plan.warm_start} generated notes, in {plan.locale}"]
            * bool(plan.warm_start),
            *[f"Encoder digest: `{plan.encoder_digest}`"] * bool(plan.encoder_digest),
            *[f"Encoder revision: `{plan.encoder_revision}`"] * bool(plan.encoder_revision),
            *[f"Teacher's weights digest: `{plan.teacher}`"] * bool(plan.teacher),
            f"Plan digest: `{plan.digest.hex()}`",
            *(f"Earlier plan of this run: `{earlier}`" for earlier in earlier_plans),
        ]
        return [bullets([*facts, weights])]


def _weak_type(row: TypeRow) -> str:
    found, removed = (round(share.value * row.entities) for share in (row.recall, row.removed))
    return (
        f"{code(row.label)}: recall {_rounded(row.recall.value)}. The model found {found:,} of "
        f"{row.entities:,}, and redaction wholly removed {removed:,}."
    )


def _rounded(share: float) -> str:
    """Never to 0 or to 100, which would claim none or all."""
    return f"{100 * (min(max(share, 0.001), 0.999) if 0 < share < 1 else share):.1f}%"


def _interval(share: Share) -> str:
    return "95% interval: {} to {}".format(*map(_rounded, share.interval))


def _cell(share: Share) -> str:
    return "{} ({}\u2013{})".format(*(_rounded(x)[:-1] for x in (share.value, *share.interval)))
