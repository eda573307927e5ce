"""Read annotated data as users give it: files, folders, or documents that a program has made."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from secfedner._arguments import WrongTypeError
from secfedner._files import PathLike, files_in
from secfedner.data.builder import DocumentBuilder
from secfedner.data.document import Document, Tokenised
from secfedner.data.formats.detection import read_file
from secfedner.data.options import READING_RULES, ReadOptions, ReadWarnings, read_options
from secfedner.data.subject_reader import SubjectReader
from secfedner.data.tokenise import Tokeniser
from secfedner.errors import InputError

Source = PathLike | Sequence[PathLike | Document]
_NOT_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|.*\.(md|conf)|typesystem\.xml", re.IGNORECASE)
_Files = list[tuple[Path, list[Tokenised]]]
# With fewer documents or sentences than these, having no entity says little.
_TELLING_DOCUMENTS, _TELLING_SENTENCES = 4, 20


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
    layer: str | None = None,
    annotator: str | None = None,
) -> list[Document]:
    """Read an annotated file or folder. docs/data.md has the formats and the options.

    Whatever was left out, moved or assumed is counted in a warning.
    """
    label_map = dict(label_map) if isinstance(label_map, Mapping) else label_map
    # Each keyword is the option of that name.
    options = read_options(locals())
    notices = ReadWarnings()
    documents = read_source([path], options, notices)
    for warning in notices.warnings():
        warnings.warn(warning, stacklevel=2)
    return list(documents)


def read_source(
    source: Source,
    options: ReadOptions,
    notices: ReadWarnings,
    rules: int = READING_RULES,
    checks_ids: bool = True,
) -> list[Tokenised]:
    """One site's data, or one held-out set. Copies in its files are merged, and no others.

    A patient's id that `--subject` does not name is refused. Turn `checks_ids` off only where
    nothing depends on whom a document is about.
    """
    subjects = SubjectReader(options, rules == READING_RULES, checks_ids)
    builder = DocumentBuilder(options, notices, rules, subjects)
    items = items_of(source)
    paths = [Path(item) for item in items if not isinstance(item, Document)]
    listed = {path: list(_files_to_read(path, builder)) for path in paths}
    subjects.expect(listed)
    documents, files = list[Tokenised](), _Files()
    for number, item in enumerate(items, start=1):
        if isinstance(item, Document):
            documents += builder.from_document(item, f"document {number} of those given")
        else:
            own_builder = DocumentBuilder(options, notices, rules, subjects)
            own = _read_path(Path(item), listed[Path(item)], own_builder)
            files += own
            documents += (document for _, each in own for document in each)
    if not documents:
        raise InputError("Every document that was given is blank. Give some with text.")
    if builder.has_first_rules or not files:
        return documents
    documents = _without_copies(documents, files, builder)
    _warn_of_unannotated(documents, files, notices)
    return documents


def _without_copies(
    documents: list[Tokenised], files: _Files, builder: DocumentBuilder
) -> list[Tokenised]:
    """Files that give words are left as they are: their sentences repeat by nature."""
    raw = {id(d) for _, own in files for d in own if d.cut_by and d.is_delimited}
    copies: dict[object, list[Tokenised]] = {}
    for at, document in enumerate(documents):
        key = (document.text, document.subject) if id(document) in raw else at
        copies.setdefault(key, []).append(document)
    return [builder.merged(each) if each[1:] else each[0] for each in copies.values()]


def _warn_of_unannotated(documents: list[Tokenised], files: _Files, notices: ReadWarnings) -> None:
    """Most tools export a text that nobody has opened just like one that has no entity."""
    whole = [document for document in documents if document.is_delimited]
    empty = [document for document in whole if not document.entities]
    if len(empty) >= _TELLING_DOCUMENTS and 2 * len(empty) > len(whole):
        notices.say(
            f"{len(empty):,} of {len(whole):,} documents have no entity (first in "
            f"{empty[0].place}). If they are yet to be annotated, leave them out: they teach that "
            "names are not entities."
        )
    marked = {document.text for document in documents if document.entities}
    for path, own in files if len(files) > 1 else ():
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
    paths = [str(Path(item).absolute()) for item in items if not isinstance(item, Document)]
    return paths if len(paths) == len(items) else None


def items_of(source: Source) -> list[PathLike | Document]:
    items: list[PathLike | Document] = (
        list(source) if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    )
    if not items or not all(isinstance(item, str | os.PathLike | Document) for item in items):
        raise WrongTypeError("Give data as a path, a list of paths, or a list of Document.")
    return items


def _read_path(path: Path, listed: Sequence[Path], builder: DocumentBuilder) -> _Files:
    files, is_folder = _Files(), path.is_dir()
    for file in listed:
        builder.offsets.file = builder.subjects.file = file
        try:
            documents = list(read_file(file, builder))
        except MemoryError:
            raise InputError(
                f"{file}: this machine's memory cannot hold the file. All annotated data is kept "
                "in memory, so give a sample of it."
            ) from None
        if documents:
            files.append((file, documents))
            if not builder.has_first_rules:
                _require_words(file, documents)
        elif is_folder:
            builder.count("Files that gave no document", file)
    builder.conclude(path)
    if not files:
        reasons = "".join(f" {warning}" for warning in builder.notices.warnings())
        raise InputError(
            f"{path}: the {'folder' if is_folder else 'file'} has no sentences. "
            f"Give annotated text in one of the formats that --format lists.{reasons}"
        )
    return files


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
                builder.refuse_if_new(
                    path,
                    "this file has annotations of its own, but beside brat's files it would be "
                    "left out as a text with no .ann file. Give it another ending, such as .conll.",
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
