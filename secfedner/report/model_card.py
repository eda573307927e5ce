"""The model card, which travels with a model to people who never saw its run."""

import datetime
from dataclasses import dataclass
from typing import NamedTuple, Self

from secfedner._environment import VERSION
from secfedner.plan.lineage import Lineage, adds_up, ancestors_of, starter_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import risks
from secfedner.plan.rules import Facts
from secfedner.plan.settings import DPTarget
from secfedner.report.held_out import HeldOut, Share, TypeRow
from secfedner.report.markdown import bullets, code, codes, escaped
from secfedner.report.rows import percent
from secfedner.report.statements.bound import (
    WEAKER_ANCESTOR,
    Privacy,
    for_one_person,
    last_target,
    spent_by,
)
from secfedner.report.statements.limits import ADDING_UP, EXACT_SCORES, limits
from secfedner.report.statements.observers import PARTIES, exposure, origin_in_words
from secfedner.report.statements.stand_ins import replaced_in_words, replacements
from secfedner.report.statements.verdict import (
    Verdict,
    public_facts,
    verdict_on_lineage,
    verdict_on_plan,
)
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
_KEPT = (
    "This run did not raise the score on its dev set, so the weights are those of the earlier "
    "model, unchanged."
)
_WHAT_STAND_INS_ARE = (
    "A stand-in is a word from a public list, or a random number, that takes the place of an "
    "annotated identifier and of its repeats in one person's notes. It keeps only the form of the "
    "real one, such as its capitals and its number of words."
)
_STARTER = (
    "It is a starter for {}. It learnt from notes that a program generated, and from public lists "
    "of words, names and towns. Any encoder or word vectors that it has are public too."
)
_MEASURE_IT = (
    "**It has seen no real note, so it must be measured on your own notes before you rely on it.**"
)
_TO_SIGN = ("Approved use", "Conditions", "Name and role", "Date and signature")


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
    def privacy(self) -> Privacy | None:
        if self.result:
            return self.result.privacy and {**self.result.privacy, "dataset": None}
        return self.plan.target and self.plan.target._asdict() | {"inferred": (), "dataset": None}


