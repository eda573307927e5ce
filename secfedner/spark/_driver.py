"""Check a job where its user can see the errors, and add it to the DataFrame's plan."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyspark.sql import Column, DataFrame, functions, types

from secfedner._arguments import as_path, check_switches, wrong_type
from secfedner._files import PathLike
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.models.tagging import check_recall
from secfedner.redact.arguments import key_of, names_in, options_of
from secfedner.redact.containers.columns import (
    Columns,
    refuse_contradictions,
    refuse_unnamed,
    typed,
)
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.kept import date_problem, shifts_apart
from secfedner.redact.model import LoadedModel
from secfedner.redact.profile import ProfileLike, as_profile
from secfedner.spark._executor import FLAGS, GROUP, WARNINGS, SparkJob, digest_of
from secfedner.spark._starter import packed
from secfedner.vocab.vector_files import VectorsLike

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
    profile: ProfileLike = None,
    key: PathLike | None = None,
    recall: float | None = None,
    allow_misfit: bool = False,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
) -> DataFrame:
    """Redact a DataFrame's rows, just as `secfedner redact` redacts those of a table.

    Every file must be at the same path on the driver and on each executor. The key never travels
    through Spark.

    Args:
        frame: The notes, one in each row.
        text_fields: The name of the column to redact, or several names.
        model: A run folder, its model folder, `"rules"`, or `"starter:LOCALE"`. A starter is
            built on the driver, and travels through Spark.
        subject: The column that says whom a row is about. A name that is found in one of a
            subject's rows is removed from all of them. The column gets pseudonyms, and the rows
            come out in another order. `none` says that no two rows are about one person.
        known: For each column whose value must be removed from the text, its label, as in
            `{"name": "PER"}`. The column itself is replaced too.
        keep: The columns to copy unchanged. The job fails if one holds a value that was removed,
            or a date beside a date shift.
        drop: The columns to leave out. Every column must be named somewhere, or in the profile.
        profile: The path of a profile's file. A `Profile`, or its settings as a dict, travels
            through Spark, with its lists of words.
        key: The path of a key file. Pseudonyms, surrogates and date shifts need one.
        recall: As in `Tagger.tag`.
        allow_misfit: Go on even if the model clearly does not fit the text. Otherwise the job
            fails.
        vectors: The model's public vectors, if their file has moved.
        encoder: The model's encoder, if it has moved.

    Returns:
        The redacted rows, with one more column, `secfedner_warnings`, which is null where there
        are none. A text that cannot be read becomes null, and its row gets a warning.
    """
    if not hasattr(frame, "mapInArrow"):
        raise wrong_type("frame", frame, "a Spark DataFrame")
    check_recall(recall)
    check_switches(allow_misfit=allow_misfit)
    key = _key_file(key)
    options = options_of(
        profile=as_profile(profile),
        key=key_of(key),
        text_fields=names_in("text_fields", text_fields),
        subject=subject,
        known=known,
        keep=keep,
        drop=drop,
    )
    if not options.text_fields:
        raise wrong_type("text_fields", text_fields, "a name, or a list of names")
    loaded, remarks = LoadedModel(model, vectors, encoder, "cpu", Progress()), Remarks()
    columns = Columns(frame.columns, options, remarks)
    _check_columns(frame, options, columns)
    if key is None and (options.profile.is_keyed or remarks.has_pseudonyms):
        raise InputError(
            "Pseudonyms, surrogates and date shifts must agree on every executor, so `key` must "
            "name a key file. Make one with: (umask 077; openssl rand -hex 32 >redaction.key)"
        )
    frame = _with_plain_ids(frame, columns)
    _check_fates(frame, options, columns)
    labels = [*loaded.spec.labels, *(label for _, label in options.known)]
    for warning in loaded.caveats + options.profile.misspellings(labels):
        warnings.warn(warning, stacklevel=2)
    job = SparkJob(
        text_fields=tuple(options.text_fields),
        subject=options.subject,
        known=tuple(options.known),
        keep=tuple(options.keep),
        drop=tuple(options.drop),
        model=loaded.paths,
        starter=packed(Path(loaded.paths.model)) if loaded.is_cached else None,
        profile=_travelling(profile, options),
        key=key,
        recall=recall,
        allow_misfit=allow_misfit,
        digest=digest_of(loaded, options),
    )
    schema = _redacted_schema(frame.schema, columns)
    if options.subject:
        grouped = types.StructType([*frame.schema, types.StructField(GROUP, types.LongType())])
        frame = frame.mapInArrow(job.with_groups, grouped).repartition(GROUP)
        frame = frame.sortWithinPartitions(GROUP)
    return frame.mapInArrow(job.redact, schema)


def _travelling(profile: ProfileLike, options: Options) -> Path | str:
    """A profile's lists may hold names, so one that has a file is read from there."""
    if isinstance(profile, str | os.PathLike):
        return Path(profile).absolute()
    return options.profile.model_dump_json()


