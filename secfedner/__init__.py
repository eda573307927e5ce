"""Train one named-entity tagger across organisations that may not share text.

The names in `__all__`, here and in the modules `secagg`, `presidio` and `spark`, are the public
interface. They are loaded on first use, so that `secfedner.secagg` and `--help` need no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from secfedner._environment import VERSION, require_posix
from secfedner.errors import InputError, ProtocolError, RunError, SecfednerError

if TYPE_CHECKING:
    from secfedner._api import Redactor, Tagger
    from secfedner._audit.audit import audit
    from secfedner._audit.outcome import Audit
    from secfedner._config.rules import Finding
    from secfedner._data.document import Document, Entity
    from secfedner._data.reading import read
    from secfedner._federated.run_folder import Result
    from secfedner._inference.scoring import Scores
    from secfedner._simulation.driver import run
    from secfedner.plan import Plan

__version__ = VERSION
__all__ = [
    "Audit",
    "Document",
    "Entity",
    "Finding",
    "InputError",
    "Plan",
    "ProtocolError",
    "Redactor",
    "Result",
    "RunError",
    "Scores",
    "SecfednerError",
    "Tagger",
    "audit",
    "read",
    "run",
]

_HOMES = {
    "_api": ["Redactor", "Tagger"],
    "_audit.audit": ["audit"],
    "_audit.outcome": ["Audit"],
    "_config.rules": ["Finding"],
    "_data.document": ["Document", "Entity"],
    "_data.reading": ["read"],
    "_federated.run_folder": ["Result"],
    "_inference.scoring": ["Scores"],
    "_simulation.driver": ["run"],
    "plan": ["Plan"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            require_posix()
            return getattr(importlib.import_module(f"secfedner.{home}"), name)
    raise AttributeError(f"module 'secfedner' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
