"""`secfedner redact`."""

import json
import sys
from argparse import Namespace
from collections import Counter
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from secfedner._environment import usable_cores
from secfedner._files import (
    atomic_file,
    files_of,
    output_file,
    output_files,
    refuse_existing,
    writing,
)
from secfedner._progress import Progress
from secfedner.data.id_fields import looks_like_an_id
from secfedner.data.options import ReadWarnings, read_options
from secfedner.data.subjects import parse_subject
from secfedner.data.text import STDIN, Note, notes_in
from secfedner.errors import InputError, RunError
from secfedner.models.local_model import ModelSpec, Weights, on_device
from secfedner.models.storage import load_model
from secfedner.models.tagging import Pipeline, check_recall
from secfedner.redact.containers.columns import bare, refuse_contradictions, typed
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.files import Redaction, SpanLines, scratch_file
from secfedner.redact.key import Key
from secfedner.redact.paths import Paths, check_folder
from secfedner.redact.profile import Profile, is_label
from secfedner.redact.review import Corrections, Tasks, labelling_config
from secfedner.redact.workers import ModelPaths, Search, Spread, in_this_process, in_workers
from secfedner.report.preview import Preview
from secfedner.report.terminal import Occasional, display, printable
from secfedner.vocab import named_vectors

# With less text than this for each, workers would end before they have loaded the model.
_WORKER_CHARACTERS = 3_000_000
_LISTED = 20


def redact(arguments: Namespace) -> None:
    _check_flags(arguments)
    remarks, given = Remarks(), arguments.files or [STDIN]
    notes = notes_in(given, ReadWarnings(), any_kind=True)
    out = arguments.out and Path(arguments.out)
    is_many = len(notes) > 1 or bool(notes[0].in_folder)
    if is_many and not (out or arguments.review or arguments.preview):
        raise InputError("Several files need a place to go. Name a folder with --out.")
    is_folder = bool(out) and (is_many or arguments.out.endswith("/") or out.is_dir())
    _check_side_files(arguments, out if is_folder else None)
    _check_key_is_no_input(arguments.key or arguments.new_key, given)
    options = _options_of(arguments)
    corrections = arguments.apply and Corrections(arguments.apply, remarks.notices)
    spec, weights = model_of(arguments)
    with ExitStack() as stack:
        prompt(notes[0])
        notes = [stack.enter_context(note.rereadable()) for note in notes]
        progress = stack.enter_context(display())
        job = Redaction(
            options=options,
            corrections=corrections,
            spool=stack.enter_context(scratch_file()),
            is_release=bool(out) or not (arguments.review or arguments.preview),
            skips_unreadable=arguments.skip_unreadable,
            remarks=remarks,
            left_out=_special_files(given, notes),
        )
        job.check(notes)
        if job.is_release and arguments.subject is None:
            _refuse_shifts_by_row(options.profile, remarks)
        read = [each.note for each in job.inputs]
        if is_folder:
            check_folder(read, given, out)
        elif out:
            refuse_existing(out)
        # Names leave with a folder, and in the summary.
        paths = Paths([*read, *job.left_out] if is_folder or arguments.json else [], options)
        with _spread(arguments, spec, weights, options.profile, job.characters) as spread:
            job.find(spread, progress, paths)
        targets = [out] if out else []
        if is_folder:
            paths.refuse_if_kept()
            targets = [out / paths.of(note) for note in read]
        for target in targets:
            refuse_existing(target)
        save_new_key(options.key, arguments, progress)
        _write(job, targets, out if is_folder else None, arguments, spec)
        _report(job, arguments, _warnings(job, spec, paths, is_folder), paths, progress)
    if job.left_out and not arguments.skip_unreadable:
        raise RunError(
            f"The output lacks {len(job.left_out):,} of the files, which redaction cannot read. "
            "Convert them, or add --skip-unreadable to accept that."
        )


def _options_of(arguments: Namespace) -> Options:
    options = Options(
        profile=Profile.load(arguments.profile),
        key=key_of(arguments),
        encoding=arguments.encoding,
        text_fields=arguments.text_field or (),
        subject=None if parse_subject(arguments.subject).is_none else arguments.subject,
        known=arguments.known or (),
        keep=arguments.keep or (),
        drop=arguments.drop or (),
    )
    refuse_contradictions(options)
    return options


def _refuse_shifts_by_row(profile: Profile, remarks: Remarks) -> None:
    """A reader would link a patient's rows by their id, and take false intervals for true."""
    pseudonymised = {bare(name) for name, fate in profile.columns.items() if fate == "pseudonymise"}
    for name in remarks.columns if profile.shifts else ():
        if looks_like_an_id(name) and (name in remarks.kept or bare(name) in pseudonymised):
            raise InputError(
                f"The column {typed(name)} looks like a patient's id, but each row would get a "
                "date shift of its own. Give it to --subject, or say --subject none."
            )


