"""Annotated data as users give it: a path, several paths, or documents already read."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from secfedner._files import PathLike
from secfedner.data._documents import Document
from secfedner.data._formats import read_path
from secfedner.data._intake import Intake
from secfedner.data._reading import Reading
from secfedner.data._tally import Tally
from secfedner.data._tokens import Tokeniser
from secfedner.errors import InputError

Source = PathLike | Sequence[PathLike | Document]


def read(
    path: PathLike,
    *,
    format: str | None = None,
    encoding: str | None = None,
    offsets: str | None = None,
    text_field: str | None = None,
    tag_column: int | str | None = None,
    tag_names: Sequence[str] | None = None,
    subject: str | None = None,
    label_map: Mapping[str, str] | None = None,
) -> list[Document]:
    """Read an annotated file or folder. docs/data.md has the formats and the options.

    Whatever was left out, moved or assumed is counted in a warning.
    """
    reading = Reading._checked(
        {
            "format": format,
            "encoding": encoding,
            "offsets": offsets,
            "text_field": text_field,
            "tag_column": tag_column,
            "tag_names": tag_names,
            "subject": subject,
            "label_map": dict(label_map) if isinstance(label_map, Mapping) else label_map,
        }
    )
    tally = Tally()
    documents = load([path], reading, tally)
    for warning in tally.warnings():
        warnings.warn(warning, stacklevel=2)
    return documents


def load(source: Source, reading: Reading, tally: Tally) -> list[Document]:
    intake, documents = Intake(reading, tally), list[Document]()
    for item in _items(source):
        documents += (
            [intake.relabelled(item)]
            if isinstance(item, Document)
            else read_path(Path(item), intake)
        )
    return documents


def recut(documents: Sequence[Document], tokeniser: Tokeniser, tally: Tally) -> list[Document]:
    intake = Intake(Reading(), tally)
    every = (intake.recut(document, tokeniser) for document in documents)
    return [document for document in every if document._sentences]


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
