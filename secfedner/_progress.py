"""The callbacks through which long work reports. The base class passes on warnings alone."""

import warnings


class Progress:
    def notice(self, message: str) -> None:
        """Something that a person who is watching would like to know."""

    def warn(self, message: str) -> None:
        """Something that the user must hear of, watching or not."""
        warnings.warn(message, stacklevel=2)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        """`done` of the `total` units of `task` are finished."""
