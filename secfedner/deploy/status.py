"""`coordinator status`. It holds only what the coordinator knows anyway, and no time of a site's.

`serve` keeps status.json fresh, so that a reader needs no lock and no connection.
"""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from secfedner._files import stored_json, write_json
from secfedner._progress import Progress
from secfedner.deploy.enrolment.access import AccessList
from secfedner.deploy.enrolment.certificates import ExpiryWatch, Watched, expiry_of
from secfedner.deploy.enrolment.coordinator_dir import CoordinatorDir
from secfedner.deploy.position import Position
from secfedner.errors import InputError
from secfedner.migrations.deployments import protocol_of
from secfedner.train.schedule import Schedule

_VERSION = 1
_SECONDS_BETWEEN_NOTES, _SECONDS_UNTIL_STALE = 2, 60


@dataclass(frozen=True)
class SiteStatus:
    """One site, as the coordinator sees it."""

    connected: bool
    stalling: bool  # the run has waited long for it
    refused_messages: int
    revoked: bool
    certificate_expires: str


@dataclass(frozen=True)
class Status:
    """A run, as the coordinator sees it. The fields are the keys of `coordinator status --json`."""

    plan_digest: str
    protocol: int
    state: str  # stopped, serving, stalled, signed or finished
    round: int
    rounds: int
    skipped_rounds: int
    log_bytes: int
    certificate_expires: str
    sites: dict[str, SiteStatus]

    def json(self) -> dict[str, Any]:
        return {"version": _VERSION, **asdict(self)}


class Monitor:
    """The part of `serve` that keeps the status, and an eye on the certificates."""

    def __init__(self, folder: CoordinatorDir, progress: Progress) -> None:
        self.folder, self._progress = folder, progress
        self._noted, self._expiry = 0.0, ExpiryWatch(self._certificates, progress)

    def __enter__(self) -> Self:
        self.note(set(), set(), {})
        return self

    def __exit__(self, *_: object) -> None:
        self.folder.status_path.unlink(missing_ok=True)

    def note(self, connected: set[str], stalling: set[str], faults: Mapping[str, int]) -> None:
        if abs(time.time() - self._noted) > _SECONDS_BETWEEN_NOTES:
            self._noted = time.time()
            sites = {"connected": sorted(connected), "stalling": sorted(stalling), "faults": faults}
            write_json(self.folder.status_path, {"version": _VERSION, "time": self._noted, **sites})
            self._expiry.check()

    def _certificates(self) -> list[Watched]:
        fix = "Run: secfedner coordinator renew"
        own = Watched("The server's", self.folder.server_certificate(), fix)
        ask = "That site must run `site renew`, and send you its card for `coordinator renew`."
        admitted = AccessList(self.folder).admitted(self.folder.invitation())
        return [own, *(Watched(f"{name}'s", each, ask) for name, each in admitted.items())]


def status_of(folder: CoordinatorDir) -> Status:
    invitation, live = folder.invitation(), _live(folder)
    plan, admitted = invitation.plan, AccessList(folder).admitted(invitation)
    position = Position.load(folder.position_path, plan)
    if position.step == Schedule(plan).signing.number:
        state = "finished" if position.is_over else "signed"
    elif live:
        state = "stalled" if live.get("stalling") else "serving"
    else:
        state = "stopped"
    sites = {
        name: SiteStatus(
            connected=name in live.get("connected", ()),
            stalling=name in live.get("stalling", ()),
            refused_messages=live.get("faults", {}).get(name, 0),
            revoked=name not in admitted,
            certificate_expires=expiry_of(invitation.certificates[name]).isoformat(),
        )
        for name in plan.names
    }
    return Status(
        plan_digest=plan.digest.hex(),
        protocol=protocol_of(plan.stored()),
        state=state,
        round=position.round,
        rounds=plan.rounds,
        skipped_rounds=position.skipped_rounds,
        log_bytes=_log_bytes(folder),
        certificate_expires=expiry_of(folder.server_certificate()).isoformat(),
        sites=sites,
    )


def _live(folder: CoordinatorDir) -> dict[str, Any]:
    """Empty unless a coordinator has said lately that it serves."""
    with suppress(InputError), stored_json(folder.status_path, _VERSION) as stored:
        if time.time() - stored["time"] < _SECONDS_UNTIL_STALE:
            return stored
    return {}


def _log_bytes(folder: CoordinatorDir) -> int:
    total = 0
    # The server deletes blocks and folders while they are counted, which os.walk outlasts.
    for place, _, names in os.walk(folder.log_path):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(place, name).stat().st_size
    return total
