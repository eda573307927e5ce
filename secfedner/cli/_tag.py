"""`secfedner tag` and `secfedner evaluate`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from secfedner._files import read_bytes
from secfedner.data._text import decode

if TYPE_CHECKING:
    from secfedner.model._tagger import Tagger


def add_tag_options(parser: ArgumentParser) -> None:
    _add_model_options(parser)
    help = "raw text, one document a file; - or none reads stdin"
    parser.add_argument("files", metavar="FILE", nargs="*", default=["-"], help=help)


def add_evaluate_options(parser: ArgumentParser) -> None:
    _add_model_options(parser)
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="CoNLL files")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def tag(arguments: Namespace) -> None:
    """Find the entities in raw text, and print a line of JSON for each document."""
    tagger = _load(arguments)
    for name in arguments.files:
        if name == "-" and sys.stdin.isatty():
            print("Type the text, and then press Ctrl-D.", file=sys.stderr)
        content = sys.stdin.buffer.read() if name == "-" else read_bytes(Path(name))
        text = decode(content, "stdin" if name == "-" else name)
        entities = [asdict(entity) for entity in tagger.tag(text)]
        # Escapes keep control codes from the terminal, and a document on one line.
        print(json.dumps({"text": text, "entities": entities}), flush=True)


def evaluate(arguments: Namespace) -> None:
    """Score a model on annotated data."""
    from secfedner.data._sources import load
    from secfedner.report._summary import print_scores

    documents = load(arguments.paths)
    scores = _load(arguments).evaluate(documents)
    if arguments.json:
        print(json.dumps(asdict(scores)))
    else:
        print_scores(scores)


def _add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a run folder, or its model/")
    help = "the model's public vectors, if their file has moved"
    parser.add_argument("--vectors", metavar="FILE", type=Path, help=help)


def _load(arguments: Namespace) -> "Tagger":
    from secfedner.model._tagger import Tagger
    from secfedner.report._display import display

    with display() as progress:
        return Tagger._load(arguments.model, arguments.vectors, progress)
