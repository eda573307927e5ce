"""`site confirm`: consent to a successor that an unattended `site join` is waiting with."""

from secfedner.deploy.consent import can_ask, require_consent
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.enrolment.received import Received
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.deploy.enrolment.wording import is_digest
from secfedner.deploy.membership import Membership
from secfedner.errors import InputError
from secfedner.plan.rules import Facts


def confirm_successor(home: SiteDir, digest: str | None, agrees: bool, shows: bool) -> str:
    """Returns the digest of the plan that was confirmed."""
    home.open()
    received = Received(home)
    member = Membership(home, _waiting(received.unconfirmed(), digest))
    member.check_digest(digest, will_ask=not agrees and can_ask())
    member.check()
    member.earlier.carried(member.name)
    # The waiting `site join` reads the notes, and checks the plan against them again.
    facts = member.earlier.folders[0].facts() if member.earlier.folders else Facts()
    require_consent(member, facts, (), agrees=agrees, shows=shows)
    received.confirm(member.invitation)
    return member.plan.digest.hex()


def _waiting(invitations: list[Invitation], digest: str | None) -> Invitation:
    """A site in several federations may have one of each."""
    if not invitations:
        raise InputError(
            "No plan is waiting to be confirmed. A running `site join` gets one after "
            "`coordinator amend`. If none is running, join with the new invitation."
        )
    named = [each for each in invitations if digest and is_digest(digest, each.plan.digest)]
    return (named or invitations)[0]
