"""Checks on the types of what a program passes to the public functions."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from secfedner._spelling import is_command_line
from secfedner.errors import InputError

# No file system takes more bytes than these.
_LONGEST_NAME, _LONGEST_PATH = 255, 4095
# One word with a slash or a suffix is a mistyped path, which the user must be shown.
_PLAINLY_A_PATH = re.compile(r"-|[\w./-]*(/[a-z][\w-]*|\.[a-z]{3,7})/?", re.ASCII)


class WrongTypeError(InputError, TypeError):
    """Programs may catch it as either."""


def wrong_type(name: str, value: object, wanted: str) -> WrongTypeError:
    """It names the value's type alone, since the value may be the user's text."""
    return WrongTypeError(f"`{name}` must be {wanted}, not {type(value).__name__}.")


def check_switches(**switches: object) -> None:
    """Any text is true to Python, so "False" would count as consent."""
    for name, value in switches.items():
        if not isinstance(value, bool):
            raise wrong_type(name, value, "True or False")


def is_list_like(value: object) -> bool:
    """A string would give its letters, a mapping its keys, and a DataFrame its columns' names."""
    if isinstance(value, str | bytes | Mapping) or hasattr(value, "columns"):
        return False
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) == 1


def check_inputs(**inputs: object) -> None:
    """A program's string that names no file may be a note, so it is refused, and not quoted.

    Lists are looked into. Whatever is no string is left to its reader.
    """
    if is_command_line():
        return
    for name, value in inputs.items():
        if isinstance(value, list | tuple):
            for index, item in enumerate(value):
                check_inputs(**{f"{name}[{index}]": item})
        elif isinstance(value, str) and _may_be_a_note(value):
            raise InputError(
                f"`{name}`: no such file or folder. Check the path. A string here is never read "
                "as text: for that, see `Document` and `Redactor`."
            )


def _may_be_a_note(value: str) -> bool:
    is_plain = len(value) <= _LONGEST_NAME and _PLAINLY_A_PATH.fullmatch(value)
    return not (is_plain or os.path.lexists(value))


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, value, "a path")
    path = Path(value)
    # The operating system's own error would quote it.
    if _is_impossible(path) and not os.path.lexists(path):
        raise InputError(f"`{name}` cannot be a path: it is too long, or has a null character.")
    return path


def _is_impossible(path: Path) -> bool:
    spelt = str(path).encode(errors="replace")
    longest = max(map(len, spelt.split(os.sep.encode())))
    return longest > _LONGEST_NAME or len(spelt) > _LONGEST_PATH or b"\0" in spelt


def input_path(name: str, value: object) -> Path:
    check_inputs(**{name: value})
    return as_path(name, value)


def optional_path(name: str, value: object) -> Path | None:
    return None if value is None else as_path(name, value)


def name_or_path(name: str, value: object) -> str | None:
    """For vectors or an encoder. It stays as spelt, where a path would lose its leading `./`."""
    if value is None:
        return None
    if not (isinstance(value, str) and re.fullmatch(r"[\w./-]+", value, re.ASCII)):
        check_inputs(**{name: value})
    path = as_path(name, value)
    return value if isinstance(value, str) else str(path)
