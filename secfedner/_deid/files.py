"""Redact files, in four passes: check that all can be read, find names, find repeats, and write.

Between them, the spans wait in a file that has no name and no text. So a name in a
subject's last note is removed from the first one too, and memory does not grow with the notes.
"""

import itertools
import json
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

import msgpack

from secfedner._data.text import LEFT_OUT, STDIN, Note
from secfedner._deid.containers.kinds import SUFFIXES, Kind, kind_of
from secfedner._deid.containers.walk import Options, Remarks
from secfedner._deid.operators import Operators
from secfedner._deid.recognisers import Recognisers, in_batches, with_findings
from secfedner._deid.review import Corrections
from secfedner._deid.spans import Findings, Found, Record
from secfedner._deid.workers import Spread, findings_from
from secfedner._files import writing
from secfedner._inference.pipeline import CASELESS
from secfedner._progress import Progress
from secfedner.errors import InputError, RunError

# As for brat, this stands for the name of a file's folder.
BY_FOLDER = "folder"
_LISTED_FILES = 100
# Less text than this is done before a progress bar is of any use.
_QUICK = 200_000
Watcher = Callable[[Record, Sequence[Findings], Sequence[Sequence[Found]]], None]


class Input(NamedTuple):
    note: Note
    kind: Kind

    def records(
        self, options: Options, remarks: Remarks, out: BinaryIO | None = None
    ) -> Iterator[Record]:
        is_table = self.kind.is_table
        for record in self.kind.walk(self.note, options, remarks, out):
            if options.subject == BY_FOLDER and not is_table and self.note.path != STDIN:
                record.subject = self.note.path.absolute().parent.name
            yield record
        is_ignored = options.known or options.subject not in (None, BY_FOLDER)
        what = "Files that are no tables, so that --subject and --known do not reach them"
        remarks.notices.add(what, self.note.name, bool(is_ignored and not is_table))


@dataclass
class Redaction:
    """One command's work. Call `check`, then `find`, and then `write` for each input in order."""

    options: Options
    corrections: Corrections | None
    spool: IO[bytes]
    remarks: Remarks
    watchers: list[Watcher] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    texts: int = 0
    characters: int = 0
    replaced: Counter[tuple[str, str]] = field(default_factory=Counter)  # by label and source

    def __post_init__(self) -> None:
        self._operators = Operators(self.options.profile, self.options.key, self.remarks.notices)
        self._settled: Iterator[Any] = iter(())

    def check(self, notes: Sequence[Note]) -> None:
        """Read every file to its end, and name all that cannot be, before any work is done."""
        problems = []
        for note in notes:
            try:
                if kind := kind_of(note, self.options):
                    self.inputs.append(Input(note, kind))
                    self._count(self.inputs[-1])
                else:
                    self.left_out.append(note.name)
                    self.remarks.notices.add(LEFT_OUT, note.name)
            except InputError as error:
                problems.append(str(error))
        if problems:
            more = len(problems) - _LISTED_FILES
            lead = [f"{len(problems):,} files cannot be read, so nothing was written."] * bool(
                problems[1:]
            )
            raise InputError(
                "\n".join(lead + problems[:_LISTED_FILES] + [f"And {more:,} more."] * (more > 0))
            )
        if not self.inputs:
            raise InputError(
                f"{self.left_out[0]} is left out, and nothing else is given. Redaction reads plain "
                "text, CSV, TSV, JSON Lines, Parquet, HTML, mail and DOCX. Save it as one of those."
            )
        if self.corrections:
            self.corrections.require_all_used()

    def _count(self, given: Input) -> None:
        for record in given.records(self.options, Remarks()):
            self.characters += sum(map(len, record.texts))
            for text in record.texts if self.corrections else ():
                self._reviewed(text)

    def _reviewed(self, text: str) -> Findings | None:
        return self.corrections.of(text) if self.corrections else None

    def find(self, spread: Spread, progress: Progress) -> None:
        recognisers = Recognisers(self.options.profile)
        with scratch_file() as early:
            records = self._records("Finding names", progress)
            for record, found in with_findings(
                records, lambda batches: map(findings_from, spread("find", batches))
            ):
                pairs = zip(record.texts, found, strict=True)
                found = [self._reviewed(text) or own for text, own in pairs]
                recognisers.learn(record, found)
                _spool(early, record, found)
            spooled = _unspooled(early)
            ahead, behind = itertools.tee(in_batches(self._records("Finding repeats", progress)))
            requests = (
                (recognisers.learnt_for(batch), [(vars(r), _next_for(r, spooled)) for r in batch])
                for batch in ahead
            )
            for settled in spread("settle", requests):
                for record, found in zip(next(behind), settled, strict=True):
                    _spool(self.spool, record, found)
        self._settled = _unspooled(self.spool)

    def _records(self, task: str, progress: Progress) -> Iterator[Record]:
        done, shown, total = 0, 0, self.characters
        for record in (r for each in self.inputs for r in each.records(self.options, Remarks())):
            yield record
            done += sum(map(len, record.texts))
            if total > _QUICK and (done - shown > _QUICK or done >= total > shown):
                progress.advance(task, shown := min(done, total), total)

    def write(self, given: Input, out: BinaryIO | None) -> None:
        notices = self.remarks.notices
        for record in given.records(self.options, self.remarks, out):
            findings = findings_from(_next_for(record, self._settled))
            spans = [own.spans for own in findings]
            self._operators.apply(record, spans)
            self.texts += len(record.texts) * (not record.offset)
            self.replaced.update((s.label, s.source) for own in spans for s in record.owned(own))
            notices.add(CASELESS, record.place, sum(own.is_unreadable_case for own in findings))
            if self.corrections:
                left = sum(
                    bool(t.strip()) and not own.is_reviewed
                    for t, own in zip(record.texts, findings, strict=True)
                )
                notices.add(
                    "Texts that nobody reviewed, which got the model's spans", record.place, left
                )
            for watcher in self.watchers:
                watcher(record, findings, spans)


