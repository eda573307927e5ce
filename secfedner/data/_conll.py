"""The CoNLL column reader: a word in the first column, and its tag in the last."""

import re
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from secfedner._files import PathLike, read_bytes
from secfedner.data._documents import Document, Sentence, join_sentences
from secfedner.data._schemes import is_tag, spans_from_tags
from secfedner.data._text import BOM, decode
from secfedner.errors import InputError

_DOCUMENT_MARKER = "-DOCSTART-"
_LINE_END = re.compile(r"\r*\n|\r")
_NAMES_SUBJECT = re.compile(r"subject\s*[=:]", re.IGNORECASE)
_SUBJECT = re.compile(r"subject=([\w.:/@+-]+)")
_FILLERS = (_DOCUMENT_MARKER, "-X-", "O", "_", "-")
_SPACES = re.compile(r" +")


def read(path: PathLike) -> list[Document]:
    """Read a CoNLL column file in IOB1, IOB2 or IOBES.

    `-DOCSTART-` lines separate documents; a file without them is one document. A line such as
    `-DOCSTART- subject=1234` also names the document's subject.
    """
    path = Path(path)
    documents: list[list[Sentence]] = [[]]
    subjects: list[str | None] = [None]
    for item in _sentences(decode(read_bytes(path), path), path):
        if isinstance(item, Sentence):
            documents[-1].append(item)
        else:
            documents.append([])
            subjects.append(item or None)
    if not any(documents):
        raise InputError(
            f"{path}: the file has no sentences. Give a file with a word and its tag on each line."
        )
    return [
        join_sentences(sentences, subject, is_delimited=len(documents) > 1)
        for sentences, subject in zip(documents, subjects, strict=True)
        if sentences
    ]


def _sentences(text: str, path: Path) -> Iterator[Sentence | str]:
    """Yield each sentence, and for each document marker its subject or an empty string."""
    words: list[str] = []
    tags: list[str] = []
    width = 0
    for number, line in enumerate([*_LINE_END.split(text), ""], start=1):
        # Files that were joined end to end have a mark at the start of each part.
        columns = _columns(line.removeprefix(BOM))
        is_marker = bool(columns) and columns[0].startswith(_DOCUMENT_MARKER)
        if columns and not is_marker:
            width = width or len(columns)
            if problem := _problem(columns, width):
                raise InputError(f"{path}, line {number}: {problem}")
            words.append(sys.intern(columns[0]))
            tags.append(columns[-1])
            continue
        if words:
            _refuse_index_column(words, width, f"{path}, line {number - len(words)}")
            yield Sentence(tuple(words), spans_from_tags(tags))
            words, tags = [], []
        if is_marker:
            yield _subject(line.removeprefix(BOM), f"{path}, line {number}")


def _subject(marker: str, place: str) -> str:
    """An id that was read loosely could split one person into many units of privacy."""
    if not _NAMES_SUBJECT.search(marker):
        return ""
    fields = [f for f in unicodedata.normalize("NFC", marker).split() if f not in _FILLERS]
    if len(fields) == 1 and (named := _SUBJECT.fullmatch(fields[0])):
        return named[1]
    raise InputError(
        f"{place}: the subject is unclear. Write '-DOCSTART- subject=ID' and nothing more, with "
        "only letters, digits and . : / @ + - _ in the id."
    )


def _columns(line: str) -> list[str]:
    if not line.strip():
        return []
    line = line.rstrip(" \t")
    if "\t" in line:
        return [column.strip(" ") for column in line.split("\t")]
    return _SPACES.split(line.lstrip(" "))


def _problem(columns: list[str], width: int) -> str | None:
    if len(columns) < 2:
        return "there is only one column. Give a word and its tag, with a space or a tab between."
    if not is_tag(columns[-1]):
        return (
            "the last column is not a tag. End the line with O, or with B-, I-, E- or S- "
            "and a label, such as B-PER."
        )
    if len(columns) != width:
        return (
            f"there are {len(columns)} columns, but earlier lines have {width}. Give every line "
            "the same columns, and separate them with tabs if a word holds a space."
        )
    return None


def _refuse_index_column(words: list[str], width: int, place: str) -> None:
    # Read as words, a column of positions would train a useless model without a complaint.
    counts_up = words[0] in ("0", "1") and all(
        word == str(index) for index, word in enumerate(words, start=int(words[0]))
    )
    if width > 2 and len(words) >= 8 and counts_up:
        raise InputError(
            f"{place}: the first column counts the words. Remove it, so that the word comes first."
        )
