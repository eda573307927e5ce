"""`split_data`: divide annotated notes so that no subject and no text is in two parts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from secfedner._arguments import as_path, check_inputs
from secfedner._files import PathLike, atomic_file, output_files
from secfedner._spelling import for_the_caller
from secfedner.annotating.arguments import check_count, check_share, reading_options
from secfedner.annotating.set_aside import as_set_aside, sampled_notes
from secfedner.annotating.subjects import (
    DEV,
    TEST,
    TRAIN,
    Group,
    count_subjects,
    groups_of,
    notes_of,
    require_clear_subjects,
    without_texts_of,
)
from secfedner.data.document import Tokenised
from secfedner.data.formats.label_studio import SAMPLE_PART
from secfedner.data.formats.writers import WRITERS
from secfedner.data.options import ReadWarnings
from secfedner.data.reading import Source, read_source
from secfedner.errors import InputError

_TEST_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class Split:
    """What `split_data` wrote. Its attributes are the keys of `data split --json`.

    Attributes:
        parts: For each part, its `path`, and its number of `subjects`, `notes` and `entities`.
        was_set_aside: Whether the test part is the one that `sample_data` set aside.
        warnings: What was left out, moved or assumed.
    """

    parts: Mapping[str, Mapping[str, Any]]
    was_set_aside: bool
    warnings: Sequence[str] = field(repr=False)


def split_data(
    paths: Source,
    out: PathLike,
    *,
    test_share: float | None = None,
    dev_share: float = 0.0,
    sites: int | None = None,
    plan: PathLike | None = None,
    as_site: str | None = None,
    **options: Any,
) -> Split:
    """Split annotated notes by subject into JSONL files: `train`, `dev` and `test`, or sites.

    Args:
        paths: The data: paths, a DataFrame, or documents.
        out: The folder for the files. None that exists is replaced.
        test_share: The share of the subjects to test on. The default is the part that
            `sample_data` set aside, or 0.2 of data that did not come from it.
        dev_share: The share of the other subjects that becomes a dev set.
        sites: Deal the training part to this many sites, as `site-1.jsonl` and so on.
        plan: A plan's TOML file, to take reading options from.
        as_site: A site in `plan`, whose own reading options apply too.
        **options: Reading options, as for `read`. They override the plan's.
    """
    check_inputs(paths=paths, plan=plan)
    check_share("--test-share", 0 if test_share is None else test_share)
    check_share("--dev-share", dev_share)
    if sites is not None:
        check_count("--sites", sites, 2)
    folder, notices = as_path("out", out), ReadWarnings()
    reading = reading_options(plan, as_site, options)
    documents = read_source(paths, reading, notices)
    require_clear_subjects(documents)

    sampled = sampled_notes(paths, reading)
    if sampled and test_share is not None:
        raise InputError(
            "`secfedner data sample` or an earlier split has set a test part aside in these notes. "
            "The others would be no fair test. Leave out --test-share."
        )
    if sampled:
        test, groups = as_set_aside(documents, sampled)
        if not test:
            notices.say("No note that was set aside for testing is annotated yet.")
    else:
        share = _TEST_SHARE if test_share is None else test_share
        test, groups = _first(share, groups_of(documents))
    dev, groups = _first(dev_share, groups)
    training = _dealt(groups, sites) if sites else {TRAIN: notes_of(groups)}
    held_out = {name: notes for name, notes in ((TEST, test), (DEV, dev)) if notes}
    parts = _with_each_text_once(held_out | training, notices)
    if not all(parts.values()):
        raise _too_few(count_subjects(documents))

    files = {name: folder / f"{name}.jsonl" for name in (*training, *reversed(held_out))}
    with output_files(files.values(), folder) as staged:
        for name, path in files.items():
            with atomic_file(staged(path), path) as file:
                file.writelines(_lines(name, parts[name], notices))
    _warn_of_untrained(notes_of(groups), [*test, *dev], notices)
    if not documents[0].subject and not reading.subject:
        notices.say("The notes name no subject, so each counts as a patient of its own.")
    return Split(
        parts={name: _summary(parts[name], path) for name, path in files.items()},
        was_set_aside=bool(sampled and test),
        warnings=list(map(for_the_caller, notices.warnings())),
    )


def _lines(part: str, notes: Sequence[Tokenised], notices: ReadWarnings) -> Iterator[bytes]:
    """A test note says that it is one, so that it stays one when it is split with newer notes."""
    for line in WRITERS["jsonl"](notes, notices):
        if part == TEST:
            line = json.dumps(json.loads(line) | {SAMPLE_PART: TEST}) + "\n"
        yield line.encode()


def _first(share: float, groups: list[Group]) -> tuple[list[Tokenised], list[Group]]:
    count = max(round(share * len(groups)), 1) if share else 0
    return notes_of(groups[:count]), groups[count:]


def _dealt(groups: Sequence[Group], sites: int) -> dict[str, list[Tokenised]]:
    """Each group goes to the site that has the fewest notes so far."""
    if sites > len(groups):
        raise InputError(
            f"There are {sites:,} sites, but only {len(groups):,} subjects to train on. Lower "
            "--sites, or give more data."
        )
    parts: dict[str, list[Tokenised]] = {f"site-{n}": [] for n in range(1, sites + 1)}
    for group in groups:
        min(parts.values(), key=len).extend(group)
    return parts


def _with_each_text_once(
    parts: Mapping[str, list[Tokenised]], notices: ReadWarnings
) -> dict[str, list[Tokenised]]:
    """A stock phrase that many subjects have stays in the first part that has it."""
    kept, earlier = {}, list[Tokenised]()
    for name, notes in parts.items():
        kept[name] = without_texts_of(earlier, notes)
        earlier += kept[name]
        what = "Notes left out, since another part has the same text"
        notices.add(what, f"the part {name}", len(notes) - len(kept[name]))
    return kept


def _too_few(subjects: int) -> InputError:
    return InputError(
        f"A part would be empty, with only {subjects:,} subjects and none of them in two parts. "
        "Annotate more, or lower --test-share, --dev-share or --sites."
    )


def _warn_of_untrained(
    training: Sequence[Tokenised], held_out: Sequence[Tokenised], notices: ReadWarnings
) -> None:
    trained = {entity.label for document in training for entity in document.entities}
    scored = {entity.label for document in held_out for entity in document.entities}
    untrained = sorted(scored - trained)
    if untrained:
        notices.say(f"Labels that only the held-out notes have: {', '.join(untrained)}.")


def _summary(documents: Sequence[Tokenised], path: Path) -> dict[str, Any]:
    return {
        "path": str(path),
        "subjects": count_subjects(documents),
        "notes": len(documents),
        "entities": sum(len(document.entities) for document in documents),
    }
