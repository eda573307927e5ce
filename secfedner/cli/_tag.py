"""`secfedner tag` and `secfedner evaluate`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from secfedner._files import read_bytes
from secfedner.cli._options import Json, Model, MovedVectors
from secfedner.data._text import decode

if TYPE_CHECKING:
    from secfedner.model._tagger import Tagger


def tag(
    model: Model,
    files: Annotated[
        list[str] | None, typer.Argument(help="Raw text, a document a file. - or none: stdin.")
    ] = None,
    vectors: MovedVectors = None,
) -> None:
    """Find the entities in raw text. Prints one line of JSON for each document."""
    tagger = _load(model, vectors)
    for name in files or ["-"]:
        if name == "-" and sys.stdin.isatty():
            print("Type the text, and then press Ctrl-D.", file=sys.stderr)
        content = sys.stdin.buffer.read() if name == "-" else read_bytes(Path(name))
        text = decode(content, "stdin" if name == "-" else name)
        entities = [asdict(entity) for entity in tagger.tag(text)]
        # Escapes keep control codes from the terminal, and a document on one line.
        print(json.dumps({"text": text, "entities": entities}), flush=True)


def evaluate(
    model: Model,
    paths: Annotated[list[Path], typer.Argument(help="Annotated CoNLL files.")],
    vectors: MovedVectors = None,
    as_json: Json = False,
) -> None:
    """Score a model on annotated data."""
    from secfedner.data._sources import load
    from secfedner.report._summary import print_scores

    documents = load(paths)
    scores = _load(model, vectors).evaluate(documents)
    if as_json:
        print(json.dumps(asdict(scores)))
    else:
        print_scores(scores)


def _load(model: Path, vectors: Path | None) -> "Tagger":
    from secfedner.model._tagger import Tagger
    from secfedner.report._display import display

    with display() as progress:
        return Tagger._load(model, vectors, progress)
