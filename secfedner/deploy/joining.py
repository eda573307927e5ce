"""`site join`: every check first, then the run, and then this site's own model and report."""

import re
import secrets
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from secfedner._files import write_bytes
from secfedner._progress import Progress
from secfedner.auditing.review import review
from secfedner.auditing.targets import AuditTarget, readable_keys
from secfedner.auditing.terminal import print_audit
from secfedner.data.options import read_options
from secfedner.deploy.enrolment.amendment import successor_lines
from secfedner.deploy.enrolment.certificates import ExpiryWatch, expiry_of
from secfedner.deploy.enrolment.coordinator_dir import Invitation, roster_lines
from secfedner.deploy.enrolment.site_dir import Policy, SiteDir
from secfedner.deploy.nats import streams
from secfedner.deploy.nats.configuration import Subjects, user_of
from secfedner.deploy.nats.connection import Credentials, NatsConnection
from secfedner.deploy.records import Answer
from secfedner.deploy.signed_record import SignedRecord
from secfedner.deploy.site_driver import SiteDriver, check_plan
from secfedner.deploy.stored_runs import Predecessors
from secfedner.errors import InputError, ProtocolError, RunError
from secfedner.plan.lineage import Lineage, ancestors_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import is_grave
from secfedner.plan.rules import Finding, refuse
from secfedner.plan.settings import Settings
from secfedner.plan.starting import check_data
from secfedner.privacy.account import Account, record_without_dp, require_leave_for_no_dp
from secfedner.privacy.budget import Budget
from secfedner.report.pages import write_run_page
from secfedner.report.terminal import display, plain_console, printable
from secfedner.runs.folder import TRAINING_SECRET_BYTES, RunFolder
from secfedner.runs.result import Result, load_result
from secfedner.secagg import Identity
from secfedner.train.assets import reopen_assets
from secfedner.train.checkpoint import Checkpointer, no_step_taken
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import partition
from secfedner.train.dataset import read_own_dataset
from secfedner.train.handover import Carried
from secfedner.train.job import Job, taught
from secfedner.train.request import RunRequest
from secfedner.train.resume import require_same_data
from secfedner.train.schedule import Handover
from secfedner.train.site import FederatedSite
from secfedner.train.warm_start import check_examples

# The coordinator may have heard the first time, and have stopped its server since.
_SECONDS_TO_TELL_AGAIN = 10
_REFUSAL, _TOLD = "refused.txt", ".told"
_RATED_LATER = ("no-forward-secrecy", "no-dp", "document-unit", "sentence-unit-on-documents")
_UNCHECKED = (
    "This site was in none of the earlier runs, so it cannot check that account of them, nor that "
    "one ε covers them. If it was in one, the account is false: do not join."
)
_RENEW = (
    "Run `secfedner site renew`, send the coordinator the new card, and join again with the "
    "invitation that you get back."
)
_CONFIRM = (
    "Confirm the digest with every other site directly, by telephone or in person, and not "
    "through the coordinator: whoever writes a roster could invent peers."
)


