"""The transport: a connection, whole messages on streams, and the server."""

from secfedner._environment import require_extra


def require_transport() -> None:
    for module in ("nats", "aiohttp", "nkeys"):
        require_extra("deploy", module, "A deployment")
