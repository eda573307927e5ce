"""A stored model as one process has read it, and where another process can find it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from secfedner._arguments import input_path, name_or_path
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.models.local_model import on_device
from secfedner.models.rules import NO_MODEL, RULES, IdlePipeline, no_model
from secfedner.models.storage import (
    holds_a_model,
    load_model,
    read_lineage,
    read_locale,
    weights_digest,
)
from secfedner.models.tagging import Pipeline
from secfedner.plan.lineage import Lineage, starter_of
from secfedner.starter.cache import (
    PREFIX,
    cached_starter,
    lacking_a_language,
    names_a_starter,
    starter_locale,
)
from secfedner.vocab import named_vectors
from secfedner.vocab.vector_files import absolute, as_vector_files, spelt

_LOCALE = re.compile("[a-z]{2,3}_[A-Z]{2}")


@dataclass(frozen=True, kw_only=True)
class ModelPaths:
    """They are absolute, since an executor, or this process later, may work in another folder."""

    model: str
    vectors: str | tuple[str, ...] | None
    encoder: str | None  # or a name on the hub


class LoadedModel:
    """It checks its arguments, which are a user's."""

    def __init__(
        self,
        model: object,
        vectors: object,
        encoder: object,
        device: str,
        progress: Progress,
        argument: str = "model",
    ) -> None:
        name = name_or_path("encoder", encoder)
        file = named_vectors.file_for(as_vector_files(vectors))
        # What the user must be told of the model itself, each time that it is used.
        self.caveats: list[str] = []
        self.is_cached = False  # its folder is in the cache, which no other machine has
        path = self._folder_of(model, argument, progress)
        spec, self.weights = load_model(path, file, name, progress) if path else no_model()
        if spec.encoder:
            spec.encoder.progress = progress
        self.spec, self.device = on_device(spec, device, progress), device
        origin = spec.lineage[-1] if spec.lineage else None
        if origin and origin.starter:
            self.caveats += filter(None, [lacking_a_language(origin.starter)])
        self.paths = ModelPaths(
            model=str(path.absolute()) if path else RULES,
            vectors=spelt(absolute(file)),
            encoder=str(Path(name).absolute()) if name and Path(name).is_dir() else name,
        )

    def _folder_of(self, model: object, argument: str, progress: Progress) -> Path | None:
        """None for `rules`. A model's folder that has such a name is still that folder."""
        name = os.fspath(model) if isinstance(model, str | os.PathLike) else ""
        if name == RULES and not holds_a_model(Path(name)):
            self.caveats.append(NO_MODEL)
            return None
        if not names_a_starter(model):
            return input_path(argument, model)
        self.is_cached = True
        return cached_starter(starter_locale(name.removeprefix(PREFIX)), progress)

    @cached_property
    def pipeline(self) -> Pipeline:
        """Made late, since a process may leave the tagging to others."""
        kind = Pipeline if self.spec.labels else IdlePipeline
        return kind(self.spec, self.weights)

    @cached_property
    def planned_locale(self) -> str | None:
        return _known(self.spec.locale)

    @property
    def locale(self) -> str | None:
        return _locale_of(self.spec.locale, self.spec.lineage)

    @cached_property
    def digest(self) -> str:
        return weights_digest(self.weights)


def stored_locale(model: Path) -> str | None:
    """`LoadedModel.locale`, without loading the model. None for one that is gone."""
    with suppress(InputError):
        return _locale_of(read_locale(model), read_lineage(model))
    return None


def _locale_of(planned: str | None, lineage: Lineage) -> str | None:
    """The language in which scans are read for a model, where no profile gives one."""
    return _known(planned) or starter_of(lineage)


def _known(planned: str | None) -> str | None:
    """The locale of the plan that trained a model. Faker is too slow to import to check it."""
    return planned if _LOCALE.fullmatch(str(planned)) else None
