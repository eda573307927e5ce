"""Files that a user asked for. They appear whole or not at all, and never replace anything."""

import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from secfedner._files import atomic_file, writing
from secfedner.errors import InputError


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
    with output_files([path], path.parent) as staged, atomic_file(staged(path)) as file:
        yield file


@contextmanager
def output_files(paths: Iterable[Path], folder: Path) -> Iterator[Callable[[Path], Path]]:
    """Gives the place to write each path at. Only when all are written do they move to `folder`."""
    numbers = {path: str(number) for number, path in enumerate(paths)}
    for path in numbers:
        refuse_existing(path)
    is_new = not folder.exists()
    try:
        with writing(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stage = tempfile.TemporaryDirectory(prefix=".secfedner-unfinished-", dir=folder)
        with stage:
            yield lambda path: Path(stage.name, numbers[path])
            for path, number in numbers.items():
                refuse_existing(path)
                with writing(path):
                    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    Path(stage.name, number).rename(path)
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _refuse_stdout_among(inputs: Iterable[Path]) -> None:
    """With `>> input`, the command would write into what it reads."""
    with suppress(OSError, ValueError):
        stdout = os.fstat(sys.stdout.fileno())
        for path in inputs if stat.S_ISREG(stdout.st_mode) else ():
            is_stdin = str(path) == "-"
            if os.path.samestat(os.fstat(0) if is_stdin else path.stat(), stdout):
                raise InputError(f"{path} is both read and written. Name another file with --out.")
