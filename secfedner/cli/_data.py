"""`secfedner data`."""

import json
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from secfedner._data.corpora import CORPORA
from secfedner._files import files_of
from secfedner._outputs import output_file
from secfedner.cli import _reading
from secfedner.errors import InputError

_PATHS_HELP = "annotated files or folders"


def add_check_options(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help=_PATHS_HELP)
    help = "held-out data, to look for text that PATH has too"
    parser.add_argument("--test", metavar="PATH", type=Path, action="append", help=help)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    _reading.add_options_and_plan(parser)


def add_convert_options(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help=_PATHS_HELP)
    parser.add_argument("--to", choices=["jsonl", "conll"], required=True)
    parser.add_argument("--out", metavar="FILE", type=Path, help="a new file (default: stdout)")
    _reading.add_options_and_plan(parser)


def add_get_options(parser: ArgumentParser) -> None:
    help = f"glove (Stanford's vectors, for --vectors glove), or a corpus: {', '.join(CORPORA)}"
    parser.add_argument("name", metavar="NAME", choices=["glove", *CORPORA], help=help)
    parser.add_argument("--url", help="a mirror of GloVe's archive, or of a corpus's folder")
    help = "a corpus's folder (default: data/NAME)"
    parser.add_argument("--out", metavar="DIR", type=Path, help=help)


def check(arguments: Namespace) -> None:
    """Count what annotated files hold, and list what reading them left out or changed."""
    from secfedner._data.check import check_data
    from secfedner._report.summary import print_inventory

    found = check_data(arguments.paths, arguments.test or [], _reading.reading_of(arguments))
    if arguments.json:
        print(json.dumps(found))
    else:
        print_inventory(found)


def convert(arguments: Namespace) -> None:
    """Write annotated files again as JSONL or as CoNLL columns."""
    from secfedner._data.formats.writers import WRITERS
    from secfedner._data.options import ReadWarnings
    from secfedner._data.reading import read_source
    from secfedner._report.terminal import warn_of

    notices = ReadWarnings()
    documents = read_source(arguments.paths, _reading.reading_of(arguments), notices)
    content = "".join(WRITERS[arguments.to](documents, notices)).encode()
    with output_file(arguments.out, files_of(arguments.paths)) as file:
        file.write(content)
    warn_of(notices)


def get(arguments: Namespace) -> None:
    """Download public vectors or a public corpus."""
    from secfedner._features import glove
    from secfedner._report.terminal import display

    if corpus := CORPORA.get(arguments.name):
        folder = arguments.out or Path("data", arguments.name)
        with display() as progress:
            corpus.get(folder, arguments.url, progress)
        command = f"secfedner run {shlex.join(corpus.flags(folder))}"
        print(f"{corpus.credit}\nIt is in {folder}\nTrain on it with: {command}")
        return
    if arguments.out:
        raise InputError("GloVe goes into the cache. Leave out --out, and set SECFEDNER_CACHE.")
    with display() as progress:
        archive = glove.get(arguments.url, progress)
    print(f"{glove.CREDIT}\nIt is in {archive}\nUse it with: secfedner run --vectors glove")
