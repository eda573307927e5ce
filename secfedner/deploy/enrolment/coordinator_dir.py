"""The coordinator's folder, and its own settings in coordinator.json."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from secfedner._files import read_bytes, stored_json, write_json
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.nats.configuration import Address
from secfedner.deploy.position import Position
from secfedner.errors import InputError
from secfedner.migrations.deployments import (
    SERVER_SETTINGS_VERSION,
    can_be_served,
    upgrade_server_settings,
)
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.folder import locked_folder

_MARKER = ".secfedner-coordinator"
_SECONDS_TO_PAUSE = 60


@dataclass(frozen=True)
class ServerSettings:
    """What the coordinator keeps that no site is told."""

    listen: Address
    retired: tuple[str, ...] = ()  # the fingerprints of TLS keys that were revoked or replaced
    earlier: tuple[str, ...] = ()  # the runs whose streams a successor has made needless


class CoordinatorDir:
    """A coordinator's files. It holds no key but those of TLS, which open no sum."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.invitation_path = path / "invitation.json"
        self.configuration_path = path / "nats.conf"
        self.certificate_path = path / "coordinator.crt"
        self.key_path = path / "coordinator.key"
        self.position_path = path / "position.json"
        self.status_path = path / "status.json"
        self.log_path = path / "log"
        self._settings_path = path / "coordinator.json"
        # A lock, and not a file's presence, so that the request ends if `amend` is killed.
        self._pause_path = path / ".pause.lock"

    def invitation(self) -> Invitation:
        self.require_federation()
        return Invitation.load(self.invitation_path)

    def require_federation(self) -> None:
        if not self._settings_path.exists():
            raise InputError(
                f"{self.path} holds no federation. Name its folder with --dir, or make one with: "
                "secfedner coordinator init"
            )

    def settings(self) -> ServerSettings:
        with stored_json(self._settings_path, SERVER_SETTINGS_VERSION) as written:
            stored = upgrade_server_settings(written)
            return ServerSettings(
                listen=Address.of_server(stored["listen"], "listen"),
                retired=tuple(map(str, stored["retired"])),
                earlier=tuple(map(str, stored["earlier"])),
            )

    def save_settings(self, settings: ServerSettings) -> None:
        content = vars(settings) | {"listen": str(settings.listen)}
        write_json(self._settings_path, {"version": SERVER_SETTINGS_VERSION, **content})

    def position(self, plan: ResolvedPlan) -> Position:
        """For a command that cannot read the log."""
        is_unread = self.log_path.exists() and not self.position_path.exists()
        if is_unread and can_be_served(plan.stored()):
            raise InputError(
                f"{self.position_path} is missing, so the round to go on from is unknown. "
                "Run `coordinator serve` for a moment: it reads that from the log."
            )
        return Position.load(self.position_path, plan)

    def locked(self) -> AbstractContextManager[None]:
        return locked_folder(self.path, _MARKER)

    @contextmanager
    def paused(self, plan: ResolvedPlan) -> Iterator[None]:
        """Any `serve` ends its round, lets go of the folder, and goes on afterwards."""
        busy = "`coordinator serve` did not pause. Stop it, and give this command again."
        seconds = plan.deployed.silence_seconds + _SECONDS_TO_PAUSE
        with FileLock(self._pause_path), locked_folder(self.path, _MARKER, busy, seconds):
            yield

    def is_asked_to_pause(self) -> bool:
        try:
            with FileLock(self._pause_path, timeout=0):
                return False
        except Timeout:
            return True

    def wait_out_pause(self) -> None:
        with FileLock(self._pause_path):
            return

    def server_certificate(self) -> str:
        return read_bytes(self.path / "server.crt").decode()
