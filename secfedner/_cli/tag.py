"""`secfedner tag` and `secfedner evaluate`."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict

from secfedner._cli.common import read_options_of
from secfedner._data.formats.writers import entity_fields
from secfedner._data.options import ReadWarnings, read_options
from secfedner._data.reading import read_source
from secfedner._data.text import STDIN, Note, notes_in
from secfedner._deid.redaction import FileRedactor, targets_for
from secfedner._files import files_of, output_file, refuse_existing
from secfedner._inference.tagger import Pipeline, check_recall
from secfedner._report.summary import print_evaluation
from secfedner._report.terminal import display, warn_of
from secfedner.errors import InputError


def tag(arguments: Namespace) -> None:
    read_options({"encoding": arguments.encoding})
    notices = ReadWarnings()
    notes = notes_in(arguments.files or [STDIN], notices)
    (_redact if arguments.redact else _list_entities)(notes, arguments, notices)
    warn_of(notices)


def _list_entities(notes: list[Note], arguments: Namespace, notices: ReadWarnings) -> None:
    tagger = _load(arguments)
    with output_file(arguments.out, [note.path for note in notes]) as file:
        for note in notes:
            _prompt(note)
            pieces = note.open(arguments.encoding, notices)[1]
            chunks = list(tagger.chunks(pieces, arguments.recall, note.path))
            row = {
                "text": "".join(chunk.text for chunk in chunks),
                "entities": [entity_fields(e) for chunk in chunks for e in chunk.entities],
                **({"file": str(note.path)} if note.in_folder else {}),
            }
            # Escapes keep control codes from the terminal, and a document on one line.
            file.write(json.dumps(row).encode() + b"\n")
            file.flush()


def _redact(notes: list[Note], arguments: Namespace, notices: ReadWarnings) -> None:
    out = arguments.out
    if not out and (len(notes) > 1 or notes[0].in_folder):
        raise InputError("Several files need a place to go. Name a folder with --out.")
    targets = targets_for(notes, arguments.files, out) if out else []
    for note in notes:
        note.check(arguments.encoding)
    tagger = _load(arguments)
    _prompt(notes[0])
    redactor = FileRedactor(tagger, arguments.recall, arguments.encoding, notices)
    if not out:
        with output_file(None, [notes[0].path]) as file:
            redactor.into(file, notes[0])
        return
    with display() as progress:
        redactor.into_files(notes, targets, out, progress)
        progress.notice(
            f"Wrote {out} (files: {len(notes):,}; entities replaced: {redactor.replaced:,}). "
            "A model misses some, and file names are unchanged, so review them before sharing."
        )


def evaluate(arguments: Namespace) -> None:
    if arguments.misses:
        refuse_existing(arguments.misses)
    notices = ReadWarnings()
    documents = read_source(arguments.paths, read_options_of(arguments), notices)
    scores, misses = _load(arguments).evaluate(documents, arguments.recall, notices)
    if arguments.misses:
        with output_file(arguments.misses, files_of(arguments.paths)) as file:
            for miss in misses:
                row = {"document": miss.document, "place": miss.place, "leaks": miss.leaks}
                file.write(json.dumps(row | entity_fields(miss.entity)).encode() + b"\n")
    warn_of(notices)
    if arguments.json:
        print(json.dumps(asdict(scores)))
    else:
        print_evaluation(scores)


def _prompt(note: Note) -> None:
    if str(note.path) == "-" and sys.stdin.isatty():
        print("Type the text, and then press Ctrl-D.", file=sys.stderr)


def _load(arguments: Namespace) -> Pipeline:
    check_recall(arguments.recall)
    with display() as progress:
        return Pipeline.load(arguments.model, arguments.vectors, arguments.encoder, progress)
