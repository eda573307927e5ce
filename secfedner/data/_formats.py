"""Tell a file's format, and hand it to that format's reader."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from secfedner.data._brat import read_brat
from secfedner.data._columns import read_columns
from secfedner.data._documents import Document
from secfedner.data._folders import files_in
from secfedner.data._intake import Intake
from secfedner.data._json_rows import Row, looks_like_json, rows_of
from secfedner.data._label_studio import read_label_studio
from secfedner.data._span_rows import read_span_rows
from secfedner.data._spreadsheet import read_table
from secfedner.data._table_layout import table_by_headings, table_by_position
from secfedner.data._token_rows import TAG_KEYS, WORD_KEYS, read_token_rows
from secfedner.errors import InputError

_NOT_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|.*\.(md|conf)", re.IGNORECASE)
_ARCHIVES = (".zip", ".gz", ".xlsx", ".xls", ".ods", ".parquet", ".arrow", ".docx", ".pdf")


def read_path(path: Path, intake: Intake) -> list[Document]:
    documents = list(_read_folder(path, intake) if path.is_dir() else _read_file(path, intake))
    if not documents:
        reasons = "".join(f" {warning}" for warning in intake.tally.warnings())
        raise InputError(
            f"{path}: the {'folder' if path.is_dir() else 'file'} has no sentences. "
            f"Give annotated text in one of the formats that --format lists.{reasons}"
        )
    return documents


def _read_folder(folder: Path, intake: Intake) -> Iterator[Document]:
    files = [path for path in files_in(folder) if not _NOT_DATA.fullmatch(path.name)]
    annotated = {path.with_suffix("") for path in files if path.suffix.lower() == ".ann"}
    for path in files:
        if path.suffix.lower() == ".txt" and (annotated or intake.reading.format == "brat"):
            if path.with_suffix("") not in annotated:
                intake.tally.add("Texts left out, since they have no .ann file", path)
        elif documents := list(_read_file(path, intake)):
            yield from documents
        else:
            intake.tally.add("Files that gave no document", path)


def _read_file(path: Path, intake: Intake) -> Iterable[Document]:
    format, suffix = intake.reading.format, path.suffix.lower()
    is_brat = suffix == ".ann" or (suffix == ".txt" and _beside(path, ".ann").is_file())
    if format == "brat" or (is_brat and not format and not _is_lone_column_file(path, intake)):
        return read_brat(_beside(path, ".txt"), _beside(path, ".ann"), intake)
    if suffix in _ARCHIVES and not format:
        raise InputError(f"{path}: this is not a text file. Unpack it, or save it as CSV or JSON.")
    text = intake.text_of(path)
    if format not in (None, "columns", "csv") or (not format and looks_like_json(text)):
        return _read_rows(rows_of(text, path), intake)
    if format == "columns":
        return read_columns(text, path, intake)
    table, is_csv = table_by_headings(text, path, intake.reading), format or suffix == ".csv"
    by_position = table_by_position(text, path)
    if not table and not format and not (is_csv and by_position):
        try:
            return read_columns(text, path, intake)
        except InputError:
            if not (by_position or is_csv or suffix in (".json", ".jsonl")):
                raise
    if table := table or by_position:
        return read_table(text, path, table, intake)
    # The reader that the file's name suggests gives the more telling error.
    if not is_csv:
        return _read_rows(rows_of(text, path), intake)
    raise InputError(
        f"{path}: there are no headings such as sentence, word and tag. Add them, or name the "
        "columns with --text-field and --tag-column."
    )


def _beside(path: Path, suffix: str) -> Path:
    if path.suffix.lower() == suffix:
        return path
    upper = path.with_suffix(suffix.upper())
    return upper if path.suffix.isupper() and upper.exists() else path.with_suffix(suffix)


def _is_lone_column_file(path: Path, intake: Intake) -> bool:
    """A column file may be named .ann too."""
    return not _beside(path, ".txt").exists() and not re.match(
        r"\ufeff?\s*([TREAMN#][0-9]+\s|\Z)", intake.text_of(path)
    )


def _read_rows(rows: Sequence[Row], intake: Intake) -> Iterable[Document]:
    if not rows:
        return ()
    format = intake.reading.format or _format_of(rows, intake)
    if format == "label-studio":
        return read_label_studio(rows, intake)
    if format == "huggingface":
        return read_token_rows(rows, intake)
    return read_span_rows(rows, format, intake)


def _format_of(rows: Sequence[Row], intake: Intake) -> str:
    keys = {key for row in rows for key in row.fields}
    first = rows[0].fields
    if "data" in keys and keys & {"annotations", "completions"}:
        return "label-studio"
    has_words = any(
        isinstance(words := first.get(key or ""), list) and all(isinstance(w, str) for w in words)
        for key in (*WORD_KEYS, intake.reading.text_field)
    )
    if has_words and keys & {*TAG_KEYS, intake.reading.tag_column}:
        return "huggingface"
    if keys & {"spans", "_input_hash"}:
        return "prodigy"
    return "doccano" if keys & {"label", "labels", "relations", "Comments"} else "jsonl"
