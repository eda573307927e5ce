"""Train one named-entity tagger across organisations that may not share text.

The names in `__all__`, here and in the modules `secagg`, `presidio` and `spark`, are the public
interface. They are loaded on first use, so that `secfedner.secagg` and `--help` need no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from secfedner._environment import VERSION, require_posix
from secfedner.errors import InputError, ProtocolError, RunError, SecfednerError

if TYPE_CHECKING:
    from secfedner.auditing.audit import audit
    from secfedner.auditing.outcome import Audit
    from secfedner.data.document import Document, Entity
    from secfedner.data.reading import read
    from secfedner.models.scoring import Scores
    from secfedner.plan.plan import Plan
    from secfedner.plan.rules import Finding
    from secfedner.runs.result import Result
    from secfedner.tagger import Redactor, Tagger
    from secfedner.train.run import run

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
    "tagger": ["Redactor", "Tagger"],
    "auditing.audit": ["audit"],
    "auditing.outcome": ["Audit"],
    "plan.rules": ["Finding"],
    "data.document": ["Document", "Entity"],
    "data.reading": ["read"],
    "runs.result": ["Result"],
    "models.scoring": ["Scores"],
    "train.run": ["run"],
    "plan.plan": ["Plan"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            require_posix()
            return getattr(importlib.import_module(f"secfedner.{home}"), name)
    raise AttributeError(f"module 'secfedner' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
