"""`coordinator serve`. It imports no torch."""

import shutil
from collections.abc import Sequence
from contextlib import nullcontext

from rich.filesize import decimal

from secfedner._progress import Progress
from secfedner.deployment._address import Address
from secfedner.deployment._certificates import COORDINATOR
from secfedner.deployment._conductor import Conductor
from secfedner.deployment._founding import Hub
from secfedner.deployment._link import Credentials, Link
from secfedner.deployment._position import Position
from secfedner.deployment._presence import Presence
from secfedner.deployment._server import Server
from secfedner.deployment._steps import disk_use, log_bytes
from secfedner.deployment._subjects import Subjects
from secfedner.errors import RunError
from secfedner.federation._folder import locked_folder
from secfedner.plan import Plan

_MOST_COPIES = 3


def serve(hub: Hub, servers: Sequence[Address], seconds: float, progress: Progress) -> Position:
    """With no `servers`, it runs its own. It waits `seconds` for the first connection."""
    invitation, listen = hub.open()
    plan, subjects = invitation.plan, Subjects(invitation.plan)
    with locked_folder(hub.path, ".secfedner-coordinator"):
        if (position := Position.load(hub.position_path)).is_over:
            return position
        progress.notice(f"Plan {plan._digest().hex()}. {disk_use(plan)}")
        if not servers:
            _require_room(hub, plan, position)
        credentials = Credentials(invitation.authority, hub.certificate_path, hub.key_path)
        inbox, silence = subjects.inbox_of(COORDINATOR), plan.silence_seconds or 0
        with (
            nullcontext() if servers else Server(hub.configuration_path, progress) as own,
            Link(servers or [listen.from_here], credentials, inbox, silence, progress) as link,
        ):
            if own:
                own.on_full_disk = link.fail
            presence = Presence(plan.roster or (), link, silence, progress)
            link.listen(subjects.pulse_of("*"), presence.hear)
            link.connect(seconds)
            copies = min(len(servers) or 1, _MOST_COPIES)
            conductor = Conductor(plan, link, presence, hub.position_path, copies, progress)
            progress.notice(f"Serving. The sites dial {' or '.join(map(str, invitation.servers))}.")
            return conductor.run()


def _require_room(hub: Hub, plan: Plan, position: Position) -> None:
    needed = int(log_bytes(plan) * max(1 - position.step / (plan.rounds + 2), 0))
    if (free := shutil.disk_usage(hub.path).free) < needed:
        raise RunError(
            f"The disk of {hub.path} has {decimal(free)} free, and the rest of the log needs up to "
            f"{decimal(needed)}. Free some space, or move the folder."
        )
