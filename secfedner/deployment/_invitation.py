"""What the coordinator sends to every site. All of it is public, and none of it is trusted."""

from dataclasses import dataclass
from pathlib import Path

from secfedner._files import check_version, stored_json, write_json
from secfedner.deployment import _certificates
from secfedner.deployment._address import Address
from secfedner.deployment._cards import fingerprint
from secfedner.errors import InputError
from secfedner.plan import _VERSION as _PLAN_VERSION
from secfedner.plan import Plan

_VERSION = 1


@dataclass(frozen=True)
class Invitation:
    plan: Plan
    authority: str
    servers: list[Address]
    certificates: dict[str, str]  # by site

    def save(self, path: Path) -> None:
        content = {
            "version": _VERSION,
            "plan": self.plan._stored(),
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
            check_version(path, settings.pop("version"), _PLAN_VERSION, fix)
            try:
                plan = Plan(**settings)
                check_deployable(plan)
                servers = [Address.parse(str(each), "A server") for each in stored["servers"]]
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            certificates = {name: str(stored["certificates"][name]) for name in plan.roster or ()}
            authority = str(stored["authority"])
            if _certificates.digest_of(authority) != plan.authority:
                raise InputError(f"{path}: its certificate authority is not the plan's. {fix}")
            settled = servers, plan.tokeniser, plan.silence_seconds, plan.stage_seconds
            if not all(settled) or len(certificates) != plan.clients:
                raise ValueError
            return cls(plan, authority, servers, certificates)


def check_deployable(plan: Plan) -> None:
    if not plan._is_masked:
        raise InputError(
            "A deployment always uses secure aggregation, among three sites or more. "
            "Leave out --no-secure-agg, or add sites."
        )
    if plan.split or plan.simulate_dropout:
        raise InputError("Real sites are not simulated. Leave out `split` and `simulate_dropout`.")
    if not plan.labels:
        raise InputError(
            "The sites must agree on the labels beforehand. Give them like --labels PER,LOC,ORG."
        )
    if plan._samples_units and not plan.dp_units:
        raise InputError(
            f"Give a public, rough count of all sites' {plan.dp_unit}s with --dp-units."
        )
    named = {label for site in (plan.sites or {}).values() for label in site.unannotated or ()}
    if (plan.sites or {}).keys() - (plan.roster or {}).keys() or named - set(plan.labels):
        raise InputError(
            "The plan's `sites` names a site that has no card, or an unannotated type that is "
            "no label. Use the cards' names, and the plan's labels."
        )


def roster_lines(plan: Plan) -> list[str]:
    roster = sorted((plan.roster or {}).items())
    width = max(len(name) for name, _ in roster)
    return [f"  {name:{width}}  {fingerprint(name, key)}" for name, key in roster]
