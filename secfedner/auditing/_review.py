"""The part of an audit that needs no training."""

from collections.abc import Iterable

from secfedner._config.rules import SEVERITIES, Finding, risks
from secfedner._privacy.accountant import statement
from secfedner._report.exposure import leaving, limits, this_machine, with_collusion
from secfedner.auditing._outcome import Audit
from secfedner.auditing._spending import spending
from secfedner.auditing._subject import Subject


def review(subject: Subject) -> Audit:
    plan = subject.plan
    refusals = plan._refusals()
    findings = [*refusals, *subject.findings, *risks(plan, subject.facts)]
    privacy, observers = None, {}
    if not refusals:
        privacy, about_epsilon = spending(subject)
        findings += about_epsilon
        observers = with_collusion(plan, privacy)
        if privacy and (dataset := privacy["dataset"]):
            total = statement(dataset["epsilon"], plan.delta, plan.dp_unit)
            observers["All runs"] = f"on the data set {dataset['name']}, with this one: {total}."
    compute = [f"The machine of this run {this_machine(plan)}"] if subject.folder else []
    return Audit(
        findings=worst_first(findings),
        refused=bool(refusals),
        plan_digest=plan._digest().hex() if plan.roster else None,
        leaves_a_site=[] if refusals else leaving(plan),
        observers=observers,
        privacy=privacy,
        limits=subject.notes + ([] if refusals else limits(plan) + compute),
    )


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))
