"""What has been learnt of each subject, in little memory."""

import zlib
from collections.abc import Iterable
from functools import lru_cache

from secfedner.redact.lexicon import Entry, Lexicon

_FEW_ENTRIES = 500
_OPEN_SUBJECTS = 64


class PhraseMemory:
    """The phrases that are sought in each scope, such as a subject's notes."""

    def __init__(self) -> None:
        # A line for each entry. Packed is the smallest form for a million subjects, and a set
        # the quickest for a subject with very many names.
        self._learnt: dict[str, bytes | set[str]] = {}
        self._lexicon = lru_cache(_OPEN_SUBJECTS)(self._lexicon_of)

    def add(self, scope: str, entries: Iterable[Entry]) -> None:
        lines = _lines_of(self._learnt.get(scope, set()))
        lines.update("\t".join(map(str, entry)) for entry in entries)
        self._learnt[scope] = lines if len(lines) > _FEW_ENTRIES else _packed(lines)

    def packed(self, scopes: Iterable[str]) -> dict[str, bytes]:
        return {scope: _packed(self._learnt.get(scope, set())) for scope in scopes}

    def use(self, packed: dict[str, bytes]) -> None:
        self._learnt = dict(packed)

    def forget(self) -> None:
        self._learnt = {}
        self._lexicon.cache_clear()

    def lexicon(self, scope: str) -> Lexicon:
        learnt = self._learnt[scope]
        return self._lexicon(scope, len(learnt) if isinstance(learnt, set) else learnt)

    def _lexicon_of(self, scope: str, _version: object) -> Lexicon:
        rows = (line.split("\t") for line in sorted(_lines_of(self._learnt[scope])))
        return Lexicon(Entry(text, label, how, flag == "True") for text, label, how, flag in rows)


def _packed(learnt: bytes | set[str]) -> bytes:
    if isinstance(learnt, bytes):
        return learnt
    return zlib.compress("\n".join(learnt).encode(errors="surrogatepass"), 1)


def _lines_of(learnt: bytes | set[str]) -> set[str]:
    if isinstance(learnt, set):
        return learnt
    return set(filter(None, zlib.decompress(learnt).decode(errors="surrogatepass").split("\n")))
