"""Whom the coordinator's server lets in: certificates are issued, renewed and revoked here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from filelock import FileLock

from secfedner._files import read_bytes, write_bytes, writing
from secfedner.deploy.enrolment.amendment import Amendment
from secfedner.deploy.enrolment.certificates import (
    Authority,
    authority_digest,
    certified_key,
    common_name,
    key_fingerprint,
    new_key,
    nkeys_of,
    public_half,
    requested_key,
)
from secfedner.deploy.enrolment.coordinator_dir import CoordinatorDir
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.enrolment.site_dir import Card
from secfedner.deploy.nats.configuration import ACCESS, COORDINATOR, Address, Subjects, access_rules
from secfedner.deploy.nats.server import reload_server
from secfedner.deploy.position import Position
from secfedner.errors import InputError
from secfedner.plan.resolved import ResolvedPlan

# From a plan, how far it has come, the changes and the authority's digest, to the next plan.
Proposer = Callable[[ResolvedPlan, Position, Amendment, str], ResolvedPlan]


class AccessList:
    """The certificates and access rules in a coordinator's folder."""

    def __init__(self, folder: CoordinatorDir) -> None:
        self._folder = folder
        self._authority_key_path = folder.path / "authority.key"

    def admitted(self, invitation: Invitation) -> dict[str, str]:
        """The certificates that are not revoked, by site."""
        retired, certificates = self._folder.settings().retired, invitation.certificates.items()
        return {site: own for site, own in certificates if _fingerprint_in(own) not in retired}

    def amend(self, asked: Amendment, propose: Proposer) -> ResolvedPlan:
        """Put the next plan in this one's place. Without its key, the authority is made anew."""
        folder = self._folder
        with self._changing() as old:
            authority = self._authority(old) or Authority()
            digest = authority_digest(authority.certificate)
            new_keys = {card.name: self._requested(card) for card in asked.added}
            # A request that is refused must not disturb a run that is being served.
            propose(old.plan, folder.position(old.plan), asked, digest)
            with folder.paused(old.plan):
                plan = propose(old.plan, folder.position(old.plan), asked, digest)
                certificates = {}
                # The old ones may have run out by the time of a later run.
                for name in plan.names:
                    key = new_keys.get(name) or certified_key(old.certificates[name])
                    certificates[name] = authority.for_site(name, key)
                self._keep_earlier(old.plan)
                self.certify_own(authority, old.servers)
                self.publish(
                    replace(
                        old, plan=plan, authority=authority.certificate, certificates=certificates
                    )
                )
                reload_server(folder.path)
        return plan

    def _keep_earlier(self, plan: ResolvedPlan) -> None:
        folder, settings = self._folder, self._folder.settings()
        write_bytes(folder.path / f"plan-{plan.digest.hex()[:12]}.toml", plan.toml())
        earlier = tuple(dict.fromkeys((*settings.earlier, Subjects(plan).run)))
        folder.save_settings(replace(settings, earlier=earlier))

    def renew(self, cards: Sequence[Card]) -> bool:
        """These sites' certificates, and its own. True if a running server has taken them."""
        with self._changing() as old:
            authority = self._authority(old)
            if authority is None:
                raise InputError(
                    f"{self._folder.path} lacks the key of its certificate authority. `secfedner "
                    "coordinator amend` makes a new authority, in a successor run. Then renew."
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
            self.certify_own(authority, old.servers)
            self.publish(replace(old, certificates=certificates))
            return reload_server(self._folder.path)

    def revoke(self, site: str) -> bool:
        """True if a running server has dropped the site."""
        with self._changing() as invitation:
            if site not in invitation.certificates:
                names = ", ".join(invitation.plan.names)
                raise InputError(f"{site[:40]!r} is not on the roster: {names}.")
            self._retire({_fingerprint_in(invitation.certificates[site])})
            self.publish(invitation)
            return reload_server(self._folder.path)

    def certify_own(self, authority: Authority, servers: Sequence[Address]) -> None:
        folder = self._folder
        hosts = [address.host for address in (*servers, folder.settings().listen.from_here)]
        paths = folder.path / "server.key", folder.key_path
        for path in paths:
            if not path.exists():
                write_bytes(path, new_key())
        server, own = (public_half(read_bytes(path)) for path in paths)
        write_bytes(self._authority_key_path, authority.private_key)
        write_bytes(folder.path / "authority.crt", authority.certificate.encode())
        write_bytes(folder.path / "server.crt", authority.for_server(hosts, server).encode())
        write_bytes(folder.certificate_path, authority.for_client(COORDINATOR, own).encode())

    def publish(self, invitation: Invitation) -> None:
        """The invitation comes last, so a command that is cut short can be given again."""
        folder = self._folder
        names = {site: common_name(own) for site, own in self.admitted(invitation).items()}
        rules = access_rules(
            invitation.plan, names, folder.settings().earlier, self._nkeys(invitation)
        )
        write_bytes(folder.path / ACCESS, rules.encode())
        write_bytes(folder.path / "plan.toml", invitation.plan.toml())
        invitation.save(folder.invitation_path)

    def _nkeys(self, invitation: Invitation) -> dict[str, str]:
        if not invitation.servers[0].is_websocket:
            return {}
        own = read_bytes(self._folder.certificate_path).decode()
        return nkeys_of([own, *self.admitted(invitation).values()])

    @contextmanager
    def _changing(self) -> Iterator[Invitation]:
        """Two changes at once could undo a revocation."""
        self._folder.require_federation()
        with writing(self._folder.path), FileLock(self._folder.path / ".access.lock"):
            yield self._folder.invitation()

    def _authority(self, invitation: Invitation) -> Authority | None:
        with suppress(ValueError):
            if self._authority_key_path.exists():
                return Authority(read_bytes(self._authority_key_path), invitation.authority)
        return None

    def _requested(self, card: Card) -> Ed25519PublicKey:
        """A card is public, so whoever stole its TLS key could send it again."""
        key = requested_key(card.request)
        if key_fingerprint(key) in self._folder.settings().retired:
            raise InputError(
                f"This card of {card.name} has a TLS key that was revoked or replaced. Ask the "
                "site for the card that `secfedner site renew` makes."
            )
        return key

    def _retire(self, fingerprints: set[str]) -> None:
        settings = self._folder.settings()
        retired = tuple(sorted({*settings.retired, *fingerprints}))
        self._folder.save_settings(replace(settings, retired=retired))


def _fingerprint_in(certificate: str) -> str:
    return key_fingerprint(certified_key(certificate))
