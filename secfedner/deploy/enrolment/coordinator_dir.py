"""The coordinator's folder, and its own settings in coordinator.json."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from secfedner._files import read_bytes, stored_json, write_json
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.nats.configuration import Address
from secfedner.errors import InputError
from secfedner.migrations.deployments import SERVER_SETTINGS_VERSION, upgrade_server_settings
from secfedner.runs.folder import locked_folder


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
                listen=Address.parse(stored["listen"], "listen"),
                retired=tuple(map(str, stored["retired"])),
                earlier=tuple(map(str, stored["earlier"])),
            )

    def save_settings(self, settings: ServerSettings) -> None:
        content = vars(settings) | {"listen": str(settings.listen)}
        write_json(self._settings_path, {"version": SERVER_SETTINGS_VERSION, **content})

    def locked(self, busy: str | None = None) -> AbstractContextManager[None]:
        return locked_folder(self.path, ".secfedner-coordinator", busy)

    def server_certificate(self) -> str:
        return read_bytes(self.path / "server.crt").decode()