@dataclass(frozen=True)
class ModelCard:
    """What is known of one model, which `markdown` lays out for the person who approves it."""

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
            "## Names in its training text": self._names(),
            "## What this means for one person": for_one_person(self._target(), self._ancestors()),
            "## Who could learn what": self._parties(),
            "## Limits": [bullets([*self._run_limits(), _MISSES])],
            "## Identity": self._identity(),
            "## Approval": [
                "A digest is a fingerprint. Before you sign, have a site confirm that the "
                "weights digest above is on the card in its own copy of the model.",
                *(f"{field}: {'_' * 28}" for field in _TO_SIGN),
            ],
        }
        if self._starter:
            # No person and no other site had a part in it.
            del sections["## What this means for one person"], sections["## Who could learn what"]
            sections["## Names in its training text"] = ["All were drawn from public lists."]
            sections["## Limits"] = [_MISSES]
            sections["## Approval"] = sections["## Approval"][1:]
        return "\n\n".join(part for item in sections.items() for part in (item[0], *item[1])) + "\n"

    @property
    def _starter(self) -> str | None:
        return None if self.run else starter_of(self.lineage)

    def verdict(self) -> Verdict:
        held_out, share = self.held_out, None
        if held_out and held_out.leaking:
            share = _rounded(held_out.leaking.value) if held_out.leaking.value else None
        elif held_out and any(row.removed.value < 1 for row in held_out.types):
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
        if self._starter:
            said.append(_MEASURE_IT)
        if not self.is_co_signed:
            said.append(_NOT_CO_SIGNED)
        target = self._target()
        if target and not adds_up(self._ancestors(), target.unit):
            said.append(f"**{WEAKER_ANCESTOR}**")
        if run and run.result and run.result.synthetic:
            said.append(
                "**This run's data was synthetic, but the weights carry its ancestors' text.**"
                if self._ancestors()
                else "**Its data was synthetic: measure it on your own notes before any use.**"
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
        facts = [
            "**What it is**: a named-entity tagger, a model that marks names and other "
            "identifiers in text.",
            f"**Date of this card**: {datetime.date.today()}, written by secfedner {VERSION}.",
            f"**Language**: {escaped(self.language or self._starter or 'not stated')}.",
            f"**Intended use**: {escaped(self.intended_use or _USUAL_USE).removesuffix('.')}.",
            f"**Entity types**: {codes(self.labels)}.",
        ]
        if self._starter:
            return [bullets([*facts, f"**Lineage**: {_STARTER.format(code(self._starter))}"])]
        if not self.run:
            return [bullets([*facts, "**Sites and lineage**: under *Who could learn what*."])]
        plan = self.run.plan
        sites = f"{plan.clients} sites" if plan.clients > 1 else "one site"
        names = f": {codes(sorted(plan.roster or ()))}" if plan.authority else ""
        if not plan.authority and plan.clients > 1:
            sites += ", simulated on one machine"
        lineage = []
        if plan.initial_model or (plan.continues and plan.continues.finished):
            lineage.append("It started from an earlier model, whose runs are its ancestors.")
        if self.run.result and (self.run.result.start or {}).get("kept"):
            lineage.append(_KEPT)
        if plan.teacher:
            lineage.append(_TAUGHT)
        if plan.continues and plan.continues.own_plans:
            lineage.append(_CHAINED)
        facts += [
            f"**Sites**: trained in {self.run.rounds:,} rounds at {sites}{names}.",
            f"**Lineage**: {' '.join(lineage) or 'It was not built on any earlier model.'}",
        ]
        return [bullets(facts)]

    def _scores(self) -> list[str]:
        held_out = self.held_out
        if not held_out:
            reason = "No held-out entities were scored for this card."
            if self._target():
                reason = "No ε covers scores, so a private model's own card has none."
            return [
                f"{reason} To measure the model and get "
                "a full card, run `secfedner evaluate MODEL NOTES --card card.html`."
            ]
        scores, entities = held_out.scores, sum(row.entities for row in held_out.types)
        size = f"{entities:,} entities"
        size += f" in {held_out.documents:,} documents" if held_out.documents else ""
        size += f" of {held_out.subjects:,} subjects" if held_out.subjects else ""
        direct = f"a direct identifier ({codes(sorted(held_out.direct))})"
        leaks = [
            f"Part of {what} was left in {_rounded(share.value)} of the documents "
            f"({_interval(share)})."
            for what, share in (("an entity", held_out.leaking), (direct, held_out.leaking_direct))
            if share
        ]
        unmarked = "The files do not mark documents, so the share that leak is unknown."
        table = ["| Type | Entities | Recall | Wholly removed |", "| --- | ---: | ---: | ---: |"]
        for row in held_out.types:
            label = code(row.label).replace("|", r"\|")
            table.append(
                f"| {label} | {row.entities:,} | {_cell(row.recall)} | {_cell(row.removed)} |"
            )
        return [
            f"It was measured on {held_out.name}: {size}. Over all types, it has precision "
            f"{percent(scores.precision)}, recall {percent(scores.recall)} and F1 "
            f"{percent(scores.f1)}.",
            f"{held_out.method} {' '.join(leaks) or unmarked} Whatever nobody annotated, such as "
            "a rare disease, is not counted.",
            "*Recall* is the share of the annotated entities that the model found with the exact "
            "span and type. *Wholly removed* is the share of which redaction left no letter or "
            "digit. Each is in percent, with its 95% interval.",
            "\n".join(table),
            EXACT_SCORES,
        ]

    def _names(self) -> list[str]:
        if self.run:
            lines = replacements(self.run.plan, self.run.facts.ancestors)
        elif self.lineage and self.lineage[-1]:
            lines = replaced_in_words(self.lineage[-1].stand_ins, self._ancestors())
        else:
            lines = ["The model does not record this, so assume that it was trained on real names."]
        return [_WHAT_STAND_INS_ARE, bullets(lines)]

    def _target(self) -> DPTarget | None:
        """The guarantee of the last run by itself."""
        if not self.run:
            return last_target(self.lineage)
        return spent_by(self.run.plan, self.run.privacy) if self.run.privacy else None

    def _ancestors(self) -> Lineage:
        if self.run:
            return ancestors_of(self.run.plan, self.run.facts.ancestors)
        return self.lineage[:-1]

    def _parties(self) -> list[str]:
        if not self.run:
            runs = enumerate(map(origin_in_words, self.lineage), start=1)
            listed = bullets([f"**Run {number}**: {words}" for number, words in runs])
            return [_NO_RUN, "These runs trained the model, oldest first:", listed]
        plan = self.run.plan
        sights = exposure(plan, self.run.privacy, self.run.facts.ancestors, with_collusion=True)
        listed = bullets([f"**{observer}**: {sight}" for observer, sight in sights.items()])
        if plan.clients == 1:
            return [listed]
        return [PARTIES, listed] if plan.authority else [PARTIES, _SIMULATED, listed]

    def _run_limits(self) -> list[str]:
        if not self.run:
            return ["The limits of its run are on the card in the model's own folder."]
        plan = self.run.plan
        found = risks(plan, public_facts(plan, self.run.facts))
        weaknesses = [finding.message for finding in found if finding.severity != "low"]
        if self.run.privacy:
            weaknesses.append(ADDING_UP)
        return [*weaknesses, *limits(plan)]

    def _identity(self) -> list[str]:
        weights = f"Weights digest: `{self.digest}`"
        if not self.run:
            return [bullets([weights])]
        plan = self.run.plan
        facts = [f"Model: {plan.model}", f"Vocabulary: {plan.vocab}"]
        if plan.warm_start:
            facts.append(
                f"Warm start: first taught on {plan.warm_start} generated notes, in {plan.locale}"
            )
        digests = {
            "Encoder digest": plan.encoder_digest,
            "Encoder revision": plan.encoder_revision,
            "Teacher's weights digest": plan.teacher,
            "Plan digest": plan.digest.hex(),
        }
        facts += [f"{name}: `{digest}`" for name, digest in digests.items() if digest]
        if plan.continues:
            facts += [f"Earlier plan of this run: `{each}`" for each in plan.continues.own_plans]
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
