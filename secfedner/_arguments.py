"""Checks on the types of what a program passes to the public functions."""

import os
from pathlib import Path

from secfedner.errors import InputError


class WrongTypeError(InputError, TypeError):
    """Programs may catch it as either."""


def wrong_type(name: str, value: object, wanted: str) -> WrongTypeError:
    """It names the value's type alone, since the value may be the user's text."""
    return WrongTypeError(f"`{name}` must be {wanted}, not {type(value).__name__}.")


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, value, "a path")
    return Path(value)


def optional_path(name: str, value: object) -> Path | None:
    return None if value is None else as_path(name, value)


def encoder_name(value: object) -> str | None:
    """A name on the hub stays as it was spelt, where a path would lose its leading `./`."""
    return None if optional_path("encoder", value) is None else str(value)
