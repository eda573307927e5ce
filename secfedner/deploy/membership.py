"""A site's place in one plan, and the checks on it that need no data."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from secfedner._files import write_bytes
from secfedner.deploy.enrolment.certificates import expiry_of
from secfedner.deploy.enrolment.invitation import Invitation, roster_lines
from secfedner.deploy.enrolment.policy import Policy
from secfedner.deploy.enrolment.received import Received
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.deploy.enrolment.wording import (
    CONFIRM,
    check_digest,
    digest_lines,
    history_lines,
    is_digest,
)
from secfedner.deploy.stored_runs import Predecessors
from secfedner.errors import InputError, ProtocolError
from secfedner.migrations.deployments import require_live_protocol
from secfedner.plan.lineage import Lineage
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import refuse
from secfedner.train.corpus import Corpus
from secfedner.train.floor import needs_floor, shortfall

RENEW = (
    "Run `secfedner site renew`, send the coordinator the new card, and join again with the "
    "invitation that you get back."
)


class Membership:
    """A site with an invitation: its keys, its policy, and its folders for the plan."""

    def __init__(self, home: SiteDir, invitation: Invitation) -> None:
        self.home, self.invitation, self.plan = home, invitation, invitation.plan
        self.name, self.identity = home.open()
        self.policy = Policy.load(home.policy_path)
        self.record = home.record()
        self.folder = home.run_of(self.plan.digest)
        self.earlier = Predecessors(home, self.plan)
        self._refusal_path = self.folder.path / "refused.txt"

    @property
    def certificate(self) -> str:
        return self.invitation.certificates[self.name]

    @property
    def has_begun(self) -> bool:
        """Whether this site has trained under this plan, or under one that shares its ε."""
        return self.folder.has_run or bool(self.earlier.in_chain)

    @property
    def is_finished(self) -> bool:
        return self.folder.result_path.exists()

    def check_digest(self, digest: str | None, will_ask: bool) -> None:
        """No flag skips this. Without a `digest`, the consent screen asks about its words."""
        self._check_roster()
        if digest is not None:
            if not self._follows_confirmed(digest):
                check_digest(digest, self.plan.digest)
        elif not will_ask:
            lines = [
                "--digest is required, unless you join at a terminal. The plan's sites are:",
                *roster_lines(self.plan),
                *history_lines(self.plan),
                f"Its digest is {self.plan.digest.hex()}, or in words:",
                *digest_lines(self.plan.digest),
                f"{CONFIRM} Then give them with --digest.",
            ]
            raise InputError("\n".join(lines))

    def check(self) -> None:
        self._check_roster()
        self.obey_policy(())
        if not self.has_begun:
            refuse(ResolvedPlan.of(self.plan, roster=None))
        self._check_folder()
        if not self.is_finished:
            require_live_protocol(self.plan.stored())
            self.home.tls_key_for(self.certificate)
            end = expiry_of(self.certificate)
            if end < datetime.now(UTC):
                raise InputError(f"This site's certificate expired on {end:%Y-%m-%d}. {RENEW}")

    def obey_policy(self, ancestors: Lineage) -> None:
        found = self.policy.objections(self.plan, ancestors, self.has_begun, self.name)
        objections = "; ".join(found)
        if objections:
            raise InputError(
                f"This site's policy refuses the plan: {objections}. Ask for another plan, or "
                f"change {self.home.policy_path}."
            )

    def obey_floor(self, corpus: Corpus) -> None:
        """Before this site's first message. A run that has begun goes on with what it has."""
        subjects, least = corpus.subjects[0], self.policy.min_subjects
        if subjects < least and needs_floor(self.plan) and not self.has_begun:
            raise InputError(
                f"{shortfall(self.name, subjects, least, corpus.facts)} Nothing was sent. Join "
                "with more text, or ask for a plan with differential privacy. If the other sites "
                f"accept the risk, lower min_subjects in {self.home.policy_path}."
            )

    @contextmanager
    def refusal_is_final(self) -> Iterator[None]:
        """Else a service manager's restart would give a dishonest coordinator another try."""
        try:
            yield
        except ProtocolError as error:
            write_bytes(self._refusal_path, f"{error}\n".encode())
            self.record.add("refused", self.plan.digest, warning=str(error))
            raise

    def _follows_confirmed(self, digest: str) -> bool:
        """A service keeps the first digest, and a renewal brings it a successor's invitation."""
        earlier = self.plan.continues.own_plans if self.plan.continues else ()
        is_earlier = any(is_digest(digest, bytes.fromhex(each)) for each in earlier)
        return is_earlier and Received(self.home).is_confirmed(self.plan)

    def _check_roster(self) -> None:
        plan = self.plan
        if (plan.roster or {}).get(self.name) == self.identity.public_key.hex():
            return
        if self.name not in plan.names and self.earlier.folders:
            raise InputError(
                f"{self.name} has been removed from the roster. To erase its secrets, run "
                "`secfedner site leave`. To come back, send the coordinator its card."
            )
        raise InputError(
            f"The plan's roster does not list {self.name} with this folder's key. Check --dir, "
            "or send the coordinator this folder's card and get a new invitation."
        )

    def _check_folder(self) -> None:
        folder = self.folder
        if folder.left_path.exists():
            raise InputError(
                "This site has left this run, and erased its secrets. To come back, ask the "
                "coordinator to amend the run, with --remove and --add for this site."
            )
        if folder.has_run and ResolvedPlan.read(folder.plan_path).digest != self.plan.digest:
            raise InputError(f"{folder.path} holds the run of a different plan. Ask for a new one.")
        if folder.superseded_path.exists() and not self.is_finished:
            raise InputError(
                f"A successor has taken this run over: {folder.superseded_path} has its digest. "
                "Join with that plan's invitation."
            )
        if self._refusal_path.exists():
            raise InputError(
                f"This site has refused a message of this run: see {self._refusal_path}. Find the "
                "cause with the other sites. To go on after that, delete the file."
            )
