"""`secfedner data`."""

import json
import shlex
from argparse import Namespace
from pathlib import Path

from secfedner._cli.common import read_options_of
from secfedner._data.corpora import CORPORA
from secfedner._data.formats.writers import WRITERS
from secfedner._data.options import ReadWarnings
from secfedner._data.reading import check_data, read_source
from secfedner._download import download_files
from secfedner._features import glove
from secfedner._files import files_of, output_file
from secfedner._report.summary import print_inventory
from secfedner._report.terminal import display, warn_of
from secfedner.errors import InputError


def check(arguments: Namespace) -> None:
    found = check_data(arguments.paths, arguments.test or [], read_options_of(arguments))
    if arguments.json:
        print(json.dumps(found))
    else:
        print_inventory(found)


def convert(arguments: Namespace) -> None:
    notices = ReadWarnings()
    documents = read_source(arguments.paths, read_options_of(arguments), notices)
    content = "".join(WRITERS[arguments.to](documents, notices)).encode()
    with output_file(arguments.out, files_of(arguments.paths)) as file:
        file.write(content)
    warn_of(notices)


def get(arguments: Namespace) -> None:
    if corpus := CORPORA.get(arguments.name):
        folder = arguments.out or Path("data", arguments.name)
        with display() as progress:
            digests = {name: digest for name, (_, digest) in corpus.files.items()}
            download_files(arguments.url or corpus.url, digests, folder, progress)
        command = f"secfedner run {shlex.join(corpus.flags(folder))}"
        print(f"{corpus.credit}\nIt is in {folder}\nTrain on it with: {command}")
        return
    if arguments.out:
        raise InputError("GloVe goes into the cache. Leave out --out, and set SECFEDNER_CACHE.")
    with display() as progress:
        archive = glove.get(arguments.url, progress)
    print(f"{glove.CREDIT}\nIt is in {archive}\nUse it with: secfedner run --vectors glove")
