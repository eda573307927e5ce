"""The configuration of nats-server: mutual TLS, and for each certificate what it may do."""

import json

from secfedner.deployment._address import Address
from secfedner.deployment._certificates import COORDINATOR, user_of
from secfedner.deployment._subjects import Subjects
from secfedner.plan import Plan

ACCESS = "access.conf"


def server_configuration(plan: Plan, listen: Address) -> str:
    """Its paths count from the coordinator's folder, so that the folder can move."""
    return f"""\
# Start nats-server in this folder.
listen: "{listen}"
max_payload: 2MB
write_deadline: "{plan.stage_seconds}s"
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


def access_rules(plan: Plan) -> str:
    names = Subjects(plan)
    streams = [f"$JS.API.*.*.{stream.name}" for stream in (names.log, names.mail)]
    users = [
        _user(COORDINATOR, [names.log.subjects, names.news, *streams], [names.pulse_of("*")], names)
    ]
    for site in sorted(plan.roster or ()):
        publish = [names.mail_from(site), names.pulse_of(site), names.log.reading]
        users.append(_user(user_of(site), publish, [names.news], names))
    lines = "".join(f"    {json.dumps(user)}\n" for user in users)
    return f"authorization {{\n  timeout: 20\n  users: [\n{lines}  ]\n}}\n"


def _user(user: str, publish: list[str], subscribe: list[str], names: Subjects) -> object:
    subscribe = [*subscribe, f"{names.inbox_of(user)}.>"]
    return {"user": f"CN={user}", "permissions": {"publish": publish, "subscribe": subscribe}}
