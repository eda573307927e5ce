"""The callbacks through which long work reports."""

import traceback
import warnings

from secfedner._spelling import for_the_caller


class Progress:
    """Passes on warnings alone. A terminal's display overrides the rest."""

    def notice(self, message: str) -> None:
        """Something that a person who is watching would like to know."""

    def warn(self, message: str) -> None:
        """Something that the user must hear of, watching or not."""
        warnings.warn(for_the_caller(message), stacklevel=2)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        """`done` of the `total` units of `task` are finished."""


def describe_bug(error: BaseException) -> str:
    """Where an unexpected error arose. Its own message is left out, since that may quote text."""
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. Use fewer sites, or a smaller model."
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"An unexpected {type(error).__name__} is a bug in secfedner. It arose here:\n{frames}"