@contextmanager
def scratch_file(folder: Path | None = None) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            yield file
        finally:
            # On a full disk, closing fails too, and would hide the error that names the cause.
            with suppress(OSError):
                file.close()


def _spool(file: IO[bytes], record: Record, findings: object) -> None:
    with writing(Path(tempfile.gettempdir())):
        file.write(msgpack.packb([_checksum(record), findings]))


def _unspooled(file: IO[bytes]) -> Iterator[Any]:
    with writing(Path(tempfile.gettempdir())):
        file.seek(0)
    rows: Iterator[Any] = msgpack.Unpacker(file, max_buffer_size=0)
    return rows


def _next_for(record: Record, spooled: Iterator[Any]) -> Any:
    checksum, findings = next(spooled, (None, None))
    if checksum != _checksum(record):
        raise RunError(f"{record.place} changed while it was being redacted. Try again.")
    return findings


def _checksum(record: Record) -> int:
    fields = [record.texts, record.subject, record.known]
    return zlib.crc32(msgpack.packb(fields, unicode_errors="surrogatepass"))


class SpanLines:
    """A line of JSON for each text. The parts of a long file make one line."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._comma = file, False

    def add(
        self, record: Record, findings: Sequence[Findings], spans: Sequence[Sequence[Found]]
    ) -> None:
        for text, own in zip(record.texts, spans, strict=True):
            if not record.offset:
                self._file.write(b'{"spans": [')
                self._comma = False
            for span in record.owned(own):
                row = span.fields(record.offset)
                self._file.write(b", " * self._comma + json.dumps(row).encode())
                self._comma = True
            if not record.own or record.own[1] == len(text):
                self._file.write(b"]}\n")


def targets_for(
    notes: Sequence[Note], given: Sequence[Path], out: Path, is_folder: bool, options: Options
) -> list[Path]:
    """Unless `out` is a folder, the one note goes there."""
    if not is_folder:
        return [out]
    if any(note.path == STDIN for note in notes):
        raise InputError("Text from stdin has no name. Give it by itself, and a file as --out.")
    targets = [out / _new_name(note, options) for note in notes]
    folders = {folder.resolve() for folder in {target.parent for target in targets}}
    for path in filter(Path.is_dir, given):
        if any(folder.is_relative_to(path.resolve()) for folder in folders):
            raise InputError(
                f"--out leads into {path}, where redacted notes would mix with the originals. "
                "Name a folder outside it."
            )
    clashes = [path for path, count in Counter(targets).items() if count > 1]
    if clashes := clashes or sorted({p for path in targets for p in path.parents} & {*targets}):
        raise InputError(f"Two inputs would both become {clashes[0]}. Redact them apart.")
    return targets


def _new_name(note: Note, options: Options) -> Path:
    *folders, name = (note.in_folder or Path(note.path.name)).parts
    pseudonym = options.key.pseudonym
    if options.profile.file_names == "pseudonymise":
        # "letter.Lindgren" has no suffix.
        suffix = note.path.suffix.lower()
        kept = suffix if suffix in SUFFIXES else ".txt"
        return Path(*map(pseudonym, folders), pseudonym("/".join([*folders, name])) + kept)
    if options.subject == BY_FOLDER:
        # Each of them may be the subject of a file further up.
        return Path(*map(pseudonym, folders), name)
    return Path(*folders, name)
