"""Secure aggregation of integer vectors, with a coordinator that cannot read the sum.

`Site` and `Coordinator` take messages and return messages. They do no I/O, so any transport
will do. docs/protocol.md specifies the protocol, and examples/secure_sum.py shows it in use.
"""

from secfedner.errors import ProtocolError
from secfedner.secagg._coordinator import Coordinator
from secfedner.secagg._keys import Identity
from secfedner.secagg._outcomes import Step
from secfedner.secagg._site import Site
from secfedner.secagg._terms import Round, Terms

__all__ = ["Coordinator", "Identity", "ProtocolError", "Round", "Site", "Step", "Terms"]
