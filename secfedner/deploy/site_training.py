"""A site's time online: it connects, trains, stores its model, and says that it has."""

import secrets
import threading
from contextlib import suppress
from dataclasses import replace

from secfedner._files import write_bytes
from secfedner._progress import Progress
from secfedner.deploy.enrolment.certificates import ExpiryWatch, Watched
from secfedner.deploy.membership import RENEW, Membership
from secfedner.deploy.nats import streams
from secfedner.deploy.nats.configuration import Subjects, user_of
from secfedner.deploy.nats.connection import Credentials, NatsConnection
from secfedner.deploy.nats.proxies import proxies_for
from secfedner.deploy.records import Answer
from secfedner.deploy.site_driver import SiteDriver, check_plan
from secfedner.errors import InputError, RunError
from secfedner.privacy.budget import Budget
from secfedner.runs.folder import TRAINING_SECRET_BYTES
from secfedner.train.checkpoint import Checkpointer, no_step_taken
from secfedner.train.compute import ComputeOptions
from secfedner.train.handover import Carried
from secfedner.train.job import Job
from secfedner.train.schedule import Handover
from secfedner.train.site import FederatedSite
from secfedner.train.sources import DataPaths

_TOLD = ".told"


def train(
    member: Membership,
    job: Job,
    data: DataPaths,
    carried: Carried | None,
    budget: Budget | None,
    compute: ComputeOptions,
    seconds: float,
    progress: Progress,
) -> None:
    """It waits `seconds` for the first connection."""
    plan, name, folder, corpus = member.plan, member.name, member.folder, job.corpus
    expiry = ExpiryWatch(lambda: [Watched("This site's", member.certificate, RENEW)], progress)
    expiry.check()

    def after_checkpoint() -> None:
        expiry.check()
        if book.run.step >= Handover.number:
            member.earlier.retire(name)

    with connection_of(member, progress) as nats:
        news = threading.Event()
        nats.listen(Subjects(plan).news, lambda *_: news.set())
        progress.notice(f"Connecting to {' or '.join(map(str, member.invitation.servers))}.")
        nats.connect(seconds)
        check_plan(nats, plan, seconds)
        if not folder.has_run:
            job.set_up(folder, data, {}, budget, {name: secrets.token_bytes(TRAINING_SECRET_BYTES)})
        job.encode(folder, [name], compute, progress)
        book = Checkpointer(job, folder, budget, progress)
        setup = book.site_setup(name, member.identity.export(), corpus.holdings[0], compute.device)
        setup = replace(setup, held_out=corpus.test or corpus.dev, carried=carried)
        site = FederatedSite(setup, job.assets.vectors)
        SiteDriver(site, book, member.record, nats, news, progress).run(after_checkpoint)
        # With the heartbeat going, the coordinator waits to hear that the model is stored.
        if site.state.model and site.state.model.steps:
            book.finish(site.state, site.spec())
            return
    tell_done(member, seconds, progress)
    raise InputError(str(no_step_taken(plan, site.state.round)))


def has_told(member: Membership) -> bool:
    return (member.folder.path / _TOLD).exists()


def tell_done(member: Membership, seconds: float, progress: Progress) -> None:
    if has_told(member):
        return
    with connection_of(member, Progress()) as nats, suppress(InputError, RunError, TimeoutError):
        nats.connect(seconds)
        done = Answer(position=0, is_done=True).pack()
        streams.send(nats, Subjects(member.plan).mail_from(member.name), done, seconds)
        write_bytes(member.folder.path / _TOLD, b"")
        return
    progress.notice(
        "The coordinator did not confirm that it knows of this site's finish. If it is still "
        "waiting, give this command again."
    )


def connection_of(member: Membership, progress: Progress) -> NatsConnection:
    invitation, certificate = member.invitation, member.folder.certificate_path
    write_bytes(certificate, member.certificate.encode())
    key = member.home.tls_key_for(member.certificate)
    credentials = Credentials(invitation.authority, certificate, key)
    inbox = Subjects(member.plan).inbox_of(user_of(member.name))
    silence = member.plan.deployed.silence_seconds
    proxies = proxies_for(invitation.servers)
    return NatsConnection(invitation.servers, credentials, inbox, silence, progress, proxies)
