"""`coordinator init`: from the sites' cards and a plan to the coordinator's folder."""

from collections.abc import Sequence
from pathlib import Path

from secfedner._files import stored_json, write_bytes, write_json
from secfedner._progress import Progress
from secfedner.deployment import _certificates, _configuration
from secfedner.deployment._address import Address
from secfedner.deployment._cards import Card
from secfedner.deployment._invitation import Invitation, check_deployable
from secfedner.errors import InputError
from secfedner.federation._encoding import encoder_for, pin_encoder
from secfedner.federation._preparation import completed, pin_vectors
from secfedner.federation._sources import AssetPaths
from secfedner.plan import Plan

_VERSION = 1
_DEADLINES = {"silence_seconds": 60, "stage_seconds": 3600}


class Hub:
    """The coordinator's folder. It holds no key but those of its own TLS certificates."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.invitation_path = path / "invitation.json"
        self.configuration_path = path / "nats.conf"
        self.certificate_path = path / "coordinator.crt"
        self.key_path = path / "coordinator.key"
        self.position_path = path / "position.json"
        self._settings_path = path / "coordinator.json"

    def open(self) -> tuple[Invitation, Address]:
        """The invitation, and where the server listens."""
        if not self._settings_path.exists():
            raise InputError(
                f"{self.path} holds no federation. Name its folder with --dir, or make one with: "
                "secfedner coordinator init"
            )
        with stored_json(self._settings_path, _VERSION) as stored:
            return Invitation.load(self.invitation_path), Address.parse(stored["listen"], "listen")

    def create(
        self, plan: Plan, cards: Sequence[Card], servers: list[Address], listen: Address
    ) -> Plan:
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise InputError(f"{self.path} is not an empty folder. Choose another one with --dir.")
        authority = _certificates.Authority()
        plan = plan.replace(authority=_certificates.digest_of(authority.certificate))
        (server, server_key), (own, own_key) = _certificates.new_key(), _certificates.new_key()
        hosts = [address.host for address in (*servers, listen.from_here)]
        files = {
            "authority.crt": authority.certificate.encode(),
            "server.crt": authority.for_server(hosts, server).encode(),
            "server.key": server_key,
            self.certificate_path.name: authority.for_client(
                _certificates.COORDINATOR, own
            ).encode(),
            self.key_path.name: own_key,
            self.configuration_path.name: _configuration.server_configuration(
                plan, listen
            ).encode(),
            _configuration.ACCESS: _configuration.access_rules(plan).encode(),
            "plan.toml": plan._toml(),
        }
        for name, content in files.items():
            write_bytes(self.path / name, content)
        certificates = {
            card.name: authority.for_client(
                _certificates.user_of(card.name), _certificates.requested_key(card.request)
            )
            for card in cards
        }
        Invitation(plan, authority.certificate, servers, certificates).save(self.invitation_path)
        write_json(self._settings_path, {"version": _VERSION, "listen": str(listen)})
        return plan


def propose(asked: Plan, cards: Sequence[Card], pretrained: AssetPaths, progress: Progress) -> Plan:
    """Nothing is left for the data to decide, since no party may see all of it."""
    for kind, values in ("name", [c.name for c in cards]), ("key", [c.public_key for c in cards]):
        if twice := next(
            (c for c, v in zip(cards, values, strict=True) if values.count(v) > 1), None
        ):
            raise InputError(f"Two cards have the {kind} of {twice.name}. Give each site's once.")
    asked = pin_encoder(asked, pretrained.encoder, progress)
    plan = asked.replace(
        clients=len(cards),
        roster={card.name: card.public_key for card in cards},
        tokeniser=asked.tokeniser or "fine",
        **{name: getattr(asked, name) or seconds for name, seconds in _DEADLINES.items()},
    )
    check_deployable(plan)
    # The coordinator need not hold what an earlier plan has pinned already.
    if pretrained.vectors or not plan._pins_its_vectors:
        plan, _ = pin_vectors(plan, pretrained.vectors_file, progress)
    if pretrained.encoder:
        encoder_for(plan, pretrained.encoder, None, progress)
    return completed(plan)


def addresses(advertised: Sequence[str], listen: str | None) -> tuple[list[Address], Address]:
    servers = [Address.parse(each, "--advertise") for each in advertised]
    if any(server.is_wildcard for server in servers):
        raise InputError(
            "--advertise is where the sites dial. Give a wildcard to --listen instead."
        )
    host, port = servers[0]
    is_local = host in ("localhost", "::1") or host.startswith("127.")
    default = servers[0] if is_local else Address("::" if ":" in host else "0.0.0.0", port)
    return servers, Address.parse(listen, "--listen", port) if listen else default
