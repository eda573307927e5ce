"""What this machine and this install offer."""

import os
import shlex
import sys
from contextlib import suppress
from importlib.util import find_spec

from secfedner.errors import InputError

VERSION = "0.2.0"
_POSIX_EXTRAS = ("deploy", "encoder", "serve", "spark")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_posix() -> None:
    if sys.platform == "win32":
        raise InputError(
            "On Windows, secfedner only tags and redacts, with no encoder. The rest guards its "
            "keys and ledgers with POSIX permissions and locks. Run it in WSL 2, Linux or macOS."
        )


def require_extra(extra: str, module: str, user: str) -> None:
    if extra in _POSIX_EXTRAS:
        require_posix()
    if find_spec(module):
        return
    message = (
        f"{user} needs the `{extra}` extra. In secfedner's folder, run: "
        f"pip install -c constraints.txt '.[{extra}]'"
    )
    # After an install from a wheel or a git URL, there is no such folder.
    with suppress(ModuleNotFoundError):
        from importlib.metadata import requires

        marked = (each.partition(";") for each in requires("secfedner") or ())
        if own := [name for name, _, marker in marked if marker.endswith(f'"{extra}"')]:
            message += f"\nWithout that folder, run: pip install {shlex.join(own)}"
    raise InputError(message)
