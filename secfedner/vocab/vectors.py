"""Public word vectors: converted once into a cache, and memory-mapped from then on.

The files are in GloVe's or word2vec's text form, and plain, gzip or zip.
"""

import codecs
import gzip
import hashlib
import itertools
import math
import re
import shutil
import unicodedata
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO, cast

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
from secfedner.vocab.hashing import checked_words, normal_form, utf8
from secfedner.vocab.vector_files import VectorFiles, each_file

_VERSION = 1
_DIGEST = re.compile("[0-9a-f]{64}")
# Every table is scaled to this root mean square, so that one recipe suits them all.
_TARGET_RMS = 0.4
_BLOCK_LINES = 2000
_LINE_SAMPLE = 1 << 20
_SAMPLE = 20_000
_HEADER = re.compile(rb"(\d{1,12}) (\d{1,6})")
_STRAY_VALUE = re.compile(rb" -?\d*\.\d{3,}(e-?\d+)?$")
_FORM = "Each line must be a word and then its numbers, separated by spaces."
Block = tuple[list[bytes], NDArray[np.float32]]
_Line = tuple[int, bytes]


class Vectors(ABC):
    """Public word vectors. They are never pruned: the pruned list would be a private vocabulary.

    Attributes:
        dimension: The length of a vector.
        digest: The same for the same words and values, however they were packed.
    """

    dimension: int
    digest: str

    def embed(self, words: Sequence[str]) -> NDArray[np.float32]:
        """Shape (words, dimension), with zeros for a word that the table lacks."""
        return self.take(self.rows(words))

    @abstractmethod
    def rows(self, words: Sequence[str]) -> NDArray[np.int64]:
        """Each word's row as it is spelt, or else in lower case, or else -1."""

    @abstractmethod
    def take(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """Shape (rows, dimension), with zeros for row -1."""

    @abstractmethod
    def whitened(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """Like `take`, but centred, half whitened and of length 1, so that few steps suffice.

        A row has the same bits whatever is taken with it, which a library's product would not give.
        """


class _Table(Vectors):
    """One file's table, as the cache has it."""

    def __init__(self, folder: Path) -> None:
        with stored_json(folder / "vectors.json", _VERSION) as stored:
            self.digest, self.dimension = stored["digest"], stored["dimension"]
            self.words: int = stored["words"]
            self._scale = np.float32(_TARGET_RMS / stored["rms"])
            shape = (self.words, self.dimension)
            self._table = np.asarray(np.memmap(folder / "table.f32", "<f4", "r", shape=shape))
            index = np.memmap(folder / "index.u64", "<u8", "r", shape=(2, shape[0]))
        self._hashes, self._rows = np.asarray(index)

    def rows(self, words: Sequence[str]) -> NDArray[np.int64]:
        words = checked_words(words)
        rows = self._find([unicodedata.normalize("NFC", word) for word in words])
        missing = np.flatnonzero(rows < 0)
        rows[missing] = self._find([normal_form(words[index]) for index in missing.tolist()])
        return rows

    def take(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        vectors = self._table[rows]
        vectors *= np.where(rows >= 0, self._scale, np.float32(0))[:, None]
        return vectors

    def whitened(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        centre, whitening = self._whitening
        vectors = _unit(np.einsum("nd,de->ne", _unit(self.take(rows)) - centre, whitening))
        vectors[rows < 0] = 0
        return vectors

    @cached_property
    def _whitening(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """From the public table alone. The symmetric root does not depend on the axes' signs."""
        stride = len(self._table) // _SAMPLE + 1
        sample = _unit(self.take(np.arange(0, len(self._table), stride))).astype(np.float64)
        centre = sample.mean(axis=0)
        centred = sample - centre
        variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
        scales = (np.maximum(variances, 0) + 0.01 / self.dimension) ** -0.25
        return centre.astype(np.float32), (axes * scales @ axes.T).astype(np.float32)

    def _find(self, words: list[str]) -> NDArray[np.int64]:
        hashes = _index_hashes([utf8(word) for word in words])
        places = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        return np.where(self._hashes[places] == hashes, self._rows[places].astype(np.int64), -1)


class _SideBySide(Vectors):
    """Several tables as one. A row here is a number whose digits are the rows in each of them."""

    def __init__(self, tables: Iterable[_Table]) -> None:
        # Neither the order of the files nor their names may matter, since sites differ in both.
        self._tables = sorted(tables, key=lambda table: table.digest)
        self.digests = [table.digest for table in self._tables]
        self.digest = hashlib.sha256(" ".join(["side by side", *self.digests]).encode()).hexdigest()
        self.dimension = sum(table.dimension for table in self._tables)
        # The digit 0 says that a table lacks the word.
        self._bases = [table.words + 1 for table in self._tables]
        if math.prod(self._bases) >= 2**63:
            raise InputError(
                "These tables are too many, or too large, to be read side by side. Give --vectors "
                "at most three, of up to two million words each."
            )
        # With equal values, a narrow table would be drowned by a wide one. This goes half of the
        # way to vectors of equal length.
        widest = max(table.dimension for table in self._tables)
        ratios = [widest / table.dimension for table in self._tables]
        self._weights = np.sqrt(np.sqrt(ratios)).astype(np.float32)

    def rows(self, words: Sequence[str]) -> NDArray[np.int64]:
        words = checked_words(words)
        rows = np.zeros(len(words), np.int64)
        for table, base in zip(self._tables, self._bases, strict=True):
            rows = rows * base + table.rows(words) + 1
        return rows - 1

    def take(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        parts = zip(self._tables, self._own_rows(rows), self._weights, strict=True)
        return np.hstack([table.take(own) * weight for table, own, weight in parts])

    def whitened(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        parts = zip(self._tables, self._own_rows(rows), strict=True)
        return _unit(np.hstack([table.whitened(own) for table, own in parts]))

    def _own_rows(self, rows: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        rest = rows + 1
        own: list[NDArray[np.int64]] = []
        for base in reversed(self._bases):
            rest, digit = np.divmod(rest, base)
            own.insert(0, digit - 1)
        return own


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths: NDArray[np.float32] = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.maximum(lengths, np.float32(1e-9))).astype(np.float32, copy=False)


def _index_hashes(words: list[bytes]) -> NDArray[np.uint64]:
    return np.array([mmh3.hash64(word, signed=False)[0] for word in words], np.uint64)


def _cache() -> Path:
    return cache_folder() / f"vectors-{_VERSION}"


def cached_vectors(digest: str) -> Vectors | None:
    """Those with this digest, unless the cache lacks them or holds only a damaged copy."""
    return _cached_table(digest) or _cached_side_by_side(digest)


def _cached_table(digest: str) -> _Table | None:
    try:
        return _Table(_cache() / digest) if _DIGEST.fullmatch(digest) else None
    except (InputError, OSError):
        return None


def _cached_side_by_side(digest: str) -> _SideBySide | None:
    if not _DIGEST.fullmatch(digest):
        return None
    try:
        listed = read_bytes(_list_of_tables(digest)).decode("latin-1").split()
        tables = list(filter(None, map(_cached_table, listed)))
        vectors = _SideBySide(tables) if tables else None
    except InputError:
        return None
    return vectors if vectors and vectors.digest == digest else None


def _list_of_tables(digest: str) -> Path:
    return _cache() / "side-by-side" / digest


def open_vectors(files: VectorFiles, progress: Progress) -> Vectors:
    """A table that is given twice counts once."""
    opened = [_open_table(path, progress) for path in each_file(files)]
    tables = list({table.digest: table for table in opened}.values())
    if len(tables) == 1:
        return tables[0]
    vectors = _SideBySide(tables)
    if not cached_vectors(vectors.digest):
        write_bytes(_list_of_tables(vectors.digest), " ".join(vectors.digests).encode())
    return vectors


def _open_table(path: Path, progress: Progress) -> _Table:
    on_disk, member = locate(path)
    try:
        stat = on_disk.stat()
    except OSError as error:
        raise unreadable(path, error) from None
    stamp = (str(on_disk.resolve()), member, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    pointer = _cache() / "sources" / hashlib.sha256(ascii(stamp).encode()).hexdigest()

    def known() -> _Table | None:
        return _cached_table(read_bytes(pointer).decode("latin-1")) if pointer.exists() else None

    if vectors := known():
        return vectors
    with writing(_cache()):
        _cache().mkdir(parents=True, exist_ok=True)
        with FileLock(_cache() / "lock"):
            if vectors := known():
                return vectors
            digest = _convert(path, progress)
            write_bytes(pointer, digest.encode())
    return _Table(_cache() / digest)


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
    if _cached_table(digest):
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
    digest: str, given: VectorFiles | None, last: VectorFiles | None, progress: Progress
) -> Vectors:
    """Those with this digest: from the given files, the cache, or where the files last were."""
    cached = cached_vectors(digest) if given is None else None
    if cached:
        return cached
    is_still_there = all(locate(path)[0].is_file() for path in each_file(last))
    files = given or (last if is_still_there else None)
    if files is None:
        was = f" They were last at {_listed(last)}." if last else ""
        what = "each file with a" if len(each_file(last)) > 1 else "their file with"
        raise InputError(f"The public vectors are missing.{was} Give {what} --vectors.")
    vectors = open_vectors(files, progress)
    if vectors.digest != digest:
        raise InputError(
            f"{_listed(files)}: these are not the vectors that training used. Give those with "
            "--vectors, once for each table that it had."
        )
    return vectors


def _listed(files: VectorFiles) -> str:
    return " and ".join(map(str, each_file(files)))


def locate(path: Path) -> tuple[Path, str | None]:
    """Split `vectors.zip/member.txt` into the file on disk and the member inside it."""
    for parent in path.parents:
        if parent.is_file() and zipfile.is_zipfile(parent):
            return parent, path.relative_to(parent).as_posix()
    return path, None


def read_blocks(path: Path, progress: Progress) -> Iterator[Block]:
    """Yield words with their vectors, shape (words, dimension), a block at a time."""
    on_disk, member = locate(path)
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(on_disk.open("rb"))
            size = on_disk.stat().st_size
            for block in _parse(_lines(_unpacked(raw, on_disk, member, stack)), path):
                progress.advance("Converting vectors", min(raw.tell(), size - 1), size)
                yield block
            progress.advance("Converting vectors", size, size)
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path}: the archive is damaged or cut short. Get it again.") from None
    except OSError as error:
        raise unreadable(path, error) from None


def _unpacked(raw: IO[bytes], path: Path, member: str | None, stack: ExitStack) -> IO[bytes]:
    magic = raw.read(4)
    raw.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=raw)))
    if magic != b"PK\x03\x04":
        return raw
    archive = stack.enter_context(zipfile.ZipFile(raw))
    names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
    if member is None and len(names) == 1:
        member = names[0]
    if member is None or member not in names:
        choices = ", ".join(f"{path}/{name}" for name in names[:8]) or "none; it is empty"
        raise InputError(f"{path}: name one file in the archive. The choices are: {choices}.")
    try:
        return stack.enter_context(archive.open(member))
    except RuntimeError:
        raise InputError(f"{path}: cannot unpack the archive. Unpack it yourself.") from None


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    """A word may hold a CR, so that ends a line only in a file with no LF."""
    start = file.read(_LINE_SAMPLE)
    end = b"\r" if b"\n" not in start.rstrip() and b"\r" in start else b"\n"
    rest = b""
    for piece in itertools.chain([start], iter(lambda: file.read(_LINE_SAMPLE), b"")):
        *whole, rest = (rest + piece).split(end)
        yield from whole
    yield rest


def _parse(file: Iterable[bytes], path: Path) -> Iterator[Block]:
    stripped = (line.rstrip().replace(b"\t", b" ") for line in file)
    lines = ((number, line) for number, line in enumerate(stripped, start=1) if line)
    block = list(itertools.islice(lines, _BLOCK_LINES))
    promised = None
    if block:
        block[0] = (block[0][0], block[0][1].removeprefix(codecs.BOM_UTF8))
        if header := _HEADER.fullmatch(block[0][1]):
            promised, dimension = int(header[1]), int(header[2])
            del block[0]
    if not block:
        raise InputError(f"{path}: the file has no vectors. {_FORM}")
    if any(b"\0" in line for _, line in block):
        raise InputError(f"{path}: this is not UTF-8 text. Export the vectors in text form.")
    if promised is None:
        # Words that hold spaces are rare, so the commonest count is the dimension.
        spaces = Counter(line.count(b" ") for _, line in block)
        dimension = min(spaces, key=lambda count: (-spaces[count], count))
    found = 0
    while block:
        yield _parse_block(block, dimension, path)
        found += len(block)
        block = list(itertools.islice(lines, _BLOCK_LINES))
    if promised not in (None, found):
        raise InputError(
            f"{path}: the first line promises {promised} words, but the file has {found}. "
            "Get the whole file, or remove that line."
        )


def _parse_block(block: list[_Line], dimension: int, path: Path) -> Block:
    words, numbers = [], []
    for number, line in block:
        *pieces, rest = line.split(b" ", max(line.count(b" ") - dimension + 1, 0))
        word = b" ".join(pieces)
        if not pieces or not dimension or _STRAY_VALUE.search(word):
            expected = f"{dimension} numbers" if dimension else "numbers"
            raise InputError(f"{path}, line {number}: expected a word and {expected}. {_FORM}")
        words.append(word)
        numbers.append(rest)
    vectors = _numbers(numbers)
    if vectors is None:
        bad = next(n for (n, _), row in zip(block, numbers, strict=True) if _numbers([row]) is None)
        raise InputError(f"{path}, line {bad}: a value is not a finite number. {_FORM}")
    return words, vectors


def _numbers(rows: list[bytes]) -> NDArray[np.float32] | None:
    try:
        vectors = np.loadtxt(rows, np.float32, comments=None, delimiter=" ", ndmin=2)
    except ValueError:
        return None
    return vectors if np.isfinite(vectors).all() else None
