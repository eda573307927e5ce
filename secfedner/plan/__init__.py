"""The plan of a run: its settings, their recipes, and the privacy rules."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from secfedner.plan.plan import Plan

__all__ = ["Plan"]


def __getattr__(name: str) -> Any:
    # --help reads the settings' definitions, and should not wait for the rules' imports.
    if name != "Plan":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from secfedner.plan.plan import Plan

    return Plan
