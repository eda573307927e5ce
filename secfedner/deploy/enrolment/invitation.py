"""The invitation: the plan, and all that a site needs to reach the server."""

from dataclasses import dataclass
from pathlib import Path

from secfedner._files import check_version, stored_json, write_json
from secfedner.deploy.enrolment.certificates import authority_digest, certified_key
from secfedner.deploy.enrolment.site_dir import fingerprint
from secfedner.deploy.nats.configuration import Address, require_one_transport
from secfedner.errors import InputError
from secfedner.migrations.plans import PLAN_VERSION
from secfedner.plan.resolved import ResolvedPlan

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
                servers = [Address.of_server(str(each), "A server") for each in stored["servers"]]
                require_one_transport(servers, "It")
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
    roster = zip(plan.names, plan.terms.public_keys, strict=True)
    width = max(map(len, plan.names))
    return [f"  {name:{width}}  {fingerprint(name, key.hex())}" for name, key in roster]
