"""How `site join` gets from a run to its successors without being restarted.

The coordinator only announces a successor. The site joins it once its own operator has confirmed
the digest: at the terminal, or with `site confirm`.
"""

import queue
import shlex
import time
from contextlib import suppress
from dataclasses import replace

from secfedner._progress import Progress
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.enrolment.received import Received
from secfedner.deploy.joining import join_run
from secfedner.deploy.membership import Membership
from secfedner.deploy.nats.configuration import Subjects
from secfedner.deploy.nats.connection import NotAdmitted
from secfedner.deploy.site_training import connection_of
from secfedner.errors import InputError
from secfedner.report.terminal import display
from secfedner.runs.result import Result
from secfedner.train.compute import ComputeOptions
from secfedner.train.request import RunRequest

_SECONDS_BETWEEN_LOOKS = 0.5
_NO_TIME_LIMIT = 10**7


def join_chain(
    member: Membership,
    request: RunRequest,
    compute: ComputeOptions,
    *,
    agrees: bool,
    seconds: float,
    shows: bool,
) -> Result:
    """For a `member` whose digest is checked. `agrees` never covers a successor by itself."""
    first = member.plan
    if not member.is_finished:
        member = Membership(member.home, Received(member.home).newest_confirmed(member.invitation))
    while True:
        member.check()
        if member.plan.giver and member.plan.digest != first.digest:
            request = replace(request, assets=replace(request.assets, initial_model=None))
        try:
            return join_run(member, request, compute, agrees=agrees, seconds=seconds, shows=shows)
        except NotAdmitted as refusal:
            with display(shows) as progress:
                successor = _await_successor(member, agrees, seconds, progress)
            if successor is None:
                raise refusal from None
            member = Membership(member.home, successor)


def _await_successor(
    member: Membership, is_unattended: bool, seconds: float, progress: Progress
) -> Invitation | None:
    """None if the server has shut this site out altogether, or announces no successor."""
    received, deadline = Received(member.home), time.monotonic() + seconds
    # Only the newest announcement matters, and it is repeated.
    announcements = queue.Queue[bytes](1)
    last, successor = b"", None

    def hear(_: str, content: bytes) -> None:
        with suppress(queue.Full):
            announcements.put_nowait(content)

    with connection_of(member, Progress()) as nats, suppress(NotAdmitted):
        nats.listen(Subjects(member.plan).invitation, hear)
        while successor or time.monotonic() < deadline:
            nats.connect(_NO_TIME_LIMIT)
            with suppress(queue.Empty):
                content = announcements.get(timeout=_SECONDS_BETWEEN_LOOKS)
                if content != last and (taken := received.take(content, member.invitation)):
                    successor = taken
                    _introduce(member, successor, is_unattended, progress)
                last = content
            if successor and (not is_unattended or received.is_confirmed(successor.plan)):
                return successor
    return None


def _introduce(
    member: Membership, successor: Invitation, is_unattended: bool, progress: Progress
) -> None:
    if successor.plan.first_digest != member.plan.first_digest:
        raise InputError(
            "This run is over, and the coordinator has begun a later one, with an ε of its own. "
            "Ask for its invitation, and join with that."
        )
    Membership(member.home, successor).check()
    progress.notice("The coordinator has amended the run.")
    if is_unattended:
        progress.warn(
            "This site waits until the new plan is confirmed. Run: secfedner site confirm --dir "
            f"{shlex.quote(str(member.home.path))}"
        )
