"""`redact_files`: check a request, run redaction's passes, and write every output or none."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from secfedner._arguments import as_path, check_inputs, check_switches, optional_path
from secfedner._environment import usable_cores
from secfedner._files import (
    PathLike,
    atomic_file,
    files_of,
    names_a_folder,
    output_file,
    output_files,
    refuse_existing,
    writing,
)
from secfedner._progress import Progress
from secfedner._spelling import for_the_caller
from secfedner.data.options import ReadWarnings, read_options
from secfedner.data.text import Note, notes_in
from secfedner.errors import InputError, RunError
from secfedner.models.tagging import check_recall
from secfedner.redact.arguments import key_of, names_in, options_of
from secfedner.redact.containers.columns import refuse_contradictions
from secfedner.redact.containers.kinds import becomes_text
from secfedner.redact.containers.walk import Remarks
from secfedner.redact.files import Redaction, SpanLines, scratch_file
from secfedner.redact.fit.checks import JobCheck
from secfedner.redact.model import LoadedModel
from secfedner.redact.paths import Paths, check_file, check_folder
from secfedner.redact.profile import ProfileLike, as_profile
from secfedner.redact.review import Corrections
from secfedner.redact.review_tasks import Tasks, labelling_config
from secfedner.redact.workers import scanning, spread_over, worker_count
from secfedner.report.preview import FileName, Preview, notebook_tables
from secfedner.report.terminal import Occasional, display, printable
from secfedner.tagger import Tagger, model_of
from secfedner.vocab.vector_files import VectorsLike

STDOUT = "-"
# With less text than this for each, workers would end before they have loaded the model.
_WORKER_CHARACTERS = 3_000_000
_LISTED = 20
_REVIEW = "Redaction misses some, so review before sharing."
_HOLDS_NAMES = "It holds the real names. Do not share it with anyone who may not see them."


@dataclass(frozen=True, kw_only=True)
class RedactedFiles:
    """What `redact_files` did. Its attributes are the keys of `redact --json`.

    It holds none of the notes' text. `left_out` and `warnings` name files, and a file's name may
    identify somebody, so they are never displayed.
    """

    files: int
    texts: int
    replaced: int
    by_label: Mapping[str, int]
    by_source: Mapping[str, int]
    left_out: Sequence[str] = field(repr=False)
    columns_passed: Sequence[str]
    warnings: Sequence[str] = field(repr=False)

    def _repr_html_(self) -> str:
        pointers = []
        if self.left_out:
            pointers.append(f"Files left out: {len(self.left_out):,}. They are in `.left_out`.")
        if self.warnings:
            pointers.append(f"Warnings: {len(self.warnings):,}. They are in `.warnings`.")
        return notebook_tables(
            f"Files: {self.files:,}. Entities replaced: {self.replaced:,}. {_REVIEW}",
            [
                [("Label", "Replaced"), *self.by_label.items()],
                [("Found by", "Replaced"), *self.by_source.items()],
            ],
            pointers,
        )


class FilesLeftOut(RunError):
    """Some files cannot be read. The others were written, as `result` says."""

    result: RedactedFiles


@dataclass(frozen=True, kw_only=True)
class _Outputs:
    """Where a job writes."""

    out: Path | None
    is_folder: bool
    is_stdout: bool
    has_file_names: bool  # they leave with a folder, or a preview shows how they would
    spans: Path | None
    review: Path | None
    preview: Path | None

    @property
    def side_files(self) -> dict[str, Path]:
        config = self.review and Path(f"{self.review}.xml")
        named = {"spans": self.spans, "review": self.review, "preview": self.preview}
        return {name: path for name, path in (named | {"config": config}).items() if path}

    def check(self, given: Sequence[Path], key: Path | None) -> None:
        for path in self.side_files.values():
            refuse_existing(path)
        paths = [path.resolve() for path in (*self.side_files.values(), self.out, key) if path]
        if len(set(paths)) < len(paths):
            raise InputError("Two flags name the same file. Give each its own.")
        secrets = {"--review": self.review, "--preview": self.preview, "--key or --new-key": key}
        for flag, secret in secrets.items():
            if self.is_folder and _lies_in(secret, self.out):
                raise InputError(
                    f"{flag} leads into {self.out}, and must never be shared with the redacted "
                    "files. Name a place outside it."
                )
        if self.out and not self.is_folder:
            suffix = given[0].suffix.lower()
            if {suffix, self.out.suffix.lower()} == {".xlsx", ".xlsm"}:
                raise InputError(f"Excel would not open {self.out}. End its name in {suffix}.")
        for path in given:
            if _lies_in(key, path):
                raise InputError(
                    f"--key leads into {path}, so the key would be copied out with the notes. "
                    "Keep it in another place."
                )


def redact_files(
    model: PathLike | Tagger,
    files: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    profile: ProfileLike = None,
    key: PathLike | bytes | None = None,
    new_key: PathLike | None = None,
    recall: float | None = None,
    text_field: str | Sequence[str] = (),
    subject: str | None = None,
    known: Mapping[str, str] | Sequence[tuple[str, str]] | None = None,
    keep: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    encoding: str | None = None,
    skip_unreadable: bool = False,
    allow_misfit: bool = False,
    spans: PathLike | None = None,
    review: PathLike | None = None,
    apply: PathLike | None = None,
    preview: PathLike | None = None,
    shareable: bool = False,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
    device: str = "cpu",
    workers: int | None = None,
    progress: bool = False,
) -> RedactedFiles:
    """Redact text, tables, workbooks, letters, scans, HL7 and FHIR, as `secfedner redact` does.

    Args:
        model: A run folder, its model folder, `"starter:LOCALE"`, `"rules"`, or a `Tagger`.
        files: A file or a folder, or a list of them. `"-"` is stdin.
        out: A new file, or a folder for several files. `"-"` is stdout. It may be left out beside
            `review` or `preview`.
        profile: A `Profile`, its settings as a dict, or the path of its file.
        key: A key file's path, or the key's bytes. Without a key, surrogates, date shifts and
            pseudonyms differ in each call.
        new_key: A new file in which to make a key, in place of `key`.
        recall: As in `Tagger.tag`.
        text_field: A table's column to redact, or several. In JSON, any column may be a path
            with dots, such as `visits.note`.
        subject: The column that says whom a row is about, or `folder`, `folder:LEVEL` or `none`.
        known: A label for each column whose value must leave the text, as in `{"name": "PER"}`.
        keep: The columns to copy unchanged.
        drop: The columns to leave out. Every column must be named somewhere, or in the profile.
        encoding: The files' text encoding, if it is not UTF-8.
        skip_unreadable: Leave out files that cannot be read, and raise no error.
        allow_misfit: Release the text even if the model clearly does not fit it.
        spans: A new JSONL file for the place and label of all that was replaced.
        review: A new file for Label Studio's tasks. It holds the unredacted text.
        apply: A Label Studio export, whose corrections are applied.
        preview: A new HTML page with some notes before and after. It holds unredacted text.
        shareable: In the result, give a pseudonym to each file's name that may identify somebody.
        vectors: The model's public vectors, if their file has moved.
        encoder: The model's encoder, if it has moved.
        device: Where an encoder runs: `cpu`, `cuda` or `cuda:N`.
        workers: The number of processes that run the model. By default it follows the text's size.
        progress: Show progress and warnings on stderr.

    Raises:
        InputError: The model does not fit the text, among other causes. Nothing was written.
        RunError: Some files were left out. The error's `result` says what was written.
    """
    check_switches(skip_unreadable=skip_unreadable, shareable=shareable, progress=progress)
    check_switches(allow_misfit=allow_misfit)
    check_inputs(files=files, apply=apply or None)
    check_recall(recall)
    listed = files if isinstance(files, list | tuple) and files else [files]
    given = [as_path("files", each) for each in listed]
    notes = notes_in(given, ReadWarnings())
    is_many = len(notes) > 1 or bool(notes[0].in_folder)
    if is_many and out == STDOUT:
        raise InputError("Several files need a place to go. Name a folder with --out.")
    if not (out or review or preview):
        raise InputError("The text needs a place to go. Give --out, --review or --preview.")
    place = as_path("out", out) if out and out != STDOUT else None
    is_folder = place is not None and (is_many or names_a_folder(str(out)))
    outputs = _Outputs(
        out=place,
        is_folder=is_folder,
        is_stdout=out == STDOUT,
        has_file_names=is_folder or (is_many and bool(preview)),
        spans=optional_path("spans", spans),
        review=optional_path("review", review),
        preview=optional_path("preview", preview),
    )
    new_key = optional_path("new_key", new_key)
    outputs.check(given, Path(key) if isinstance(key, str | os.PathLike) else new_key)
    options = options_of(
        profile=as_profile(profile),
        key=key_of(key, new_key),
        encoding=read_options({"encoding": encoding}).encoding,
        text_fields=names_in("text_field", text_field),
        subject=subject,
        known=known,
        keep=keep,
        drop=drop,
    )
    refuse_contradictions(options)
    remarks = Remarks()
    corrections = None
    if apply:
        corrections = Corrections(as_path("apply", apply), options.profile, remarks.notices)
    loaded = model_of(model, vectors, encoder, device, Occasional() if progress else Progress())
    with ExitStack() as stack:
        notes = [stack.enter_context(note.rereadable()) for note in notes]
        shown = stack.enter_context(display(progress))
        job = Redaction(
            options=options,
            corrections=corrections,
            spool=stack.enter_context(scratch_file()),
            is_release=bool(out),
            skips_unreadable=skip_unreadable,
            remarks=remarks,
            left_out=_special_files(given, notes),
        )
        job.check(notes, shown)
        read = [each.note for each in job.inputs]
        as_text = [each.note for each in job.inputs if becomes_text(each.walk)]
        if place and outputs.is_folder:
            check_folder(read, given, place)
        elif place:
            check_file(as_text, place)
            refuse_existing(place)
        # Names leave with a folder, and in a result that is passed on.
        named = [*read, *job.left_out] if outputs.has_file_names or shareable else []
        paths = Paths(named, options, as_text)
        usual = min(usable_cores(), 1 + job.characters // _WORKER_CHARACTERS)
        count = worker_count(workers, loaded, usual)
        fit = JobCheck(loaded, options.profile)
        with spread_over(count, loaded, options.profile, recall) as spread:
            if corrections:
                corrections.require_nothing_unseen(scanning(spread))
            job.find(spread, shown, paths, fit)
        if job.is_release and not allow_misfit:
            fit.refuse()
        for warning in *fit.warnings(), *loaded.caveats:
            remarks.notices.say(warning)
        targets = [place] if place else []
        if outputs.has_file_names:
            paths.refuse_if_kept()
        if place and outputs.is_folder:
            targets = [place / paths.of(note) for note in read]
        for target in targets:
            refuse_existing(target)
        if new_key:
            # After the last refusal, so that a corrected command can still say --new-key.
            shown.notice(printable(options.key.save(new_key)))
        warnings = _write(job, targets, outputs, loaded, paths)
        _report(job, outputs, warnings, shown)
    result = _result(job, warnings, paths if shareable else None)
    if job.left_out and not skip_unreadable:
        error = FilesLeftOut(
            f"The output lacks {len(job.left_out):,} of the files, which redaction cannot read. "
            "Convert them, or add --skip-unreadable to accept that."
        )
        error.result = result
        raise error
    return result


def _lies_in(path: Path | None, folder: Path | None) -> bool:
    return bool(path and folder and path.resolve().is_relative_to(folder.resolve()))


def _special_files(given: list[Path], notes: list[Note]) -> list[Note]:
    """Pipes and devices inside a folder, which are never opened."""
    listed = {note.path for note in notes}
    return [Note(file, None) for file in files_of(given) if file not in listed]


def _write(
    job: Redaction, targets: list[Path], outputs: _Outputs, model: LoadedModel, paths: Paths
) -> list[str]:
    """Return the run's warnings. Every file stays hidden until all of them are whole."""
    labels = model.spec.labels
    preview = Preview(job.options, model)
    with ExitStack() as moves, ExitStack() as writes:
        places = {
            name: moves.enter_context(output_files([path], path.parent))(path)
            for name, path in outputs.side_files.items()
        }
        if outputs.out:
            folder = outputs.out if outputs.is_folder else outputs.out.parent
            staged = moves.enter_context(output_files(targets, folder))
        files = {name: writes.enter_context(atomic_file(path)) for name, path in places.items()}
        if outputs.spans:
            job.watchers.append(SpanLines(files["spans"]).add)
        if outputs.preview:
            job.watchers.append(preview.add)
        if outputs.review:
            with writing(outputs.review):
                spool = writes.enter_context(scratch_file(places["review"].parent))
            tasks = Tasks(spool, job.options.profile)
            job.watchers.append(tasks.add)
        for number, given in enumerate(job.inputs):
            preview.begin(given)
            if outputs.out:
                with atomic_file(staged(targets[number]), targets[number]) as file:
                    job.write(given, file)
            elif outputs.is_stdout:
                with output_file(None, [given.note.path]) as file:
                    job.write(given, file)
                    file.flush()
            else:
                job.write(given, None)
        warnings = _warnings(job, labels, paths, outputs.has_file_names)
        if outputs.preview:
            names = _file_names(job, paths) if outputs.has_file_names else []
            files["preview"].write(preview.page(job, names, warnings))
        if outputs.review:
            tasks.write(files["review"])
            files["config"].write(labelling_config({*labels, *tasks.labels}))
    return warnings


