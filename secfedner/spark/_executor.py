"""What runs in an executor's Python process: from Arrow batches to redacted Arrow batches."""

import hashlib
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from secfedner._progress import Progress, describe_bug
from secfedner.errors import InputError, RunError, SecfednerError
from secfedner.redact.containers.columns import Columns, Flags
from secfedner.redact.containers.parquet import UNREADABLE, redacted_schema, rewritten, values_of
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.fit.checks import StreamCheck
from secfedner.redact.kept import KeptColumns
from secfedner.redact.key import Key
from secfedner.redact.model import LoadedModel, ModelPaths
from secfedner.redact.operators import Operators
from secfedner.redact.profile import Profile
from secfedner.redact.spans import Record, Scan
from secfedner.redact.workers import Search
from secfedner.spark._starter import unpacked

GROUP, WARNINGS = "secfedner_group", "secfedner_warnings"
FLAGS = Flags("`text_fields`", "`subject`", "`known`", "`keep`", "`drop`", 'subject="none"')
SUBJECT_BYTES = 200_000_000
_ROWS = 1000
_PLACE = "This row"


@dataclass(frozen=True, kw_only=True)
class SparkJob:
    """All that Spark pickles into its plan. It must never hold the key."""

    text_fields: tuple[str, ...]
    subject: str | None = None
    known: tuple[tuple[str, str], ...] = ()
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    model: ModelPaths
    # A starter's files, which take the place of its path. `digest` stands for them in comparisons.
    starter: bytes | None = field(default=None, repr=False, compare=False)
    # Its file, or else its settings as JSON.
    profile: Path | str = field(repr=False)
    key: Path | None
    recall: float | None = None
    allow_misfit: bool = False
    digest: str = ""

    def load(self) -> "LoadedJob":
        if isinstance(self.profile, Path):
            profile = Profile.load(self.profile)
        else:
            profile = Profile.from_dict(json.loads(self.profile))
        options = Options(
            profile=profile,
            key=Key.load(self.key) if self.key else Key(),
            text_fields=self.text_fields,
            subject=self.subject,
            known=self.known,
            keep=self.keep,
            drop=self.drop,
        )
        paths = self.model
        if self.starter:
            model = unpacked(self.starter)
        else:
            model = LoadedModel(paths.model, paths.vectors, paths.encoder, "cpu", Progress())
        return LoadedJob(model, options, self.recall, self.allow_misfit)

    def with_groups(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Spark would part `4711` from ` 4711.0`, and put all rows with no subject in one task."""
        options = Options(Profile(), Key(), text_fields=self.text_fields, subject=self.subject)
        for batch in batches:
            with _quoting_no_text():
                columns = Columns(batch.schema.names, options, Remarks())
                rows = zip(*values_of(batch, columns)[0], strict=True)
                groups = [_group_of(columns.record(row, _PLACE)) for row in rows]
            yield batch.append_column(GROUP, pa.array(groups, pa.int64()))

    def redact(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with _quoting_no_text():
            loaded = _loaded(self)
        parts = (b.slice(at, _ROWS) for b in batches for at in range(0, len(b), _ROWS))
        for batch in _whole_groups(parts) if self.subject else parts:
            with _quoting_no_text():
                redacted = loaded.redact(batch)
            yield redacted


def _group_of(record: Record) -> int:
    """Subjects that share a number only share a task. A task that is tried again gets the same."""
    return zlib.crc32((record.subject or "".join(record.texts)).encode())


def _whole_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The rows come sorted by group. The last group of a batch waits, since it may go on."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        last = batch[GROUP][-1]
        start = pc.index(batch[GROUP], last).as_py()
        if start or (held and held[-1][GROUP][-1] != last):
            yield pa.concat_batches([*held, batch.slice(0, start)]).drop_columns(GROUP)
            held = []
        held.append(batch.slice(start))
        if sum(each.nbytes for each in held) > SUBJECT_BYTES:
            raise InputError(
                f"One subject has over {SUBJECT_BYTES:,} bytes of rows. If its id stands for "
                '"unknown", set it to null.'
            )
    if held:
        yield pa.concat_batches(held).drop_columns(GROUP)


@contextmanager
def _quoting_no_text() -> Iterator[None]:
    """Spark writes a task's error to its logs and its event file."""
    try:
        yield
    except SecfednerError:
        raise
    except Exception as error:
        raise RunError(describe_bug(error)) from None


def digest_of(model: LoadedModel, options: Options) -> str:
    """It differs if an executor would redact otherwise than the driver expects."""
    spec, of_key = model.spec, None if options.key.is_fresh else options.key.number("the same key")
    reading = spec.labels, spec.key, spec.census, spec.tokeniser, spec.is_varied, spec.memory
    parts = model.digest, reading, options.profile.model_dump_json(), of_key
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class LoadedJob:
    """A job's model, profile and key, as one process has read them."""

    def __init__(
        self, model: LoadedModel, options: Options, recall: float | None, allow_misfit: bool
    ) -> None:
        self.options, self._remarks = options, Remarks()
        self._operators = Operators(options.profile, options.key, self._remarks.notices)
        self.digest = digest_of(model, options)
        if model.spec.encoder:
            # Spark gives each core a process of its own.
            model.spec.encoder.threads = 1
        self._search = Search(model.pipeline, options.profile, recall)
        self._fit = None if allow_misfit else StreamCheck(model, options.profile)

    def redact(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """It must hold all the rows of each of its subjects."""
        columns = Columns(batch.schema.names, self.options, self._remarks)
        notices = self._remarks.notices
        values, undecoded = values_of(batch, columns)
        rows = list(zip(*values, strict=True))
        records, said = [], []
        for row in rows:
            notices.clear()
            records.append(columns.record(row, _PLACE))
            said.append(notices.take())
        found, causes = self._scans(records)
        if self._fit:
            self._fit.refuse(zip(records, found, strict=True))
        if columns.kept:
            self._check_kept(records, found)
        causes |= dict.fromkeys(undecoded, UNREADABLE)
        with self._operators.knowing(records, found):
            for record, scans, own in zip(records, found, said, strict=True):
                self._operators.finish(record, scans)
                own.extend(notices.take())
        for index, (row, record) in enumerate(zip(rows, records, strict=True)):
            changes: dict[int, Any] = columns.changes(row, record)
            if index in causes:
                changes |= dict.fromkeys(columns.texts)
                said[index].append(f"Texts that became null, since {causes[index]}")
            for at, new in changes.items():
                values[at][index] = new
            said[index] += notices.take()
        schema = redacted_schema(_nullable(batch.schema), columns)
        warnings = pa.array(["; ".join(each) or None for each in said], pa.string())
        return rewritten(batch, values, columns, schema).append_column(WARNINGS, warnings)

    def _check_kept(self, records: list[Record], found: list[list[Scan]]) -> None:
        kept = KeptColumns(self.options, FLAGS)
        for step in kept.learn, kept.check:
            for record, scans in zip(records, found, strict=True):
                step(record, scans)
        kept.refuse()

    def _scans(self, records: list[Record]) -> tuple[list[list[Scan]], dict[int, str]]:
        """And why some rows cannot be read. One such row must not end a job of days."""
        unread = {}
        try:
            return self._search.search(records), {}
        except InputError:
            for index, record in enumerate(records):
                try:
                    self._search.find([(text, _PLACE) for text in record.texts])
                except InputError as error:
                    unread[index] = str(error).partition(": ")[2]
                    record.texts = [""] * len(record.texts)
        return self._search.search(records), unread


def _nullable(schema: pa.Schema) -> pa.Schema:
    return pa.schema([each.with_nullable(True) for each in schema])


@lru_cache(maxsize=2)
def _loaded(job: SparkJob) -> LoadedJob:
    """Spark keeps its Python processes from task to task, and so the model."""
    loaded = job.load()
    if loaded.digest != job.digest:
        raise InputError(
            "An executor's model, profile or key differs from the driver's. Put the same files at "
            "the same paths on every machine."
        )
    print("secfedner loaded its model.", file=sys.stderr, flush=True)
    return loaded
