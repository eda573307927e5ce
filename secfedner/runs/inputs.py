"""inputs.json: what a run was started with, so that it can go on without its flags."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from secfedner._files import check_version, stored_json, write_json
from secfedner.migrations.runs import INPUTS_VERSION, upgrade_inputs
from secfedner.plan.rules import Facts
from secfedner.runs.digests import DataDigests

# It rises when a change to a reader gives other documents for the same file.
READING_VERSION = 3


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Where a run's data and public files were, and what it knows the data by."""

    sources: dict[str, Any] = field(default_factory=dict)
    reading: int = READING_VERSION
    digests: DataDigests = field(default_factory=DataDigests)
    vectors: str | tuple[str, ...] | None = None
    encoder: str | None = None
    examples: str | None = None
    examples_digest: str | None = None  # as `reading` gives it, if the plan has another
    teacher: str | None = None
    dataset: str | None = None
    inferred: tuple[str, ...] = ()
    facts: Facts = field(default_factory=Facts)
    has_training_secrets: bool = False

    @classmethod
    def load(cls, path: Path) -> "Inputs":
        with stored_json(path, INPUTS_VERSION) as written:
            stored = upgrade_inputs(written)
            check_version(path, stored["reading"], READING_VERSION)
            # A default in place of one of these would take the run out of its ledger.
            if not {"sources", "dataset", "inferred"} <= stored.keys():
                raise ValueError
            digests = {"by_part": stored["digests"]}
            inputs = _SCHEMA.validate_python(stored | {"digests": digests})
        facts = replace(inputs.facts, inferred=inputs.inferred, dataset=inputs.dataset)
        return replace(inputs, facts=replace(facts, has_begun=True))

    def save(self, path: Path) -> None:
        own = {"digests": self.digests.by_part, "facts": self.facts.for_storage()}
        write_json(path, {"version": INPUTS_VERSION} | asdict(self) | own)

    @property
    def has_other_reading(self) -> bool:
        """Whether unchanged files may give other documents than those that the digests are of."""
        return self.reading != READING_VERSION


# It is slow to build, and a run reads its inputs many times.
_SCHEMA = TypeAdapter(Inputs)
