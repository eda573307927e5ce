"""`secfedner tag` and `secfedner evaluate`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from secfedner._data.options import ReadWarnings
from secfedner._outputs import output_file, refuse_existing
from secfedner.cli import _reading
from secfedner.errors import InputError

if TYPE_CHECKING:
    from secfedner._data.notes import Note
    from secfedner._inference.tagger import Tagger


def add_tag_options(parser: ArgumentParser) -> None:
    _add_model_options(parser)
    help = "files of raw text, or folders of them; - or none reads stdin"
    parser.add_argument("files", metavar="FILE", type=Path, nargs="*", help=help)
    help = "give the text with [LABEL] in place of each entity"
    parser.add_argument("--redact", action="store_true", help=help)
    help = "a new file, or with --redact a folder (default: stdout)"
    parser.add_argument("--out", metavar="PATH", type=Path, help=help)
    parser.add_argument("--encoding", metavar="NAME", type=str.lower, help=_reading.ENCODING_HELP)


def add_evaluate_options(parser: ArgumentParser) -> None:
    _add_model_options(parser)
    help = "annotated files or folders"
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help=help)
    help = "list the missed entities, with their text, in this new file"
    parser.add_argument("--misses", metavar="FILE", type=Path, help=help)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    _reading.add_options_and_plan(parser)


def tag(arguments: Namespace) -> None:
    """Find the entities in raw text: a line of JSON for each document, or the text redacted."""
    from secfedner._data.notes import STDIN, notes_in
    from secfedner._data.options import ReadOptions
    from secfedner._report.terminal import warn_of

    ReadOptions._checked({"encoding": arguments.encoding})
    notices = ReadWarnings()
    notes = notes_in(arguments.files or [STDIN], notices)
    (_redact if arguments.redact else _list_entities)(notes, arguments, notices)
    warn_of(notices)


def _list_entities(notes: list["Note"], arguments: Namespace, notices: ReadWarnings) -> None:
    from secfedner._data.formats.writers import entity_fields

    tagger = _load(arguments)
    with output_file(arguments.out, [note.path for note in notes]) as file:
        for note in notes:
            _prompt(note)
            pieces = note.open(arguments.encoding, notices)[1]
            chunks = list(tagger._chunks(pieces, arguments.recall, note.path))
            row = {
                "text": "".join(chunk.text for chunk in chunks),
                "entities": [entity_fields(e) for chunk in chunks for e in chunk.entities],
                **({"file": str(note.path)} if note.in_folder else {}),
            }
            # Escapes keep control codes from the terminal, and a document on one line.
            file.write(json.dumps(row).encode() + b"\n")
            file.flush()


def _redact(notes: list["Note"], arguments: Namespace, notices: ReadWarnings) -> None:
    from secfedner._deid.redaction import Redactor, targets_for
    from secfedner._report.terminal import display

    out = arguments.out
    if not out and (len(notes) > 1 or notes[0].in_folder):
        raise InputError("Several files need a place to go. Name a folder with --out.")
    targets = targets_for(notes, arguments.files, out) if out else []
    for note in notes:
        note.check(arguments.encoding)
    tagger = _load(arguments)
    _prompt(notes[0])
    redactor = Redactor(tagger, arguments.recall, arguments.encoding, notices)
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
    """Score a model on annotated data."""
    from secfedner._data.formats.writers import entity_fields
    from secfedner._data.reading import read_source
    from secfedner._files import files_of
    from secfedner._report.summary import print_evaluation
    from secfedner._report.terminal import warn_of

    if arguments.misses:
        refuse_existing(arguments.misses)
    notices = ReadWarnings()
    documents = read_source(arguments.paths, _reading.reading_of(arguments), notices)
    scores, misses = _load(arguments)._evaluate(documents, arguments.recall, notices)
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


def _add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a run folder, or its model/")
    help = "the model's public vectors, if their file has moved"
    parser.add_argument("--vectors", metavar="FILE", type=Path, help=help)
    help = "the model's encoder, if it is not on this machine or has moved"
    parser.add_argument("--encoder", metavar="NAME|FOLDER", help=help)
    help = "find more, less precisely: pass over a word only if at least this sure, such as 0.99"
    parser.add_argument("--recall", metavar="P", type=float, help=help)


def _prompt(note: "Note") -> None:
    if str(note.path) == "-" and sys.stdin.isatty():
        print("Type the text, and then press Ctrl-D.", file=sys.stderr)


def _load(arguments: Namespace) -> "Tagger":
    from secfedner._inference.tagger import Tagger, check_recall
    from secfedner._report.terminal import display

    check_recall(arguments.recall)
    with display() as progress:
        return Tagger._load(arguments.model, arguments.vectors, arguments.encoder, progress)
