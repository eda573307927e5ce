"""What joining did for each site, as gains.json keeps it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from secfedner._files import stored_json, write_json

_VERSION = 1


@dataclass(frozen=True)
class Estimate:
    """A fraction, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Gain:
    """One site's F1 with each model, and the differences between them."""

    site: str  # its key in the plan
    name: str
    entities: int  # in its held-out notes
    kept_federated: bool  # as its fine-tuned model, since its dev score did not rise
    alone: Estimate
    federated: Estimate
    fine_tuned: Estimate
    federated_over_alone: Estimate
    fine_tuned_over_alone: Estimate
    fine_tuned_over_federated: Estimate


def save_gains(path: Path, gains: Sequence[Gain], digest: str) -> None:
    write_json(path, {"version": _VERSION, "digest": digest, "sites": list(map(asdict, gains))})


def load_gains(path: Path) -> tuple[list[Gain], str | None]:
    """With the digest of what they were scored on."""
    if not path.exists():
        return [], None
    with stored_json(path, _VERSION, "Delete it, and give the command again.") as stored:
        return TypeAdapter(list[Gain]).validate_python(stored["sites"]), stored["digest"]
