"""The one verdict on a plan or a model: a level, and a sentence that says what may be shared.

The audit, the report, the summary and the card all open with it. Each weakness gives a verdict of
its own and the worst one stands, so one more weakness never improves it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from secfedner.plan.lineage import Lineage, ancestors_of, starter_of
from secfedner.plan.replaced import Replaced
from secfedner.plan.risks import LARGE_DELTA, LARGE_EPSILON, VOID_EPSILON, risks
from secfedner.plan.rules import Facts, Finding, data_refusals
from secfedner.plan.settings import DPTarget, Settings
from secfedner.privacy.accountant import rounded_up
from secfedner.report.statements.bound import Bound, Privacy, last_target, of_one_person
from secfedner.report.statements.stand_ins import real_names_behind

Level = Literal["refused", "exposed", "unprotected", "limited", "protected"]
# The worst comes first.
LEVELS: tuple[Level, ...] = ("refused", "exposed", "unprotected", "limited", "protected")

_ONLY_READERS = "share the model only with those who may read"
_RARE_NAMES = "even a name that occurs once can be found in the model, if no stand-in replaced it"
# These expose text at any severity. So does every high finding.
_EXPOSURES = {
    "rare-words-in-table": _RARE_NAMES,
    "measured-leak": "an attack on a trial run found planted text",
    "site-attributed": "an attack on a trial run found which site holds a planted word",
}
_HIGH_FINDINGS = {
    "no-secure-aggregation": "the coordinator reads each site's update, which can reveal text",
    "too-few-sites": "a site can work out another's update, which can reveal text",
    "shared-subjects": "some people may be at several sites or under several ids, outside ε",
    "held-out-subjects": "some people are scored as well as trained on, outside ε",
    "held-out-documents": "some notes are scored as well as trained on, outside ε",
    "readable-keys": "other users of this machine can read the keys",
    "epsilon-exceeded": "the noise is too small for the ε that the plan claims",
    "result-disagrees": "the run's own records disagree about its privacy",
}
_REFUSED_BY_THE_LEDGER = ("limit-without-dp", "mixed-units", "no-dp-after-dp", "over-the-limit")
_REFUSED_BY_A_RUN = (*_REFUSED_BY_THE_LEDGER, "few-subjects")
_UNCOUNTED = "no other run reads the same notes, which nothing here counts"


@dataclass(frozen=True)
class Verdict:
    """What is protected, and whether the model may be shared. docs/audit.md lists the levels."""

    level: Level
    sentence: str

    @property
    def rank(self) -> int:
        """Higher is better."""
        return LEVELS.index(self.level)


REFUSED = Verdict(
    "refused",
    "Refused: this plan breaks a privacy rule, and no command runs it, so do not approve it.",
)


_STARTER = Verdict(
    "protected",
    "Protected: this starter read no private text, so it reveals nothing about a person, and may "
    "be shared.",
)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The first of those at the lowest level."""
    return min(verdicts, key=lambda verdict: verdict.rank)


def verdict_on_plan(
    plan: Settings,
    facts: Facts,
    privacy: Privacy | None,
    *,
    findings: Sequence[Finding] = (),
    leaking: str | None = None,
) -> Verdict:
    """For a plan that can run, or has run. It takes the plan's ε, which a run never passes.

    `privacy` is that of a result or an audit, and gives the data set's total. `findings` are those
    beyond the plan's risks. `leaking` is the share of test notes that redaction left a name in.
    """
    every = [*findings, *data_refusals(plan, facts), *risks(plan, facts)]
    ancestors = ancestors_of(plan, facts.ancestors)
    verdicts = [*verdicts_on_findings(every), *_rare_names(ancestors)]
    if plan.target is None:
        return worst([*verdicts, _without_privacy(Replaced.of(plan), ancestors)])
    ids = {finding.id for finding in every}
    if "large-delta" in ids:
        verdicts.append(_unprotected("δ is so large that some people may be given away whole"))
    if "simulated-site-unit" in ids:
        verdicts.append(_unprotected("ε covers only simulated sites, which protects no person"))
    conditions = list(_other_runs(plan.target, privacy and privacy["dataset"]))
    if plan.examples_digest:
        conditions.append("anyone may read its public examples")
    return worst([*verdicts, _for_a_person(plan.target, ancestors, conditions, leaking)])


def verdict_on_lineage(lineage: Lineage, leaking: str | None = None) -> Verdict:
    """For a model that is away from its run, and has only its own record of how it was trained."""
    if starter_of(lineage):
        return _STARTER
    verdicts = list(_rare_names(lineage))
    target = last_target(lineage)
    if target:
        conditions = [_UNCOUNTED, "the card in its own folder allows it too"]
        verdicts.append(_for_a_person(target, lineage[:-1], conditions, leaking))
    elif lineage and lineage[-1]:
        verdicts.append(_without_privacy(lineage[-1].stand_ins, lineage[:-1]))
    else:
        verdicts.append(_unprotected("the model does not record how it was trained"))
    return worst(verdicts)


