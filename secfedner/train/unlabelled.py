"""Text with no annotations, for a teacher to label: any file that redaction reads, or documents."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from secfedner._files import files_of
from secfedner.data.builder import DocumentBuilder
from secfedner.data.document import Document, bare_text
from secfedner.data.formats.frames import FRAME, DataFrame, rows_of_frame
from secfedner.data.formats.json_rows import Row, rows_of, text_of
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import Source, items_of, paths_among
from secfedner.data.subject_reader import SubjectReader
from secfedner.data.text import Note
from secfedner.errors import InputError
from secfedner.redact.containers.kinds import READ_FORMATS, is_table
from secfedner.redact.files import Input
from secfedner.redact.raw_notes import RawNotes, notes_of
from secfedner.redact.spans import Record

_PLAIN, _ROWS = ("", ".txt", ".text"), (".json", ".jsonl")


def read_unlabelled(
    source: Source,
    options: ReadOptions,
    notices: ReadWarnings,
    annotated: Iterable[Document] = (),
    checks_ids: bool = True,
    locale: str | None = None,
) -> list[Document]:
    """A copy is left out, also of an `annotated` text: it would make a rare name a common one.

    `locale` gives the language of scans.
    """
    builder = DocumentBuilder(options, notices, SubjectReader(options, checks_ids))
    documents: list[Document] = []
    items = items_of(source)
    listed = {path: files_of([path]) for path in paths_among(items)}
    files = _Files(listed, builder, locale)
    for item in items:
        if isinstance(item, Document):
            documents.append(item)
        elif isinstance(item, DataFrame):
            builder.subjects.file = FRAME
            documents += _in_rows(rows_of_frame(item), builder)
        else:
            documents += files.documents(Path(item))
    distinct = {bare_text(each): each for each in documents}
    for known in ("", *map(bare_text, annotated)):
        distinct.pop(known, None)
    if not distinct:
        raise InputError(
            "There is no unlabelled text that is not among the annotated text. Give other "
            "notes." + "".join(f" {warning}" for warning in notices.warnings())
        )
    what = "Unlabelled texts left out, since they are blank, repeated, or among the annotated"
    notices.add(what, "the unlabelled text", len(documents) - len(distinct))
    return list(distinct.values())


def _in_rows(rows: Iterable[Row], builder: DocumentBuilder) -> Iterator[Document]:
    for row in rows:
        subject = row.provenance(builder, is_own_format=True).subject
        yield Document(text=text_of(row, builder), subject=subject)


class _Files:
    """All the files of one source, since a note's patient may be described in another."""

    def __init__(
        self, listed: Mapping[Path, Sequence[Path]], builder: DocumentBuilder, locale: str | None
    ) -> None:
        self._builder, options = builder, builder.options
        self._raw = RawNotes(
            builder.notices,
            locale=locale,
            encoding=options.encoding,
            text_fields=(options.text_field,) if options.text_field else (),
            subject=builder.subjects.field,
        )
        self._contained: dict[Path, Input] = {}
        self._readable = {
            path: [file for file in files if self._admit(file, path)]
            for path, files in listed.items()
        }
        builder.subjects.expect(self._readable)

    def _admit(self, file: Path, path: Path) -> bool:
        note = Note(file, None if file == path else file.relative_to(path))
        suffix = file.suffix.lower()
        # A pipe can be read only once.
        if file.is_file() and not (suffix in _ROWS and self._has_plain_rows(note)):
            given = self._raw.admit(note)
            if given:
                self._contained[file] = given
                return True
        if note in self._raw.left_out:
            return False
        if suffix in (*_PLAIN, *_ROWS):
            return True
        if not note.in_folder:
            raise InputError(
                f"{file}: unlabelled text must be {READ_FORMATS}. Plain text must end in .txt, "
                "and a table needs --text-field."
            )
        self._builder.count(
            "Files left out, since they are of another kind, or need --text-field", file
        )
        return False

    def _has_plain_rows(self, note: Note) -> bool:
        """They are read as an annotation tool's export is, unless a path leads through a list."""
        name = self._builder.options.text_field
        if self._raw.is_fhir(note):
            return False
        if not name or "." not in name:
            return True
        rows = rows_of(self._builder.text_of(note.path), note.path)
        return not rows or any(isinstance(row.find(name), str) for row in rows)

    def documents(self, path: Path) -> Iterator[Document]:
        builder = self._builder
        for file in self._readable[path]:
            builder.subjects.file = file
            if file in self._contained:
                yield from self._in_container(self._contained[file])
            elif file.suffix.lower() in _PLAIN:
                yield Document(text=builder.text_of(file), subject=builder.subjects.of_file())
            else:
                yield from _in_rows(rows_of(builder.text_of(file), file), builder)

    def _in_container(self, given: Input) -> Iterator[Document]:
        for record in self._raw.records(given):
            texts = notes_of(given, record, self._builder.notices)
            subject = self._subject(given, record) if texts else None
            for text in texts:
                yield Document(text=text, subject=subject)

    def _subject(self, given: Input, record: Record) -> str | None:
        subjects = self._builder.subjects
        if is_table(given.walk):
            return subjects.of_row(record.subject, dict(record.kept), record.place)
        # HL7 and FHIR name their patient. As in redaction, a folder comes first.
        if record.subject and subjects.field:
            return record.subject
        return subjects.of_file() or subjects.normalised(record.subject, record.place)
