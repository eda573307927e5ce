"""The notes on which a figure, a card or a leak budget would be untrue."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from secfedner.data.document import Tokenised
from secfedner.data.options import ReadOptions
from secfedner.data.subjects import parse_subject
from secfedner.errors import InputError
from secfedner.evaluation.overlap import Overlap


def refuse_trained_on(overlap: Overlap) -> None:
    if overlap.trained:
        raise InputError(
            f"The model was trained on {len(overlap.trained):,} of these notes, or on their "
            f"subjects (first in {overlap.trained[0].place}), so the figures would flatter it. "
            "Give only notes of subjects that it has never seen."
        )


def refuse_unchecked(overlap: Overlap) -> None:
    if overlap.gaps:
        raise InputError(
            "It cannot be checked that these notes are new to the model: "
            f"{'; '.join(overlap.gaps)}. If none of them, and no note of their subjects, was used "
            "to train or tune this model or one that it learnt from, state that with --unseen."
        )


def refuse_unfit_for_budget(
    notes: Sequence[Tokenised], reading: ReadOptions, overlap: Overlap, unannotated: Collection[str]
) -> None:
    if not all(note.is_delimited for note in notes):
        raise InputError(
            "A leak budget is about whole notes, and these files do not mark where one begins. "
            "Add -DOCSTART- lines, or give a format that has documents."
        )
    if overlap.tuned:
        raise InputError(
            f"{len(overlap.tuned):,} of these notes, or their subjects, are in the run's dev set "
            f"(first in {overlap.tuned[0].place}), whose scores may have guided the model. Give "
            "notes that were kept out of the run, or that were only its --test."
        )
    unnamed = [note for note in notes if not note.subject]
    if unnamed and not parse_subject(reading.subject).is_none:
        raise InputError(
            f"A leak budget counts people, and {len(unnamed):,} of these notes name no subject "
            f"(first in {unnamed[0].place}). Give each note its patient's id, and name that field "
            "with --subject. If no two notes are about one person, state that with --subject none."
        )
    ignored = {old for old, new in (reading.label_map or {}).items() if new == "O"}
    unknown = sorted(set(unannotated) - ignored)
    if unknown:
        raise InputError(
            f"These notes are not annotated for {', '.join(unknown)}, so they cannot show how "
            "often a note leaks. Give notes that are, or leave such types out of the budget with "
            f"--label-map {','.join(f'{label}=O' for label in unknown)}."
        )


def direct_labels(
    patterns: Sequence[str],
    *,
    known: Collection[str],
    annotated: Collection[str],
    unannotated: Collection[str],
) -> set[str]:
    """The labels that `--direct` names. Those that the notes cannot show would never leak."""
    labels, direct = sorted({*known, *annotated}), set[str]()
    for pattern in patterns:
        matches = {label for label in labels if label == pattern or fnmatchcase(label, pattern)}
        if not matches:
            raise InputError(
                f"--direct has {pattern!r}, which is no label. The labels are: {', '.join(labels)}."
            )
        direct |= matches
    unmeasured = direct if direct.isdisjoint(annotated) else direct.intersection(unannotated)
    if unmeasured:
        raise InputError(
            f"These notes are not annotated for {', '.join(sorted(unmeasured))}, so they cannot "
            "show what is left of those. Give notes that are, or take those out of --direct."
        )
    return direct
