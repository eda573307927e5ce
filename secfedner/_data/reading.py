"""Read annotated data as users give it: tell each file's format, and hand it to its reader.

`data check` reports on what was read. It gives counts, labels and paths, and none of the text.
"""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from secfedner._arguments import WrongTypeError
from secfedner._data.builder import DocumentBuilder
from secfedner._data.document import Document, Tokenised, lookalike_warnings, sentences_of
from secfedner._data.formats.brat import read_brat
from secfedner._data.formats.columns import read_columns
from secfedner._data.formats.json_rows import (
    TAG_KEYS,
    WORD_KEYS,
    Row,
    looks_like_json,
    read_label_studio,
    read_span_rows,
    read_token_rows,
    rows_of,
)
from secfedner._data.formats.tables import read_table, table_by_headings, table_by_position
from secfedner._data.options import ReadOptions, ReadWarnings, read_options
from secfedner._data.tokenise import Tokeniser
from secfedner._files import PathLike, files_in
from secfedner.errors import InputError

Source = PathLike | Sequence[PathLike | Document]
_NOT_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|.*\.(md|conf)", re.IGNORECASE)
_ARCHIVES = (".zip", ".gz", ".xlsx", ".xls", ".ods", ".parquet", ".arrow", ".docx", ".pdf")
_VERSION = 1
# Shorter sentences, such as headings, recur by nature.
_TELLING_CHARACTERS = 40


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
    label_map = dict(label_map) if isinstance(label_map, Mapping) else label_map
    # Each keyword is the option of that name.
    options = read_options(locals())
    notices = ReadWarnings()
    documents = read_source([path], options, notices)
    for warning in notices.warnings():
        warnings.warn(warning, stacklevel=2)
    return list(documents)


def read_source(source: Source, options: ReadOptions, notices: ReadWarnings) -> list[Tokenised]:
    builder, documents = DocumentBuilder(options, notices), list[Tokenised]()
    for number, item in enumerate(_items(source), start=1):
        if isinstance(item, Document):
            documents += builder.from_document(item, f"document {number} of those given")
        else:
            documents += read_path(Path(item), builder)
    if not documents:
        raise InputError("Every document that was given is blank. Give some with text.")
    return documents


def retokenise(
    documents: Sequence[Tokenised], tokeniser: Tokeniser, is_viewed: bool, notices: ReadWarnings
) -> list[Tokenised]:
    builder = DocumentBuilder(ReadOptions(), notices)
    every = (builder.retokenise(document, tokeniser, is_viewed) for document in documents)
    return [document for document in every if document.sentences]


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
        raise WrongTypeError("Give data as a path, a list of paths, or a list of Document.")
    return items


def read_path(path: Path, builder: DocumentBuilder) -> list[Tokenised]:
    documents = list(_read_folder(path, builder) if path.is_dir() else _read_file(path, builder))
    if not documents:
        reasons = "".join(f" {warning}" for warning in builder.notices.warnings())
        raise InputError(
            f"{path}: the {'folder' if path.is_dir() else 'file'} has no sentences. "
            f"Give annotated text in one of the formats that --format lists.{reasons}"
        )
    return documents


def _read_folder(folder: Path, builder: DocumentBuilder) -> Iterator[Tokenised]:
    files = [path for path in files_in(folder) if not _NOT_DATA.fullmatch(path.name)]
    annotated = {path.with_suffix("") for path in files if path.suffix.lower() == ".ann"}
    for path in files:
        if path.suffix.lower() == ".txt" and (annotated or builder.options.format == "brat"):
            if path.with_suffix("") not in annotated:
                builder.count("Texts left out, since they have no .ann file", path)
        elif documents := list(_read_file(path, builder)):
            yield from documents
        else:
            builder.count("Files that gave no document", path)


def _read_file(path: Path, builder: DocumentBuilder) -> Iterable[Tokenised]:
    format, suffix = builder.options.format, path.suffix.lower()
    is_brat = suffix == ".ann" or (suffix == ".txt" and _beside(path, ".ann").is_file())
    if format == "brat" or (is_brat and not format and not _is_lone_column_file(path, builder)):
        return read_brat(_beside(path, ".txt"), _beside(path, ".ann"), builder)
    if suffix in _ARCHIVES and not format:
        raise InputError(f"{path}: this is not a text file. Unpack it, or save it as CSV or JSON.")
    text = builder.text_of(path)
    if format not in (None, "columns", "csv") or (not format and looks_like_json(text)):
        return _read_rows(rows_of(text, path), builder)
    if format == "columns":
        return read_columns(text, path, builder)
    table, is_csv = table_by_headings(text, path, builder.options), format or suffix == ".csv"
    by_position = table_by_position(text, path)
    if not table and not format and not (is_csv and by_position):
        try:
            return read_columns(text, path, builder)
        except InputError:
            if not (by_position or is_csv or suffix in (".json", ".jsonl")):
                raise
    if table := table or by_position:
        return read_table(text, path, table, builder)
    # The reader that the file's name suggests gives the more telling error.
    if not is_csv:
        return _read_rows(rows_of(text, path), builder)
    raise InputError(
        f"{path}: there are no headings such as sentence, word and tag. Add them, or name the "
        "columns with --text-field and --tag-column."
    )


