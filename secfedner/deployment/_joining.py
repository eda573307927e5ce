"""`site join`: every check first, then the run, and then this site's own model and report."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from secfedner._data.options import ReadOptions
from secfedner._files import write_bytes, write_json
from secfedner._privacy.budget import Account, Budget, budget_for
from secfedner._progress import Progress
from secfedner._report.pages import write_run_page
from secfedner._report.terminal import display, printable
from secfedner.auditing._review import review
from secfedner.auditing._subject import Subject, readable_keys
from secfedner.deployment import _consent, _streams
from secfedner.deployment._cards import SiteHome
from secfedner.deployment._certificates import user_of
from secfedner.deployment._invitation import Invitation
from secfedner.deployment._link import Credentials, Link
from secfedner.deployment._policy import Policy
from secfedner.deployment._records import Answer
from secfedner.deployment._subjects import Subjects
from secfedner.errors import InputError, ProtocolError, RunError
from secfedner.federation._folder import RunFolder
from secfedner.federation._inputs import gather_own
from secfedner.federation._machine import ComputeOptions
from secfedner.federation._preparation import Job, pinned_inputs, require_same_data
from secfedner.federation._result import Result
from secfedner.federation._run import set_up, wrap_up
from secfedner.federation._sources import AssetPaths, DataPaths
from secfedner.plan import Plan
from secfedner.secagg import Identity

# The coordinator may have heard the first time, and have stopped its server since.
_SECONDS_TO_TELL_AGAIN = 10
_REFUSAL = "refused.txt"


@dataclass(frozen=True)
class Application:
    """What the operator gave."""

    home: SiteHome
    invitation: Path
    digest: str | None
    sources: DataPaths
    reading: ReadOptions
    pretrained: AssetPaths
    account: Account
    compute: ComputeOptions
    agrees: bool
    seconds: float  # to wait for the first connection


def join(asked: Application) -> Result:
    home, invitation = asked.home, Invitation.load(asked.invitation)
    (name, identity), plan, policy = home.open(), invitation.plan, Policy.load(home.policy_path)
    _consent.check_roster(plan, asked.digest, name, identity)
    _consent.check_policy(home, policy, plan)
    folder = RunFolder(home.path / "runs" / plan._digest().hex()[:12])
    _check_folder(folder, plan)
    is_finished = folder.result_path.exists()
    if not is_finished:
        with display() as progress:
            job = _checked_job(asked, invitation, name, folder, progress)
        keys = [finding for place in (home.path, folder.path) for finding in readable_keys(place)]
        audit = review(Subject(plan, job.facts, None, keys))
        _consent.ask(home, policy, plan, audit, asked.agrees)
        with display() as progress, budget_for(plan, job.account, progress, [name]) as budget:
            if budget and not folder.has_run:
                budget.require_a_step()
            with folder.locked(), _refusal_is_final(folder):
                _train(asked, invitation, job, name, identity, folder, budget, progress)
    write_run_page(folder)
    _tell_done(
        asked, invitation, name, folder, _SECONDS_TO_TELL_AGAIN if is_finished else asked.seconds
    )
    return Result._load(folder.result_path)


def _check_folder(folder: RunFolder, plan: Plan) -> None:
    if folder.has_run and Plan.load(folder.plan_path)._digest() != plan._digest():
        raise InputError(f"{folder.path} holds the run of a different plan. Ask for a new one.")
    if (refusal := folder.path / _REFUSAL).exists():
        raise InputError(
            f"This site has refused a message of this run: see {refusal}. Find the cause with the "
            "other sites. To go on after that, delete the file."
        )


@contextmanager
def _refusal_is_final(folder: RunFolder) -> Iterator[None]:
    """Else a service manager's restart would give a dishonest coordinator another try."""
    try:
        yield
    except ProtocolError as error:
        write_bytes(folder.path / _REFUSAL, f"{error}\n".encode())
        raise


