"""The secret behind surrogates, date shifts and pseudonyms. Whoever has it can test a guess."""

import hmac
import json
import secrets
from pathlib import Path
from typing import Self

from secfedner._files import output_file, read_bytes
from secfedner.errors import InputError

_LEAST_BYTES = 16
# Released data depends on this, and on the purposes that `number` is called with.
_VERSION = "secfedner redaction 1"


class Key:
    """A redaction key."""

    def __init__(self, secret: bytes | None = None, source: object = "`key`") -> None:
        """Without a secret, it is a fresh one that nothing stores."""
        self.is_fresh = secret is None
        # An editor may add or change a line end.
        self._secret = secrets.token_bytes(32) if secret is None else secret.rstrip(b"\r\n")
        if len(self._secret) < _LEAST_BYTES:
            raise InputError(
                f"{source}: a key needs at least {_LEAST_BYTES} random bytes. "
                "To make one, give `secfedner redact` --new-key in place of --key."
            )

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(read_bytes(path), path)

    @classmethod
    def new(cls) -> Self:
        """One that is fit to `save`."""
        return cls(secrets.token_hex(32).encode())

    def save(self, path: Path) -> str:
        """Returns what the user must be told."""
        with output_file(path, []) as file:
            file.write(self._secret + b"\n")
        return (
            f"A new key is in {path}. Keep it secret, and give it as --key for the same "
            "surrogates, shifts and pseudonyms."
        )

    def number(self, *purpose: object) -> int:
        message = json.dumps([_VERSION, *purpose]).encode()
        return int.from_bytes(hmac.digest(self._secret, message, "sha256"), "big")

    def pseudonym(self, value: str) -> str:
        """The letter keeps a spreadsheet from reading it as a number."""
        return f"p{self.number('pseudonym', value) >> 176:020x}"
