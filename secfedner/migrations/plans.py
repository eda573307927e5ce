"""Plans. Version 1 left out each setting that its release did not have, or had switched off."""

from collections.abc import Mapping
from typing import Any

PLAN_VERSION = 2
_ABSENT_IN_VERSION_1 = {
    "model": "bilstm",
    "tokeniser": "conll",
    "min_documents": 1,
    "variation": 0.0,
    "gate": 0.0,
    "fine_tune": False,
    "precision": "float32",
    "memory": 0.0,
}


def upgrade(written: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with which a stored plan's own run goes on."""
    settings = {"stand_ins": "off", "ring_bits": 32} | _settings_of(written)
    if written.get("version") == 1:
        settings = _ABSENT_IN_VERSION_1 | settings
        if "encoder_digest" in settings:
            settings.setdefault("encoder_version", 1)
    return settings


def upgrade_request(written: Mapping[str, Any]) -> dict[str, Any]:
    """The settings for a new run from a plan's file. What it lacks gets today's default."""
    settings = _settings_of(written)
    if written.get("version") == 1 and "roster" in settings:
        # Its sizes are a Bi-LSTM's, though it does not name the model.
        settings.setdefault("model", "bilstm")
    if "roster" in settings and settings.get("ring_bits") == 16:
        # The new run may have more sites, or an ε, so the recipe must choose again.
        del settings["ring_bits"]
    return settings


def has_protocol_1(written: Mapping[str, Any]) -> bool:
    return written.get("version") == 1 and written.get("protocol", 1) == 1


def _settings_of(written: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in written.items() if name not in ("version", "protocol")}
