"""What a site must remember across a crash."""

import json
from dataclasses import dataclass

from secfedner.errors import InputError
from secfedner.secagg._keys import KEY_BYTES, Field, GroupSecret, Ratchet, digest

# It is that of the protocol.
_VERSION = 2


@dataclass(repr=False)
class Memory:
    owner: bytes  # a digest of the terms and the site's name
    group: GroupSecret | None = None
    has_uploaded: bool = False
    # Only the newest pledge is kept, since a site never pledges for an earlier round.
    pledged_round: int = 0
    pledged_sites: bytes = b""
    # From version 2: a tag of the one value that the site has confirmed, and the sums that failed.
    confirmed: bytes = b""
    broken_seals: int = 0

    @classmethod
    def restore(cls, stored: bytes | None, terms: bytes, name: str) -> "Memory":
        owner = digest("memory", terms, name)
        if stored is None:
            return cls(owner)
        try:
            content = json.loads(stored)
            if content["version"] not in range(1, _VERSION + 1):
                raise InputError("A site's memory is from a newer release. Upgrade secfedner.")
            secret = bytes.fromhex(content["group_secret"])
            memory = cls(
                bytes.fromhex(content["owner"]),
                GroupSecret(secret),
                bool(content["has_uploaded"]),
                int(content["pledged_round"]),
                bytes.fromhex(content["pledged_sites"]),
            )
            if content["version"] > 1:
                chain = bytes.fromhex(content["chain_key"])
                memory.group = Ratchet(secret, chain, int(content["chain_round"]))
                memory.confirmed = bytes.fromhex(content["confirmed"])
                memory.broken_seals = int(content["broken_seals"])
            whole = len(secret) == KEY_BYTES and content["checksum"] == memory.checksum()
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
            whole = False
        if not whole:
            raise InputError(f"The memory of {name} is damaged. Start a new run.")
        if memory.owner != owner:
            raise InputError(
                f"The memory given to {name} belongs to another site or to other terms. "
                "Go back to the terms that it was made under, or start a new run."
            )
        return memory

    def dump(self) -> bytes:
        content = {
            "version": 1,
            "owner": self.owner.hex(),
            "group_secret": self._secret().hex(),
            "has_uploaded": self.has_uploaded,
            "pledged_round": self.pledged_round,
            "pledged_sites": self.pledged_sites.hex(),
            "checksum": self.checksum(),
        }
        if isinstance(self.group, Ratchet):
            content |= {
                "version": _VERSION,
                "chain_key": self.group.chain.hex(),
                "chain_round": self.group.first,
                "confirmed": self.confirmed.hex(),
                "broken_seals": self.broken_seals,
            }
        return json.dumps(content).encode()

    def _secret(self) -> bytes:
        return self.group.secret if self.group else b""

    def checksum(self) -> str:
        # A pledge that rotted on disk would otherwise read as a valid, older one.
        state: list[Field] = [int(self.has_uploaded), self.pledged_round, self.pledged_sites]
        if isinstance(self.group, Ratchet):
            state += [self.group.chain, self.group.first, self.confirmed, self.broken_seals]
        return digest("checksum", self.owner, self._secret(), *state).hex()
