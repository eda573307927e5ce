"""`learning_curve`: train on growing parts of the annotated notes, to see if more would help."""

import math
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secfedner._arguments import check_inputs, check_switches, optional_path
from secfedner._files import PathLike
from secfedner._spelling import for_the_caller
from secfedner.annotating.subjects import (
    Group,
    count_subjects,
    groups_of,
    notes_of,
    require_clear_subjects,
    without_texts_of,
)
from secfedner.data.document import Tokenised
from secfedner.data.options import ReadWarnings, options_of_site
from secfedner.data.reading import Source, read_source
from secfedner.errors import InputError
from secfedner.models.scoring import RESAMPLES
from secfedner.plan.files import settings_in
from secfedner.plan.plan import Plan
from secfedner.report.terminal import display
from secfedner.tagger import Tagger
from secfedner.train.run import run

_FOLDS = 3
# Of the subjects outside a fold. Each is twice the one before, and includes it.
_SHARES = (0.25, 0.5, 1.0)
_FEWEST_SUBJECTS = 12
# A smaller gain in F1 is not worth twice the annotation.
_WORTHWHILE = 0.01

Figures = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class LearningCurve:
    """What `learning_curve` measured. Its attributes are the keys of `data curve --json`.

    Attributes:
        points: For each size, the mean number of `subjects` and `notes` that were trained on, the
            `precision`, `recall` and `f1` on the others, and `f1_interval`.
        gain: What the last doubling of the subjects added to F1.
        gain_interval: Like `f1_interval`, a 95% interval from resampling the scored subjects.
        more_would_help: None if the notes are too few to tell.
        verdict: The same, in words.
        warnings: What was left out, moved or assumed in reading.
    """

    points: Sequence[Mapping[str, Any]]
    gain: float
    gain_interval: Sequence[float]
    more_would_help: bool | None
    verdict: str
    warnings: Sequence[str] = field(repr=False)


def learning_curve(
    paths: Source,
    *,
    locale: str | None = None,
    plan: PathLike | None = None,
    as_site: str | None = None,
    progress: bool = False,
    **options: Any,
) -> LearningCurve:
    """Say whether annotating more notes would help, by cross-validation over their subjects.

    It trains the linear model nine times, at one site and with no differential privacy, in a
    temporary folder that only you can read. No model is kept.

    Args:
        paths: Annotated notes: paths, a DataFrame, or documents.
        locale: The notes' language and country, such as `en_GB`.
        plan: A plan's TOML file, to take reading options and the locale from.
        as_site: A site in `plan`, whose own reading options apply too.
        progress: Show progress on stderr.
        **options: Reading options, as for `read`. They override the plan's.
    """
    check_switches(progress=progress)
    check_inputs(paths=paths, plan=plan)
    settings, notices = settings_in(optional_path("plan", plan)), ReadWarnings()
    documents = read_source(paths, options_of_site(settings, as_site, options), notices)
    require_clear_subjects(documents)
    groups = groups_of(documents)
    annotated = sum(any(note.entities for note in group) for group in groups)
    if annotated < _FEWEST_SUBJECTS:
        raise InputError(
            f"A learning curve needs {_FEWEST_SUBJECTS} subjects with an entity, and these notes "
            f"have {annotated}. With so few, more will help: annotate more."
        )
    labels = sorted({entity.label for document in documents for entity in document.entities})
    one_site = Plan(
        clients=1, model="linear", labels=labels, locale=locale or settings.get("locale")
    )

    # For each share and group: the right, the predicted and the true entities.
    counts = np.zeros((len(_SHARES), len(groups), 3))
    # For each share and fold: the subjects and the notes that were trained on.
    sizes = np.zeros((len(_SHARES), _FOLDS, 2))
    with display(progress) as shown:
        for done, (fold, step) in enumerate(np.ndindex(_FOLDS, len(_SHARES))):
            shown.advance("Training", done, _FOLDS * len(_SHARES))
            train = _training_notes(groups, fold, _SHARES[step])
            sizes[step, fold] = count_subjects(train), len(train)
            counts[step, fold::_FOLDS] = _counts(one_site, train, groups[fold::_FOLDS])
        shown.advance("Training", _FOLDS * len(_SHARES), _FOLDS * len(_SHARES))
    return _curve(counts, sizes.mean(axis=1), list(map(for_the_caller, notices.warnings())))


