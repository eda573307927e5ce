"""The invitations to successors that a running site has had from the coordinator.

None is trusted. Each is stored under its plan's whole digest, and counts only once the site's
operator has confirmed that digest.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from secfedner._files import write_bytes, writing
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.errors import InputError
from secfedner.plan.resolved import ResolvedPlan


class Received:
    """A site's invitations/ folder."""

    def __init__(self, home: SiteDir) -> None:
        self._home, self._folder = home, home.path / "invitations"

    def take(self, content: bytes, held: Invitation) -> Invitation | None:
        """Store what the coordinator announces. None unless its plan comes after the `held` one."""
        with TemporaryDirectory() as scratch:
            path = Path(scratch, "invitation.json")
            write_bytes(path, content)
            try:
                announced = Invitation.load(path)
            except InputError:
                return None
        chain = announced.plan.continues
        if not chain or held.plan.digest.hex() not in chain.plans:
            return None
        # The digest does not cover where a site dials, so that stays as the operator gave it.
        invitation = replace(
            held,
            plan=announced.plan,
            authority=announced.authority,
            certificates=announced.certificates,
        )
        for other in self.unconfirmed():
            if other.plan.founding_digest == held.plan.founding_digest:
                with writing(self._folder):
                    self._path(other.plan).unlink()
        invitation.save(self._path(invitation.plan))
        return invitation

    def confirm(self, invitation: Invitation) -> None:
        write_bytes(self._path(invitation.plan).with_suffix(".confirmed"), b"")

    def is_confirmed(self, plan: ResolvedPlan) -> bool:
        if self._path(plan).with_suffix(".confirmed").exists():
            return True
        # A run begins only after consent. Its folder's name is too short to go by.
        run = self._home.run_of(plan.digest)
        return run.has_run and ResolvedPlan.read(run.plan_path).digest == plan.digest

    def unconfirmed(self) -> list[Invitation]:
        return [each for each in self._all() if not self.is_confirmed(each.plan)]

    def newest_confirmed(self, held: Invitation) -> Invitation:
        """The last confirmed successor of the `held` invitation's plan, or else that invitation."""
        later = {
            len(each.plan.continues.plans): each
            for each in self._all()
            if each.plan.continues
            and held.plan.digest.hex() in each.plan.continues.own_plans
            and self.is_confirmed(each.plan)
        }
        return later[max(later)] if later else held

    def _all(self) -> list[Invitation]:
        return list(map(Invitation.load, sorted(self._folder.glob("*.json"))))

    def _path(self, plan: ResolvedPlan) -> Path:
        return self._folder / f"{plan.digest.hex()}.json"
