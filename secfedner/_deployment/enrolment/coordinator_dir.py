"""`coordinator init`: from the sites' cards and a plan to its folder, and the invitation in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from secfedner._config.resolve import DataSummary, ResolvedPlan, resolve
from secfedner._config.settings import PLAN_VERSION, Draft
from secfedner._data.document import Tokenised
from secfedner._deployment.enrolment.certificates import (
    Authority,
    authority_digest,
    new_key,
    requested_key,
)
from secfedner._deployment.enrolment.site_dir import Card, fingerprint
from secfedner._deployment.nats.configuration import (
    ACCESS,
    COORDINATOR,
    Address,
    access_rules,
    server_configuration,
    user_of,
)
from secfedner._features.census import table_length
from secfedner._federated.assets import (
    AssetPaths,
    encoder_pins,
    open_plan_encoder,
    open_plan_vectors,
    vector_pins,
)
from secfedner._federated.job import check_sizes
from secfedner._federated.schedule import Schedule
from secfedner._federated.warm_start import check_examples, read_examples
from secfedner._files import check_version, stored_json, write_bytes, write_json
from secfedner._progress import Progress
from secfedner.errors import InputError

_VERSION = 1


@dataclass(frozen=True)
class Invitation:
    """What the coordinator sends to every site. All of it is public, and none of it is trusted."""

    plan: ResolvedPlan
    authority: str
    servers: list[Address]
    certificates: dict[str, str]  # by site

    def save(self, path: Path) -> None:
        content = {
            "version": _VERSION,
            "plan": self.plan.settings.stored(),
            "authority": self.authority,
            "servers": list(map(str, self.servers)),
            "certificates": self.certificates,
        }
        write_json(path, content)

    @classmethod
    def load(cls, path: Path) -> "Invitation":
        fix = "It should be the invitation.json from `secfedner coordinator init`."
        with stored_json(path, _VERSION, fix) as stored:
            settings = dict(stored["plan"])
            check_version(path, settings.pop("version"), PLAN_VERSION, fix)
            try:
                plan = ResolvedPlan.of(Draft(**settings))
                expected = plan.deployed.authority
                servers = [Address.parse(str(each), "A server") for each in stored["servers"]]
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            certificates = {name: str(stored["certificates"][name]) for name in plan.names}
            authority = str(stored["authority"])
            if authority_digest(authority) != expected:
                raise InputError(f"{path}: its certificate authority is not the plan's. {fix}")
            if not (servers and plan.settings.tokeniser):
                raise ValueError
            return cls(plan, authority, servers, certificates)


def roster_lines(plan: ResolvedPlan) -> list[str]:
    roster, width = zip(plan.names, plan.terms.public_keys, strict=True), max(map(len, plan.names))
    return [f"  {name:{width}}  {fingerprint(name, key.hex())}" for name, key in roster]


class CoordinatorDir:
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
        self,
        asked: Draft,
        cards: Sequence[Card],
        paths: AssetPaths,
        servers: list[Address],
        listen: Address,
        progress: Progress,
    ) -> ResolvedPlan:
        authority = Authority()
        plan = _propose(asked, cards, paths, authority_digest(authority.certificate), progress)
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise InputError(f"{self.path} is not an empty folder. Choose another one with --dir.")
        (server, server_key), (own, own_key) = new_key(), new_key()
        hosts = [address.host for address in (*servers, listen.from_here)]
        files = {
            "authority.crt": authority.certificate.encode(),
            "server.crt": authority.for_server(hosts, server).encode(),
            "server.key": server_key,
            self.certificate_path.name: authority.for_client(COORDINATOR, own).encode(),
            self.key_path.name: own_key,
            self.configuration_path.name: server_configuration(plan, listen).encode(),
            ACCESS: access_rules(plan).encode(),
            "plan.toml": plan.settings.toml(),
        }
        for name, content in files.items():
            write_bytes(self.path / name, content)
        certificates = {
            card.name: authority.for_client(user_of(card.name), requested_key(card.request))
            for card in cards
        }
        Invitation(plan, authority.certificate, servers, certificates).save(self.invitation_path)
        write_json(self._settings_path, {"version": _VERSION, "listen": str(listen)})
        return plan


def _propose(
    asked: Draft, cards: Sequence[Card], paths: AssetPaths, authority: str, progress: Progress
) -> ResolvedPlan:
    """Nothing is left for the data to decide, since no party may see all of it."""
    for kind, values in ("name", [c.name for c in cards]), ("key", [c.public_key for c in cards]):
        if twice := [c for c, value in zip(cards, values, strict=True) if values.count(value) > 1]:
            raise InputError(
                f"Two cards have the {kind} of {twice[0].name}. Give each site's once."
            )
    # The coordinator need not hold what an earlier plan has pinned already.
    pins = encoder_pins(
        asked, open_plan_encoder(asked, paths.encoder, progress) if paths.encoder else None
    )
    if paths.vectors or (
        asked.uses_vectors and not (asked.vectors_digest and asked.vectors_dimension)
    ):
        pins |= vector_pins(open_plan_vectors(asked, paths.vectors_file, progress))
    examples = list[Tokenised]()
    if paths.examples:
        examples, pins["examples_digest"] = read_examples(paths.examples, asked)
    roster = {card.name: bytes.fromhex(card.public_key) for card in cards}
    plan = resolve(asked, DataSummary(len(cards), tokeniser="fine"), pins, roster, authority)
    check_sizes(plan)
    check_examples(examples, plan.data.labels, ())
    if plan.settings.examples_digest:
        progress.notice(f"{plan.names[0]} trains the warm start, and joins with --public-examples.")
    return plan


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


def log_bytes(plan: ResolvedPlan) -> int:
    """About the most that the server stores: every round's sum, and one round's uploads."""
    words, sites = plan.census.max_words if plan.census else 0, len(plan.names)
    update = 4 * Schedule(plan).model_size(words)
    upload = max(update, 4 * table_length(words) * bool(words))
    shares = 500 * sites**2 * bool(plan.max_dropouts)
    return (update + shares + 2000) * (plan.rounds + bool(plan.warm_start)) + (
        upload + 2000
    ) * sites


def disk_use(plan: ResolvedPlan) -> str:
    return f"The log will take up to about {decimal(log_bytes(plan))} of the server's disk."
