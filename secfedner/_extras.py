"""The optional parts of an install."""

from importlib.util import find_spec

from secfedner.errors import InputError


def require_extra(extra: str, module: str, user: str) -> None:
    if not find_spec(module):
        raise InputError(
            f"{user} needs the `{extra}` extra. In secfedner's folder, run: "
            f"pip install -c constraints.txt '.[{extra}]'"
        )
