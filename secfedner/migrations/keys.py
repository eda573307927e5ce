"""A site's memory. Version 1 is that of protocol 1, which had one group secret for all rounds.

No run goes on under that secret. Only the vocabulary key is taken from it, since the rows of the
model's table mean nothing without that key.
"""

import json

from secfedner.errors import InputError
from secfedner.secagg import Terms
from secfedner.secagg._keys import derive, digest


def protocol_1_vocabulary_key(
    memory: bytes, *, name: str, terms: Terms, plan_digest: bytes
) -> bytes | None:
    """The vocabulary key in the memory of the site `name`. None for a memory of a later version."""
    try:
        stored = json.loads(memory)
        if stored["version"] != 1:
            return None
        secret = bytes.fromhex(stored["group_secret"])
        checksum = digest(
            "checksum",
            _owner(name, terms, plan_digest),
            secret,
            int(stored["has_uploaded"]),
            int(stored["pledged_round"]),
            bytes.fromhex(stored["pledged_sites"]),
        )
        if stored["checksum"] != checksum.hex():
            raise ValueError
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
        raise InputError(
            f"The memory of {name} is damaged, or is from another site or run. Restore the run's "
            "keys folder from a copy, or start a new run."
        ) from None
    return derive(secret, "shared key", "vocabulary")


def _owner(name: str, terms: Terms, plan_digest: bytes) -> bytes:
    members = [part for site in zip(terms.names, terms.public_keys, strict=True) for part in site]
    max_dropouts = terms.size - terms.threshold
    rules = max_dropouts, terms.colluders, int(terms.masked)
    return digest("memory", digest("terms", plan_digest, *rules, *members), name)
