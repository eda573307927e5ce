"""Text with no annotations, for a teacher to label: plain files, rows, or documents."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from secfedner._files import files_of
from secfedner.data.builder import DocumentBuilder
from secfedner.data.document import Document, bare_text
from secfedner.data.formats.frames import FRAME, DataFrame, rows_of_frame
from secfedner.data.formats.json_rows import Row, rows_of, text_of
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import Source, items_of, paths_among
from secfedner.data.subject_reader import SubjectReader
from secfedner.errors import InputError

_PLAIN, _ROWS = ("", ".txt", ".text"), (".json", ".jsonl")


def read_unlabelled(
    source: Source,
    options: ReadOptions,
    notices: ReadWarnings,
    annotated: Iterable[Document] = (),
    checks_ids: bool = True,
) -> list[Document]:
    """A copy is left out, also of an `annotated` text: it would make a rare name a common one."""
    builder = DocumentBuilder(options, notices, SubjectReader(options, checks_ids))
    documents: list[Document] = []
    items = items_of(source)
    listed = {path: files_of([path]) for path in paths_among(items)}
    builder.subjects.expect(
        {
            path: [file for file in files if file.suffix.lower() in (*_PLAIN, *_ROWS)]
            for path, files in listed.items()
        }
    )
    for item in items:
        if isinstance(item, Document):
            documents.append(item)
        elif isinstance(item, DataFrame):
            builder.subjects.file = FRAME
            documents += _in_rows(rows_of_frame(item), builder)
        else:
            documents += _in_path(Path(item), listed[Path(item)], builder)
    distinct = {bare_text(each): each for each in documents}
    for known in ("", *map(bare_text, annotated)):
        distinct.pop(known, None)
    if not distinct:
        raise InputError(
            "There is no unlabelled text that is not among the annotated text. Give other .txt "
            "files, or JSONL with `text`."
        )
    what = "Unlabelled texts left out, since they are blank, repeated, or among the annotated"
    notices.add(what, "the unlabelled text", len(documents) - len(distinct))
    return list(distinct.values())


def _in_rows(rows: Iterable[Row], builder: DocumentBuilder) -> Iterator[Document]:
    for row in rows:
        subject = row.provenance(builder, is_own_format=True).subject
        yield Document(text=text_of(row, builder), subject=subject)


def _in_path(path: Path, files: Sequence[Path], builder: DocumentBuilder) -> Iterator[Document]:
    for file in files:
        builder.subjects.file = file
        if file.suffix.lower() in _PLAIN:
            yield Document(text=builder.text_of(file), subject=builder.subjects.of_file())
        elif file.suffix.lower() in _ROWS:
            yield from _in_rows(rows_of(builder.text_of(file), file), builder)
        elif path.is_dir():
            builder.count("Files left out, since they are not .txt or JSON", file)
        else:
            raise InputError(
                f"{file}: unlabelled text must be in .txt files, one for each note, or in JSONL "
                "with `text` on each row. Save it that way."
            )
