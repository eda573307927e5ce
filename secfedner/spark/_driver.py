"""Check a job where its user can see the errors, and add it to the DataFrame's plan."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyspark.sql import DataFrame, types

from secfedner._arguments import as_path, encoder_name, optional_path, wrong_type
from secfedner._files import PathLike
from secfedner.errors import InputError
from secfedner.models.tagging import check_recall
from secfedner.redact.containers.columns import (
    Columns,
    refuse_contradictions,
    refuse_unnamed,
    typed,
)
from secfedner.redact.containers.walk import Remarks
from secfedner.redact.kept import date_problem
from secfedner.redact.profile import is_label
from secfedner.spark._executor import FLAGS, GROUP, WARNINGS, LoadedJob, SparkJob
from secfedner.vocab import named_vectors

_IDS = types.StringType, types.IntegralType, types.DoubleType, types.NullType
_DATES = types.DateType, types.TimestampType, types.TimestampNTZType


def redact(
    frame: DataFrame,
    text_fields: str | Sequence[str],
    model: PathLike,
    *,
    subject: str | None = None,
    known: Mapping[str, str] | None = None,
    keep: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    profile: PathLike | None = None,
    key: PathLike | None = None,
    recall: float | None = None,
    vectors: PathLike | None = None,
    encoder: PathLike | None = None,
) -> DataFrame:
    """Redact a DataFrame's rows, just as `secfedner redact` redacts those of a table.

    Every file must be at the same path on the driver and on each executor. Only paths and digests
    travel through Spark, never the key.

    Args:
        frame: The notes, one in each row.
        text_fields: The name of the column to redact, or several names.
        model: A run folder, or its model folder.
        subject: The column that says whom a row is about. A name that is found in one of a
            subject's rows is removed from all of them. The column gets pseudonyms, and the rows
            come out in another order.
        known: For each column whose value must be removed from the text, its label, as in
            `{"name": "PER"}`. The column itself is replaced too.
        keep: The columns to copy unchanged. The job fails if one holds a value that was removed,
            or a date beside a date shift.
        drop: The columns to leave out. Every column must be named somewhere, or in the profile.
        profile: A redaction profile.
        key: The path of a key file. Pseudonyms, surrogates and date shifts need one.
        recall: As in `Tagger.tag`.
        vectors: The model's public vectors, if their file has moved.
        encoder: The model's encoder, if it has moved.

    Returns:
        The redacted rows, with one more column, `secfedner_warnings`, which is null where there
        are none. A text that cannot be read becomes null, and its row gets a warning.
    """
    if not hasattr(frame, "mapInArrow"):
        raise wrong_type("frame", frame, "a Spark DataFrame")
    check_recall(recall)
    given = SparkJob(
        *_checked_names(text_fields, subject, known),
        as_path("model", model).absolute(),
        _absolute(optional_path("profile", profile)),
        _absolute(_key(key)),
        recall,
        _absolute(named_vectors.file_for(optional_path("vectors", vectors))),
        str(Path(name).absolute())
        if (name := encoder_name(encoder)) and Path(name).is_dir()
        else name,
        keep=_names("keep", keep),
        drop=_names("drop", drop),
    )
    loaded, remarks = LoadedJob(given), Remarks()
    _check_columns(frame, loaded)
    columns = Columns(frame.columns, loaded.options, remarks)
    if given.key is None and (loaded.options.profile.is_keyed or remarks.has_pseudonyms):
        raise InputError(
            "Pseudonyms, surrogates and date shifts must agree on every executor, so `key` must "
            "name a key file. Make one with: (umask 077; openssl rand -hex 32 >redaction.key)"
        )
    _check_fates(frame, loaded, columns)
    labels = [*loaded.spec.labels, *(label for _, label in given.known)]
    for warning in loaded.options.profile.misspellings(labels):
        warnings.warn(warning, stacklevel=2)
    job, frame = given._replace(digest=loaded.digest), _with_plain_ids(frame, columns)
    schema = _redacted_schema(frame.schema, columns)
    if subject:
        grouped = types.StructType([*frame.schema, types.StructField(GROUP, types.LongType())])
        frame = frame.mapInArrow(job.with_groups, grouped).repartition(GROUP)
        frame = frame.sortWithinPartitions(GROUP)
    return frame.mapInArrow(job.redact, schema)


def _names(argument: str, given: object) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, Sequence) and all(isinstance(name, str) for name in names)):
        raise wrong_type(argument, given, "a column's name, or a list of names")
    return tuple(names)


def _checked_names(
    text_fields: object, subject: object, known: object
) -> tuple[tuple[str, ...], str | None, tuple[tuple[str, str], ...]]:
    if not (texts := _names("text_fields", text_fields)):
        raise wrong_type("text_fields", text_fields, "a column's name, or a list of names")
    if not isinstance(subject, str | None):
        raise wrong_type("subject", subject, "a column's name")
    known = {} if known is None else known
    if not isinstance(known, Mapping) or not all(
        isinstance(name, str) and isinstance(label, str) and is_label(label)
        for name, label in known.items()
    ):
        raise wrong_type("known", known, 'a mapping from columns to labels, like {"name": "PER"}')
    return texts, subject, tuple(known.items())


def _absolute(path: Path | None) -> Path | None:
    """An executor works in another folder."""
    return path and path.absolute()


def _key(key: object) -> Path | None:
    """What was given may be the secret itself, which no error may quote."""
    if isinstance(key, bytes) or ((path := optional_path("key", key)) and not os.path.isfile(path)):  # noqa: PTH113
        raise InputError(
            "`key` must be the path of a key file that every executor has. The key itself would "
            "travel in Spark's plan."
        )
    return path


def _check_columns(frame: DataFrame, loaded: LoadedJob) -> None:
    Columns.require(frame.columns, loaded.options, "The DataFrame", flags=FLAGS)
    names = [name.casefold() for name in frame.columns]
    if len(set(names)) < len(names) or {GROUP, WARNINGS} & set(names):
        raise InputError(
            f"The DataFrame's columns must differ in name from each other, {GROUP} and {WARNINGS}. "
            "Rename or drop them."
        )
    if any("." in name or "`" in name for name in names):
        raise InputError("Spark cannot give Python a column with . or ` in its name. Rename it.")
    if frame.isStreaming and loaded.options.subject:
        raise InputError(
            "`subject` needs all of a subject's rows, which a stream never has. Redact each "
            "micro-batch in `foreachBatch`, and give `known`."
        )
    columns = Columns(frame.columns, loaded.options, Remarks())
    for at, field in enumerate(frame.schema):
        if at in columns.texts and not isinstance(field.dataType, types.StringType):
            raise InputError(f"The column {field.name} holds no strings. Cast it, or name another.")
        if at in columns.subject and not (isinstance(field.dataType, _IDS) or _is_whole(field)):
            raise InputError(f"The column {field.name} holds no ids. Cast it to string.")


def _check_fates(frame: DataFrame, loaded: LoadedJob, columns: Columns) -> None:
    """What the schema alone shows. The executors check the kept values."""
    refuse_contradictions(loaded.options, FLAGS)
    refuse_unnamed(list(columns.unnamed.values()), "The DataFrame", FLAGS)
    for at, name in columns.kept.items():
        if loaded.options.profile.shifts and isinstance(frame.schema[at].dataType, _DATES):
            raise InputError(f"The kept column {typed(name)} {date_problem(FLAGS)}")


def _is_whole(field: types.StructField) -> bool:
    return isinstance(field.dataType, types.DecimalType) and field.dataType.scale == 0


def _with_plain_ids(frame: DataFrame, columns: Columns) -> DataFrame:
    """Databases give whole numbers as decimals, and pandas gives a missing one as NaN."""
    for field in (frame.schema[at] for at in columns.subject):
        if _is_whole(field):
            frame = frame.withColumn(field.name, frame[field.name].cast("string"))
        elif isinstance(field.dataType, types.DoubleType):
            frame = frame.replace(float("nan"), None, [field.name])
    return frame


def _redacted_schema(schema: types.StructType, columns: Columns) -> types.StructType:
    """A column's metadata may hold anything, so it is left behind."""
    fields = [
        types.StructField(f.name, types.StringType() if at in columns.rewritten else f.dataType)
        for at, f in enumerate(schema)
        if at not in columns.dropped
    ]
    return types.StructType([*fields, types.StructField(WARNINGS, types.StringType())])
