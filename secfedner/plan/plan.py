"""The plan: the one frozen, validated description of a run."""

from typing import Any

from secfedner.plan.rules import refuse
from secfedner.plan.settings import Draft, Settings

__all__ = ["Plan"]


class Plan(Settings):
    """The settings of a run. docs/settings.md explains each one.

    `run` fills in what follows from the data, and stores the whole plan in the run folder.
    """

    def __init__(self, /, **settings: Any) -> None:
        super().__init__(**settings)
        refuse(Draft(**self.given))
