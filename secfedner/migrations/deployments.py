"""A coordinator's coordinator.json and position.json, and deployments under protocol 1."""

from collections.abc import Mapping
from typing import Any

from secfedner.errors import InputError
from secfedner.migrations.plans import has_protocol_1

SERVER_SETTINGS_VERSION = 2
POSITION_VERSION = 2
_STEPS_BEFORE_ROUND_1 = 2


def upgrade_server_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 had no revoked key, and no successor."""
    added: dict[str, Any] = {"retired": [], "earlier": []} if stored["version"] == 1 else {}
    return added | dict(stored)


def upgrade_position(stored: Mapping[str, Any], first_plan: str, rounds: int) -> dict[str, Any]:
    """Version 1 was of a chain's first plan, and had the step but not the round."""
    if stored["version"] > 1:
        return dict(stored)
    closed = min(max(stored["step"] - _STEPS_BEFORE_ROUND_1, 0), rounds)
    return {**stored, "plan": first_plan, "round": closed}


def protocol_of(written_plan: Mapping[str, Any]) -> int:
    return 1 if has_protocol_1(written_plan) else 2


def can_be_served(written_plan: Mapping[str, Any]) -> bool:
    return not has_protocol_1(written_plan)


def require_live_protocol(written_plan: Mapping[str, Any]) -> None:
    """A successor takes the model, the optimiser, the round and the ledger over, under new keys."""
    if not can_be_served(written_plan):
        raise InputError(
            "This run began under protocol 1, which has no forward secrecy and is not spoken any "
            "more. It goes on from its last round, within its ε, in a successor: the coordinator "
            "runs `secfedner coordinator amend`, and each site joins with the new invitation."
        )


def allows_subject(access_rules: bytes, subject: str) -> bool:
    """An earlier release's rules have no subject for invitations, until they are next written."""
    return f'"{subject}"'.encode() in access_rules