def _key_file(key: object) -> Path | None:
    """What was given may be the secret itself, which no error may quote."""
    if key is None:
        return None
    if not (isinstance(key, str | os.PathLike) and os.path.isfile(key)):  # noqa: PTH113
        raise InputError(
            "`key` must be the path of a key file that every executor has. The key itself would "
            "travel in Spark's plan."
        )
    return as_path("key", key).absolute()


def _check_columns(frame: DataFrame, options: Options, columns: Columns) -> None:
    Columns.require(frame.columns, options, "The DataFrame", flags=FLAGS)
    names = [name.casefold() for name in frame.columns]
    if len(set(names)) < len(names) or {GROUP, WARNINGS} & set(names):
        raise InputError(
            f"The DataFrame's columns must differ in name from each other, {GROUP} and {WARNINGS}. "
            "Rename or drop them."
        )
    if any("." in name or "`" in name for name in names):
        raise InputError("Spark cannot give Python a column with . or ` in its name. Rename it.")
    if frame.isStreaming and options.subject:
        raise InputError(
            "`subject` needs all of a subject's rows, which a stream never has. Redact each "
            "micro-batch in `foreachBatch`, and give `known`."
        )
    for at, field in enumerate(frame.schema):
        if at in columns.texts and not isinstance(field.dataType, types.StringType):
            raise InputError(f"The column {field.name} holds no strings. Cast it, or name another.")
        if at in columns.subject and not (isinstance(field.dataType, _IDS) or _is_whole(field)):
            raise InputError(f"The column {field.name} holds no ids. Cast it to string.")


def _check_fates(frame: DataFrame, options: Options, columns: Columns) -> None:
    """What no task can see by itself. The executors check the kept values."""
    refuse_contradictions(options, FLAGS)
    refuse_unnamed(list(columns.unnamed.values()), "The DataFrame", FLAGS)
    for at, name in columns.kept.items():
        if options.profile.shifts and isinstance(frame.schema[at].dataType, _DATES):
            raise InputError(f"The kept column {typed(name)} {date_problem(FLAGS)}")
    for name in columns.linking.values():
        if not columns.subject or _links_subjects(frame, name, frame.columns[columns.subject[0]]):
            raise shifts_apart(name, FLAGS)


def _links_subjects(frame: DataFrame, column: str, subject: str) -> bool:
    """`LinkedRows`, as a query: whether two rows that share an id do not share a subject."""

    def spelt(name: str) -> Column:
        text = functions.trim(frame[name].cast("string"))
        return functions.nullif(functions.regexp_replace(text, r"\.0$", ""), functions.lit(""))

    pairs = frame.select(spelt(column).alias("id"), spelt(subject).alias("subject"))
    is_apart = "count(distinct subject) + count_if(subject is null) > 1 as is_apart"
    return (
        not pairs.dropna(subset="id")
        .groupBy("id")
        .agg(functions.expr(is_apart))
        .where("is_apart")
        .isEmpty()
    )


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