class JoinRequest:
    """One `site join`. The plan in `given` holds only the operator's options for reading."""

    def __init__(
        self, home: SiteDir, invitation: Path, given: RunRequest, compute: ComputeOptions
    ) -> None:
        self._home, self._given, self._compute = home, given, compute
        self._invitation = Invitation.load(invitation)
        self._name, self._identity = home.open()
        self._plan, self._policy = self._invitation.plan, Policy.load(home.policy_path)
        self._folder = home.run_of(self._plan.digest)
        self._record, self._earlier = home.record(), Predecessors(home, self._plan)
        self._certificate = self._invitation.certificates[self._name]

    def join(self, digest: str | None, agrees: bool, seconds: float) -> Result:
        """It waits `seconds` for the first connection."""
        folder = self._folder
        _check_roster(self._plan, digest, self._name, self._identity)
        self._obey_policy(())
        if not self._has_begun:
            refuse(ResolvedPlan.of(self._plan, roster=None))
        _check_folder(folder, self._plan)
        is_finished, job = folder.result_path.exists(), None
        if not is_finished:
            self._check_certificate()
        with self._compute.with_features() as self._compute:
            if not is_finished:
                with self._earlier.locked():
                    job = self._take_part(agrees, seconds)
            with folder.locked():
                folder.erase_secrets(self._name)
            write_run_page(folder, job.notes)
        if not (folder.path / _TOLD).exists():
            result = load_result(folder.result_path)
            model = {"round": result.rounds, "model_digest": result.model_digest}
            self._record.add("finished", self._plan.digest, **model)
        self._tell_done(_SECONDS_TO_TELL_AGAIN if is_finished else seconds)
        return load_result(folder.result_path)

    def _take_part(self, agrees: bool, seconds: float) -> Job:
        folder = self._folder
        is_handed_over = folder.checkpoint()[1].get("step", 0) >= Handover.number
        carried = None if is_handed_over else self._earlier.carried(self._name)
        with display() as progress:
            job = self._checked_job(progress)
        self._obey_policy(job.facts.ancestors)
        self._ask_consent(job, agrees)
        with display() as progress, job.budget([self._name]) as budget:
            if budget and not folder.has_run:
                budget.require_room()
                for earlier in self._earlier.folders:
                    budget.require_record(earlier.checkpoint()[1].get("charged", {}))
            with folder.locked(), _refusal_is_final(folder, self._record, self._plan):
                self._train(job, carried, budget, seconds, progress)
        return job

    @property
    def _has_begun(self) -> bool:
        """Whether this site has trained under this plan, or under one that it continues."""
        return self._folder.has_run or bool(self._earlier.folders)

    def _check_certificate(self) -> None:
        self._home.tls_key_for(self._certificate)
        if (end := expiry_of(self._certificate)) < datetime.now(UTC):
            raise InputError(f"This site's certificate expired on {end:%Y-%m-%d}. {_RENEW}")

    def _obey_policy(self, ancestors: Lineage) -> None:
        if objections := list(self._policy.objections(self._plan, ancestors, self._has_begun)):
            raise InputError(
                f"This site's policy refuses the plan: {'; '.join(objections)}. Ask for another "
                f"plan, or change {self._home.policy_path}."
            )

    def _account(self, progress: Progress) -> Account:
        """A real site's runs always add up, by default under the site's own name."""
        given, usual = self._given.account, f"site-{self._name}"
        runs = self._home.runs()
        if not self._has_begun:
            given = self._given.inheritance.charged_to(given)
        for earlier in self._earlier.folders[:1]:
            chains = earlier.inputs().dataset or usual
            if (given.dataset or chains).lower() != chains.lower():
                raise InputError(
                    f"The run that this plan continues is in the ledger of {chains}, and the whole "
                    "chain must be. Leave out --dataset."
                )
            given = replace(given, dataset=chains)
        others = {(run.inputs().dataset or usual).lower() for run in runs} - {usual}
        for run in (run for run in runs if not run.inputs().dataset):
            # An earlier release kept no record of a run without differential privacy.
            record_without_dp(
                usual, ResolvedPlan.read(run.plan_path).digest.hex(), [self._name], True
            )
            progress.warn(
                f"{run.path} had no differential privacy. It is in the ledger of {usual}, whose "
                "total is unbounded. The total of any other data set leaves it out."
            )
        if self._plan.privacy:
            return replace(given, dataset=given.dataset or usual)
        if self._folder.has_run:
            return Account(given.dataset or self._folder.inputs().dataset, given.limit)
        if others and not given.dataset:
            raise InputError(
                f"This site has trained on the data set {min(others)}, and this plan has no "
                "differential privacy. Say with --dataset which data set it reads, so that the "
                "right ledger records it."
            )
        account = replace(given, dataset=given.dataset or usual)
        require_leave_for_no_dp(account)
        self._given.inheritance.require_noise(self._plan, account)
        return account

    def _checked_job(self, progress: Progress) -> Job:
        plan, name, folder = self._plan, self._name, self._folder
        if not self._given.data.is_pooled:
            raise InputError("Give this site's annotated files or folders with --train.")
        account = self._account(progress)
        planned = read_options(plan, plan.site(name))
        counts_people = plan.data.sampled_unit == "subject" or plan.counts_documents
        if (
            counts_people
            and planned.subject not in (None, "subject")
            and not self._given.plan.subject
        ):
            raise InputError(
                f"The plan says that {str(planned.subject)[:40]!r} tells whom a document "
                "is about, and privacy rests on that. Name the field yourself, with --subject."
            )
        options = read_options(planned, self._given.plan)
        if chosen := options.model_dump(exclude_none=True):
            progress.notice(f"The data is read with: {printable(str(chosen))}")
        last = folder.inputs().teacher if folder.has_run else None
        given, teacher = self._given.with_teacher(last, self._compute, progress)
        if teacher:
            teacher.require(plan.teacher)
            self._obey_policy(teacher.lineage)
        sources = replace(given.data, checks_ids=not self._has_begun)
        dataset = read_own_dataset(sources, name, options, teacher.label if teacher else None)
        corpus = partition(
            dataset.tokenised(plan.data.tokeniser, bool(plan.data.variation)), plan.data
        )
        if folder.has_run:
            require_same_data(folder, plan, corpus, account.dataset)
        units = f", in {len(corpus.unit_sizes[0]):,} units of privacy" * bool(
            plan.data.sampled_unit
        )
        progress.notice(f"{name} has {len(corpus.sites[0]):,} sentences to train on{units}.")
        assets = reopen_assets(plan, given.assets, folder, progress, name == plan.names[0])
        assets = taught(assets, teacher)
        if plan.giver and self._earlier.folders and not folder.has_run:
            known = self._earlier.folders[-1].facts().ancestors
            assets = replace(assets, ancestors=ancestors_of(plan, known))
        check_examples(assets.examples, plan.data.labels, dataset.groups[0])
        job = Job(
            plan,
            corpus,
            assets,
            account,
            earlier=folder.facts() if folder.has_run else None,
            features=self._compute.features,
            subject_field=options.subject,
        )
        if not self._has_begun:
            # The policy, and not a flag, says which risks this site takes.
            check_data(plan, job.facts, corpus.overlaps.places)
        for warning in job.warnings:
            progress.warn(warning)
        if job.encoder and not folder.has_run:
            job.encoder.check(self._compute.device)
        return job

    def _ask_consent(self, job: Job, agrees: bool) -> None:
        plan, home, policy = self._plan, self._home, self._policy
        keys = [*readable_keys(home.path), *readable_keys(self._folder.path)]
        audit = review(AuditTarget(plan, job.facts, None, keys))
        console = plain_console(stderr=True)
        notes = [_UNCHECKED] * bool(plan.continues and not self._earlier.folders)
        if self._folder.has_run:
            # Its release rated these lower, and a run that has begun must be able to go on.
            older = [each for each in audit.findings if each.id not in _RATED_LATER]
            notes += [f"Note: {each}" for each in audit.findings if each not in older]
            audit = replace(audit, findings=older)
        console.print("The sites", style="bold")
        console.print(*roster_lines(plan), *successor_lines(plan), *notes, _CONFIRM, "", sep="\n")
        print_audit(audit, policy.fail_on, console)
        if not audit.passes(policy.fail_on):
            raise InputError(
                f"This site's policy refuses the plan: its audit finds {audit.findings[0].id}. "
                f"Mend that, or change fail_on in {home.policy_path}."
            )
        if policy.demands_dp and not self._has_begun:
            _refuse_a_void_bound(audit.findings, plan)
        if not agrees:
            if not sys.stdin or not sys.stdin.isatty():
                raise InputError("Joining needs consent. Run this at a terminal, or add --yes.")
            console.print("Have you confirmed the digest, and does this site join? [y/N] ", end="")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise InputError("This site did not join, and nothing was sent.")
        self._record.add(
            "consented",
            plan.digest,
            by="--yes" if agrees else "terminal",
            dataset=job.account.dataset,
            findings=[finding.id for finding in audit.findings],
            verdict=audit.verdict.level,
            policy=policy.model_dump(exclude_none=True),
            settings=plan.stored(),
        )

    def _train(
        self,
        job: Job,
        carried: Carried | None,
        budget: Budget | None,
        seconds: float,
        progress: Progress,
    ) -> None:
        plan, folder, corpus, news = self._plan, self._folder, job.corpus, threading.Event()
        expiry = ExpiryWatch(lambda: {"This site's": (self._certificate, _RENEW)}, progress)
        expiry.check()

        def after_checkpoint() -> None:
            expiry.check()
            if book.run.step >= Handover.number:
                self._earlier.retire(self._name)

        with self._connection(progress) as nats:
            nats.listen(Subjects(plan).news, lambda *_: news.set())
            progress.notice(f"Connecting to {' or '.join(map(str, self._invitation.servers))}.")
            nats.connect(seconds)
            check_plan(nats, plan, seconds)
            if not folder.has_run:
                secret = secrets.token_bytes(TRAINING_SECRET_BYTES)
                job.set_up(folder, self._given.data, {}, budget, {self._name: secret})
            job.encode(self._compute, progress, self._name == plan.names[0])
            book, identity = Checkpointer(job, folder, budget, progress), self._identity.export()
            setup = book.site_setup(self._name, identity, corpus.holdings[0], self._compute.device)
            setup = replace(setup, held_out=corpus.test or corpus.dev, carried=carried)
            site = FederatedSite(setup, job.assets.vectors)
            SiteDriver(site, book, self._record, nats, news, progress).run(after_checkpoint)
            # With the heartbeat going, the coordinator waits to hear that the model is stored.
            if has_model := site.state.model and site.state.model.steps:
                book.finish(site.state, site.spec())
        if not has_model:
            self._tell_done(seconds)
            raise InputError(str(no_step_taken(plan, site.state.round)))

    def _tell_done(self, seconds: float) -> None:
        if (told := self._folder.path / _TOLD).exists():
            return
        with self._connection(Progress()) as nats, suppress(RunError, TimeoutError):
            nats.connect(seconds)
            done = Answer(position=0, is_done=True).pack()
            streams.send(nats, Subjects(self._plan).mail_from(self._name), done, seconds)
            write_bytes(told, b"")
        if not told.exists():
            with display() as progress:
                progress.notice(
                    "The coordinator did not confirm that it knows of this site's finish. If it "
                    "is still waiting, give this command again."
                )

    def _connection(self, progress: Progress) -> NatsConnection:
        invitation, certificate = self._invitation, self._folder.certificate_path
        write_bytes(certificate, self._certificate.encode())
        key = self._home.tls_key_for(self._certificate)
        credentials = Credentials(invitation.authority, certificate, key)
        inbox = Subjects(self._plan).inbox_of(user_of(self._name))
        silence = self._plan.deployed.silence_seconds
        return NatsConnection(invitation.servers, credentials, inbox, silence, progress)


