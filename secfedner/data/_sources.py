"""Annotated data as users give it: a path, several paths, or documents already read."""

import os
from collections.abc import Sequence
from pathlib import Path

from secfedner._files import PathLike
from secfedner.data._conll import read
from secfedner.data._documents import Document
from secfedner.errors import InputError

Source = PathLike | Sequence[PathLike | Document]


def load(source: Source) -> list[Document]:
    documents = []
    for item in _items(source):
        documents += [item] if isinstance(item, Document) else read(item)
    return documents


def paths_of(source: Source) -> list[str] | None:
    """Absolute paths from which the source can be read again, unless it is only in memory."""
    items = _items(source)
    paths = [str(Path(item).absolute()) for item in items if not isinstance(item, Document)]
    return paths if len(paths) == len(items) else None


def _items(source: Source) -> list[PathLike | Document]:
    items: list[PathLike | Document] = (
        list(source) if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    )
    if not items or not all(isinstance(item, str | os.PathLike | Document) for item in items):
        raise InputError("Give data as a path, a list of paths, or the documents from read().")
    return items
