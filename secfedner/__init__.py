"""Train one named-entity tagger across organisations that may not share text.

The names in `__all__`, here and in `secfedner.secagg`, are the public interface. They are loaded
on first use, so that `secfedner.secagg` and `--help` need no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from secfedner.errors import InputError, ProtocolError, RunError, SecfednerError

if TYPE_CHECKING:
    from secfedner._api import audit, run
    from secfedner.auditing._outcome import Audit
    from secfedner.data._documents import Document, Entity
    from secfedner.data._sources import read
    from secfedner.federation._result import Result
    from secfedner.model._scoring import Scores
    from secfedner.model._tagger import Tagger
    from secfedner.plan import Plan
    from secfedner.rules._finding import Finding

__version__ = "0.1.0"
__all__ = [
    "Audit",
    "Document",
    "Entity",
    "Finding",
    "InputError",
    "Plan",
    "ProtocolError",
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
    "Audit": "auditing._outcome",
    "Document": "data._documents",
    "Entity": "data._documents",
    "Finding": "rules._finding",
    "Plan": "plan",
    "Result": "federation._result",
    "Scores": "model._scoring",
    "Tagger": "model._tagger",
    "audit": "_api",
    "read": "data._sources",
    "run": "_api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'secfedner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"secfedner.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
