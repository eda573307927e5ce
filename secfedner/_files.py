"""Files that appear whole or not at all: the project's own, which are versioned, and a user's.

A file that a user asked for never replaces anything.
"""

import errno
import json
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from secfedner.errors import InputError, RunError

PathLike = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"
_RESTORE = "Restore it from a copy, or train again."
_UNFINISHED = "secfedner was stopped while it moved files here. Some are missing.\n"
_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini")


def cache_folder() -> Path:
    """It holds public data alone."""
    base = os.environ.get("SECFEDNER_CACHE") or platformdirs.user_cache_dir("secfedner")
    return Path(base).absolute()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write at `path` into an error that names the cause."""
    try:
        yield
    except OSError as error:
        cause = "the disk is full" if error.errno == errno.ENOSPC else error.strerror
        raise RunError(
            f"{path}: cannot write ({cause}). Free some space or fix the permissions, "
            "then try again."
        ) from None


@contextmanager
def atomic_file(path: Path, shown: Path | None = None) -> Iterator[BinaryIO]:
    """Write a file that only its owner can read, and that appears whole or not at all."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    with writing(shown or path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        try:
            descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with os.fdopen(descriptor, "wb") as file:
                yield file
                sync_file(file)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        _sync_folder(path.parent)


def sync_file(file: BinaryIO) -> None:
    file.flush()
    _sync(file.fileno())


def _sync(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's own cache."""
    if sys.platform == "win32":
        os.fsync(descriptor)
        return
    import fcntl  # noqa: PLC0415

    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            # A network share has no such call.
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def _sync_folder(folder: Path) -> None:
    # The protocol relies on a rename outliving a power cut. Windows cannot open a folder.
    if sys.platform == "win32":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")


def unreadable(path: Path, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"{path}: no such file. Check the path.")
    if isinstance(error, IsADirectoryError):
        return InputError(f"{path}: this is a folder. Give the path of a file.")
    return InputError(f"{path}: cannot read ({error.strerror}). Check the path and permissions.")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None


def damaged(path: Path, fix: str = _RESTORE) -> InputError:
    return InputError(f"{path}: the file is damaged. {fix}")


def check_version(path: Path, found: object, newest: int, fix: str = _RESTORE) -> None:
    if type(found) is not int or found < 1:
        raise damaged(path, fix)
    if found > newest:
        raise InputError(
            f"{path}: format version {found} is from a newer release. Upgrade secfedner."
        )


@contextmanager
def stored_json(path: Path, newest: int, fix: str = _RESTORE) -> Iterator[dict[str, Any]]:
    """Open one of the project's JSON files. A missing or mistyped entry means it is damaged."""
    try:
        content = json.loads(read_bytes(path))
        check_version(path, content["version"], newest, fix)
        yield content
    except (KeyError, TypeError, ValueError, RecursionError):
        raise damaged(path, fix) from None


def files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """In order of name, at any depth. Hidden files and an operating system's own are left out."""
    try:
        entries, here = sorted(folder.iterdir()), folder.resolve()
    except OSError as error:
        raise unreadable(folder, error) from None
    # A link may lead back up.
    for entry in () if here in above else entries:
        if entry.name.startswith((".", "~$")) or entry.name.lower() in _CLUTTER:
            continue
        if entry.is_dir():
            yield from files_in(entry, (*above, here))
        else:
            yield entry


def files_of(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (files_in(path) if path.is_dir() else [path])]


def names_a_folder(path: PathLike) -> bool:
    """Whether it is one, or is spelt as one."""
    return os.fspath(path).endswith(("/", os.sep)) or Path(path).is_dir()


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and is never replaced. Remove it, or name another.")
    if blocker := next((p for p in path.parents if os.path.lexists(p) and not p.is_dir()), None):
        raise InputError(f"{blocker} is not a folder. Name another place to write to.")


@contextmanager
def output_file(path: Path | None, inputs: Iterable[Path]) -> Iterator[BinaryIO]:
    """Without a path, it is stdout."""
    if path is None:
        _refuse_stdout_among(inputs)
        yield sys.stdout.buffer
        return
    with output_files([path], path.parent) as staged, atomic_file(staged(path), path) as file:
        yield file


@contextmanager
def output_files(paths: Iterable[Path], folder: Path) -> Iterator[Callable[[Path], Path]]:
    """Gives the place to write each path at. Only when all are written do they move to `folder`.

    A new folder appears whole, in one step. In one that exists, a file called UNFINISHED stands
    beside the new files for as long as they are being moved in. An interrupt takes them back.
    """
    paths = list(paths)
    for path in paths:
        refuse_existing(path)
    top = next(each for each in (folder, *folder.parents) if each.exists())
    with writing(folder):
        stage = tempfile.TemporaryDirectory(prefix=".secfedner-unfinished-", dir=top)
    with stage:
        # Under a name of their own, so that a search for *.txt finds nothing half done.
        numbers = {path: Path(stage.name, str(number)) for number, path in enumerate(paths)}
        yield numbers.__getitem__
        with writing(folder):
            _move_in(numbers, top, Path(stage.name, "tree"))


def _move_in(staged: Mapping[Path, Path], top: Path, tree: Path) -> None:
    moves: dict[Path, Path] = {}
    for path, written in staged.items():
        refuse_existing(path)
        inside = tree / path.relative_to(top)
        inside.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        written.rename(inside)
        highest = next(each for each in (path, *path.parents) if each.parent.exists())
        moves[highest] = tree / highest.relative_to(top)
    marker = top / "UNFINISHED"
    is_marked = len(moves) > 1 and not marker.exists()
    try:
        if is_marked:
            marker.write_text(_UNFINISHED)
        for path, source in moves.items():
            if source.is_dir():
                source.chmod(0o700)
            source.rename(path)
        if is_marked:
            marker.unlink()
    except BaseException:
        # If this fails too, the marker stays.
        for path, source in moves.items():
            if not source.exists():
                path.rename(source)
        if is_marked:
            marker.unlink(missing_ok=True)
        raise


def _refuse_stdout_among(inputs: Iterable[Path]) -> None:
    """With `>> input`, the command would write into what it reads."""
    with suppress(OSError, ValueError):
        stdout = os.fstat(sys.stdout.fileno())
        for path in inputs if stat.S_ISREG(stdout.st_mode) else ():
            is_stdin = str(path) == "-"
            if os.path.samestat(os.fstat(0) if is_stdin else path.stat(), stdout):
                raise InputError(f"{path} is both read and written. Name another file with --out.")