def _special_files(given: list[Path], notes: list[Note]) -> list[Note]:
    """Pipes and devices inside a folder, which are never opened."""
    listed = {note.path for note in notes}
    return [Note(file, None) for file in files_of(given) if file not in listed]


def _spread(
    arguments: Namespace, spec: ModelSpec, weights: Weights, profile: Profile, characters: int
) -> AbstractContextManager[Spread]:
    usual = min(usable_cores(), 1 + characters // _WORKER_CHARACTERS)
    count = worker_count(arguments, spec, usual)
    return spread_over(count, arguments, spec, weights, profile)


def worker_count(arguments: Namespace, spec: ModelSpec, usual: int) -> int:
    # An encoder spreads its own work over the cores.
    count: int = arguments.workers or (1 if spec.encoder else usual)
    if spec.encoder and count > 1 and arguments.device not in (None, "cpu"):
        raise InputError("One process feeds the GPU. Leave out --workers, or --device.")
    return count


def spread_over(
    count: int, arguments: Namespace, spec: ModelSpec, weights: Weights, profile: Profile
) -> AbstractContextManager[Spread]:
    if count == 1:
        search = Search(Pipeline(spec, weights), profile, arguments.recall)
        return nullcontext(in_this_process(search))
    paths = ModelPaths(arguments.model, arguments.vectors, arguments.encoder)
    return in_workers(count, paths, profile, arguments.recall)


def check_workers(arguments: Namespace) -> None:
    if arguments.workers is not None and arguments.workers < 1:
        raise InputError("--workers must be a whole number, 1 or more.")


def _check_flags(arguments: Namespace) -> None:
    read_options({"encoding": arguments.encoding})
    check_workers(arguments)
    if arguments.json and not (arguments.out or arguments.review or arguments.preview):
        raise InputError("--json prints a summary, so the text needs a place to go. Add --out.")
    columns = [*(arguments.keep or ()), *(arguments.drop or ())]
    if not arguments.files and any(Path(name).is_file() for name in columns):
        raise InputError("--keep or --drop took a file for a column. Give the files before them.")
    if not all(is_label(label) for _, label in arguments.known or ()):
        raise InputError("A label in --known must be one word, such as name=PATIENT.")


def _side_files(arguments: Namespace) -> dict[str, Path]:
    files = {name: getattr(arguments, name) for name in ("spans", "review", "preview")}
    files["config"] = arguments.review and Path(f"{arguments.review}.xml")
    return {name: path for name, path in files.items() if path}


def _check_side_files(arguments: Namespace, folder: Path | None) -> None:
    paths = list(_side_files(arguments).values())
    for path in paths:
        refuse_existing(path)
    paths += [Path(each) for each in (arguments.out, arguments.key, arguments.new_key) if each]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Two flags name the same file. Give each its own.")
    for flag in ("review", "preview", "key", "new_key") if folder else ():
        if (
            (path := getattr(arguments, flag))
            and folder
            and path.resolve().is_relative_to(folder.resolve())
        ):
            raise InputError(
                f"--{flag.replace('_', '-')} leads into {folder}, and must never be shared with "
                "the redacted files. Name a place outside it."
            )


def _check_key_is_no_input(key: Path | None, given: list[Path]) -> None:
    for path in given:
        if key and key.resolve().is_relative_to(path.resolve()):
            raise InputError(
                f"--key leads into {path}, so the key would be copied out with the notes. "
                "Keep it in another place."
            )


def key_of(arguments: Namespace) -> Key:
    """A mistyped path must not give every subject another pseudonym and shift."""
    if arguments.key and arguments.new_key:
        raise InputError("Give --key for a key that you have, or --new-key to make one.")
    if arguments.new_key:
        if arguments.new_key.exists():
            raise InputError(f"{arguments.new_key} exists. To use that key, give it as --key.")
        return Key.new()
    if arguments.key and not arguments.key.exists():
        raise InputError(
            f"There is no key at {arguments.key}. Check the path. To make a key there, which gives "
            "other pseudonyms and shifts than any earlier one, give --new-key in place of --key."
        )
    return Key.load(arguments.key) if arguments.key else Key()


def save_new_key(key: Key, arguments: Namespace, progress: Progress) -> None:
    """After the last refusal, so that a corrected command can still say --new-key."""
    if arguments.new_key:
        key.save(arguments.new_key)
        progress.notice(
            f"A new key is in {printable(str(arguments.new_key))}. Keep it secret, and give it as "
            "--key for the same surrogates, shifts and pseudonyms."
        )


def _write(
    job: Redaction,
    targets: list[Path],
    folder: Path | None,
    arguments: Namespace,
    spec: ModelSpec,
) -> None:
    """Every file stays hidden until all of them are whole."""
    side, preview = _side_files(arguments), Preview()
    with ExitStack() as moves, ExitStack() as writes:
        places = {
            path: moves.enter_context(output_files([path], path.parent))(path)
            for path in side.values()
        }
        staged = (
            moves.enter_context(output_files(targets, folder or targets[0].parent))
            if targets
            else None
        )
        files = {
            name: writes.enter_context(atomic_file(places[path])) for name, path in side.items()
        }
        if "spans" in files:
            job.watchers.append(SpanLines(files["spans"]).add)
        if "preview" in files:
            job.watchers.append(preview.add)
        if "review" in files:
            with writing(side["review"]):
                spool = writes.enter_context(scratch_file(places[side["review"]].parent))
            tasks = Tasks(spool, job.options.profile)
            job.watchers.append(tasks.add)
        for number, given in enumerate(job.inputs):
            if staged:
                with atomic_file(staged(targets[number]), targets[number]) as file:
                    job.write(given, file)
            elif arguments.review or arguments.preview:
                job.write(given, None)
            else:
                with output_file(None, [given.note.path]) as file:
                    job.write(given, file)
                    file.flush()
        if "preview" in files:
            files["preview"].write(preview.page())
        if "review" in files:
            tasks.write(files["review"])
            files["config"].write(labelling_config({*spec.labels, *tasks.labels}))


def _warnings(job: Redaction, spec: ModelSpec, paths: Paths, is_folder: bool) -> list[str]:
    profile, warnings = job.options.profile, job.remarks.notices.warnings()
    if is_folder:
        warnings = list(map(paths.in_report, warnings))
    if job.left_out:
        # By their own paths, since they have no others to be found by.
        names = _some([note.name for note in job.left_out])
        warnings += [f"Files left out, since redaction cannot read them: {names}.", *job.damage]
    if is_folder and paths.telling:
        warnings.append(
            "Names of files or folders that may identify somebody, and became pseudonyms: "
            f"{len(paths.telling):,}."
        )
    has_pseudonyms = job.remarks.has_pseudonyms or (is_folder and paths.has_pseudonyms)
    if job.options.key.is_fresh and (profile.is_keyed or has_pseudonyms):
        warnings.append(
            "There is no --key, so surrogates, shifts and pseudonyms will differ in another run."
        )
    labels = [*spec.labels, *(label for _, label in job.options.known)]
    return warnings + profile.misspellings(labels)


def _report(
    job: Redaction, arguments: Namespace, warnings: list[str], paths: Paths, progress: Progress
) -> None:
    for warning in warnings:
        progress.warn(warning)
    if arguments.out:
        progress.notice(
            f"Wrote {printable(arguments.out)} (files: {len(job.inputs):,}; entities replaced: "
            f"{job.replaced.total():,}). Redaction misses some, so review before sharing."
        )
    for flag in ("review", "preview"):
        if path := getattr(arguments, flag):
            setup = f" Label Studio's labelling setup is in {path}.xml." * (flag == "review")
            caution = "It holds the real names. Do not share it with anyone who may not see them."
            progress.notice(printable(f"Wrote {path}. {caution}{setup}"))
    if arguments.json:
        by_label, by_source = Counter[str](), Counter[str]()
        for (label, source), count in sorted(job.replaced.items()):
            by_label[label] += count
            by_source[source] += count
        counts = {"files": len(job.inputs), "texts": job.texts, "replaced": job.replaced.total()}
        # The summary may be passed on with the release.
        lists = {
            "left_out": list(map(paths.shown, job.left_out)),
            "columns_passed": list(job.remarks.kept),
            "warnings": list(map(paths.in_report, warnings)),
        }
        print(
            json.dumps(
                {"version": 1, **counts, "by_label": by_label, "by_source": by_source, **lists}
            )
        )


def _some(names: list[str]) -> str:
    more = f", and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


def prompt(note: Note) -> None:
    if note.path == STDIN and sys.stdin.isatty():
        print("Type the text, and then press Ctrl-D.", file=sys.stderr)


def load_pipeline(arguments: Namespace) -> Pipeline:
    return Pipeline(*model_of(arguments))


def model_of(arguments: Namespace) -> tuple[ModelSpec, Weights]:
    check_recall(arguments.recall)
    with display() as progress:
        vectors = named_vectors.file_for(arguments.vectors)
        spec, weights = load_model(arguments.model, vectors, arguments.encoder, progress)
    if spec.encoder:
        spec.encoder.progress = Occasional()
    return on_device(spec, arguments.device or "cpu", progress), weights
