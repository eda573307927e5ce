"""The coordinator's folder: the invitation in it, and whom its server lets in."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from filelock import FileLock
from rich.filesize import decimal

from secfedner._files import (
    check_version,
    read_bytes,
    stored_json,
    write_bytes,
    write_json,
    writing,
)
from secfedner._progress import Progress
from secfedner.data.document import Tokenised
from secfedner.deploy.enrolment.amendment import Amendment, successor_of
from secfedner.deploy.enrolment.certificates import (
    Authority,
    authority_digest,
    certified_key,
    common_name,
    key_fingerprint,
    new_key,
    public_half,
    requested_key,
)
from secfedner.deploy.enrolment.site_dir import Card, fingerprint
from secfedner.deploy.nats.configuration import (
    ACCESS,
    COORDINATOR,
    Address,
    Subjects,
    access_rules,
    server_configuration,
)
from secfedner.deploy.nats.server import reload_server
from secfedner.deploy.position import Position
from secfedner.errors import InputError
from secfedner.migrations.plans import PLAN_VERSION
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import DataSummary, resolve
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import Facts
from secfedner.plan.starting import check_start
from secfedner.runs.folder import locked_folder
from secfedner.train.assets import (
    AssetPaths,
    encoder_pins,
    open_plan_encoder,
    open_plan_vectors,
    vector_pins,
)
from secfedner.train.job import check_sizes
from secfedner.train.request import RunRequest
from secfedner.train.schedule import Schedule
from secfedner.train.warm_start import check_examples, read_examples
from secfedner.vocab.census import table_length

_VERSION = 1
# Version 1 had only `listen`.
_SETTINGS_VERSION = 2
_MOST_ROUNDS_KEPT = 20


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
            "plan": self.plan.stored(),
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
            check_version(path, settings["version"], PLAN_VERSION, fix)
            try:
                plan = ResolvedPlan(settings).checked()
                expected = plan.deployed.authority
                servers = [Address.parse(str(each), "A server") for each in stored["servers"]]
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            certificates = {name: str(stored["certificates"][name]) for name in plan.names}
            authority = str(stored["authority"])
            if authority_digest(authority) != expected:
                raise InputError(f"{path}: its certificate authority is not the plan's. {fix}")
            if not (servers and plan.tokeniser):
                raise ValueError
            for certificate in certificates.values():
                certified_key(certificate)
            return cls(plan, authority, servers, certificates)


def roster_lines(plan: ResolvedPlan) -> list[str]:
    roster, width = zip(plan.names, plan.terms.public_keys, strict=True), max(map(len, plan.names))
    return [f"  {name:{width}}  {fingerprint(name, key.hex())}" for name, key in roster]


@dataclass(frozen=True)
class ServerSettings:
    listen: Address
    retired: tuple[str, ...] = ()  # the fingerprints of TLS keys that were revoked or replaced
    earlier: tuple[str, ...] = ()  # the runs whose streams a successor has made needless


class CoordinatorDir:
    """It holds no key but those of TLS, which give access and open nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.invitation_path = path / "invitation.json"
        self.configuration_path = path / "nats.conf"
        self.certificate_path = path / "coordinator.crt"
        self.key_path = path / "coordinator.key"
        self.position_path = path / "position.json"
        self.status_path = path / "status.json"
        self._authority_key_path = path / "authority.key"
        self._settings_path = path / "coordinator.json"

    def open(self) -> tuple[Invitation, Address]:
        """The invitation, and where the server listens."""
        listen = self.settings().listen
        return Invitation.load(self.invitation_path), listen

    def settings(self) -> ServerSettings:
        if not self._settings_path.exists():
            raise InputError(
                f"{self.path} holds no federation. Name its folder with --dir, or make one with: "
                "secfedner coordinator init"
            )
        with stored_json(self._settings_path, _SETTINGS_VERSION) as stored:
            lists = ("retired", "earlier") if stored["version"] > 1 else ()
            listen = Address.parse(stored["listen"], "listen")
            return ServerSettings(listen, *(tuple(map(str, stored[name])) for name in lists))

    def locked(self, busy: str | None = None) -> AbstractContextManager[None]:
        return locked_folder(self.path, ".secfedner-coordinator", busy)

    def server_certificate(self) -> str:
        return read_bytes(self.path / "server.crt").decode()

    def admitted(self, invitation: Invitation) -> dict[str, str]:
        """The certificates that are not revoked, by site."""
        retired, certificates = self.settings().retired, invitation.certificates.items()
        return {site: own for site, own in certificates if _fingerprint_in(own) not in retired}

    def create(
        self,
        request: RunRequest,
        cards: Sequence[Card],
        servers: list[Address],
        listen: Address,
        progress: Progress,
    ) -> ResolvedPlan:
        authority = Authority()
        digest = authority_digest(authority.certificate)
        plan = _propose(request.plan, cards, request.assets, digest, progress)
        check_start(plan, Facts(), request.plan, {})
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise InputError(f"{self.path} is not an empty folder. Choose another one with --dir.")
        write_bytes(self.configuration_path, server_configuration(plan, listen).encode())
        self._save_settings(ServerSettings(listen))
        self._certify_own(authority, servers)
        certificates = {c.name: authority.for_site(c.name, requested_key(c.request)) for c in cards}
        self._publish(Invitation(plan, authority.certificate, servers, certificates))
        return plan

    def amend(self, asked: Amendment) -> ResolvedPlan:
        """Put a successor in the plan's place. Without its key, the authority is made anew."""
        busy = (
            "A successor starts where the run has stopped. Stop `coordinator serve` first: "
            "the sites wait, and nothing is lost."
        )
        with self._changing() as old, self.locked(busy):
            if not self.position_path.exists() and (self.path / "log").exists():
                raise InputError(
                    f"{self.position_path} is missing, so the round to go on from is unknown. Run "
                    "`coordinator serve` for a moment: it reads that from the log."
                )
            kept, position = self._authority(old), Position.load(self.position_path, old.plan)
            authority = kept or Authority()
            plan = successor_of(old.plan, position, asked, authority_digest(authority.certificate))
            keys = {card.name: self._requested(card) for card in asked.added}
            certificates = {
                name: old.certificates[name]
                if kept and name not in keys
                else authority.for_site(
                    name, keys.get(name) or certified_key(old.certificates[name])
                )
                for name in plan.names
            }
            write_bytes(self.path / f"plan-{old.plan.digest.hex()[:12]}.toml", old.plan.toml())
            settings = self.settings()
            earlier = tuple(dict.fromkeys((*settings.earlier, Subjects(old.plan).run)))
            self._certify_own(authority, old.servers)
            self._save_settings(replace(settings, earlier=earlier))
            self._publish(Invitation(plan, authority.certificate, old.servers, certificates))
            reload_server(self.path)
        return plan

    def renew(self, cards: Sequence[Card]) -> bool:
        """These sites' certificates, and its own. True if a running server has taken them."""
        with self._changing() as old:
            if (authority := self._authority(old)) is None:
                raise InputError(
                    f"{self.path} lacks the key of its certificate authority, which earlier "
                    "releases did not store. `secfedner coordinator amend` makes a new authority, "
                    "in a successor run. Renew after that."
                )
            certificates = dict(old.certificates)
            for card in cards:
                if (old.plan.roster or {}).get(card.name) != card.public_key:
                    raise InputError(
                        f"The card of {card.name} is not signed by an identity on the roster. A "
                        "new site or a new identity needs `secfedner coordinator amend --add`."
                    )
                certificates[card.name] = authority.for_site(card.name, self._requested(card))
            current = set(map(_fingerprint_in, certificates.values()))
            self._retire(set(map(_fingerprint_in, old.certificates.values())) - current)
            self._certify_own(authority, old.servers)
            self._publish(replace(old, certificates=certificates))
            return reload_server(self.path)

    def revoke(self, site: str) -> bool:
        """True if a running server has dropped the site."""
        with self._changing() as invitation:
            if site not in invitation.certificates:
                names = ", ".join(invitation.plan.names)
                raise InputError(f"{site[:40]!r} is not on the roster: {names}.")
            self._retire({_fingerprint_in(invitation.certificates[site])})
            self._publish(invitation)
            return reload_server(self.path)

    @contextmanager
    def _changing(self) -> Iterator[Invitation]:
        """Two changes at once could undo a revocation."""
        self.settings()
        with writing(self.path), FileLock(self.path / ".access.lock"):
            yield self.open()[0]

    def _authority(self, invitation: Invitation) -> Authority | None:
        with suppress(ValueError):
            if self._authority_key_path.exists():
                return Authority(read_bytes(self._authority_key_path), invitation.authority)
        return None

    def _requested(self, card: Card) -> Ed25519PublicKey:
        """A card is public, so whoever stole its TLS key could send it again."""
        if key_fingerprint(key := requested_key(card.request)) in self.settings().retired:
            raise InputError(
                f"This card of {card.name} has a TLS key that was revoked or replaced. Ask the "
                "site for the card that `secfedner site renew` makes."
            )
        return key

    def _retire(self, fingerprints: set[str]) -> None:
        settings = self.settings()
        self._save_settings(
            replace(settings, retired=tuple(sorted({*settings.retired, *fingerprints})))
        )

    def _save_settings(self, settings: ServerSettings) -> None:
        content = vars(settings) | {"listen": str(settings.listen)}
        write_json(self._settings_path, {"version": _SETTINGS_VERSION, **content})

    def _certify_own(self, authority: Authority, servers: Sequence[Address]) -> None:
        hosts = [address.host for address in (*servers, self.settings().listen.from_here)]
        paths = self.path / "server.key", self.key_path
        for path in (path for path in paths if not path.exists()):
            write_bytes(path, new_key()[1])
        server, own = (public_half(read_bytes(path)) for path in paths)
        write_bytes(self._authority_key_path, authority.private_key)
        write_bytes(self.path / "authority.crt", authority.certificate.encode())
        write_bytes(self.path / "server.crt", authority.for_server(hosts, server).encode())
        write_bytes(self.certificate_path, authority.for_client(COORDINATOR, own).encode())

    def _publish(self, invitation: Invitation) -> None:
        """The invitation comes last, so a command that is cut short can be given again."""
        names = {site: common_name(own) for site, own in self.admitted(invitation).items()}
        rules = access_rules(invitation.plan, names, self.settings().earlier)
        write_bytes(self.path / ACCESS, rules.encode())
        write_bytes(self.path / "plan.toml", invitation.plan.toml())
        invitation.save(self.invitation_path)


