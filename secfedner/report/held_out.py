"""What a model card says of a model's performance, measured on annotated notes."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from secfedner._progress import Progress
from secfedner.data.document import Tokenised, bare_text
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.models.scoring import Miss, Scores
from secfedner.models.tagging import Pipeline
from secfedner.plan.resolved import ResolvedPlan
from secfedner.redact.budget import (
    Outcome,
    method_of,
    outcomes_of,
    share_of_documents,
    subjects_of,
    wide_interval,
)
from secfedner.redact.profile import Profile
from secfedner.report.markdown import codes
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.vector_files import VectorFiles

_LEFT_OUT = (
    "The model was trained on {:,} of the held-out documents, or on their subjects. This card "
    "leaves them out, so its figures differ from the run's own scores."
)
DEV = (
    "The held-out notes include the run's dev set. If its scores chose the model or any setting, "
    "these figures flatter the model."
)
_UNCHECKED = (
    "This card does not confirm that the held-out notes and their subjects are new to the model. "
    "If they are not, these figures flatter it."
)
_DROPPED = "A label map took {} out of the annotations. No figure here counts what is left of them."
_UNANNOTATED = (
    "Some sites did not annotate {}. In their held-out notes, no figure here counts what is left "
    "of these types."
)
_MODEL_ALONE = (
    "Here, redaction means removing the model's own spans. `secfedner redact` adds safety nets, "
    "which `secfedner evaluate --card` measures too."
)


class Share(NamedTuple):
    """A fraction, with the two ends of its 95% interval."""

    value: float
    interval: Sequence[float]


class TypeRow(NamedTuple):
    """How much of one type the model found exactly, and how much redaction wholly removed."""

    label: str
    entities: int
    recall: Share
    removed: Share


@dataclass(frozen=True)
class HeldOut:
    """A card's figures, with what they were measured on and what limits them."""

    name: str  # such as "the test set"
    method: str  # what was applied to the notes
    documents: int | None  # None where the files do not mark them
    subjects: int | None
    scores: Scores
    types: list[TypeRow]  # the lowest recall first
    leaking: Share | None
    leaking_direct: Share | None
    direct: Collection[str]
    caveats: Sequence[str]

    @classmethod
    def of(
        cls,
        name: str,
        method: str,
        documents: Sequence[Tokenised],
        evaluation: tuple[Scores, Sequence[Miss]],
        outcomes: Sequence[Outcome] | None,
        direct: Collection[str] = (),
        caveats: Sequence[str] = (),
    ) -> "HeldOut":
        """Without `outcomes` of the whole redaction, what the model's own spans leave counts."""
        (scores, misses), subjects = evaluation, subjects_of(documents)
        entities = [Counter(entity.label for entity in each.entities) for each in documents]
        missed, left = ([Counter[str]() for _ in documents] for _ in range(2))
        for miss in misses:
            missed[miss.document - 1][miss.entity.label] += 1
            left[miss.document - 1][miss.entity.label] += miss.leaks
        if outcomes is not None:
            left = [outcome.leaking for outcome in outcomes]

        def share(label: str, lost: Sequence[Counter[str]]) -> Share:
            wholes = [each[label] for each in entities]
            parts = [whole - each[label] for whole, each in zip(wholes, lost, strict=True)]
            value, interval = wide_interval(parts, wholes, subjects)
            return Share(value, interval)

        totals = sum(entities, Counter[str]())
        types = [TypeRow(k, count, share(k, missed), share(k, left)) for k, count in totals.items()]
        is_marked = all(document.is_delimited for document in documents)

        def leaking(labels: Collection[str]) -> Share | None:
            leaks = [any(each[label] for label in labels) for each in left]
            value, interval = share_of_documents(leaks, subjects)
            return Share(value, interval) if is_marked else None

        return cls(
            name=name,
            method=method,
            documents=len(documents) if is_marked else None,
            subjects=int(subjects.max()) + 1 if all(each.subject for each in documents) else None,
            scores=scores,
            types=sorted(types, key=lambda row: (row.recall.value, row.label)),
            leaking=leaking(totals),
            leaking_direct=leaking(direct) if direct else None,
            direct=direct,
            caveats=caveats,
        )


@dataclass(frozen=True)
class RunNotes:
    """The notes that a run read, and what its model needs to tag them."""

    scored: Sequence[Tokenised]
    is_test_set: bool  # otherwise `scored` is the dev set
    trained: Sequence[Tokenised]
    vectors_path: VectorFiles | None
    encoder: Encoder | None


def measure_run(plan: ResolvedPlan, notes: RunNotes, model: Path) -> HeldOut | None:
    """On the notes that the run's result was scored on, less those that it was trained on."""
    # Under differential privacy, an overlap would be a fact of the training data outside ε.
    scored, trained = notes.scored, [] if plan.privacy else notes.trained
    texts, subjects = set(map(bare_text, trained)), {each.subject for each in trained} - {None}
    documents = [d for d in scored if bare_text(d) not in texts and d.subject not in subjects]
    if not any(document.entities for document in documents):
        return None
    caveats = []
    if len(documents) < len(scored):
        caveats.append(_LEFT_OUT.format(len(scored) - len(documents)))
    has_other_text = plan.initial_model or plan.teacher or plan.authority
    if has_other_text or not _are_comparable(documents, trained):
        caveats.append(_UNCHECKED)
    sites = (plan.sites or {}).values()
    unannotated = {label for site in sites for label in site.unannotated or ()}
    caveats += uncounted([plan, *sites], unannotated)
    if not notes.is_test_set:
        caveats.append(DEV)
    name = "the test set" if notes.is_test_set else "the dev set"
    pipeline = Pipeline.load(model, notes.vectors_path, notes.encoder, Progress())
    evaluation = pipeline.evaluate_as_cut(documents, None)
    if notes.encoder:
        # The scoring's features are cached, but redaction would have to encode the notes again.
        return HeldOut.of(name, _MODEL_ALONE, documents, evaluation, None, (), caveats)
    outcomes = outcomes_of(documents, pipeline, Profile(), None, ReadWarnings())
    return HeldOut.of(name, method_of(None, None), documents, evaluation, outcomes, (), caveats)


def _are_comparable(documents: Sequence[Tokenised], trained: Sequence[Tokenised]) -> bool:
    """Whether the lack of a shared text or subject shows that the documents are new."""
    every = [*documents, *trained]
    subjects_agree = len({bool(each.subject) for each in every}) == 1
    return bool(trained) and subjects_agree and all(each.is_delimited for each in every)


def uncounted(readings: Sequence[ReadOptions], unannotated: Collection[str]) -> list[str]:
    """Caveats for the types that the held-out notes may have in the text, but not as entities."""
    maps = [pair for each in readings for pair in (each.label_map or {}).items()]
    kinds = (_DROPPED, {old for old, new in maps if new == "O"}), (_UNANNOTATED, unannotated)
    return [caveat.format(codes(sorted(labels))) for caveat, labels in kinds if labels]
