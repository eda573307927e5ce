"""`sample_data`: choose whole patients to annotate next, and write their tasks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from secfedner._arguments import as_path, check_inputs, check_switches
from secfedner._files import PathLike, atomic_file, output_files, refuse_existing
from secfedner._progress import Progress
from secfedner._spelling import for_the_caller, with_name
from secfedner.annotating.arguments import check_count, check_share, path_list
from secfedner.annotating.choosing import (
    Patient,
    Pools,
    count_notes,
    most_instructive,
    patient_key,
    patients_in,
)
from secfedner.annotating.done import read_done
from secfedner.annotating.subjects import TEST, TRAIN, text_digest
from secfedner.annotating.tasks import TaskList, for_annotation, labelling_setup
from secfedner.data.id_fields import looks_like_an_id
from secfedner.data.options import ReadWarnings, read_options
from secfedner.data.text import notes_in
from secfedner.errors import InputError
from secfedner.models.tagging import check_recall
from secfedner.redact.arguments import key_of, names_in, options_of
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.files import Redaction, scratch_file
from secfedner.redact.profile import ProfileLike, as_profile
from secfedner.redact.raw_notes import ReadingNotices, notes_of
from secfedner.redact.spans import Record, Scan
from secfedner.redact.workers import Search
from secfedner.report.terminal import Occasional, display
from secfedner.starter.labels import STARTER_LABELS
from secfedner.tagger import Tagger, model_of
from secfedner.vocab.vector_files import VectorsLike

# Each text by its digest, with its record and what was found in it.
_Found = dict[str, tuple[Record, str, Scan]]


@dataclass(frozen=True, kw_only=True)
class Sample:
    """What `sample_data` chose. Its attributes are the keys of `data sample --json`.

    Attributes:
        parts: For `train` and `test`, the number of `subjects` and of `notes`.
        labels: Those that the labelling setup offers.
        subjects_done: How many were skipped, since they are done.
        subjects_left: How many are neither done nor in these tasks.
        warnings: What was left out or assumed. They may name files.
    """

    parts: Mapping[str, Mapping[str, int]]
    labels: Sequence[str]
    subjects_done: int
    subjects_left: int
    warnings: Sequence[str] = field(repr=False)


def sample_data(
    model: PathLike | Tagger,
    files: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    notes: int = 50,
    test_share: float = 0.3,
    done: PathLike | Sequence[PathLike] = (),
    profile: ProfileLike = None,
    recall: float | None = None,
    text_field: str | Sequence[str] = (),
    subject: str | None = None,
    known: Mapping[str, str] | Sequence[tuple[str, str]] | None = None,
    encoding: str | None = None,
    skip_unreadable: bool = False,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> Sample:
    """Choose whole patients to annotate next, and write them as pre-annotated Label Studio tasks.

    The test part is random. The training part has the notes in which the model expects the most
    mistakes. The arguments that are not listed here are those of `redact_files`.

    Args:
        model: Any model that `redact_files` takes.
        files: Raw notes, in any files or folders that `redact_files` reads.
        out: A new file for the tasks. It holds the unredacted text. The labelling setup is
            written beside it, with `.xml` added to its name.
        notes: About how many notes to choose.
        test_share: The share of them that is for testing.
        done: Earlier exports or tasks, as JSON, whose patients are skipped.
    """
    check_switches(skip_unreadable=skip_unreadable, progress=progress)
    check_inputs(files=files, done=done)
    check_count("--notes", notes, 1)
    check_share("--test-share", test_share)
    check_recall(recall)
    target = as_path("out", out)
    setup = Path(f"{target}.xml")
    for path in target, setup:
        refuse_existing(path)
    options = options_of(
        profile=for_annotation(as_profile(profile)),
        key=key_of(None),
        encoding=read_options({"encoding": encoding}).encoding,
        text_fields=names_in("text_field", text_field),
        subject=subject,
        known=known,
        keep=(),
        drop=(),
    )
    earlier = read_done(path_list("done", done), options.text_fields, options.source.field)
    given = notes_in(path_list("files", files or [files]), ReadWarnings())
    loaded = model_of(model, vectors, encoder, device, Occasional() if progress else Progress())
    notices = ReadWarnings()
    with ExitStack() as stack:
        shown = stack.enter_context(display(progress))
        job = Redaction(
            options=options,
            corrections=None,
            spool=stack.enter_context(scratch_file()),
            is_release=False,
            skips_unreadable=skip_unreadable,
            remarks=Remarks(),
        )
        job.check([stack.enter_context(note.rereadable()) for note in given], shown)
        _refuse_unused_ids(job.remarks, options)
        for reason in job.damage:
            notices.say(reason)
        for note in job.left_out:
            notices.add("Files left out, since redaction cannot read them", note.name)
        pools = Pools(patients_in(_records(job, notices)), earlier)

        test = pools.for_test(notes * test_share)
        wanted = max(notes - count_notes(test), 1) if test_share < 1 else 0
        candidates = pools.candidates(wanted)
        if not (test or candidates):
            raise _nobody_left(pools)
        search = Search(loaded.pipeline, options.profile, recall)
        found = _search(job, [*test, *candidates], search, shown)
        doubts = {text: scan.doubt for own in found.values() for text, (*_, scan) in own.items()}
        # The test part comes first, in its random order, so that any beginning of it is fair too.
        chosen = {TEST: test, TRAIN: most_instructive(candidates, doubts, wanted)}

    # `rules` has no labels, and the annotators need some for the names that it misses.
    tasks = TaskList(loaded.spec.labels or sorted({*STARTER_LABELS.values()}), options.profile)
    for part, patients in chosen.items():
        for patient in patients:
            for record, text, scan in found[patient.key].values():
                tasks.add(record, text, scan, part)
    with output_files([target, setup], target.parent) as staged:
        for path, content in (target, tasks.content()), (setup, labelling_setup(tasks.labels)):
            with atomic_file(staged(path), path) as file:
                file.write(content)
    if test_share and not test:
        notices.say(
            "Nobody who is set aside for testing is left, so all of these are for training."
        )
    if subject is None and not all(each.subject for each in (*chosen[TRAIN], *chosen[TEST])):
        notices.say("There is no --subject, so each note counts as a patient of its own.")
    return Sample(
        parts={
            part: {"subjects": len(chosen[part]), "notes": count_notes(chosen[part])}
            for part in (TRAIN, TEST)
        },
        labels=sorted(tasks.labels),
        subjects_done=pools.done,
        subjects_left=pools.waiting - sum(map(len, chosen.values())),
        warnings=list(map(for_the_caller, [*loaded.caveats, *notices.warnings()])),
    )


def _refuse_unused_ids(remarks: Remarks, options: Options) -> None:
    if options.subject or options.has_no_subjects:
        return
    for column in filter(looks_like_an_id, remarks.columns):
        raise InputError(
            f"The column `{column}` looks like a patient's id. Without it, one patient could be in "
            f"both the training and the test part. Add {with_name('--subject', column)}, or "
            "--subject none if no column says whom a note is about."
        )


def _nobody_left(pools: Pools) -> InputError:
    if pools.waiting:
        return InputError(
            "Nobody is left for the part that --test-share asks for. Leave that out, or give "
            "other patients' notes."
        )
    if pools.done:
        return InputError("Every patient in these files is done. Give other patients' notes.")
    return InputError("These files have no note to annotate. Check --text-field and --subject.")


def _records(job: Redaction, notices: ReadWarnings) -> Iterator[Record]:
    for given in job.inputs:
        for record in given.records(job.options, Remarks(ReadingNotices(notices))):
            record.texts = notes_of(given, record, notices)
            if record.subject or not job.options.subject:
                yield record
            else:
                notices.add("Notes left out, since they name no subject", record.place)


def _search(
    job: Redaction, patients: Sequence[Patient], search: Search, progress: Progress
) -> dict[str, _Found]:
    """What redaction finds in the notes of each of these patients. Copies of a note count once."""
    texts = {patient.key: patient.texts for patient in patients}
    records = [each for each in _records(job, ReadWarnings()) if patient_key(each) in texts]
    progress.notice(f"The model is reading {len(records):,} notes.")
    found: dict[str, _Found] = {key: {} for key in texts}
    for record, scans in zip(records, search.search(records), strict=True):
        key = patient_key(record)
        for text, scan in zip(record.texts, scans, strict=True):
            digest = text_digest(text)
            if text.strip() and digest in texts[key]:
                found[key].setdefault(digest, (record, text, scan))
    return found