def _checked_job(
    asked: Application, invitation: Invitation, name: str, folder: RunFolder, progress: Progress
) -> Job:
    plan, account = invitation.plan, asked.account
    if asked.sources.train is None:
        raise InputError("Give this site's annotated files or folders with --train.")
    if plan.epsilon is not None and account.dataset is None:
        # A real site's spends always add up.
        account = Account(f"site-{name}", account.limit)
    planned = plan._overridden_by(plan._site(name))
    if plan.dp_unit == "subject" and planned.subject and not asked.reading.subject:
        raise InputError(
            f"The plan says that the field {planned.subject[:40]!r} tells whom a document is "
            "about, and ε rests on that. Name the field yourself, with --subject."
        )
    if reading := planned._overridden_by(asked.reading).model_dump(exclude_none=True):
        progress.notice(f"The data is read with: {printable(str(reading))}")
    corpus = gather_own(asked.sources, plan, name, asked.reading)
    if folder.has_run:
        require_same_data(folder, corpus, account.dataset)
    for warning in corpus.warnings:
        progress.warn(warning)
    units = f", in {len(corpus.unit_sizes[0]):,} units of privacy" * plan._samples_units
    progress.notice(f"{name} has {len(corpus.sites[0]):,} sentences to train on{units}.")
    inputs = pinned_inputs(plan, asked.pretrained, folder, progress)
    if inputs.encoder and not folder.has_run:
        inputs.encoder.check()
    return Job(plan, corpus, inputs, account, ())


def _train(
    asked: Application,
    invitation: Invitation,
    job: Job,
    name: str,
    identity: Identity,
    folder: RunFolder,
    budget: Budget | None,
    progress: Progress,
) -> None:
    # These import torch, which a refusal should not wait for.
    from secfedner.deployment._follower import Follower, check_plan
    from secfedner.deployment._member import Member
    from secfedner.federation._logbook import Logbook, no_step_taken

    plan, news = job.plan, threading.Event()
    with _link(asked, invitation, name, folder, progress) as link:
        link.listen(Subjects(plan).news, lambda *_: news.set())
        progress.notice(f"Connecting to {' or '.join(map(str, invitation.servers))}.")
        link.connect(asked.seconds)
        check_plan(link, plan, asked.seconds)
        if not folder.has_run:
            set_up(folder, job, asked.sources, {}, budget)
        job.encode(asked.compute.threads, progress)
        book = Logbook(job, folder, budget, progress)
        (sentences,), (units,) = job.corpus.sites, job.corpus.unit_sizes
        site = Member(
            *(plan, name, identity, folder.memory(name), sentences, job.inputs.vectors),
            *(book.restored, units, budget.steps_left(name) if budget else 0, asked.compute.device),
        )
        Follower(plan, name, site, book, folder, budget, link, news, progress).run()
    if not (site.state.model and site.state.model.steps):
        _tell_done(asked, invitation, name, folder, asked.seconds)
        raise InputError(str(no_step_taken(plan, site.state.round)))
    result = book.finish(site.state, site.spec())
    wrap_up(job, folder)
    write_json(folder.result_path, result._json())


def _tell_done(
    asked: Application, invitation: Invitation, name: str, folder: RunFolder, seconds: float
) -> None:
    if (told := folder.path / ".told").exists():
        return
    subjects = Subjects(invitation.plan)
    with (
        _link(asked, invitation, name, folder, Progress()) as link,
        suppress(RunError, TimeoutError),
    ):
        link.connect(seconds)
        done = Answer(position=0, is_done=True).pack()
        _streams.send(link, subjects.mail_from(name), done, seconds)
        write_bytes(told, b"")
    if not told.exists():
        with display() as progress:
            progress.notice(
                "The coordinator did not confirm that it knows of this site's finish. If it is "
                "still waiting, give this command again."
            )


def _link(
    asked: Application, invitation: Invitation, name: str, folder: RunFolder, progress: Progress
) -> Link:
    certificate, plan = folder.certificate_path, invitation.plan
    write_bytes(certificate, invitation.certificates[name].encode())
    credentials = Credentials(invitation.authority, certificate, asked.home.tls_key_path)
    inbox = Subjects(plan).inbox_of(user_of(name))
    return Link(invitation.servers, credentials, inbox, plan.silence_seconds or 0, progress)
