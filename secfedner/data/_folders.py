"""The files in a folder."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from secfedner._files import unreadable

_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini")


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
