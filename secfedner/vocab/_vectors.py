"""Public word vectors: converted once into a cache, and memory-mapped from then on."""

import hashlib
import re
import shutil
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import mmh3
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from secfedner._files import (
    atomic_file,
    cache_folder,
    read_bytes,
    stored_json,
    unreadable,
    write_bytes,
    write_json,
    writing,
)
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.vocab._hashing import normal_form, utf8
from secfedner.vocab._vector_files import locate, read_blocks

_VERSION = 1
_DIGEST = re.compile("[0-9a-f]{64}")
# Every table is scaled to this root mean square, so that one recipe suits them all.
_TARGET_RMS = 0.4


class Vectors:
    """A whole public table. It is never pruned: the pruned list would be a private vocabulary."""

    def __init__(self, folder: Path) -> None:
        with stored_json(folder / "vectors.json", _VERSION) as stored:
            self.digest: str = stored["digest"]
            self.dimension: int = stored["dimension"]
            self._scale = np.float32(_TARGET_RMS / stored["rms"])
            shape = (stored["words"], self.dimension)
            self._table = np.asarray(np.memmap(folder / "table.f32", "<f4", "r", shape=shape))
            index = np.memmap(folder / "index.u64", "<u8", "r", shape=(2, shape[0]))
        self._hashes, self._rows = np.asarray(index)

    def rows(self, words: Sequence[str]) -> NDArray[np.int64]:
        """Each word's row as it is spelt, or else in lower case, or else -1."""
        rows = self._find([unicodedata.normalize("NFC", word) for word in words])
        missing = np.flatnonzero(rows < 0)
        rows[missing] = self._find([normal_form(words[index]) for index in missing.tolist()])
        return rows

    def take(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """Shape (rows, dimension), with zeros for row -1."""
        vectors = self._table[rows]
        vectors *= ((rows >= 0) * self._scale)[:, None]
        return vectors

    def _find(self, words: list[str]) -> NDArray[np.int64]:
        hashes = _index_hashes([utf8(word) for word in words])
        places = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        return np.where(self._hashes[places] == hashes, self._rows[places].astype(np.int64), -1)


def _index_hashes(words: list[bytes]) -> NDArray[np.uint64]:
    return np.array([mmh3.hash64(word, signed=False)[0] for word in words], np.uint64)


def _cache() -> Path:
    return cache_folder() / f"vectors-{_VERSION}"


def cached_vectors(digest: str) -> Vectors | None:
    """The table with this digest, unless the cache lacks it or holds only a damaged copy."""
    try:
        return Vectors(_cache() / digest) if _DIGEST.fullmatch(digest) else None
    except (InputError, OSError):
        return None


def open_vectors(path: Path, progress: Progress) -> Vectors:
    on_disk, member = locate(path)
    try:
        stat = on_disk.stat()
    except OSError as error:
        raise unreadable(path, error) from None
    stamp = (str(on_disk.resolve()), member, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    pointer = _cache() / "sources" / hashlib.sha256(ascii(stamp).encode()).hexdigest()

    def known() -> Vectors | None:
        return cached_vectors(read_bytes(pointer).decode("latin-1")) if pointer.exists() else None

    if vectors := known():
        return vectors
    with writing(_cache()):
        _cache().mkdir(parents=True, exist_ok=True)
        with FileLock(_cache() / "lock"):
            if vectors := known():
                return vectors
            digest = _convert(path, progress)
            write_bytes(pointer, digest.encode())
    return Vectors(_cache() / digest)


def _convert(path: Path, progress: Progress) -> str:
    """Fill the cache. The digest covers the parsed words and values, however they were packed."""
    work = _cache() / "converting"
    word_digest, value_digest = hashlib.sha256(), hashlib.sha256()
    hashes, squares = [], 0.0
    with atomic_file(work / "table.f32") as table:
        for words, vectors in read_blocks(path, progress):
            words = [_nfc(word) for word in words]
            values = vectors.astype("<f4").tobytes()
            table.write(values)
            value_digest.update(values)
            word_digest.update(b"\n".join([*words, b""]))
            hashes.append(_index_hashes(words))
            squares += float(np.square(vectors, dtype=np.float64).sum())
    if not squares:
        raise InputError(f"{path}: every vector is zero. Give a file of trained vectors.")
    every = np.concatenate(hashes)
    # A stable sort makes the first of two equal words the one that is found.
    order = np.argsort(every, kind="stable").astype(np.uint64)
    write_bytes(work / "index.u64", np.stack([every[order], order]).astype("<u8").tobytes())
    digest = hashlib.sha256(word_digest.digest() + value_digest.digest()).hexdigest()
    words_found, dimension = len(every), vectors.shape[1]
    rms = float(f"{(squares / (words_found * dimension)) ** 0.5:.3g}")
    facts = {"digest": digest, "words": words_found, "dimension": dimension, "rms": rms}
    write_json(work / "vectors.json", {"version": _VERSION, **facts})
    if cached_vectors(digest):
        shutil.rmtree(work)
    else:
        shutil.rmtree(_cache() / digest, ignore_errors=True)
        work.rename(_cache() / digest)
    return digest


def _nfc(word: bytes) -> bytes:
    # word2vec cuts long words in the middle of a character; those are kept as they are.
    text = word.decode("utf-8", "surrogateescape")
    return unicodedata.normalize("NFC", text).encode("utf-8", "surrogateescape")


def find_vectors(
    digest: str, given: Path | None, last_path: Path | None, progress: Progress
) -> Vectors:
    """The table with this digest: from the given file, the cache, or where the file last was."""
    if given is None and (cached := cached_vectors(digest)):
        return cached
    path = given or (last_path if last_path and locate(last_path)[0].is_file() else None)
    if path is None:
        was = f" They were last at {last_path}." if last_path else ""
        raise InputError(f"The public vectors are missing.{was} Give their file with --vectors.")
    vectors = open_vectors(path, progress)
    if vectors.digest != digest:
        raise InputError(
            f"{path}: these are not the vectors that training used. Give those with --vectors."
        )
    return vectors
