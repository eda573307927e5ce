"""A server's address, one federation's streams and subjects, and who may use them.

Several federations can share a server.
"""

import ipaddress
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from secfedner.errors import InputError
from secfedner.plan.resolved import ResolvedPlan

_PORT = 4222
_FORM = re.compile(
    r"(?:(?:tls|nats)://)?(\[[0-9a-f:.]+\]|[a-z0-9][a-z0-9.-]{0,252})(?::(\d{1,5}))?"
)
COORDINATOR = "coordinator"
ACCESS = "access.conf"


class Address(NamedTuple):
    """A host and a port, checked before they go into a certificate or a server's configuration."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str, port: int = _PORT) -> "Address":
        match = _FORM.fullmatch(text.lower()) if text.isascii() else None
        if not match or not 0 < int(match[2] or port) < 2**16:
            raise InputError(
                f"{flag} must be a host's name or an IP address, with a port or without: "
                "hub.example.org, 192.0.2.7:4222 or [2001:db8::7]:4222."
            )
        return cls(match[1].strip("[]"), int(match[2] or port))

    @property
    def is_wildcard(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_unspecified
        except ValueError:
            return False

    @property
    def from_here(self) -> "Address":
        """Where this machine reaches a server that listens at this address."""
        loopback = "::1" if ":" in self.host else "127.0.0.1"
        return self._replace(host=loopback) if self.is_wildcard else self

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def addresses(advertised: Sequence[str], listen: str | None) -> tuple[list[Address], Address]:
    """Where the sites dial, and where the server listens."""
    if not advertised:
        raise InputError("Say with --advertise at which address the sites reach the server.")
    servers = [Address.parse(each, "--advertise") for each in advertised]
    if any(server.is_wildcard for server in servers):
        raise InputError(
            "--advertise is where the sites dial. Give a wildcard to --listen instead."
        )
    host, port = servers[0]
    is_local = host in ("localhost", "::1") or host.startswith("127.")
    default = servers[0] if is_local else Address("::" if ":" in host else "0.0.0.0", port)
    return servers, Address.parse(listen, "--listen", port) if listen else default


def user_of(site: str) -> str:
    """The prefix keeps a site from being the coordinator."""
    return f"site-{site}"


class Stream(NamedTuple):
    """A JetStream stream, and the subjects that it stores."""

    name: str
    subjects: str

    @property
    def reading(self) -> str:
        return f"$JS.API.DIRECT.GET.{self.name}"


def streams_of(run: str) -> tuple[Stream, Stream]:
    """All that the coordinator says; and what sites send, until its stage closes."""
    log = Stream(f"secfedner-{run}-log", f"secfedner.{run}.log")
    return log, Stream(f"secfedner-{run}-mail", f"secfedner.{run}.mail.*")


class Subjects:
    """The names that one run uses on the server."""

    def __init__(self, plan: ResolvedPlan) -> None:
        # A successor may keep the authority.
        self.run = (plan.digest.hex() if plan.continues else plan.deployed.authority)[:16]
        self.prefix = f"secfedner.{self.run}"
        self.log, self.mail = streams_of(self.run)
        self.news = f"{self.prefix}.news"
        # The same for a run and its successors, so that a site can hear of a plan that it lacks.
        self.invitation = f"secfedner.{plan.deployed.authority[:16]}.invitation"

    def mail_from(self, site: str) -> str:
        return f"{self.prefix}.mail.{site}"

    def heartbeat_of(self, site: str) -> str:
        return f"{self.prefix}.pulse.{site}"

    def inbox_of(self, user: str) -> str:
        return f"{self.prefix}.inbox.{user}"


def server_configuration(plan: ResolvedPlan, listen: Address) -> str:
    """Its paths count from the coordinator's folder, so that the folder can move."""
    return f"""\
# Start nats-server in this folder.
listen: "{listen}"
max_payload: 2MB
write_deadline: "{plan.deployed.stage_seconds}s"
jetstream {{ store_dir: "log", max_memory_store: 0, max_file_store: 1048576GB }}
tls {{
  cert_file: "server.crt"
  key_file: "server.key"
  ca_file: "authority.crt"
  verify_and_map: true
  timeout: 20
}}
include "{ACCESS}"
"""


def access_rules(plan: ResolvedPlan, admitted: Mapping[str, str], earlier: Iterable[str]) -> str:
    """`admitted` has the name on each site's certificate. The `earlier` runs' streams may go."""
    names = Subjects(plan)
    publish = [names.log.subjects, names.news, names.invitation]
    publish += [f"$JS.API.*.*.{stream.name}" for stream in (names.log, names.mail)]
    publish += [f"$JS.API.STREAM.DELETE.{each.name}" for run in earlier for each in streams_of(run)]
    users = [_user(COORDINATOR, publish, [names.heartbeat_of("*")], names.inbox_of(COORDINATOR))]
    for site, common_name in admitted.items():
        publish = [names.mail_from(site), names.heartbeat_of(site), names.log.reading]
        hears = [names.news, names.invitation]
        users.append(_user(common_name, publish, hears, names.inbox_of(user_of(site))))
    lines = "".join(f"    {json.dumps(user)}\n" for user in users)
    return f"authorization {{\n  timeout: 20\n  users: [\n{lines}  ]\n}}\n"


def _user(common_name: str, publish: list[str], hears: list[str], inbox: str) -> object:
    permissions = {"publish": publish, "subscribe": [*hears, f"{inbox}.>"]}
    return {"user": f"CN={common_name}", "permissions": permissions}
