"""A server's address, one federation's streams and subjects, and who may use them.

Several federations can share a server.
"""

import base64
import binascii
import ipaddress
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from secfedner.errors import InputError
from secfedner.plan.resolved import ResolvedPlan

_PORT, _HTTPS_PORT = 4222, 443
_HOST_AND_PORT = r"(\[[0-9a-f:.]+\]|[a-z0-9][a-z0-9.-]{0,252})(?::(\d{1,5}))?"
_FORM = re.compile(rf"(?:(?:tls|nats)://)?{_HOST_AND_PORT}")
_WEBSOCKET_FORM = re.compile(rf"wss://{_HOST_AND_PORT}(/[\w./~-]{{0,200}})?", re.IGNORECASE)
# At these, nats-server speaks other protocols.
_TAKEN_PATHS = ("/leafnode", "/mqtt")
_NKEY_OF_A_USER = b"\xa0"
COORDINATOR = "coordinator"
ACCESS = "access.conf"


class Address(NamedTuple):
    """A host and a port, checked before they go into a certificate or a server's configuration."""

    host: str
    port: int
    path: str = ""  # only a WebSocket has one

    @classmethod
    def parse(cls, text: str, flag: str, port: int = _PORT) -> "Address":
        match = _FORM.fullmatch(text.lower()) if text.isascii() else None
        if not match or not 0 < int(match[2] or port) < 2**16:
            raise InputError(
                f"{flag} must be a host's name or an IP address, with a port or without: "
                "hub.example.org, 192.0.2.7:4222 or [2001:db8::7]:4222."
            )
        return cls(match[1].strip("[]"), int(match[2] or port))

    @classmethod
    def of_server(cls, text: str, flag: str) -> "Address":
        """Like `parse`, but it may be a WebSocket's."""
        if not text.lower().startswith(("ws:", "wss:", "http:", "https:")):
            return cls.parse(text, flag)
        match = _WEBSOCKET_FORM.fullmatch(text) if text.isascii() else None
        if not match or not 0 < int(match[2] or _HTTPS_PORT) < 2**16:
            raise InputError(
                f"{flag} must give a WebSocket as wss://HOST[:PORT][/PATH], such as "
                "wss://hub.example.org."
            )
        path = match[3] or "/"
        if path.endswith(_TAKEN_PATHS):
            raise InputError(f"{flag} has a path that NATS keeps for itself. Choose another.")
        return cls(match[1].strip("[]").lower(), int(match[2] or _HTTPS_PORT), path)

    @property
    def is_websocket(self) -> bool:
        return bool(self.path)

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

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
        return f"wss://{self.host_and_port}{self.path}" if self.path else self.host_and_port


def addresses(advertised: Sequence[str], listen: str | None) -> tuple[list[Address], Address]:
    """Where the sites dial, and where the server listens."""
    if not advertised:
        raise InputError("Say with --advertise at which address the sites reach the server.")
    servers = [Address.of_server(each, "--advertise") for each in advertised]
    if any(server.is_wildcard for server in servers):
        raise InputError(
            "--advertise is where the sites dial. Give a wildcard to --listen instead."
        )
    require_one_transport(servers, "--advertise")
    host, port, path = servers[0]
    is_local = host in ("localhost", "::1") or host.startswith("127.")
    default = servers[0] if is_local else Address("::" if ":" in host else "0.0.0.0", port)
    own = Address.parse(listen, "--listen", port) if listen else default
    return servers, own._replace(path=path)


def require_one_transport(servers: Sequence[Address], source: str) -> None:
    if len({server.is_websocket for server in servers}) > 1:
        raise InputError(f"{source} must give wss:// for every server, or for none.")


def nkey_of(public_key: bytes) -> str:
    """An Ed25519 public key, as NATS spells it. The nkeys library spells only a key pair."""
    tagged = _NKEY_OF_A_USER + public_key
    return base64.b32encode(tagged + binascii.crc_hqx(tagged, 0).to_bytes(2, "little")).decode()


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
    listeners = f'listen: "{listen}"'
    if listen.is_websocket:
        listeners = f"""\
# Nobody dials this port, but nats-server must have one. -1 is any that is free.
listen: "127.0.0.1:-1"
websocket {{
  listen: "{listen.host_and_port}"
  tls {{ cert_file: "server.crt", key_file: "server.key" }}
  handshake_timeout: "20s"
  # Masked values do not compress.
  compression: false
}}"""
    return f"""\
# Start nats-server in this folder.
{listeners}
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


def access_rules(
    plan: ResolvedPlan,
    admitted: Mapping[str, str],
    earlier: Iterable[str],
    nkeys: Mapping[str, str],
) -> str:
    """`admitted` has the name on each site's certificate. The `earlier` runs' streams may go.

    A certificate's name that is in `nkeys` has the same rights over WebSocket, with that key.
    """
    names = Subjects(plan)
    publish = [names.log.subjects, names.news, names.invitation]
    publish += [f"$JS.API.*.*.{stream.name}" for stream in (names.log, names.mail)]
    publish += [f"$JS.API.STREAM.DELETE.{each.name}" for run in earlier for each in streams_of(run)]
    users = [_user(COORDINATOR, publish, [names.heartbeat_of("*")], names.inbox_of(COORDINATOR))]
    for site, common_name in admitted.items():
        publish = [names.mail_from(site), names.heartbeat_of(site), names.log.reading]
        hears = [names.news, names.invitation]
        users.append(_user(common_name, publish, hears, names.inbox_of(user_of(site))))
    users += [
        {"nkey": nkey, "permissions": user["permissions"]}
        for name, nkey in nkeys.items()
        for user in users
        if user["user"] == f"CN={name}"
    ]
    lines = "".join(f"    {json.dumps(user)}\n" for user in users)
    return f"authorization {{\n  timeout: 20\n  users: [\n{lines}  ]\n}}\n"


def _user(common_name: str, publish: list[str], hears: list[str], inbox: str) -> dict[str, object]:
    permissions = {"publish": publish, "subscribe": [*hears, f"{inbox}.>"]}
    # A WebSocket checks no certificate, so there anyone could claim this name, with no password.
    kinds = ["STANDARD"]
    return {
        "user": f"CN={common_name}",
        "permissions": permissions,
        "allowed_connection_types": kinds,
    }
