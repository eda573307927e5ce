"""A run folder's inputs.json, checkpoints and result.json."""

from collections.abc import Callable, Mapping
from typing import Any

INPUTS_VERSION = 2
CHECKPOINT_VERSION = 3
RESULT_VERSION = 1

_ABSENT_IN_INPUTS_1 = {
    "reading": 1,
    "encoder": None,
    "examples": None,
    "teacher": None,
    "has_training_secrets": False,
}
_OVERLAPS = ("repeated_documents", "shared_subjects", "held_out_subjects", "held_out_documents")


def upgrade_inputs(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 gained its entries one by one, and counted the overlaps among its facts."""
    if stored["version"] > 1:
        return stored
    facts = stored.get("facts", {})
    overlaps = {name: bool(facts[name]) for name in _OVERLAPS if name in facts}
    return _ABSENT_IN_INPUTS_1 | stored | {"facts": facts | overlaps}


def upgrade_checkpoint(metadata: Mapping[str, str], checksum: str) -> dict[str, str]:
    """Version 1 had no checksum, so it gets that of its content.

    Version 2 had nothing of the gate, and so reads like a run whose gate has seen no sum.
    """
    if metadata["version"] == "1":
        return {"sha256": checksum, **metadata}
    return dict(metadata)


def upgrade_result(stored: dict[str, Any], count_sites: Callable[[], int]) -> dict[str, Any]:
    """At first all sites gave to the pooled scores, and the result did not count them."""
    pooled = stored.get("pooled")
    if pooled and "sites" not in pooled:
        return stored | {"pooled": pooled | {"sites": count_sites()}}
    return stored