def _beside(path: Path, suffix: str) -> Path:
    if path.suffix.lower() == suffix:
        return path
    upper = path.with_suffix(suffix.upper())
    return upper if path.suffix.isupper() and upper.exists() else path.with_suffix(suffix)


def _is_lone_column_file(path: Path, builder: DocumentBuilder) -> bool:
    """A column file may be named .ann too."""
    return not _beside(path, ".txt").exists() and not re.match(
        r"\ufeff?\s*([TREAMN#][0-9]+\s|\Z)", builder.text_of(path)
    )


def _read_rows(rows: Sequence[Row], builder: DocumentBuilder) -> Iterable[Tokenised]:
    if not rows:
        return ()
    format = builder.options.format or _format_of(rows, builder)
    if format == "label-studio":
        return read_label_studio(rows, builder)
    if format == "huggingface":
        return read_token_rows(rows, builder)
    return read_span_rows(rows, format, builder)


def _format_of(rows: Sequence[Row], builder: DocumentBuilder) -> str:
    keys = {key for row in rows for key in row.fields}
    first = rows[0].fields
    if "data" in keys and keys & {"annotations", "completions"}:
        return "label-studio"
    has_words = any(
        isinstance(words := first.get(key or ""), list) and all(isinstance(w, str) for w in words)
        for key in (*WORD_KEYS, builder.options.text_field)
    )
    if has_words and keys & {*TAG_KEYS, builder.options.tag_column}:
        return "huggingface"
    if keys & {"spans", "_input_hash"}:
        return "prodigy"
    return "doccano" if keys & {"label", "labels", "relations", "Comments"} else "jsonl"


def check_data(
    paths: Sequence[Path], tests: Sequence[Path], options: ReadOptions
) -> dict[str, Any]:
    """The totals leave out `tests`. Each path's text is looked for in the paths before it."""
    notices, sources, counted = ReadWarnings(), [], list[Tokenised]()
    known_documents, known_sentences = set[str](), set[str]()
    for number, path in enumerate((*paths, *tests)):
        documents = read_source([path], options, notices)
        # Tools differ in where they put white space.
        texts = ["".join("".join(s.words) for s in d.sentences) for d in documents]
        lines = ["".join(sentence.words) for sentence in sentences_of(documents)]
        lines = [line for line in lines if len(line) >= _TELLING_CHARACTERS]
        repeated = [d for d, text in zip(documents, texts, strict=True) if text in known_documents]
        sentences = sum(line in known_sentences for line in lines)
        for document in repeated:
            notices.add("Documents that are repeated from an earlier path", document.place)
        notices.add("Long sentences that are repeated from an earlier path", path, sentences)
        notices.add("Documents that repeat another in their path", path, len(texts) - len({*texts}))
        known_documents.update(texts)
        known_sentences.update(lines)
        is_test = number >= len(paths)
        counted += [] if is_test else documents
        repeats = {"repeated_documents": len(repeated), "repeated_sentences": sentences}
        sources.append({"path": str(path), "test": is_test, **_counts(documents), **repeats})
    totals = _counts(counted)
    empty = [source["path"] for source in sources if not source["entities"]]
    notices.add("Paths with no entity at all", empty and empty[0], len(empty))
    labels = {label for source in sources for label in source["labels"]}
    warnings = notices.warnings() + lookalike_warnings(labels)
    return {"version": _VERSION, **totals, "warnings": warnings, "sources": sources}


def _counts(documents: Sequence[Tokenised]) -> dict[str, Any]:
    sentences = sentences_of(documents)
    labels = Counter(entity.label for document in documents for entity in document.entities)
    return {
        "documents": len(documents),
        "sentences": len(sentences),
        "tokens": sum(len(sentence.words) for sentence in sentences),
        "entities": labels.total(),
        "subjects": len({document.subject for document in documents} - {None}),
        "labels": dict(sorted(labels.items())),
    }
