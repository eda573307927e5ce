"""What a site's operator is shown before anything is sent, and the record of their consent."""

import sys
import termios
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from secfedner._files import write_bytes
from secfedner.auditing.outcome import Audit, audit_html
from secfedner.auditing.review import review
from secfedner.auditing.targets import AuditTarget, readable_keys
from secfedner.deploy.enrolment.invitation import roster_lines
from secfedner.deploy.enrolment.wording import CONFIRM, digest_lines, history_lines
from secfedner.deploy.membership import Membership
from secfedner.errors import InputError
from secfedner.plan.risks import is_grave
from secfedner.plan.rules import Facts
from secfedner.report.pages import listed_settings
from secfedner.report.statements.stand_ins import replacements, replacements_in_brief
from secfedner.report.terminal import plain_console, printable

# No successor can change these, so a site is held to them only when a chain begins.
_SETTLED_AT_THE_START = ("no-dp", "real-names", "document-unit", "sentence-unit-on-documents")
_UNCHECKED = (
    "This site was in no earlier run, so it cannot check that account. If it was in one, the "
    "account is false: do not join."
)


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def asked(question: str) -> bool:
    # A second "y" for an earlier question may have waited in the terminal for days.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    plain_console(stderr=True).print(f"{question} [y/N] ", end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def require_consent(
    member: Membership, facts: Facts, weakened_here: tuple[str, ...], *, agrees: bool, shows: bool
) -> None:
    """Unless the operator `agrees` beforehand, this shows the plan and asks at the terminal."""
    plan, policy = member.plan, member.policy
    audit = _audit(member, facts)
    if shows or not agrees:
        names = replacements(plan, facts.ancestors, weakened_here)
        page = _write_page(member, audit, names)
        brief = replacements_in_brief(plan, facts.ancestors, weakened_here)
        console = plain_console(stderr=True)
        console.print("", *_screen(member, audit, brief), sep="\n")
        console.print(f"The whole audit: {printable(str(page))}", soft_wrap=True)
        console.print("\nThe plan's words:", *digest_lines(plan.digest), sep="\n", style="bold")
        console.print(CONFIRM)
    _obey_policy(member, audit)
    if not agrees:
        if not can_ask():
            raise InputError("Joining needs consent. Run this at a terminal, or add --yes.")
        if not asked("Does every site above see the same words, and does this site join?"):
            raise InputError("This site did not join, and nothing was sent.")
    member.record.add(
        "consented",
        plan.digest,
        by="--yes" if agrees else "terminal",
        dataset=facts.dataset,
        findings=[finding.id for finding in audit.findings],
        verdict=audit.verdict.level,
        policy=policy.model_dump(exclude_none=True),
        settings=plan.stored(),
    )


def obey_audit(member: Membership, facts: Facts) -> None:
    """Raise what `require_consent` would, short of asking."""
    _obey_policy(member, _audit(member, facts))


def _audit(member: Membership, facts: Facts) -> Audit:
    keys = [*readable_keys(member.home.path), *readable_keys(member.folder.path)]
    return review(AuditTarget(member.plan, facts, None, keys))


def _screen(member: Membership, audit: Audit, names: Sequence[str]) -> Iterator[str]:
    """Little enough for 24 lines of 80 columns, with the words and the question below it."""
    plan = member.plan
    yield f"The sites: {', '.join(plan.names)}."
    yield " ".join(_history(member)) or f"They train a new model, for {plan.rounds} rounds."
    yield audit.verdict.sentence
    yield " ".join(names)
    serious = dict.fromkeys(each.id for each in audit.findings if each.severity != "low")
    if serious:
        yield f"Findings: {', '.join(serious)}."


def _history(member: Membership) -> list[str]:
    plan = member.plan
    lines = history_lines(plan)
    if plan.initial_model and not lines:
        lines = [f"They train the model {plan.initial_model[:12]} for {plan.rounds} more rounds."]
    return [*lines, _UNCHECKED] if plan.continues and not member.earlier.folders else lines


def _write_page(member: Membership, audit: Audit, names: Sequence[str]) -> Path:
    plan = member.plan
    path = member.home.path / "audits" / f"{plan.digest.hex()[:12]}.html"
    content = audit_html(
        "consent.html",
        audit,
        member.policy.fail_on,
        title=f"What {member.name} is asked to join",
        settings=listed_settings([plan]),
        roster=roster_lines(plan),
        history=_history(member),
        names=names,
        digest_words=digest_lines(plan.digest),
    )
    write_bytes(path, content)
    return path


def _obey_policy(member: Membership, audit: Audit) -> None:
    if member.has_begun:
        held_to = [each for each in audit.findings if each.id not in _SETTLED_AT_THE_START]
        audit = replace(audit, findings=held_to)
    if not audit.passes(member.policy.fail_on):
        worst = audit.findings[0]
        # No policy lets through what the ledger refuses.
        way_on = f" Or change fail_on in {member.home.policy_path}."
        if audit.verdict.level == "refused":
            way_on = ""
        raise InputError(
            f"This site's policy refuses the plan: its audit finds {worst.id}. {worst}{way_on}"
        )
    if member.has_begun or not member.policy.demands_dp:
        return
    for finding in audit.findings:
        if finding.id in ("large-epsilon", "large-delta") and is_grave(finding, member.plan):
            raise InputError(
                f"This site's policy demands differential privacy. {finding.message} Ask the "
                "coordinator for another plan."
            )
