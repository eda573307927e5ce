"""An encoder's features on disk. They are as private as the text, which they give away."""

import os
import shutil
import struct
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import platformdirs
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from secfedner._files import writing
from secfedner.errors import InputError

_VERSION = 1
# A passage's digest, its first row, its number of rows, and their CRC.
_RECORD = struct.Struct("<32sQII")
_PASSING = "passing-"
# The caches that this process has in use, each with the lock that tells other processes so.
_HELD: dict[Path, FileLock] = {}


def features_folder() -> Path:
    """Apart from the cache of public data, which users may share."""
    base = os.environ.get("SECFEDNER_FEATURES")
    return Path(base or platformdirs.user_cache_path("secfedner-features")).absolute()


@contextmanager
def passing_cache() -> Iterator[Path]:
    """A folder that is made only if an encoder needs it, and is removed however the work ends."""
    sweep_caches()
    folder = features_folder() / f"{_PASSING}{uuid.uuid4().hex}"
    lock = _HELD[folder] = FileLock(folder.with_suffix(".lock"), mode=0o600, thread_local=False)
    try:
        yield folder
    finally:
        del _HELD[folder]
        if lock.is_locked:
            _remove(folder)
            lock.release(force=True)


def sweep_caches() -> None:
    """A process that was killed has left its cache, and has let go of its lock."""
    for path in features_folder().glob(f"{_PASSING}*.lock"):
        with suppress(Timeout, OSError), FileLock(path, timeout=0):
            _remove(path.with_suffix(""))


def _remove(folder: Path) -> None:
    with writing(folder):
        if folder.exists():
            shutil.rmtree(folder)
        folder.with_suffix(".lock").unlink(missing_ok=True)


class FeatureCache:
    """The features of one encoder, by passage.

    `rows.f16` only grows. A record in `index.bin` is written after its rows, so what a crash cuts
    short is never read.
    """

    def __init__(self, parent: Path, name: str, dimension: int) -> None:
        self.folder = parent / f"v{_VERSION}-{name}"
        self._dimension = dimension
        self._rows_path, self._index_path = self.folder / "rows.f16", self.folder / "index.bin"
        with writing(self.folder):
            features_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            if parent in _HELD:
                _HELD[parent].acquire()
            parent.mkdir(mode=0o700, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            if self.folder.stat().st_uid != os.getuid():
                raise InputError(
                    f"{self.folder} belongs to another user, who could read the features. "
                    "Set SECFEDNER_FEATURES to a folder of your own."
                )
            self.folder.chmod(0o700)

    def table(self) -> NDArray[np.float16]:
        """All rows, memory-mapped."""
        size = self._rows_path.stat().st_size if self._rows_path.exists() else 0
        shape = size // (2 * self._dimension), self._dimension
        if not shape[0]:
            return np.empty(shape, np.float16)
        return np.asarray(np.memmap(self._rows_path, "<f2", "r", shape=shape))

    def find(self, keys: set[bytes]) -> dict[bytes, int]:
        """The first row of each of these passages that is here whole."""
        index = self._index_path.read_bytes() if self._index_path.exists() else b""
        table, whole = self.table(), len(index) - len(index) % _RECORD.size
        return {
            key: first
            for key, first, count, crc in _RECORD.iter_unpack(index[:whole])
            if key in keys and count and zlib.crc32(table[first : first + count].data) == crc
        }

    def add(self, features: dict[bytes, NDArray[np.float16]]) -> dict[bytes, int]:
        firsts, records = {}, []
        with writing(self.folder), FileLock(self.folder / ".lock", mode=0o600):
            with _appending(self._rows_path, 2 * self._dimension) as file:
                for key, rows in features.items():
                    content = rows.astype("<f2").tobytes()
                    firsts[key] = file.tell() // (2 * self._dimension)
                    records.append(_RECORD.pack(key, firsts[key], len(rows), zlib.crc32(content)))
                    file.write(content)
            with _appending(self._index_path, _RECORD.size) as file:
                file.write(b"".join(records))
        return firsts


def _appending(path: Path, item_size: int) -> BinaryIO:
    """At the end of the last whole item."""
    file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b")
    file.seek(path.stat().st_size // item_size * item_size)
    return file