def verdicts_on_findings(findings: Iterable[Finding]) -> Iterator[Verdict]:
    for finding in findings:
        if finding.id in _REFUSED_BY_A_RUN:
            yield REFUSED
        elif finding.id in _EXPOSURES:
            yield _exposed(_EXPOSURES[finding.id])
        elif finding.severity == "high":
            yield _exposed(_HIGH_FINDINGS.get(finding.id, f"a protection fails ({finding.id})"))


def public_facts(plan: Settings, facts: Facts) -> Facts:
    """For a page that is passed on. Under DP, even that a rule on the data fired is outside ε.

    What makes ε untrue stays. No new run starts with that, and its model must not be passed on.
    """
    if plan.target is None:
        return facts
    return Facts(
        inferred=facts.inferred,
        dataset=facts.dataset,
        shared_subjects=facts.shared_subjects,
        held_out_subjects=facts.held_out_subjects,
        held_out_documents=facts.held_out_documents,
        ancestors=facts.ancestors,
        has_begun=facts.has_begun,
    )


def _exposed(reason: str) -> Verdict:
    return Verdict(
        "exposed",
        f"Exposed: {reason}, so do not share the model, and train only with parties who may read "
        "the notes.",
    )


def _unprotected(reason: str, notes: str = "the notes") -> Verdict:
    return Verdict("unprotected", f"Unprotected: {reason}, so {_ONLY_READERS} {notes}.")


def _without_privacy(replaced: Replaced | None, ancestors: Lineage) -> Verdict:
    """Stand-ins do not raise the level, since the rest of a note can identify a person too."""
    if replaced is None:
        names = "real names are trained on, and"
    elif replaced.weakened:
        names = "some real identifiers may be trained on, and"
    elif earlier := real_names_behind(ancestors):
        names = f"the model builds on one that {earlier}, and"
    else:
        names = "stand-ins replace annotated names, but"
    return _unprotected(
        f"{names} with no differential privacy, nothing bounds what the model reveals about a "
        "person"
    )


def _rare_names(runs: Lineage) -> Iterator[Verdict]:
    if any(run and run.epsilon is None and run.min_documents == 1 for run in runs):
        yield _exposed(_RARE_NAMES)


def _other_runs(target: DPTarget, dataset: Mapping[str, Any] | None) -> Iterator[str]:
    """A total that nobody counts is no better than a large one, or leaving out a name would pay."""
    apart = "the recipient gets nothing from the other runs on these notes"
    if not dataset:
        yield _UNCOUNTED
    elif dataset["epsilon"] is None:
        yield f"{apart}, one of which protects no person"
    elif dataset["epsilon"] > target.epsilon:
        total = of_one_person(dataset["epsilon"], target.unit)
        if total > LARGE_EPSILON:
            yield f"{apart}, which together have an ε of {_shown(total)} for a person"


def _for_a_person(
    target: DPTarget,
    ancestors: Lineage,
    conditions: Sequence[str],
    leaking: str | None,
) -> Verdict:
    if target.unit in ("sentence", "document"):
        return _unprotected(
            f"ε covers one {target.unit}, which protects no person (that takes --dp-unit subject)"
        )
    bound = Bound.of(target, ancestors)
    if not bound.covers_ancestors:
        return _unprotected(
            "the model builds on an earlier one, whose people this ε does not cover",
            "the notes and the earlier model's text",
        )
    reach = f"a person's ε can reach {_shown(bound.epsilon)}"
    if bound.epsilon > VOID_EPSILON:
        causes = f" ({', '.join(bound.causes)})" if bound.causes else ""
        return _unprotected(f"{reach}{causes}, which promises next to nothing")
    if bound.delta > LARGE_DELTA:
        return _unprotected("δ is so large that the bound may fail outright")
    conditions = list(conditions)
    if bound.epsilon > LARGE_EPSILON:
        conditions.insert(0, f"the recipient agrees not to test it for people, as {reach}")
    if leaking:
        conditions.append(
            f"a person checks what it redacts, as it left an identifier in {leaking} of test notes"
        )
    claim = f"the model reveals a bounded amount about a person at one site, {bound}"
    if conditions:
        needs = "; and if ".join(conditions)
        return Verdict("limited", f"Limited: {claim}, but share it only if {needs}.")
    return Verdict(
        "protected",
        f"Protected: {claim}, so it may be shared, though the bound is weaker for a patient of "
        "several sites, and for staff or relatives in several patients' notes.",
    )


def _shown(epsilon: float) -> str:
    return f"{rounded_up(round(epsilon, 9), 3):g}"
