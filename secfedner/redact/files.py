"""Redact files, in passes: check that all can be read, find names, find repeats, and write.

Kept columns take one more pass before the last. Between the passes, the spans wait in a file
that has no name and no text. So a name in a subject's last note is removed from the first one too,
and memory does not grow with the notes.
"""

import json
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

import msgpack

from secfedner._files import writing
from secfedner._progress import Progress
from secfedner.data.subjects import folder_subjects
from secfedner.data.text import STDIN, Note
from secfedner.errors import InputError, RunError
from secfedner.redact.containers.columns import bare, refuse_unnamed, typed
from secfedner.redact.containers.kinds import ADVICE, READ_FORMATS, is_table, walk_for
from secfedner.redact.containers.walk import Options, Remarks, UsageError, Walk
from secfedner.redact.fit.checks import JobCheck
from secfedner.redact.kept import KeptColumns, LinkedRows, shifts_apart
from secfedner.redact.operators import Operators
from secfedner.redact.paths import Paths
from secfedner.redact.recognisers import Recognisers, with_scans
from secfedner.redact.review import Corrections
from secfedner.redact.spans import Detection, Record, Scan
from secfedner.redact.workers import Spread, scanning, scans_from, settling

_LISTED_FILES = 100
# Less text than this is done before a progress bar is of any use.
_QUICK = 200_000
_QUICK_SECONDS = 5
_UNREVIEWED = "Texts that nobody reviewed, which got the model's spans"
Watcher = Callable[[Record, Sequence[Scan], Sequence[Sequence[Detection]]], None]


class Input(NamedTuple):
    """A file that can be redacted."""

    note: Note
    walk: Walk
    folder: str | None = None  # its subject, under --subject folder

    def records(
        self, options: Options, remarks: Remarks, out: BinaryIO | None = None
    ) -> Iterator[Record]:
        for record in self.walk(self.note, options, remarks, out):
            record.subject = self.folder or record.subject
            yield record


@dataclass(kw_only=True)
class Redaction:
    """One command's work. Call `check`, then `find`, and then `write` for each input in order."""

    options: Options
    corrections: Corrections | None
    spool: IO[bytes]
    is_release: bool  # and not only a review or a preview, which hold no column
    skips_unreadable: bool
    remarks: Remarks
    watchers: list[Watcher] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    left_out: list[Note] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)  # why files were skipped
    texts: int = 0
    characters: int = 0
    replaced: Counter[tuple[str, str]] = field(default_factory=Counter)  # by label and source

    def __post_init__(self) -> None:
        self._operators = Operators(self.options.profile, self.options.key, self.remarks.notices)
        self._settled: Iterator[Any] = iter(())

    def check(self, notes: Sequence[Note], progress: Progress) -> None:
        """Read every file to its end, and name all that cannot be, before any work is done."""
        problems = []
        for note in _with_progress(notes, progress):
            try:
                walk = walk_for(note, self.options)
                if walk:
                    self._admit(Input(note, walk))
                else:
                    self.left_out.append(note)
                    advice = ADVICE.get(note.path.suffix.lower())
                    if advice:
                        self.damage.append(f"{note.name}: {advice}.")
            except InputError as error:
                # A path that was mistyped is no file to skip.
                is_in_file = not isinstance(error, UsageError) and bool(
                    note.in_folder or note.path.exists()
                )
                if self.skips_unreadable and is_in_file and len(notes) > 1:
                    self.left_out.append(note)
                    self.damage.append(str(error))
                else:
                    problems.append(str(error))
        _refuse(problems)
        self.options.register.close()
        if not self.inputs:
            refusal = (
                f"{self.left_out[0].name} is left out, and nothing else can be read. Redaction "
                f"reads {READ_FORMATS}. Save it as one of those."
            )
            raise InputError("\n".join([refusal, *self.damage[:_LISTED_FILES]]))
        self._refuse_unmatched_columns()
        if self.options.source.is_folder:
            self._take_subjects_from_folders()
        if self.corrections:
            self.corrections.require_all_used()
        if self.is_release and self.remarks.linking:
            if not self.options.subject:
                raise shifts_apart(next(iter(self.remarks.linking)))
            linked = LinkedRows()
            for record in self._records("Checking ids", Progress()):
                linked.check(record)

    def _admit(self, given: Input) -> None:
        own, characters = Remarks(), 0
        for record in given.records(self.options, own):
            characters += sum(map(len, record.texts))
            for text in record.texts:
                self._reviewed(text)  # which marks its corrections as used
        if self.is_release:
            refuse_unnamed(list(own.unnamed), given.note.name)
        if not is_table(given.walk) and (self.options.known or self.options.source.field):
            raise UsageError(
                f"{given.note.name} is no table, so --subject FIELD and --known cannot reach it. "
                "Redact it apart, without them or with --subject folder."
            )
        self.remarks.columns |= own.columns
        self.remarks.kept |= own.kept
        self.remarks.linking |= own.linking
        self.characters += characters
        self.inputs.append(given)

    def _refuse_unmatched_columns(self) -> None:
        present = set(map(bare, self.remarks.columns))
        for flag, names in ("--keep", self.options.keep), ("--drop", self.options.drop):
            for name in names:
                if bare(name) not in present:
                    raise InputError(
                        f"There is no column {typed(name)}, which {flag} names. Give whole "
                        "columns, with spaces between them, and a nested JSON key as outer.inner."
                    )

    def _take_subjects_from_folders(self) -> None:
        """A table has its subjects in a column."""
        notes = [each.note for each in self.inputs if not is_table(each.walk)]
        if any(note.path == STDIN for note in notes):
            raise InputError("Text from stdin is in no folder. Leave out --subject.")
        files = ((note.path, note.in_folder) for note in notes)
        folders = folder_subjects(files, self.options.source.level)
        self.inputs = [each._replace(folder=folders.get(each.note.path)) for each in self.inputs]

    def _reviewed(self, text: str) -> Scan | None:
        return self.corrections.of(text) if self.corrections else None

    def find(self, spread: Spread, progress: Progress, paths: Paths, fit: JobCheck) -> None:
        """Settle every span, and refuse to release what would give one back."""
        recognisers = Recognisers(self.options.profile)
        kept = KeptColumns(self.options) if self.is_release and self.remarks.kept else None
        with scratch_file() as early:
            records = self._records("Finding names", progress)
            for record, found in with_scans(records, scanning(spread)):
                pairs = zip(record.texts, found, strict=True)
                found = [self._reviewed(text) or own for text, own in pairs]
                recognisers.learn(record, found)
                _spool(early, record, found)
            spooled = _unspooled(early)
            records = self._records("Finding repeats", progress)
            unsettled = ((record, _next_for(record, spooled)) for record in records)
            for record, scans in settling(unsettled, recognisers, spread):
                _spool(self.spool, record, scans)
                self._operators.learn(record, scans)
                paths.learn(record, scans)
                fit.add(record, scans)
                if kept:
                    kept.learn(record, scans)
        if kept:
            self._check_kept(kept, progress)
        paths.search(spread)
        self._settled = _unspooled(self.spool)

    def _check_kept(self, kept: KeptColumns, progress: Progress) -> None:
        spooled = _unspooled(self.spool)
        for record in self._records("Checking kept columns", progress):
            kept.check(record, scans_from(_next_for(record, spooled)))
        kept.refuse()

    def _records(self, task: str, progress: Progress) -> Iterator[Record]:
        done, shown, total = 0, 0, self.characters
        for record in (r for each in self.inputs for r in each.records(self.options, Remarks())):
            yield record
            done += sum(map(len, record.texts))
            if total > _QUICK and (done - shown > _QUICK or done >= total > shown):
                shown = min(done, total)
                progress.advance(task, shown, total)

    def write(self, given: Input, out: BinaryIO | None) -> None:
        for record in given.records(self.options, self.remarks, out):
            scans = scans_from(_next_for(record, self._settled))
            spans = [own.spans for own in scans]
            self._operators.finish(record, scans)
            if not record.offset:
                self.texts += len(record.texts)
            self.replaced.update((s.label, s.source) for own in spans for s in record.owned(own))
            if self.corrections:
                for text, own in zip(record.texts, scans, strict=True):
                    if text.strip() and not own.is_reviewed:
                        self.remarks.notices.add(_UNREVIEWED, record.place)
            for watcher in self.watchers:
                watcher(record, scans, spans)


