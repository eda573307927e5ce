"""What a run that goes on must check of its data, so that its earlier rounds' ε stays true."""

from dataclasses import replace
from pathlib import Path

from secfedner._files import files_in
from secfedner.errors import InputError
from secfedner.plan.rules import Facts
from secfedner.plan.settings import Settings
from secfedner.plan.starting import check_data
from secfedner.runs.folder import RunFolder
from secfedner.runs.inputs import Inputs
from secfedner.train.corpus import Corpus
from secfedner.train.sources import DataPaths


def has_same_files(before: Inputs, sources: DataPaths) -> bool:
    """Whether each path is the stored one, or has the name of a stored one that is gone."""
    return _is_same_or_moved(before.sources, sources.paths())


def _is_same_or_moved(old: object, new: object) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_is_same_or_moved(old[k], new[k]) for k in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_is_same_or_moved, old, new))
    if isinstance(old, str) and isinstance(new, str):
        if Path(old).exists():
            return Path(old).resolve() == Path(new).resolve()
        return Path(old).name == Path(new).name
    return old == new


def level_as_begun(sources: DataPaths, subject: str | None) -> str | None:
    """Earlier releases took `folder` for a file's own folder, however deep it lay.

    This gives the `subject` to go on with in nested folders, and None if none are nested.
    """
    depths = _depths(list(sources.paths().values())) - {0}
    if max(depths, default=0) < 2:
        return None
    own = f"folder:{min(depths)}"
    if len(depths) == 1 and subject not in ("folder", own):
        raise InputError(
            "This run began with each file's own folder as its subject, and its earlier rounds "
            f"protect no other unit. Go on with --subject {own}, or start a new run."
        )
    return own if subject == "folder" else subject


def _depths(paths: object) -> set[int]:
    """How many folders lie between each of these folders and its files."""
    if isinstance(paths, list):
        return {depth for each in paths for depth in _depths(each)}
    if isinstance(paths, str) and Path(paths).is_dir():
        return {len(file.relative_to(paths).parts) - 1 for file in files_in(Path(paths))}
    return set()


def has_same_training(before: Inputs, plan: Settings, corpus: Corpus) -> bool:
    digests = before.digests
    return digests.can_be_checked and not digests.differs(
        "training", corpus.digests(plan)["training"]
    )


def checked_against(before: Inputs, plan: Settings, corpus: Corpus, is_doubted: bool) -> Corpus:
    """The corpus, with the weaknesses of the earlier rounds too. A new one is refused.

    `is_doubted` says that a new run would be refused with these subjects.
    """
    was, now = before.facts, corpus.facts
    is_same = has_same_training(before, plan, corpus)
    new = Facts(
        shared_subjects=now.shared_subjects and not (was.shared_subjects or is_same),
        held_out_subjects=now.held_out_subjects and not was.held_out_subjects,
        held_out_documents=now.held_out_documents and not was.held_out_documents,
    )
    if any(before.digests.differs(*each) for each in corpus.digests(plan).items()):
        check_data(plan, new, corpus.overlaps.places)
    if plan.sampled_unit == "subject":
        if not is_same and not is_doubted:
            _refuse_merged_subjects(before, plan, corpus)
        # A person who may have been several subjects is as exposed as one at several sites.
        if is_doubted or (not is_same and _has_fewer_units(was, now)):
            now = replace(now, shared_subjects=True)
    return replace(corpus, facts=_true_of_either(was, now))


def _has_fewer_units(was: Facts, now: Facts) -> bool:
    """The stored count is exact in some releases, and rough in others."""
    return (now.units or 0) < (was.units or 0) and was.units != now.for_storage()["units"]


def _refuse_merged_subjects(before: Inputs, plan: Settings, corpus: Corpus) -> None:
    """Today's spelling of ids can join two subjects, such as 4711 and 4711.0, unasked."""
    was, now = before.facts, corpus.facts
    text, _ = corpus.digests(plan)["training"].split("-")
    is_same_text = before.digests.by_part.get("training", "").startswith(text)
    is_halved = _has_fewer_units(was, now) and 2 * (now.units or 0) < (was.units or 0)
    if is_halved or (is_same_text and not before.has_other_reading):
        raise InputError(
            "The training data has other subjects than this run began with, or far fewer, so ε "
            "would not hold for them in its earlier rounds. Give the data and the --subject that "
            "it began with, or start a new run."
        )


def _true_of_either(before: Facts, now: Facts) -> Facts:
    """The model has learnt from both readings, so a weakness of either one stays."""
    return replace(
        now,
        repeated_documents=before.repeated_documents or now.repeated_documents,
        shared_subjects=before.shared_subjects or now.shared_subjects,
        held_out_subjects=before.held_out_subjects or now.held_out_subjects,
        held_out_documents=before.held_out_documents or now.held_out_documents,
        counts_sentences=before.counts_sentences or now.counts_sentences,
        has_subjects=before.has_subjects and now.has_subjects,
    )


def record_weaknesses(folder: RunFolder, found: Facts) -> None:
    """For the report, the card and the audit, which read the folder's facts."""
    inputs = folder.inputs()
    facts = _true_of_either(found, inputs.facts)
    if facts != inputs.facts:
        folder.save_inputs(replace(inputs, facts=facts))
