"""`secfedner data`."""

import copy
import json
import shlex
from argparse import Namespace
from pathlib import Path

from secfedner._download import download_files
from secfedner._files import files_of, output_file
from secfedner.cli.common import read_options_of
from secfedner.data.checks import Part, check_data, refusals
from secfedner.data.corpora import CORPORA
from secfedner.data.formats.writers import WRITERS
from secfedner.data.options import ReadWarnings
from secfedner.data.reading import read_source
from secfedner.data.subject_reader import UnnamedSubjectError
from secfedner.errors import InputError
from secfedner.plan.files import settings_in
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import site_names
from secfedner.report.summary import print_inventory
from secfedner.report.terminal import display, warn_of
from secfedner.vocab import named_vectors


def check(arguments: Namespace) -> None:
    """Each path is checked as one site's, as `run --site` would take it."""
    options, notices = read_options_of(arguments), ReadWarnings()
    in_file = settings_in(arguments.plan)
    own = in_file.get("sites", {}).get(arguments.as_site, {})
    reasons: list[str] = []

    def part(path: Path, key: str = "") -> Part:
        nonlocal notices
        before = copy.deepcopy(notices)
        try:
            documents = read_source([path], options, notices)
        except UnnamedSubjectError as error:
            # The counts are still of use. What was noted up to the error must not count twice.
            reasons.append(str(error))
            notices = before
            documents = read_source([path], options, notices, checks_ids=False)
        return Part(str(path), documents, arguments.as_site or key, own.get("unannotated", ()))

    sites = list(map(part, arguments.paths, site_names(Plan.draft(), len(arguments.paths))))
    tests = list(map(part, arguments.test or []))
    reasons.extend(refusals(sites))
    found = check_data(sites, tests, in_file.get("labels"), notices, reasons)
    if arguments.json:
        print(json.dumps(found))
    else:
        print_inventory(found)
    if reasons:
        raise InputError(f"`secfedner run` would refuse this data. {reasons[0]}")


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
    if (vectors := named_vectors.named(arguments.name)) is None:
        raise InputError(
            f"Name glove, fasttext- and a language's code, such as fasttext-es, or a corpus: "
            f"{', '.join(CORPORA)}."
        )
    if arguments.out:
        raise InputError("Vectors go into the cache. Leave out --out, and set SECFEDNER_CACHE.")
    with display() as progress:
        archive = named_vectors.get(vectors, arguments.url, progress)
    use = f"secfedner run --vectors {arguments.name}"
    print(f"{vectors.credit}\nIt is in {archive}\nUse it with: {use}")
