"""What a site must remember across a crash."""

import json
from dataclasses import dataclass

from secfedner.errors import InputError
from secfedner.secagg._keys import KEY_BYTES, GroupSecret, digest

_VERSION = 1


@dataclass(repr=False)
class Memory:
    owner: bytes  # a digest of the terms and the site's name
    group: GroupSecret | None = None
    has_uploaded: bool = False
    # Only the newest pledge is kept, since a site never pledges for an earlier round.
    pledged_round: int = 0
    pledged_sites: bytes = b""

    @classmethod
    def restore(cls, stored: bytes | None, terms: bytes, name: str) -> "Memory":
        owner = digest("memory", terms, name)
        if stored is None:
            return cls(owner)
        try:
            content = json.loads(stored)
            if content["version"] != _VERSION:
                raise InputError("A site's memory is from a newer release. Upgrade secfedner.")
            secret = bytes.fromhex(content["group_secret"])
            memory = cls(
                bytes.fromhex(content["owner"]),
                GroupSecret(secret),
                bool(content["has_uploaded"]),
                int(content["pledged_round"]),
                bytes.fromhex(content["pledged_sites"]),
            )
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
            "version": _VERSION,
            "owner": self.owner.hex(),
            "group_secret": self._secret().hex(),
            "has_uploaded": self.has_uploaded,
            "pledged_round": self.pledged_round,
            "pledged_sites": self.pledged_sites.hex(),
            "checksum": self.checksum(),
        }
        return json.dumps(content).encode()

    def _secret(self) -> bytes:
        return self.group.secret if self.group else b""

    def checksum(self) -> str:
        # A pledge that rotted on disk would otherwise read as a valid, older one.
        state = (int(self.has_uploaded), self.pledged_round, self.pledged_sites)
        return digest("checksum", self.owner, self._secret(), *state).hex()