def _file_names(job: Redaction, paths: Paths) -> list[FileName]:
    names = []
    for note in (each.note for each in job.inputs):
        is_changed = paths.shown(note) != note.name
        names.append(FileName(note.name, str(paths.of(note)), is_changed))
    return names


def _warnings(job: Redaction, labels: Sequence[str], paths: Paths, has_names: bool) -> list[str]:
    profile, warnings = job.options.profile, job.remarks.notices.warnings()
    if has_names:
        warnings = list(map(paths.in_report, warnings))
    if job.left_out:
        # By their own paths, since they have no others to be found by.
        names = ", ".join(note.name for note in job.left_out[:_LISTED])
        if len(job.left_out) > _LISTED:
            names += f", and {len(job.left_out) - _LISTED:,} more"
        warnings += [f"Files left out, since redaction cannot read them: {names}.", *job.damage]
    if has_names and paths.telling:
        warnings.append(
            "Names of files or folders that may identify somebody, and became pseudonyms: "
            f"{len(paths.telling):,}."
        )
    has_pseudonyms = job.remarks.has_pseudonyms or (has_names and paths.has_pseudonyms)
    if job.options.key.is_fresh and (profile.is_keyed or has_pseudonyms):
        warnings.append(
            "There is no --key, so surrogates, shifts and pseudonyms will differ in another run."
        )
    return warnings + profile.misspellings([*labels, *(label for _, label in job.options.known)])


