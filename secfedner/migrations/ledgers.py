"""Ledgers. Version 2 was written only for one that listed a run without differential privacy."""

from collections.abc import Mapping
from typing import Any

LEDGER_VERSION = 3


def upgrade_ledger(written: Mapping[str, Any]) -> dict[str, Any]:
    if written["version"] == 1:
        return {"without_dp": [], **written}
    if written["version"] == 2 and not written["without_dp"]:
        raise ValueError
    return dict(written)
