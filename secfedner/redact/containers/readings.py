"""The text that was read from a job's PDFs and scans. A job walks a file often, and OCR is slow."""

import os
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import msgpack
from cryptography.fernet import Fernet

from secfedner._files import writing


class Readings:
    """They wait in a file that has no name, under a key that never leaves this process."""

    def __init__(self) -> None:
        self._places: dict[bytes, tuple[int, int]] = {}  # each one's offset and length

    @cached_property
    def _cipher(self) -> Fernet:
        return Fernet(Fernet.generate_key())

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._places

    def __setitem__(self, digest: bytes, reading: object) -> None:
        sealed = self._cipher.encrypt(msgpack.packb(reading))
        with writing(Path(tempfile.gettempdir())):
            self._places[digest] = self._file.seek(0, os.SEEK_END), len(sealed)
            self._file.write(sealed)
            self._file.flush()

    def __getitem__(self, digest: bytes) -> Any:
        offset, length = self._places[digest]
        self._file.seek(offset)
        return msgpack.unpackb(self._cipher.decrypt(self._file.read(length)))
