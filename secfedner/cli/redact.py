"""`secfedner redact`."""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from secfedner.cli.tag import files_or_stdin
from secfedner.errors import InputError
from secfedner.release import STDOUT, FilesLeftOut, RedactedFiles, redact_files


def redact(arguments: Namespace) -> None:
    out = arguments.out or (None if arguments.review or arguments.preview else STDOUT)
    if arguments.json and out == STDOUT:
        raise InputError("--json prints a summary, so the text needs a place to go. Add --out.")
    keep, drop = arguments.keep or [], arguments.drop or []
    if not arguments.files and any(Path(name).is_file() for name in keep + drop):
        raise InputError("--keep or --drop took a file for a column. Give the files before them.")
    try:
        result = redact_files(
            arguments.model,
            files_or_stdin(arguments),
            out,
            profile=arguments.profile,
            key=arguments.key,
            new_key=arguments.new_key,
            recall=arguments.recall,
            text_field=arguments.text_field or (),
            subject=arguments.subject,
            known=arguments.known,
            keep=keep,
            drop=drop,
            encoding=arguments.encoding,
            skip_unreadable=arguments.skip_unreadable,
            allow_misfit=arguments.allow_misfit,
            spans=arguments.spans,
            review=arguments.review,
            apply=arguments.apply,
            preview=arguments.preview,
            shareable=arguments.json,
            vectors=arguments.vectors,
            encoder=arguments.encoder,
            device=arguments.device or "cpu",
            workers=arguments.workers,
            progress=True,
        )
    except FilesLeftOut as error:
        _summarise(error.result, arguments)
        raise
    _summarise(result, arguments)


def _summarise(result: RedactedFiles, arguments: Namespace) -> None:
    if arguments.json:
        print(json.dumps({"version": 1} | asdict(result)))