def _report(job: Redaction, outputs: _Outputs, warnings: list[str], progress: Progress) -> None:
    for warning in warnings:
        progress.warn(warning)
    if outputs.out:
        counts = f"files: {len(job.inputs):,}; entities replaced: {job.replaced.total():,}"
        progress.notice(printable(f"Wrote {outputs.out} ({counts}). {_REVIEW}"))
    if outputs.review:
        setup = f"Label Studio's labelling setup is in {outputs.review}.xml."
        progress.notice(printable(f"Wrote {outputs.review}. {_HOLDS_NAMES} {setup}"))
    if outputs.preview:
        progress.notice(printable(f"Wrote {outputs.preview}. {_HOLDS_NAMES}"))


def _result(job: Redaction, warnings: list[str], hiding: Paths | None) -> RedactedFiles:
    by_label, by_source = Counter[str](), Counter[str]()
    for (label, source), count in sorted(job.replaced.items()):
        by_label[label] += count
        by_source[source] += count
    if hiding:
        warnings = list(map(hiding.in_report, warnings))
    return RedactedFiles(
        files=len(job.inputs),
        texts=job.texts,
        replaced=job.replaced.total(),
        by_label=dict(by_label),
        by_source=dict(by_source),
        left_out=[hiding.shown(note) if hiding else note.name for note in job.left_out],
        columns_passed=list(job.remarks.kept),
        warnings=list(map(for_the_caller, warnings)),
    )