def _refuse_a_void_bound(findings: Sequence[Finding], plan: Settings) -> None:
    for finding in findings:
        if finding.id in ("large-epsilon", "large-delta") and is_grave(finding, plan):
            raise InputError(
                f"This site's policy demands differential privacy. {finding.message} Ask the "
                "coordinator for another plan."
            )


def _check_roster(plan: ResolvedPlan, digest: str | None, name: str, identity: Identity) -> None:
    """No flag skips this. The digest covers the roster and the certificate authority."""
    actual = plan.digest.hex()
    if (name, identity.public_key) not in zip(plan.names, plan.terms.public_keys, strict=True):
        raise InputError(
            f"The plan's roster does not list {name} with this folder's key. Check --dir, or send "
            "the coordinator this folder's card and get a new invitation."
        )
    if digest is None:
        lines = "\n".join([*roster_lines(plan), *successor_lines(plan)])
        raise InputError(
            f"--digest is required. This invitation's plan has the digest\n  {actual}\n"
            f"and these sites:\n{lines}\n{_CONFIRM} Then give it with --digest."
        )
    if re.sub(r"[\s:-]", "", digest.lower()) != actual:
        raise InputError(
            "This invitation holds a different plan from the one whose --digest you gave. "
            "Check all 64 digits. If they are right, do not join: tell the other sites."
        )


def _check_folder(folder: RunFolder, plan: ResolvedPlan) -> None:
    if folder.has_run and ResolvedPlan.read(folder.plan_path).digest != plan.digest:
        raise InputError(f"{folder.path} holds the run of a different plan. Ask for a new one.")
    if folder.superseded_path.exists() and not folder.result_path.exists():
        raise InputError(
            f"A successor has taken this run over: {folder.superseded_path} has its digest. Join "
            "with that plan's invitation."
        )
    if (refusal := folder.path / _REFUSAL).exists():
        raise InputError(
            f"This site has refused a message of this run: see {refusal}. Find the cause with the "
            "other sites. To go on after that, delete the file."
        )


@contextmanager
def _refusal_is_final(
    folder: RunFolder, record: SignedRecord, plan: ResolvedPlan
) -> Iterator[None]:
    """Else a service manager's restart would give a dishonest coordinator another try."""
    try:
        yield
    except ProtocolError as error:
        write_bytes(folder.path / _REFUSAL, f"{error}\n".encode())
        record.add("refused", plan.digest, warning=str(error))
        raise
