"""What has been learnt of each subject, in little memory."""

import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgpack

from secfedner.redact.lexicon import Entry, Lexicon

Row = tuple[Any, ...]
_Opened = TypeVar("_Opened")
# So few rows can be unpacked for every note, at less cost than reading the note.
FEW_ROWS = 24
_RECENT_SCOPES = 64
# A scope that is unpacked this often has its notes spread out, as in a table sorted by date.
_MANY_OPENINGS = 3
# The most rows that stay unpacked for such scopes.
_OPEN_ROWS = 2_000_000
# A subject's notes often come together, so the latest scope's rows may wait longer.
_WAITING_BYTES = 50_000


@dataclass(slots=True, repr=False)
class _Rows:
    """A set of rows. New ones wait until they outweigh the rest, so adding takes linear time."""

    packed: bytes = b""
    waiting: bytearray = field(default_factory=bytearray)
    count: int = 0  # of the packed rows
    openings: int = 0

    def add(self, rows: Iterable[Row]) -> None:
        self.waiting += _serialised(rows)
        self.settle(_WAITING_BYTES)

    def settle(self, allowance: int = 0) -> None:
        if len(self.waiting) > max(len(self.packed), allowance):
            self.pack()

    def pack(self) -> None:
        if self.waiting:
            rows = self.unpacked()
            self.packed, self.count = zlib.compress(_serialised(rows), 1), len(rows)
            self.waiting.clear()

    def unpacked(self) -> list[Row]:
        reader = msgpack.Unpacker(
            use_list=False, unicode_errors="surrogatepass", read_size=1024, max_buffer_size=0
        )
        if self.packed:
            reader.feed(zlib.decompress(self.packed))
        reader.feed(self.waiting)
        return sorted({row for rows in reader for row in rows})


def _serialised(rows: Iterable[Row]) -> bytes:
    listed = list(rows)
    return msgpack.packb(listed, unicode_errors="surrogatepass") if listed else b""


class ScopeMemory(Generic[_Opened]):
    """A set of rows for each scope, such as a subject's notes. `opener` makes them fit for use."""

    def __init__(self, opener: Callable[[list[Row]], _Opened]) -> None:
        self._opener = opener
        self._scopes: dict[str, _Rows] = {}
        self._latest = _Rows()
        # In both, the scope that was used last comes last. The second gives each one's size too.
        self._recent = OrderedDict[str, _Opened]()
        self._spread = OrderedDict[str, tuple[_Opened, int]]()
        self._spread_rows = 0

    def __contains__(self, scope: object) -> bool:
        return scope in self._scopes

    def add(self, scope: str, rows: Iterable[Row]) -> None:
        self._close(scope)
        own = self._scopes.setdefault(scope, _Rows())
        if own is not self._latest:
            self._latest.settle()
            self._latest = own
        own.add(rows)
        own.openings = 0

    def rows(self, scope: str) -> list[Row]:
        """In order, whatever the order was in which they came."""
        return self._scopes[scope].unpacked() if scope in self._scopes else []

    def size(self, scope: str) -> int:
        self._scopes[scope].pack()
        return self._scopes[scope].count

    def opened(self, scope: str) -> _Opened:
        if scope in self._spread:
            self._spread.move_to_end(scope)
            return self._spread[scope][0]
        if scope in self._recent:
            self._recent.move_to_end(scope)
            return self._recent[scope]
        own = self._scopes[scope]
        rows = own.unpacked()
        opened = self._opener(rows)
        own.openings += 1
        if len(rows) > FEW_ROWS and own.openings >= _MANY_OPENINGS:
            self._spread[scope] = opened, len(rows)
            self._spread_rows += len(rows)
            while self._spread_rows > _OPEN_ROWS and len(self._spread) > _RECENT_SCOPES:
                self._close(next(iter(self._spread)))
        else:
            self._recent[scope] = opened
            if len(self._recent) > _RECENT_SCOPES:
                self._recent.popitem(last=False)
        return opened

    def packed(self, scopes: Iterable[str]) -> dict[str, bytes]:
        """What another process gives to `use`."""
        packed = {}
        for scope in scopes:
            self._scopes[scope].pack()
            packed[scope] = self._scopes[scope].packed
        return packed

    def use(self, packed: dict[str, bytes]) -> None:
        """Know these scopes and no others."""
        self.forget()
        self._scopes = {scope: _Rows(rows) for scope, rows in packed.items()}

    def remove(self, scope: str) -> None:
        self._close(scope)
        self._scopes.pop(scope, None)

    def forget(self) -> None:
        self._scopes, self._latest, self._spread_rows = {}, _Rows(), 0
        self._recent.clear()
        self._spread.clear()

    def _close(self, scope: str) -> None:
        self._recent.pop(scope, None)
        if scope in self._spread:
            self._spread_rows -= self._spread.pop(scope)[1]


class PhraseMemory(ScopeMemory[Lexicon]):
    """The phrases that are sought in each scope."""

    def __init__(self) -> None:
        super().__init__(lambda rows: Lexicon(map(Entry._make, rows)))

    def lexicon(self, scope: str) -> Lexicon:
        return self.opened(scope)
