"""What a site's operator is shown before anything is sent, and the record of their consent."""

import sys
from dataclasses import replace

from secfedner.auditing.outcome import Audit
from secfedner.auditing.review import review
from secfedner.auditing.targets import AuditTarget, readable_keys
from secfedner.auditing.terminal import print_audit
from secfedner.deploy.enrolment.amendment import successor_lines
from secfedner.deploy.enrolment.invitation import roster_lines
from secfedner.deploy.membership import CONFIRM, Membership
from secfedner.errors import InputError
from secfedner.plan.risks import is_grave
from secfedner.report.statements.stand_ins import replacements
from secfedner.report.terminal import plain_console
from secfedner.train.job import Job

# No successor can change these, so a site is held to them only when a chain begins.
_SETTLED_AT_THE_START = ("no-dp", "real-names", "document-unit", "sentence-unit-on-documents")
_UNCHECKED = (
    "This site was in none of the earlier runs, so it cannot check that account of them, nor that "
    "one ε covers them. If it was in one, the account is false: do not join."
)


def require_consent(member: Membership, job: Job, agrees: bool, shows: bool) -> None:
    """Unless the operator `agrees` beforehand, this shows the audit and asks at the terminal."""
    plan, policy = member.plan, member.policy
    keys = [*readable_keys(member.home.path), *readable_keys(member.folder.path)]
    audit = review(AuditTarget(plan, job.facts, None, keys))
    notes = [_UNCHECKED] if plan.continues and not member.earlier.folders else []
    if member.has_begun:
        held_to = [each for each in audit.findings if each.id not in _SETTLED_AT_THE_START]
        notes += [f"Note: {each}" for each in audit.findings if each not in held_to]
        audit = replace(audit, findings=held_to)
    console = plain_console(stderr=True)
    if shows or not agrees:
        console.print("The sites", style="bold")
        console.print(*roster_lines(plan), *successor_lines(plan), *notes, CONFIRM, "", sep="\n")
        print_audit(audit, policy.fail_on, console)
        # Last, so that it is still on the screen when the question is asked.
        console.print("\nNames in this site's text", style="bold")
        console.print(*replacements(plan, job.facts.ancestors, job.weakened_here), "", sep="\n")
    _obey_policy(member, audit)
    if not agrees:
        if not sys.stdin or not sys.stdin.isatty():
            raise InputError("Joining needs consent. Run this at a terminal, or add --yes.")
        console.print("Have you confirmed the digest, and does this site join? [y/N] ", end="")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("This site did not join, and nothing was sent.")
    member.record.add(
        "consented",
        plan.digest,
        by="--yes" if agrees else "terminal",
        dataset=job.account.dataset,
        findings=[finding.id for finding in audit.findings],
        verdict=audit.verdict.level,
        policy=policy.model_dump(exclude_none=True),
        settings=plan.stored(),
    )


def _obey_policy(member: Membership, audit: Audit) -> None:
    if not audit.passes(member.policy.fail_on):
        raise InputError(
            f"This site's policy refuses the plan: its audit finds {audit.findings[0].id}. "
            f"Mend that, or change fail_on in {member.home.policy_path}."
        )
    if member.has_begun or not member.policy.demands_dp:
        return
    for finding in audit.findings:
        if finding.id in ("large-epsilon", "large-delta") and is_grave(finding, member.plan):
            raise InputError(
                f"This site's policy demands differential privacy. {finding.message} Ask the "
                "coordinator for another plan."
            )
