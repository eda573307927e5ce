"""Secure aggregation of integer vectors, with a coordinator that cannot read the sum.

`Site` and `Coordinator` take messages and return messages. They do no I/O, so any transport
will do. docs/protocol.md specifies the protocol, and examples/secure_sum.py shows it in use.
"""

from secfedner.errors import ProtocolError
from secfedner.secagg._coordinator import Coordinator
from secfedner.secagg._keys import Identity
from secfedner.secagg._outcomes import Replay, Step, announced_in, is_skip
from secfedner.secagg._site import Site
from secfedner.secagg._terms import Round, Terms
from secfedner.secagg._wire import sender_of

__all__ = [
    "Coordinator",
    "Identity",
    "ProtocolError",
    "Replay",
    "Round",
    "Site",
    "Step",
    "Terms",
    "announced_in",
    "is_skip",
    "sender_of",
]