def _training_notes(groups: Sequence[Group], fold: int, share: float) -> list[Tokenised]:
    # Each fold begins at another place, so that the small sizes do not all have the same subjects.
    start = fold * len(groups) // _FOLDS
    order = [*range(start, len(groups)), *range(start)]
    others = [groups[at] for at in order if at % _FOLDS != fold]
    chosen = notes_of(others[: math.ceil(share * len(others))])
    return without_texts_of(notes_of(groups[fold::_FOLDS]), chosen)


def _counts(plan: Plan, train: Sequence[Tokenised], held_out: Sequence[Group]) -> Figures:
    """For each group: the right, the predicted and the true entities."""
    counts = np.zeros((len(held_out), 3))
    counts[:, 2] = [sum(len(note.entities) for note in group) for group in held_out]
    if not any(note.entities for note in train):
        return counts
    # A run's warnings are about a model that will be shared, and about labels that a part lacks.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        tagger = Tagger.load(run(plan, train=train, out=Path(folder, "run"), workers=1).folder)
        for row, group in zip(counts, held_out, strict=True):
            for note, tagged in zip(group, tagger.pipe([n.text for n in group]), strict=True):
                row[:2] += len(set(note.entities) & set(tagged.entities)), len(tagged.entities)
    return counts


def _f1(counts: Figures) -> Figures:
    right, found, true = np.moveaxis(counts, -1, 0)
    f1: Figures = 2 * right / np.maximum(found + true, 1)
    return f1


def _curve(counts: Figures, sizes: Figures, notes_on_reading: list[str]) -> LearningCurve:
    """Every size is scored on the same resamples, so the gain's interval is that of pairs."""
    groups, rng = counts.shape[1], np.random.default_rng(0)
    draws = (np.bincount(rng.integers(groups, size=groups), None, groups) for _ in range(RESAMPLES))
    resampled = np.array([_f1(copies @ counts) for copies in draws])
    totals = counts.sum(axis=1)
    f1 = _f1(totals).tolist()
    points = [
        {
            "subjects": round(sizes[step, 0]),
            "notes": round(sizes[step, 1]),
            "precision": right / max(found, 1),
            "recall": right / true,
            "f1": f1[step],
            "f1_interval": np.percentile(resampled[:, step], [2.5, 97.5]).tolist(),
        }
        for step, (right, found, true) in enumerate(totals.tolist())
    ]
    gain = f1[-1] - f1[-2]
    low, high = np.percentile(resampled[:, -1] - resampled[:, -2], [2.5, 97.5]).tolist()
    helps, advice = verdict_on(gain, low, high, f1[-1])
    return LearningCurve(
        points=points,
        gain=gain,
        gain_interval=[low, high],
        more_would_help=helps,
        verdict=(
            f"{advice} The last doubling changed F1 by {100 * gain:+.1f} points (95% interval "
            f"{100 * low:+.1f} to {100 * high:+.1f})."
        ),
        warnings=notes_on_reading,
    )


def verdict_on(gain: float, low: float, high: float, f1: float) -> tuple[bool | None, str]:
    """Whether more would help. `low` and `high` are the ends of the gain's interval."""
    if low > 0 and gain >= _WORTHWHILE:
        return True, "More notes would help."
    # A curve is also flat where the model has not begun to learn.
    if high < _WORTHWHILE and f1 > 0.5:
        return False, "More notes like these would add little to this model."
    return None, "These notes are too few to tell. Annotate more, and ask again."
