"""Ports that stay free until a test's server starts."""

import itertools
import os
import socket

# The kernel gives the ports from 32768 up to outgoing connections, which could take one that a
# server is yet to bind. So these lie below, and each test process has a block of its own.
_FIRST = 20_000 + 1_000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 12)
_PORTS = itertools.cycle(range(_FIRST, _FIRST + 1_000))


def free_port():
    for port in itertools.islice(_PORTS, 1_000):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
    raise OSError(f"No port from {_FIRST} on is free.")
