"""The part of an audit that needs no training: the rules, the statements, and ε."""

from collections.abc import Iterable

from secfedner.auditing.outcome import Audit
from secfedner.auditing.spending import spending
from secfedner.auditing.targets import AuditTarget
from secfedner.plan.forecast import forecast
from secfedner.plan.lineage import ancestors_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import risks
from secfedner.plan.rules import SEVERITIES, Finding, data_refusals, refusals
from secfedner.report.statements.bound import Bound, spent_by
from secfedner.report.statements.limits import leaving, limits, not_protected
from secfedner.report.statements.observers import all_runs, exposure, this_machine
from secfedner.report.statements.verdict import REFUSED, verdict_on_plan


def review(target: AuditTarget) -> Audit:
    plan, facts = target.plan, target.facts
    digest = plan.digest.hex() if isinstance(plan, ResolvedPlan) else None
    # A run that has begun goes on, so what its data does to ε is a finding and no refusal.
    in_the_data = list(data_refusals(plan, facts))
    refused = refusals(plan) if facts.has_begun else [*refusals(plan), *in_the_data]
    if refused:
        # The other findings' fixes are for a plan that can run, and could contradict these.
        return Audit(
            verdict=REFUSED,
            findings=[*refused, *target.findings],
            refused=True,
            plan_digest=digest,
            limits=target.notes,
        )
    privacy, about_epsilon = spending(target)
    observers = exposure(plan, privacy, facts.ancestors, with_collusion=True)
    bound = None
    if privacy:
        bound = Bound.of(spent_by(plan, privacy), ancestors_of(plan, facts.ancestors))
    if facts.dataset and (not privacy or privacy["dataset"]):
        total = privacy["dataset"]["epsilon"] if privacy else None
        observers["All runs"] = all_runs(plan, facts.dataset, total, ", with this one")
    compute = [f"The machine of this run {this_machine(plan)}"] if target.folder else []
    return Audit(
        verdict=verdict_on_plan(plan, facts, privacy, findings=[*target.findings, *about_epsilon]),
        findings=worst_first([*in_the_data, *target.findings, *risks(plan, facts), *about_epsilon]),
        refused=False,
        plan_digest=digest,
        leaves_a_site=leaving(plan),
        observers=observers,
        privacy=privacy,
        bound=bound,
        not_protected=not_protected(plan, privacy, facts),
        forecast=forecast(plan),
        limits=target.notes + limits(plan) + compute,
    )


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))
