"""What a comparison was asked for. `request.json` keeps it, so that `--resume` needs no flags."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from secfedner._files import stored_json, write_json
from secfedner.federation._sources import DataPaths

_VERSION = 1


@dataclass(frozen=True)
class Request:
    """`axes` has a list of values for each setting, and for `vectors`. None is the default."""

    axes: dict[str, list[Any]] = field(default_factory=dict)
    sources: dict[str, Any] = field(default_factory=dict)
    alone: bool = False
    dataset: str | None = None

    def or_else(self, earlier: "Request") -> "Request":
        """Flags that are given again replace the earlier ones, so that a grid can grow."""
        gives_data = self.sources.keys() & {"train", "sites"}
        unneeded = ("train", "sites") if gives_data else ()
        kept = {name: paths for name, paths in earlier.sources.items() if name not in unneeded}
        return Request(
            earlier.axes | self.axes,
            kept | self.sources,
            self.alone or earlier.alone,
            self.dataset or earlier.dataset,
        )

    def save(self, path: Path) -> None:
        write_json(path, {"version": _VERSION, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "Request":
        with stored_json(path, _VERSION) as stored:
            axes = {name: list(values) for name, values in dict(stored["axes"]).items()}
            sources = DataPaths(**stored["sources"]).paths()
            return cls(axes, sources, bool(stored["alone"]), stored["dataset"])
