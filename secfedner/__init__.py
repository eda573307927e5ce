"""Train one named-entity tagger across organisations that may not share text.

The names in `__all__`, here and in `secfedner.secagg`, are the public interface. They are loaded
on first use, so that `secfedner.secagg` and `--help` need no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from secfedner.errors import InputError, ProtocolError, RunError, SecfednerError

if TYPE_CHECKING:
    from secfedner._api import audit, run
    from secfedner._config.rules import Finding
    from secfedner._data.document import Document, Entity
    from secfedner._data.reading import read
    from secfedner._inference.scoring import Scores
    from secfedner._inference.tagger import Tagger
    from secfedner.auditing._outcome import Audit
    from secfedner.federation._result import Result
    from secfedner.plan import Plan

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
    "Document": "_data.document",
    "Entity": "_data.document",
    "Finding": "_config.rules",
    "Plan": "plan",
    "Result": "federation._result",
    "Scores": "_inference.scoring",
    "Tagger": "_inference.tagger",
    "audit": "_api",
    "read": "_data.reading",
    "run": "_api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'secfedner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"secfedner.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
