"""`secfedner tag`."""

import json
from argparse import Namespace
from pathlib import Path

from secfedner._files import output_file
from secfedner.cli.flags.redaction import REDACTION_FLAGS
from secfedner.cli.redact import load_pipeline, prompt, redact
from secfedner.data.formats.writers import entity_fields
from secfedner.data.options import ReadWarnings, read_options
from secfedner.data.text import STDIN, notes_in
from secfedner.errors import InputError
from secfedner.models.tagging import CASELESS
from secfedner.report.terminal import warn_of


def tag(arguments: Namespace) -> None:
    if arguments.redact:
        redact(arguments)
        return
    _refuse_if_meant_to_redact(arguments)
    read_options({"encoding": arguments.encoding})
    notices = ReadWarnings()
    notes = notes_in(arguments.files or [STDIN], notices)
    pipeline = load_pipeline(arguments)
    with output_file(arguments.out and Path(arguments.out), [note.path for note in notes]) as file:
        for note in notes:
            prompt(note)
            with note.rereadable() as own:
                text = "".join(own.open(arguments.encoding)[1])
            notices.add(CASELESS, note.name, pipeline.cannot_read_case(text))
            row = {
                "text": text,
                "entities": list(
                    map(entity_fields, pipeline.tag(text, arguments.recall, note.path))
                ),
                **({"file": str(note.path)} if note.in_folder else {}),
            }
            # Escapes keep control codes from the terminal, and a document on one line.
            file.write(json.dumps(row).encode() + b"\n")
            file.flush()
    warn_of(notices)


def _refuse_if_meant_to_redact(arguments: Namespace) -> None:
    flags = (usage.split()[0] for usage, _, _ in REDACTION_FLAGS)
    given = [flag for flag in flags if getattr(arguments, flag[2:].replace("-", "_"))]
    if arguments.out and (arguments.out.endswith("/") or Path(arguments.out).is_dir()):
        given.append("A folder as --out")
    if given:
        raise InputError(
            f"{given[0]} is for redaction. Without --redact, `tag` writes one file of JSON that "
            "holds all the text, names included. Add --redact, or use `secfedner redact`."
        )
