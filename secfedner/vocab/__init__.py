"""Turn words into numbers that several parties agree on, without sharing a list of words.

It needs no torch. docs/vocab.md explains it, and examples/shared_vocabulary.py shows it in use.
The names are loaded on first use, so that each module here costs only its own imports.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from secfedner.vocab.census import CensusTable, WordCensus
    from secfedner.vocab.hashing import HashedTable, WordHasher
    from secfedner.vocab.named_vectors import load_vectors
    from secfedner.vocab.stand_ins.documents import with_stand_ins
    from secfedner.vocab.vectors import Vectors

__all__ = [
    "CensusTable",
    "HashedTable",
    "Vectors",
    "WordCensus",
    "WordHasher",
    "load_vectors",
    "with_stand_ins",
]

_HOMES = {
    "CensusTable": "census",
    "HashedTable": "hashing",
    "Vectors": "vectors",
    "WordCensus": "census",
    "WordHasher": "hashing",
    "load_vectors": "named_vectors",
    "with_stand_ins": "stand_ins.documents",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
