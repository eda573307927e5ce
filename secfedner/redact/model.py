"""A stored model as one process has read it, and where another process can find it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from secfedner._arguments import input_path, name_or_path, optional_path
from secfedner._progress import Progress
from secfedner.models.local_model import on_device
from secfedner.models.storage import load_model, weights_digest
from secfedner.models.tagging import Pipeline
from secfedner.vocab import named_vectors


@dataclass(frozen=True, kw_only=True)
class ModelPaths:
    """They are absolute, since an executor, or this process later, may work in another folder."""

    model: str
    vectors: str | None
    encoder: str | None  # or a name on the hub


class LoadedModel:
    """It checks its arguments, which are a user's."""

    def __init__(
        self, model: object, vectors: object, encoder: object, device: str, progress: Progress
    ) -> None:
        path, name = input_path("model", model), name_or_path("encoder", encoder)
        file = named_vectors.file_for(optional_path("vectors", name_or_path("vectors", vectors)))
        spec, self.weights = load_model(path, file, name, progress)
        if spec.encoder:
            spec.encoder.progress = progress
        self.spec, self.device = on_device(spec, device, progress), device
        self.paths = ModelPaths(
            model=str(path.absolute()),
            vectors=str(file.absolute()) if file else None,
            encoder=str(Path(name).absolute()) if name and Path(name).is_dir() else name,
        )

    @cached_property
    def pipeline(self) -> Pipeline:
        """Made late, since a process that leaves the tagging to others needs no torch."""
        return Pipeline(self.spec, self.weights)

    @cached_property
    def digest(self) -> str:
        return weights_digest(self.weights)
