"""What a comparison was asked, which request.json keeps so that `--resume` needs no flags."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from secfedner._files import stored_json, write_json
from secfedner.migrations.comparisons import REQUEST_VERSION, upgrade_request
from secfedner.train.grid import Cell
from secfedner.train.sources import DataPaths


@dataclass(frozen=True)
class RunKeys:
    """How a run's settings give the key in its folder's name. A migration may adjust that."""

    added: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, Any] = field(default_factory=dict)  # where they have these values
    ignored: tuple[str, ...] = ()
    may_be_plain: bool = False  # whether a lone site's key may be of its data's plain digest

    def key(self, settings: Cell, synthetic: bool, site_digest: str) -> str:
        kept = {
            name: value
            for name, value in settings.items()
            if name not in self.ignored and self.left_out.get(name) != value
        }
        facts = [kept | self.added, synthetic, site_digest]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:10]


@dataclass(frozen=True, kw_only=True)
class GridRequest:
    """`axes` has a list of values for each setting, `vectors` and `encoder`. None is a default."""

    axes: dict[str, list[Any]]
    data: DataPaths
    alone: bool
    measure: bool
    dataset: str | None
    keys: RunKeys = field(default_factory=RunKeys)
    from_file: frozenset[str] = frozenset()  # the axes that only a plan file gives
    from_earlier: frozenset[str] = frozenset()  # and those that only request.json gives

    @property
    def is_empty(self) -> bool:
        return not (self.axes or self.data.paths() or self.alone or self.dataset)

    def save(self, path: Path) -> None:
        stored = {
            "version": REQUEST_VERSION,
            "axes": self.axes,
            "sources": self.data.paths(),
            "alone": self.alone,
            "measure": self.measure,
            "dataset": self.dataset,
            "keys": asdict(self.keys),
        }
        write_json(path, stored)

    def with_stored(self, path: Path) -> Self:
        """What is given again replaces what is stored, so that a grid can grow."""
        with stored_json(path, REQUEST_VERSION) as written:
            stored = upgrade_request(written)
            axes = {name: list(values) for name, values in dict(stored["axes"]).items()}
            return replace(
                self,
                axes=axes | self.axes,
                data=self.data.filled_from(dict(stored["sources"])),
                alone=self.alone or bool(stored["alone"]),
                measure=self.measure or bool(stored["measure"]),
                dataset=self.dataset or stored["dataset"],
                keys=TypeAdapter(RunKeys).validate_python(stored["keys"]),
                from_earlier=frozenset(axes.keys() - self.axes.keys()),
            )
