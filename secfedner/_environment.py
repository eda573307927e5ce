"""What this machine and this install offer."""

import os
from importlib.util import find_spec

from secfedner.errors import InputError

VERSION = "0.1.0"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_extra(extra: str, module: str, user: str) -> None:
    if not find_spec(module):
        raise InputError(
            f"{user} needs the `{extra}` extra. In secfedner's folder, run: "
            f"pip install -c constraints.txt '.[{extra}]'"
        )
