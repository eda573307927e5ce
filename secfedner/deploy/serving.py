"""`coordinator serve`: the checks, the server and the connection, around the driver."""

import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack

from rich.filesize import decimal

from secfedner._files import read_bytes
from secfedner._progress import Progress
from secfedner.deploy.coordinator_driver import CoordinatorDriver, Paused
from secfedner.deploy.enrolment.coordinator_dir import CoordinatorDir
from secfedner.deploy.heartbeats import HeartbeatMonitor
from secfedner.deploy.log_size import disk_use, log_bytes
from secfedner.deploy.metrics import serving_metrics
from secfedner.deploy.nats import streams
from secfedner.deploy.nats.configuration import ACCESS, COORDINATOR, Address, Subjects, streams_of
from secfedner.deploy.nats.connection import Credentials, NatsConnection, NotAdmitted
from secfedner.deploy.nats.server import FIRST_TO_SYNC, Server
from secfedner.deploy.position import Position, Served
from secfedner.deploy.status import Monitor
from secfedner.errors import RunError
from secfedner.migrations.deployments import allows_subject, require_live_protocol
from secfedner.plan.resolved import ResolvedPlan

_MOST_COPIES = 3
_SECONDS_BETWEEN_TRIES = 1


def serve_folder(
    folder: CoordinatorDir,
    servers: Sequence[Address],
    metrics: Address | None,
    seconds: float,
    progress: Progress,
) -> Served:
    """With no `servers`, it runs its own. It goes on with each plan that `amend` puts in place."""
    folder.require_federation()
    with ExitStack() as lock, ExitStack() as stack:
        lock.enter_context(folder.locked())
        plan = folder.invitation().plan
        position = Position.load(folder.position_path, plan)
        if position.is_over:
            return Served(position.skipped_rounds)
        require_live_protocol(plan.stored())
        if metrics:
            stack.enter_context(serving_metrics(folder, metrics))
        own = None
        if not servers:
            _require_room(folder, plan, position)
            own = stack.enter_context(Server(folder.configuration_path, progress))
        rules_due = 0.0
        while True:
            try:
                return _serve_plan(folder, servers, own, seconds, progress)
            except Paused:
                progress.notice("Pausing for `coordinator amend`.")
                lock.close()
                folder.wait_out_pause()
                lock.enter_context(folder.locked())
                if servers:
                    progress.notice("The server needs the new access.conf, and a reload.")
                    rules_due = time.monotonic() + seconds
            except NotAdmitted:
                if time.monotonic() > rules_due:
                    raise
                time.sleep(_SECONDS_BETWEEN_TRIES)


def _serve_plan(
    folder: CoordinatorDir,
    servers: Sequence[Address],
    own: Server | None,
    seconds: float,
    progress: Progress,
) -> Served:
    invitation, listen = folder.invitation(), folder.settings().listen
    plan, subjects = invitation.plan, Subjects(invitation.plan)
    credentials = Credentials(invitation.authority, folder.certificate_path, folder.key_path)
    inbox, silence = subjects.inbox_of(COORDINATOR), plan.deployed.silence_seconds
    nats = NatsConnection(servers or [listen.from_here], credentials, inbox, silence, progress)
    with nats, Monitor(folder, progress) as monitor:
        if own:
            own.on_full_disk = nats.fail
        heartbeats = HeartbeatMonitor(plan.names, nats, silence, progress)
        nats.listen(subjects.heartbeat_of("*"), heartbeats.hear)
        nats.connect(seconds)
        for earlier in set(folder.settings().earlier) - {subjects.run}:
            for stream in streams_of(earlier):
                streams.delete(nats, stream)
        copies = min(len(servers) or 1, _MOST_COPIES)
        driver = CoordinatorDriver(plan, nats, heartbeats, monitor, copies, progress)
        if plan.continues and allows_subject(read_bytes(folder.path / ACCESS), subjects.invitation):
            content = read_bytes(folder.invitation_path)
            nats.keep_telling(subjects.invitation, lambda: content, _SECONDS_BETWEEN_TRIES)
        progress.notice(f"Plan {plan.digest.hex()}. {disk_use(plan)}")
        _say_how_it_syncs(nats.server_version, own is not None, progress)
        progress.notice(f"Serving. The sites dial {' or '.join(map(str, invitation.servers))}.")
        return driver.run(seconds)


def _say_how_it_syncs(version: tuple[int, int], is_own: bool, progress: Progress) -> None:
    if version < FIRST_TO_SYNC:
        progress.notice(
            f"Note: nats-server {version[0]}.{version[1]} writes to disk lazily, so a power cut "
            "can lose the last sums. The run then needs `coordinator amend`. 2.10 can sync each "
            "write."
        )
    elif not is_own:
        progress.notice("Note: against power cuts, each server needs `sync_interval: always`.")


def _require_room(folder: CoordinatorDir, plan: ResolvedPlan, position: Position) -> None:
    needed = log_bytes(plan, plan.rounds - position.round)
    free = shutil.disk_usage(folder.path).free
    if free < needed:
        raise RunError(
            f"The disk of {folder.path} has {decimal(free)} free, and the rest of the log needs "
            f"up to {decimal(needed)}. Free some space, or move the folder."
        )
