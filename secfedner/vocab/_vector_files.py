"""Parse word vectors in GloVe or word2vec/fastText text form: plain, gzip or zip."""

import codecs
import gzip
import itertools
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast

import numpy as np
from numpy.typing import NDArray

from secfedner._files import unreadable
from secfedner._progress import Progress
from secfedner.errors import InputError

_BLOCK_LINES = 2000
_HEADER = re.compile(rb"(\d{1,12}) (\d{1,6})")
_STRAY_VALUE = re.compile(rb" -?\d*\.\d{3,}(e-?\d+)?$")
_FORM = "Each line must be a word and then its numbers, separated by spaces."

Block = tuple[list[bytes], NDArray[np.float32]]
_Line = tuple[int, bytes]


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
            for block in _parse(_unpacked(raw, on_disk, member, stack), path):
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