def _with_progress(notes: Sequence[Note], progress: Progress) -> Iterator[Note]:
    """OCR takes seconds for each page, and a file's size does not tell how many it has."""
    start = time.monotonic()
    for done, note in enumerate(notes, start=1):
        yield note
        if time.monotonic() - start >= _QUICK_SECONDS:
            progress.advance("Reading files", done, len(notes))


def _refuse(problems: list[str]) -> None:
    lines = problems[:_LISTED_FILES]
    if len(problems) > 1:
        lines.insert(0, f"{len(problems):,} files cannot be read, so nothing was written.")
    if len(problems) > _LISTED_FILES:
        lines.append(f"And {len(problems) - _LISTED_FILES:,} more.")
    if lines:
        raise InputError("\n".join(lines))


@contextmanager
def scratch_file(folder: Path | None = None) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            yield file
        finally:
            # On a full disk, closing fails too, and would hide the error that names the cause.
            with suppress(OSError):
                file.close()


def _spool(file: IO[bytes], record: Record, scans: object) -> None:
    with writing(Path(tempfile.gettempdir())):
        file.write(msgpack.packb([_checksum(record), scans]))


def _unspooled(file: IO[bytes]) -> Iterator[Any]:
    with writing(Path(tempfile.gettempdir())):
        file.seek(0)
    rows: Iterator[Any] = msgpack.Unpacker(file, max_buffer_size=0)
    return rows


def _next_for(record: Record, spooled: Iterator[Any]) -> Any:
    checksum, scans = next(spooled, (None, None))
    if checksum != _checksum(record):
        raise RunError(f"{record.place} changed while it was being redacted. Try again.")
    return scans


def _checksum(record: Record) -> int:
    fields = [record.texts, record.subject, record.known, record.kept, record.ids]
    return zlib.crc32(msgpack.packb(fields, unicode_errors="surrogatepass"))


class SpanLines:
    """A line of JSON for each text. The parts of a long file make one line."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._comma = file, b""

    def add(
        self, record: Record, scans: Sequence[Scan], spans: Sequence[Sequence[Detection]]
    ) -> None:
        for text, own in zip(record.texts, spans, strict=True):
            if not record.offset:
                self._file.write(b'{"spans": [')
                self._comma = b""
            for span in record.owned(own):
                row = span.fields(record.offset)
                self._file.write(self._comma + json.dumps(row).encode())
                self._comma = b", "
            if not record.own or record.own[1] == len(text):
                self._file.write(b"]}\n")