def _fingerprint_in(certificate: str) -> str:
    return key_fingerprint(certified_key(certificate))


def _propose(
    asked: Plan, cards: Sequence[Card], paths: AssetPaths, authority: str, progress: Progress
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
    if plan.examples_digest:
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


def log_bytes(plan: ResolvedPlan, rounds: int, is_pruned: bool = True) -> int:
    """About the most that the server stores for so many rounds, with one step's uploads."""
    words, sites = plan.census.max_words if plan.census else 0, len(plan.names)
    update = 4 * Schedule(plan).model_size(words)
    upload = max(update * (3 if plan.giver else 1), 4 * table_length(words) * bool(words))
    shares = 500 * sites**2 * bool(plan.max_dropouts)
    kept = min(rounds, _MOST_ROUNDS_KEPT) if is_pruned and plan.terms.version > 1 else rounds
    return (update + shares + 2000) * (kept + bool(plan.warm_up)) + (upload + 2000) * sites


def disk_use(plan: ResolvedPlan) -> str:
    usual, most = (log_bytes(plan, plan.rounds, is_pruned) for is_pruned in (True, False))
    away = f", and up to {decimal(most)} if a site stays away" * bool(
        plan.max_dropouts and most > usual
    )
    return f"The log will take up to about {decimal(usual)} of the server's disk{away}."
