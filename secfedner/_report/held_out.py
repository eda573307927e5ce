"""What a model card says of a model's performance, measured on annotated notes."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import chardet
from babel import Locale

from secfedner._data.document import Tokenised, count_shared
from secfedner._data.options import ReadWarnings
from secfedner._deid.budget import (
    Outcome,
    outcomes_of,
    share_of_documents,
    subjects_of,
    wide_interval,
)
from secfedner._deid.profile import Profile
from secfedner._federated.job import Job
from secfedner._files import read_bytes
from secfedner._inference.pipeline import Pipeline
from secfedner._inference.scoring import Miss, Scores
from secfedner._progress import Progress

_LANGUAGE_SAMPLE = 20_000
_SEEN = (
    "The model was trained on {:,} of the held-out documents, or on their subjects, so these "
    "figures flatter it."
)
_MODEL_ALONE = (
    "Here, redaction means removing the model's own spans. `secfedner redact` adds safety nets, "
    "which `secfedner evaluate --card` measures too."
)


class Share(NamedTuple):
    value: float
    interval: Sequence[float]


class TypeRow(NamedTuple):
    label: str
    entities: int
    recall: Share
    removed: Share


@dataclass(frozen=True)
class HeldOut:
    name: str  # such as "the test set"
    method: str  # what was applied to the notes
    documents: int | None  # None where the files do not mark them
    subjects: int | None
    language: str | None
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
            return Share(*wide_interval(parts, wholes, subjects))

        totals = sum(entities, Counter[str]())
        types = [TypeRow(k, count, share(k, missed), share(k, left)) for k, count in totals.items()]
        is_marked = all(document.is_delimited for document in documents)

        def leaking(labels: Collection[str]) -> Share | None:
            leaks = [any(each[label] for label in labels) for each in left]
            return Share(*share_of_documents(leaks, subjects)) if is_marked else None

        return cls(
            name,
            method,
            len(documents) if is_marked else None,
            int(subjects.max()) + 1 if all(each.subject for each in documents) else None,
            _language_of(documents),
            scores,
            sorted(types, key=lambda row: (row.recall.value, row.label)),
            leaking(totals),
            leaking(direct) if direct else None,
            direct,
            caveats,
        )


def measure_run(job: Job, model: Path) -> HeldOut | None:
    """On the notes that the run's result was scored on."""
    if not (documents := job.corpus.scored):
        return None
    pipeline = Pipeline.load(model, job.assets.vectors_path, job.encoder, Progress())
    # Under differential privacy, this count would be a fact of the training data outside ε.
    seen = 0 if job.plan.privacy else count_shared(documents, job.corpus.trained)
    caveats = [_SEEN.format(seen)] * bool(seen)
    name = "the test set" if job.corpus.test else "the dev set"
    evaluation = pipeline.evaluate_as_cut(documents, None)
    if job.encoder:
        # The scoring's features are cached, but redaction would have to encode the notes again.
        return HeldOut.of(name, _MODEL_ALONE, documents, evaluation, None, (), caveats)
    outcomes = outcomes_of(documents, pipeline, Profile(), None, ReadWarnings())
    return HeldOut.of(name, method_of(None, None), documents, evaluation, outcomes, (), caveats)


def method_of(profile: Path | None, recall: float | None) -> str:
    rules = "no profile"
    if profile:
        rules = f"the profile whose SHA-256 is `{hashlib.sha256(read_bytes(profile)).hexdigest()}`"
    threshold = f"`--recall {recall}`" if recall else "no `--recall`"
    return f"The notes were redacted as `secfedner redact` does, with {rules} and {threshold}."


def _language_of(documents: Sequence[Tokenised]) -> str | None:
    sample = " ".join(document.text[:_LANGUAGE_SAMPLE] for document in documents[:100])
    code = chardet.detect(sample[:_LANGUAGE_SAMPLE].encode(errors="ignore"))["language"]
    name: str | None = Locale("en").languages.get(code)
    return name
