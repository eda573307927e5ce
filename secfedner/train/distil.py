"""Distillation: a finished model labels a site's unlabelled text, for a smaller model to learn."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from secfedner._progress import Progress
from secfedner.data.document import Tokenised
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import Source, read_source
from secfedner.errors import InputError
from secfedner.models.storage import load_model, weights_digest
from secfedner.models.tagging import Pipeline
from secfedner.plan.lineage import Lineage
from secfedner.plan.plan import Plan
from secfedner.redact.model import stored_locale
from secfedner.starter.cache import PREFIX, cached_starter, names_a_starter, starter_locale
from secfedner.train.assets import AssetPaths
from secfedner.train.compute import ComputeOptions
from secfedner.train.unlabelled import read_unlabelled
from secfedner.vocab.encoder.encoder import Encoder

# About this much text is labelled between two reports of progress.
_CHARACTERS = 50_000


class Teacher:
    """The model that labels. `distil`, in run.py, is a run that has one."""

    def __init__(
        self, path: Path, assets: AssetPaths, compute: ComputeOptions, progress: Progress
    ) -> None:
        """The vectors in `assets` are the student's, and are tried if the teacher's are lost."""
        vectors = assets.vectors_file
        if names_a_starter(path):
            path = cached_starter(starter_locale(str(path).removeprefix(PREFIX)), progress)
        try:
            spec, weights = load_model(path, None, assets.encoder, progress)
        except InputError:
            if not vectors:
                raise
            spec, weights = load_model(path, vectors, assets.encoder, progress)
        if spec.encoder:
            # With --keep-features, labelling goes on after a stop, and a resumed run is quick.
            config, files = spec.encoder.config, spec.encoder.files
            kept = Encoder(config, files, compute.features, threads=compute.threads)
            kept.move_to(compute.device)
            spec = replace(spec, encoder=kept)
        self.path, self.digest = path.absolute(), weights_digest(weights)
        self._pipeline, self._progress = Pipeline(spec, weights), progress

    @property
    def lineage(self) -> Lineage:
        return self._pipeline.spec.lineage

    def for_student(self, plan: Plan) -> Plan:
        """A student has its teacher's labels and tokeniser, unless its plan names others."""
        spec = self._pipeline.spec
        usual: dict[str, Any] = {"labels": spec.labels, "tokeniser": spec.tokeniser}
        self.require(plan.teacher or self.digest)
        return plan.completed(usual).replace(teacher=self.digest)

    def require(self, digest: str | None) -> None:
        if digest != self.digest:
            wanted = f"is the model with the weights digest {digest}" if digest else "is none"
            raise InputError(f"{self.path} is not the plan's teacher, which {wanted}.")

    def label(
        self,
        source: Source,
        options: ReadOptions,
        notices: ReadWarnings,
        annotated: list[Tokenised],
        checks_ids: bool,
    ) -> list[Tokenised]:
        locale = stored_locale(self.path)
        documents = read_unlabelled(source, options, notices, annotated, checks_ids, locale)
        labelled, total = [], len(documents)
        for first, end in _portions([len(document.text) for document in documents]):
            labelled += list(self._pipeline.pipe(documents[first:end], None))
            self._progress.advance("Labelling", end, total)
        if labelled and not annotated and not any(document.entities for document in labelled):
            raise InputError(
                "The teacher finds no entity in the unlabelled text, so a student would learn "
                "nothing. Give more text, of the kind that the teacher was trained on."
            )
        return read_source(labelled, options, notices)


def _portions(sizes: list[int]) -> Iterator[tuple[int, int]]:
    first = characters = 0
    for end, size in enumerate(sizes, start=1):
        characters += size
        if characters >= _CHARACTERS or end == len(sizes):
            yield first, end
            first, characters = end, 0
