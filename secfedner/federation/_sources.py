"""Where a run's data and its other inputs are."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from secfedner._data.reading import Source, paths_of
from secfedner._features import glove
from secfedner._files import PathLike
from secfedner.errors import InputError


@dataclass(frozen=True)
class AssetPaths:
    """Where the things are that a plan knows only by their digests."""

    vectors: Path | None = None
    initial_model: Path | None = None
    encoder: str | None = None  # a folder, or a name on the hub

    @classmethod
    def named(
        cls,
        vectors: PathLike | None,
        initial_model: PathLike | None = None,
        encoder: PathLike | None = None,
    ) -> "AssetPaths":
        return cls(
            None if vectors is None else Path(vectors),
            None if initial_model is None else Path(initial_model),
            None if encoder is None else str(encoder),
        )

    @property
    def vectors_file(self) -> Path | None:
        """With the name `glove` resolved."""
        return glove.resolve(self.vectors)


@dataclass(frozen=True)
class DataPaths:
    """Where the data is. With neither `train` nor `sites`, it is the demo corpus."""

    train: Source | None = None
    sites: Sequence[Source] | None = None
    dev: Source | None = None
    test: Source | None = None
    synthetic: bool = False  # the data is given, but comes from the demo corpus

    def __post_init__(self) -> None:
        if self.train is not None and self.sites is not None:
            raise InputError("Give --train to split one corpus, or --site for each site, not both.")
        if self.sites is not None and (isinstance(self.sites, str | os.PathLike) or not self.sites):
            raise InputError("Give `sites` as a list, with one site's data in each item.")

    @property
    def is_demo(self) -> bool:
        return self.train is None and self.sites is None

    def paths(self) -> dict[str, Any]:
        """The sources that `--resume` can find again by itself."""
        found: dict[str, Any] = {
            name: paths_of(source)
            for name in ("train", "dev", "test")
            if (source := getattr(self, name)) is not None
        }
        if self.sites is not None:
            each = [paths_of(site) for site in self.sites]
            found["sites"] = each if all(each) else None
        return found

    def or_else(self, paths: dict[str, Any]) -> "DataPaths":
        """These sources, with the gaps filled from the paths that the run started with."""
        given = {name: source for name, source in vars(self).items() if source is not None}
        unneeded = () if self.is_demo else ("train", "sites")
        merged = {name: path for name, path in paths.items() if name not in unneeded} | given
        if missing := [name for name, source in merged.items() if source is None]:
            raise InputError(f"This run was given `{missing[0]}` as documents. Give them again.")
        return DataPaths(**merged)
