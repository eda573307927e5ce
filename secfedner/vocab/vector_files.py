"""What a user gives as `vectors`: one file or name, or several, whose tables go side by side."""

from collections.abc import Callable, Sequence
from pathlib import Path

from secfedner._arguments import as_path, name_or_path
from secfedner._files import PathLike
from secfedner.errors import InputError

VectorsLike = PathLike | Sequence[PathLike]
# A tuple always has two or more.
VectorFiles = Path | tuple[Path, ...]


def as_vector_files(given: object, argument: str = "vectors") -> VectorFiles | None:
    """It checks a program's argument."""
    if given is None:
        return None
    listed = given if isinstance(given, list | tuple) else [given]
    if not listed:
        raise InputError(f"The list for `{argument}` is empty. Give it a file, or leave it out.")
    paths = tuple(as_path(argument, name_or_path(argument, each)) for each in listed)
    return paths[0] if len(paths) == 1 else paths


def each_file(files: VectorFiles | None) -> tuple[Path, ...]:
    if files is None:
        return ()
    return files if isinstance(files, tuple) else (files,)


def mapped(change: Callable[[Path], Path], files: VectorFiles | None) -> VectorFiles | None:
    if files is None:
        return None
    return tuple(map(change, files)) if isinstance(files, tuple) else change(files)


def absolute(files: VectorFiles | None) -> VectorFiles | None:
    return mapped(Path.absolute, files)


def spelt(files: VectorFiles | None) -> str | tuple[str, ...] | None:
    """For JSON, or for another process."""
    if files is None:
        return None
    return tuple(map(str, files)) if isinstance(files, tuple) else str(files)


def from_stored(stored: str | Sequence[str] | None) -> VectorFiles | None:
    """The inverse of `spelt`."""
    if not stored:
        return None
    return Path(stored) if isinstance(stored, str) else tuple(map(Path, stored))
