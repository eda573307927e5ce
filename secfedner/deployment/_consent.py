"""What a site checks and shows before anything leaves it."""

import re
import sys

from secfedner._report.terminal import plain_console
from secfedner.auditing._outcome import Audit
from secfedner.auditing._printing import print_audit
from secfedner.deployment._cards import SiteHome
from secfedner.deployment._invitation import roster_lines
from secfedner.deployment._policy import Policy
from secfedner.errors import InputError
from secfedner.plan import Plan
from secfedner.secagg import Identity

CONFIRM = (
    "Confirm the digest with every other site directly, by telephone or in person, and not "
    "through the coordinator: whoever writes a roster could invent peers."
)


def check_roster(plan: Plan, digest: str | None, name: str, identity: Identity) -> None:
    """No flag skips this. The digest covers the roster and the certificate authority."""
    actual = plan._digest().hex()
    if (plan.roster or {}).get(name) != identity.public_key.hex():
        raise InputError(
            f"The plan's roster does not list {name} with this folder's key. Check --dir, or send "
            "the coordinator this folder's card and get a new invitation."
        )
    if digest is None:
        lines = "\n".join(roster_lines(plan))
        raise InputError(
            f"--digest is required. This invitation's plan has the digest\n  {actual}\n"
            f"and these sites:\n{lines}\n{CONFIRM} Then give it with --digest."
        )
    if re.sub(r"[\s:-]", "", digest.lower()) != actual:
        raise InputError(
            "This invitation holds a different plan from the one whose --digest you gave. "
            "Check all 64 digits. If they are right, do not join: tell the other sites."
        )


def check_policy(home: SiteHome, policy: Policy, plan: Plan) -> None:
    if objections := list(policy.objections(plan)):
        raise InputError(
            f"This site's policy refuses the plan: {'; '.join(objections)}. Ask for another plan, "
            f"or change {home.policy_path}."
        )


def ask(home: SiteHome, policy: Policy, plan: Plan, audit: Audit, agrees: bool) -> None:
    console = plain_console(stderr=True)
    console.print("The sites", style="bold")
    console.print(*roster_lines(plan), CONFIRM, "", sep="\n")
    print_audit(audit, policy.fail_on, console)
    if not audit.passes(policy.fail_on):
        raise InputError(
            f"This site's policy refuses the plan: its audit finds {audit.findings[0].id}. "
            f"Mend that, or change fail_on in {home.policy_path}."
        )
    if agrees:
        return
    if not sys.stdin or not sys.stdin.isatty():
        raise InputError("Joining needs consent. Run this at a terminal, or add --yes.")
    console.print("Have you confirmed the digest, and does this site join? [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("This site did not join, and nothing was sent.")
