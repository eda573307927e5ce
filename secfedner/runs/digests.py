"""Digests of private data, which tell whether a run is given the same data again.

A plain digest would let whoever finds a run folder test a guess at the data. So a finished run
keeps only digests under this user's key, which lies beside the ledgers and not in the folder.
"""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from filelock import FileLock

from secfedner._files import stored_json, write_json
from secfedner.errors import RunError
from secfedner.privacy.ledger import ledgers_root

_VERSION = 1
_SEPARATOR = ":"
# For a user with no folder to keep a key in. Such digests cannot be checked later.
_UNSTORED_KEY = secrets.token_bytes(32)


def _key() -> bytes:
    path = ledgers_root() / "digests.key"
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(path.with_name(".digests.lock")):
                if not path.exists():
                    write_json(path, {"version": _VERSION, "key": secrets.token_hex(32)})
    except (OSError, RunError):
        return _UNSTORED_KEY
    with stored_json(path, _VERSION, "Delete it, and a new one will be made.") as stored:
        return bytes.fromhex(stored["key"])


def _under(key: bytes, text: str) -> str:
    return hmac.digest(key, text.encode(), "sha256").hex()


def _name_of(key: bytes) -> str:
    return _under(key, "name")[:16]


def keyed(digest: str) -> str:
    """The key's name, and the digest under that key. One that is keyed stays as it is."""
    if _SEPARATOR in digest:
        return digest
    key = _key()
    return f"{_name_of(key)}{_SEPARATOR}{_under(key, digest)}"


def is_digest_of(stored: str | None, plain: str) -> bool:
    return stored == plain or (_SEPARATOR in (stored or "") and stored == keyed(plain))


@dataclass(frozen=True)
class DataDigests:
    """A run's stored digests, by the part of the data: plain until the run ends, and then keyed."""

    by_part: Mapping[str, str] = field(default_factory=dict)

    def keyed(self) -> "DataDigests":
        return DataDigests({part: keyed(digest) for part, digest in self.by_part.items()})

    @property
    def can_be_checked(self) -> bool:
        """Not if the finished run was moved to a machine that has another key."""
        names = [each.split(_SEPARATOR)[0] for each in self.by_part.values() if _SEPARATOR in each]
        return all(name == _name_of(_key()) for name in names)

    def differs(self, part: str, plain: str) -> bool:
        return self.can_be_checked and not is_digest_of(self.by_part.get(part), plain)
