"""The errors that secfedner raises. None of them quotes the user's text."""

from secfedner._spelling import for_the_caller

__all__ = ["InputError", "ProtocolError", "RunError", "SecfednerError"]


class SecfednerError(Exception):
    """Base class of every error that secfedner raises on purpose."""

    def __str__(self) -> str:
        return for_the_caller(super().__str__())


class InputError(SecfednerError):
    """A file, a setting or an argument is wrong. The message names the fix. Exit status 2."""


class RunError(SecfednerError):
    """A run that had started could not go on. Exit status 1."""


class ProtocolError(RunError):
    """A message failed a check. The party that raised this takes no further message.

    `check` names the check. `sender` names a site only where its signature proves the fault.
    """

    def __init__(self, check: str, detail: str, sender: str | None = None) -> None:
        super().__init__(check, detail, sender)
        self.check = check
        self.detail = detail
        self.sender = sender

    def __str__(self) -> str:
        blame = f" (signed by {self.sender})" if self.sender else ""
        return f"the '{self.check}' check failed: {self.detail}{blame}"
