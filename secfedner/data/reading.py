"""Read annotated data as users give it: files, folders, DataFrames, or a program's documents."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from secfedner._arguments import WrongTypeError, check_inputs
from secfedner._files import PathLike, files_in
from secfedner._spelling import for_the_caller
from secfedner.data.builder import DocumentBuilder
from secfedner.data.document import Document, Tokenised
from secfedner.data.formats.detection import read_file, read_frame
from secfedner.data.formats.frames import FRAME, DataFrame
from secfedner.data.options import ReadOptions, ReadWarnings, read_options
from secfedner.data.subject_reader import SubjectReader
from secfedner.data.tokenise import Tokeniser
from secfedner.errors import InputError

Item = PathLike | DataFrame | Document
Source = PathLike | DataFrame | Sequence[Item]
_NOT_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|.*\.(md|conf)|typesystem\.xml", re.IGNORECASE)
# With fewer documents or sentences than these, having no entity says little.
_TELLING_DOCUMENTS, _TELLING_SENTENCES = 4, 20


class _File(NamedTuple):
    """The documents of one file, or of one DataFrame."""

    path: Path
    documents: list[Tokenised]


def read(
    path: PathLike | DataFrame,
    *,
    format: str | None = None,
    encoding: str | None = None,
    offsets: str | None = None,
    text_field: str | None = None,
    tag_column: int | str | None = None,
    tag_names: Sequence[str] | None = None,
    subject: str | None = None,
    label_map: Mapping[str, str] | None = None,
    layer: str | None = None,
    annotator: str | None = None,
) -> list[Document]:
    """Read an annotated file, a folder of them, or a pandas DataFrame.

    Whatever was left out, moved or assumed is counted in a warning. The other arguments are the
    options in docs/data.md, which also has the formats.

    Args:
        path: The data. A DataFrame is read like the same rows in a file.
    """
    check_inputs(path=path)
    label_map = dict(label_map) if isinstance(label_map, Mapping) else label_map
    # Each keyword is the option of that name.
    options = read_options(locals())
    notices = ReadWarnings()
    documents = read_source([path], options, notices)
    for warning in notices.warnings():
        warnings.warn(for_the_caller(warning), stacklevel=2)
    return list(documents)


def read_source(
    source: Source, options: ReadOptions, notices: ReadWarnings, *, checks_ids: bool = True
) -> list[Tokenised]:
    """One site's data, or one held-out set. Copies in its files are merged, and no others.

    A patient's id that the subjects do not follow is refused. Turn `checks_ids` off only where
    nothing depends on whom a document is about, or where a run has begun with these subjects.
    """
    subjects = SubjectReader(options, checks_ids)
    builder = DocumentBuilder(options, notices, subjects)
    items = items_of(source)
    listed = {path: list(_files_to_read(path, builder)) for path in paths_among(items)}
    subjects.expect(listed)
    documents, files = list[Tokenised](), list[_File]()
    for number, item in enumerate(items, start=1):
        if isinstance(item, Document):
            documents += builder.from_document(item, f"document {number} of those given")
            continue
        for file in _read_item(item, listed, DocumentBuilder(options, notices, subjects)):
            files.append(file)
            documents += file.documents
    if not documents:
        raise InputError("Every document that was given is blank. Give some with text.")
    if files:
        documents = _without_copies(documents, files, builder)
        _warn_of_unannotated(documents, files, notices)
    return documents


def _without_copies(
    documents: list[Tokenised], files: list[_File], builder: DocumentBuilder
) -> list[Tokenised]:
    """Files that give words are left as they are: their sentences repeat by nature."""
    raw = {id(d) for file in files for d in file.documents if d.cut_by and d.is_delimited}
    copies: dict[object, list[Tokenised]] = {}
    for at, document in enumerate(documents):
        key = (document.text, document.subject) if id(document) in raw else at
        copies.setdefault(key, []).append(document)
    return [builder.merged(each) if each[1:] else each[0] for each in copies.values()]


def _warn_of_unannotated(
    documents: list[Tokenised], files: list[_File], notices: ReadWarnings
) -> None:
    """Most tools export a text that nobody has opened just like one that has no entity."""
    whole = [document for document in documents if document.is_delimited]
    empty = [document for document in whole if not document.entities]
    if len(empty) >= _TELLING_DOCUMENTS and 2 * len(empty) > len(whole):
        notices.say(
            f"{len(empty):,} of {len(whole):,} documents have no entity (first in "
            f"{empty[0].place}). If they are yet to be annotated, leave them out: they teach that "
            "names are not entities."
        )
    if len(files) == 1:
        return
    marked = {document.text for document in documents if document.entities}
    for path, own in files:
        # One whole note may well have no entity.
        is_many = len(own) > 1 or not own[0].is_delimited
        if is_many and sum(len(document.sentences) for document in own) >= _TELLING_SENTENCES:
            is_empty = not any(document.text in marked for document in own)
            notices.add("Files with no entity, which teach that names are none", path, is_empty)


def retokenise(
    documents: Sequence[Tokenised], tokeniser: Tokeniser, is_viewed: bool, notices: ReadWarnings
) -> list[Tokenised]:
    builder = DocumentBuilder(ReadOptions(), notices)
    every = (builder.retokenise(document, tokeniser, is_viewed) for document in documents)
    return [document for document in every if document.sentences]


def paths_of(source: Source) -> list[str] | None:
    """Absolute paths from which the source can be read again, unless it is only in memory."""
    items = items_of(source)
    paths = [str(path.absolute()) for path in paths_among(items)]
    return paths if len(paths) == len(items) else None


def paths_among(items: Sequence[Item]) -> list[Path]:
    return [Path(item) for item in items if isinstance(item, str | os.PathLike)]


def items_of(source: Source) -> list[Item]:
    items: list[Item] = (
        list(source) if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    )
    kinds = (str, os.PathLike, Document, DataFrame)
    if not items or not all(isinstance(item, kinds) for item in items):
        raise WrongTypeError(
            "Give data as a path, a list of paths, a pandas DataFrame, or a list of Document."
        )
    return items


def _read_item(
    item: PathLike | DataFrame, listed: Mapping[Path, Sequence[Path]], builder: DocumentBuilder
) -> list[_File]:
    if isinstance(item, DataFrame):
        path, kind = FRAME, "table"
        builder.offsets.file = builder.subjects.file = FRAME
        files = [_File(FRAME, list(read_frame(item, builder)))]
    else:
        path = Path(item)
        kind = "folder" if path.is_dir() else "file"
        files = [_read_one(file, builder) for file in listed[path]]
    for file in files:
        if file.documents:
            _require_words(file.path, file.documents)
        elif kind == "folder":
            builder.count("Files that gave no document", file.path)
    builder.conclude(path)
    if not any(file.documents for file in files):
        reasons = "".join(f" {warning}" for warning in builder.notices.warnings())
        raise InputError(
            f"{path}: the {kind} has no sentences. "
            f"Give annotated text in one of the formats that --format lists.{reasons}"
        )
    return [file for file in files if file.documents]


def _read_one(path: Path, builder: DocumentBuilder) -> _File:
    builder.offsets.file = builder.subjects.file = path
    try:
        documents = list(read_file(path, builder))
    except MemoryError:
        raise InputError(
            f"{path}: this machine's memory cannot hold the file. All annotated data is kept "
            "in memory, so give a sample of it."
        ) from None
    if len(documents) == 1 and documents[0].id is None:
        documents = [replace(documents[0], id=path.stem)]
    return _File(path, documents)


def _files_to_read(given: Path, builder: DocumentBuilder) -> Iterator[Path]:
    """A brat text is read with its .ann file."""
    if not given.is_dir():
        yield given
        return
    files = [path for path in files_in(given) if not _NOT_DATA.fullmatch(path.name)]
    annotated = {path.with_suffix("") for path in files if path.suffix.lower() == ".ann"}
    for path in files:
        if path.suffix.lower() != ".txt" or not (annotated or builder.options.format == "brat"):
            yield path
        elif path.with_suffix("") not in annotated:
            if not builder.options.format and _is_annotated(path, builder.options):
                raise InputError(
                    f"{path}: this file has annotations of its own, but beside brat's files it "
                    "would be left out as a text with no .ann file. Give it another ending, such "
                    "as .conll."
                )
            builder.count("Texts left out, since they have no .ann file", path)


def _is_annotated(path: Path, options: ReadOptions) -> bool:
    builder = DocumentBuilder(read_options(options, {"subject": "none"}), ReadWarnings())
    try:
        return bool(list(read_file(path, builder)))
    except InputError:
        return False


def _require_words(path: Path, documents: Sequence[Tokenised]) -> None:
    words = (word for d in documents for sentence in d.sentences for word in sentence.words)
    first = list(islice(words, 1000))
    if len(first) > 2 and not documents[0].cut_by and all(map(str.isdecimal, first)):
        raise InputError(
            f"{path}: every word is a number, so the file has ids and no column of words. Add that "
            "column, or name its heading with --text-field."
        )
