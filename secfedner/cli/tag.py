"""`secfedner tag`."""

import sys
from argparse import Namespace
from pathlib import Path

from secfedner.data.text import STDIN
from secfedner.report.terminal import Occasional
from secfedner.tagger import model_of, tag_files


def tag(arguments: Namespace) -> None:
    progress, device = Occasional(), arguments.device or "cpu"
    model = model_of(arguments.model, arguments.vectors, arguments.encoder, device, progress)
    files = files_or_stdin(arguments)
    for warning in tag_files(model, files, arguments.out, arguments.encoding, arguments.recall):
        progress.warn(warning)


def files_or_stdin(arguments: Namespace) -> list[Path]:
    files = arguments.files or [STDIN]
    if STDIN in files and sys.stdin.isatty():
        print("Type the text, and then press Ctrl-D.", file=sys.stderr)
    return files
