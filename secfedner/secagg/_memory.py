"""What a site must remember across a crash."""

import json
from dataclasses import dataclass

from secfedner.errors import InputError
from secfedner.secagg._keys import KEY_BYTES, Ratchet, digest
from secfedner.secagg._terms import PROTOCOL_VERSION


@dataclass(repr=False)
class Memory:
    """A site's group secret, and all that it has promised not to do twice."""

    owner: bytes  # a digest of the terms and the site's name
    group: Ratchet | None = None
    has_uploaded: bool = False
    # Only the newest pledge is kept, since a site never pledges for an earlier round.
    pledged_round: int = 0
    pledged_sites: bytes = b""
    confirmed: bytes = b""  # a tag of the one value that the site has confirmed
    broken_seals: int = 0

    @classmethod
    def restore(cls, stored: bytes | None, terms: bytes, name: str) -> "Memory":
        owner = digest("memory", terms, name)
        if stored is None:
            return cls(owner)
        try:
            content = json.loads(stored)
            if content["version"] > PROTOCOL_VERSION:
                raise InputError("A site's memory is from a newer release. Upgrade secfedner.")
            if content["version"] != PROTOCOL_VERSION:
                raise InputError(
                    f"The memory of {name} is not one of protocol {PROTOCOL_VERSION}. Start every "
                    "site again with no memory, for new keys."
                )
            root, chain = (bytes.fromhex(content[key]) for key in ("group_secret", "chain_key"))
            memory = cls(
                owner=bytes.fromhex(content["owner"]),
                group=Ratchet(root, chain, first=int(content["chain_round"])),
                has_uploaded=bool(content["has_uploaded"]),
                pledged_round=int(content["pledged_round"]),
                pledged_sites=bytes.fromhex(content["pledged_sites"]),
                confirmed=bytes.fromhex(content["confirmed"]),
                broken_seals=int(content["broken_seals"]),
            )
            # A pledge that rotted on disk would otherwise read as a valid, older one.
            if len(root) != KEY_BYTES or content["checksum"] != memory._content()["checksum"]:
                raise ValueError
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
            raise InputError(f"The memory of {name} is damaged. Start a new run.") from None
        if memory.owner != owner:
            raise InputError(
                f"The memory given to {name} belongs to another site or to other terms. "
                "Go back to the terms that it was made under, or start a new run."
            )
        return memory

    def dump(self) -> bytes:
        return json.dumps(self._content()).encode()

    def _content(self) -> dict[str, str | int]:
        group = self.group
        if group is None:
            raise RuntimeError("a site has nothing to store before it has a group secret")
        promises = int(self.has_uploaded), self.pledged_round, self.pledged_sites
        progress = group.chain, group.first, self.confirmed, self.broken_seals
        return {
            "version": PROTOCOL_VERSION,
            "owner": self.owner.hex(),
            "group_secret": group.secret.hex(),
            "has_uploaded": self.has_uploaded,
            "pledged_round": self.pledged_round,
            "pledged_sites": self.pledged_sites.hex(),
            "checksum": digest("checksum", self.owner, group.secret, *promises, *progress).hex(),
            "chain_key": group.chain.hex(),
            "chain_round": group.first,
            "confirmed": self.confirmed.hex(),
            "broken_seals": self.broken_seals,
        }
