"""The work of `secfedner data`: check annotated data, convert it, and download public data."""

import copy
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from secfedner._arguments import check_inputs, check_switches, optional_path, wrong_type
from secfedner._download import download_files
from secfedner._files import PathLike, output_file
from secfedner._spelling import for_the_caller
from secfedner.data.checks import DataCheck, Part, check_parts, refusals
from secfedner.data.corpora import CORPORA
from secfedner.data.document import Document
from secfedner.data.formats.writers import WRITERS
from secfedner.data.options import ReadWarnings, options_of_site
from secfedner.data.reading import Source, read_source
from secfedner.data.subject_reader import UnnamedSubjectError
from secfedner.errors import InputError
from secfedner.plan.files import settings_in
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import site_names
from secfedner.report.terminal import display
from secfedner.vocab import named_vectors


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """The converted file's `content`, and what was left out, moved or assumed on the way."""

    content: str = field(repr=False)
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Download:
    """Where public data lies, whose work it is, and a command that uses it."""

    path: Path
    credit: str
    command: str


def check_data(
    paths: Source | Sequence[Source],
    *,
    test: Source | Sequence[Source] | None = None,
    plan: PathLike | None = None,
    as_site: str | None = None,
    **options: Any,
) -> DataCheck:
    """Count what annotated data holds, and say whether training would take it.

    Args:
        paths: One site's data, as `run` takes it, or a list with each site's.
        test: Held-out data, to check for text that is also in the training data.
        plan: A plan's TOML file, to take reading options and labels from.
        as_site: A site in `plan`, whose own reading options apply too.
        **options: Reading options, as for `read`. They override the plan's.
    """
    check_inputs(paths=paths, test=test, plan=plan)
    settings, notices = settings_in(optional_path("plan", plan)), ReadWarnings()
    reading = options_of_site(settings, as_site, options)
    unannotated = settings["sites"][as_site].get("unannotated", ()) if as_site else ()
    reasons: list[str] = []

    def part(key: str, source: Source) -> Part:
        nonlocal notices
        before = copy.deepcopy(notices)
        try:
            documents = read_source(source, reading, notices)
        except UnnamedSubjectError as error:
            # The counts are still of use. What was noted up to the error must not count twice.
            reasons.append(str(error))
            notices = before
            documents = read_source(source, reading, notices, checks_ids=False)
        name = str(source) if isinstance(source, str | Path) else key
        return Part(name, documents, as_site or key, unannotated)

    sources, held_out = _each(paths), [] if test is None else _each(test)
    sites = list(map(part, site_names(Plan.draft(), len(sources)), sources))
    tests = [part(f"test-{number}", source) for number, source in enumerate(held_out, start=1)]
    found = check_parts(sites, tests, settings.get("labels"), notices, [*reasons, *refusals(sites)])
    return replace(
        found,
        warnings=list(map(for_the_caller, found.warnings)),
        refusals=list(map(for_the_caller, found.refusals)),
    )


def _each(data: Any) -> list[Source]:
    """A list of documents is one site's."""
    is_several = isinstance(data, list | tuple) and data and not isinstance(data[0], Document)
    return list(data) if is_several else [data]


def convert_data(
    paths: Source,
    *,
    to: str,
    out: PathLike | None = None,
    plan: PathLike | None = None,
    as_site: str | None = None,
    **options: Any,
) -> Conversion:
    """Convert annotated data to secfedner's JSONL, or to CoNLL columns.

    Args:
        paths: The data: paths, a DataFrame, or documents.
        to: `"jsonl"` or `"conll"`.
        out: A new file to write. One that exists is never replaced.
        plan: A plan's TOML file, to take reading options from.
        as_site: A site in `plan`, whose own reading options apply too.
        **options: Reading options, as for `read`. They override the plan's.
    """
    if not isinstance(to, str) or to not in WRITERS:
        raise InputError(f"--to must be {' or '.join(WRITERS)}.")
    check_inputs(paths=paths, plan=plan)
    target, notices = optional_path("out", out), ReadWarnings()
    reading = options_of_site(settings_in(optional_path("plan", plan)), as_site, options)
    content = "".join(WRITERS[to](read_source(paths, reading, notices), notices))
    if target:
        with output_file(target, ()) as file:
            file.write(content.encode())
    return Conversion(content=content, warnings=list(map(for_the_caller, notices.warnings())))


def get_data(
    name: str, *, url: str | None = None, out: PathLike | None = None, progress: bool = False
) -> Download:
    """Download public word vectors or a public corpus, unless it is here already.

    Args:
        name: `"glove"`, `"glove-cased"`, `"fasttext-"` and a language's code, or a corpus such as
            `"wnut17"`.
        url: A mirror: the address of the vectors' file, or of the corpus's folder.
        out: The folder for a corpus. The default is `data/NAME`. Vectors go into the cache.
        progress: Whether to show progress on stderr.
    """
    check_switches(progress=progress)
    for argument, value in (("name", name), ("url", "" if url is None else url)):
        if not isinstance(value, str):
            raise wrong_type(argument, value, "a string")
    corpus, vectors = CORPORA.get(name), named_vectors.named(name)
    with display(progress) as shown:
        if corpus:
            folder = optional_path("out", out) or Path("data", name)
            digests = {file.name: file.sha256 for file in corpus.files}
            download_files(url or corpus.url, digests, folder, shown)
            flags = [part for file in corpus.files for part in (file.flag, str(folder / file.name))]
            command = f"secfedner run {shlex.join(flags)}"
            return Download(path=folder, credit=corpus.credit, command=command)
        if not vectors:
            raise InputError(
                "Name glove, glove-cased, fasttext- and a language's code, such as fasttext-es, "
                f"or a corpus: {', '.join(CORPORA)}."
            )
        if out:
            raise InputError("Vectors go into the cache. Leave out --out, and set SECFEDNER_CACHE.")
        archive = named_vectors.get(vectors, url, shown)
    return Download(path=archive, credit=vectors.credit, command=f"secfedner run --vectors {name}")
