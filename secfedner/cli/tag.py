"""`secfedner tag`."""

import sys
from argparse import Namespace
from pathlib import Path

from secfedner.data.text import STDIN
from secfedner.report.terminal import Occasional
from secfedner.tagged_files import tag_files
from secfedner.tagger import model_of


def tag(arguments: Namespace) -> None:
    progress, device = Occasional(), arguments.device or "cpu"
    model = model_of(arguments.model, arguments.vectors, arguments.encoder, device, progress)
    warnings = tag_files(
        model,
        files_or_stdin(arguments),
        arguments.out,
        encoding=arguments.encoding,
        recall=arguments.recall,
        text_fields=arguments.text_field or (),
        subject=arguments.subject,
    )
    for warning in warnings:
        progress.warn(warning)


def files_or_stdin(arguments: Namespace) -> list[Path]:
    files = arguments.files or [STDIN]
    if STDIN in files and sys.stdin.isatty():
        keys = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        print(f"Type the text, and then press {keys}.", file=sys.stderr)
    return files
