"""Rows of JSON, on lines or in an array. Kept values stay as they were written.

A flag may name a path, such as `visits.note`, which passes through lists. Whatever else lies
beside it goes with the nearest outer key that is kept or dropped, or must be named itself.
"""

import json
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from secfedner.data.nesting import load_json
from secfedner.data.subjects import spelt
from secfedner.data.text import BOM, Note, lines_with_ends
from secfedner.errors import InputError
from secfedner.redact.containers.columns import Columns, bare, kept_or_dropped, named_columns, typed
from secfedner.redact.containers.plain import text_writer
from secfedner.redact.containers.walk import Options, Remarks, UsageError
from secfedner.redact.spans import Record

ARRAY_BYTES = 100_000_000
# JSON can spell half of a character, which no encoding can write.
_HALF = re.compile("[\ud800-\udfff]")
_MARK = re.compile(r"\s*[{\[:,]\s*")
_DECODER = json.JSONDecoder(strict=False)


class _Member(NamedTuple):
    """A value in an object or a list. How it was written is kept, so that 1.10 stays."""

    name: str | None  # a list's items have none
    value: Any
    written_name: str  # with its colon
    written_value: str


@dataclass(repr=False)
class _Node:
    """A member: a cell of the row, or an object or a list that a path passes through."""

    member: _Member
    cell: int | None = None
    inner: list["_Node"] = field(default_factory=list)


class _Cell(NamedTuple):
    """A value with one fate. `key` is its own, if `column` is that of an outer key."""

    column: str
    member: _Member
    key: str | None


def walk_jsonl(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    encoding, pieces = note.open(options.encoding)
    write = text_writer(out, encoding) if out else lambda _: None
    table = _Table(note, options, remarks, encoding, is_written=bool(out))
    for number, line in enumerate(lines_with_ends(pieces, note.name), start=1):
        place, body = f"{note.name}, line {number}", line.lstrip(f"{BOM} \t").rstrip()
        if not body:
            write(line)
            continue
        if not isinstance(_loaded(body, place), dict):
            raise InputError(
                f"{place}: this is not one JSON object. Save the table with an object on each line."
            )
        new = yield from table.row(body, place)
        write(line.replace(body, new, 1))
    table.require_columns()
    write("")


def walk_json(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    """An array of rows, or one row over many lines."""
    if note.size() > ARRAY_BYTES:
        raise InputError(
            f"{note.name}: a JSON array is held whole, and this one has over "
            f"{ARRAY_BYTES // 10**6} MB. Save it as JSON Lines, with an object on each line."
        )
    encoding, pieces = note.open(options.encoding)
    text = "".join(pieces)
    body = text.removeprefix(BOM).strip()
    whole = _loaded(body, note.name)
    is_array = isinstance(whole, list)
    if not all(isinstance(row, dict) for row in (whole if is_array else [whole])):
        raise InputError(
            f"{note.name}: this is not a whole JSON array of objects. Export it again."
        )
    table = _Table(note, options, remarks, encoding, is_written=bool(out))
    rows = [each.written_value for each in _members(body)] if is_array else [body]
    for index, row in enumerate(rows):
        rows[index] = yield from table.row(row, f"{note.name}, item {index + 1}")
    table.require_columns()
    if out:
        write = text_writer(out, encoding)
        write(text.replace(body, "[\n" + ",\n".join(rows) + "\n]" if is_array else rows[0], 1))
        write("")


def _loaded(text: str, place: str) -> Any:
    try:
        return load_json(text, place)
    except ValueError:
        return None


def _members(text: str) -> Iterator[_Member]:
    """Of an object or a list that is known to be valid."""

    def after_mark(at: int) -> int:
        mark = _MARK.match(text, at)
        return mark.end() if mark else len(text)

    at = after_mark(0)
    while at < len(text) and text[at] not in "}]":
        name, start = None, at
        if text[0] == "{":
            name, end = _DECODER.raw_decode(text, at)
            start = after_mark(end)
        value, after = _DECODER.raw_decode(text, start)
        yield _Member(name, value, text[at:start], text[start:after])
        at = after_mark(after)


class _Table:
    """One file's rows. Each may have other keys."""

    def __init__(
        self, note: Note, options: Options, remarks: Remarks, encoding: str, *, is_written: bool
    ) -> None:
        self._note, self._options, self._remarks = note, options, remarks
        self._encoding, self._is_written = encoding, is_written
        self._named = named_columns(options)
        self._kept_or_dropped = kept_or_dropped(options)
        self._read_whole = {bare(name) for name, _ in options.known} | {bare(options.subject or "")}
        self._passed = _outer_keys(self._named)
        self._texts = set(map(bare, options.text_fields))
        self._above_texts = _outer_keys(self._texts)
        self._seen: dict[str, None] = {}
        self._names: list[str] = []
        self._columns = Columns([], options, remarks)
        self._first_without_text: str | None = None
        # Those of the row that is being read.
        self._cells: list[_Cell] = []
        self._has_an_empty_text = False

    def row(self, body: str, place: str) -> Generator[Record, None, str]:
        """Returns the object that is released."""
        self._cells, self._has_an_empty_text = [], False
        nodes = [self._node(each, each.name or "", None) for each in _members(body)]
        columns = self._columns_for([cell.column for cell in self._cells])
        row = [cell.member.value for cell in self._cells]
        for at in columns.kept:
            row[at] = _to_check(self._cells[at])
        if not (columns.texts or self._has_an_empty_text):
            self._first_without_text = self._first_without_text or place
        if len({spelt(row[at]) for at in columns.subject} - {""}) > 1:
            raise UsageError(
                f"{place}: --subject finds several ids in this row. Give each person a row."
            )
        record = columns.record(row, place)
        yield record
        if not self._is_written:
            return body
        written: list[str | None] = [cell.member.written_value for cell in self._cells]
        for at, new in columns.changes(row, record).items():
            is_escaped = body.isascii() or "utf" not in self._encoding or _HALF.search(new)
            written[at] = json.dumps(new, ensure_ascii=bool(is_escaped))
        for at in columns.dropped:
            written[at] = None
        return f"{{{_joined(nodes, written)}}}"

    def _node(self, member: _Member, path: str, outer: str | None) -> _Node:
        """`outer` is the nearest key above it that is kept or dropped."""
        name, value = bare(path), member.value
        is_passed = name in self._passed and isinstance(value, dict | list | None)
        if not is_passed and not (name in self._texts and isinstance(value, list)):
            is_its_own = outer is None or name in self._named
            column, key = (path, None) if is_its_own else (outer, member.name)
            self._cells.append(_Cell(column or "", member, key))
            return _Node(member, len(self._cells) - 1)
        if name in self._read_whole and value:
            raise UsageError(
                f"{self._note.name}: --known or --subject names {typed(path)}, and a flag also "
                "names a key inside it. Give it the inner keys instead."
            )
        if name in self._named:
            self._seen[path] = self._remarks.columns[path] = None
        if name in self._kept_or_dropped:
            outer = path
        node = _Node(member)
        if not value:
            self._has_an_empty_text |= name in self._texts or name in self._above_texts
            return node
        for each in _members(member.written_value):
            own = path if each.name is None else f"{path}.{each.name}"
            node.inner.append(self._node(each, own, outer))
        return node

    def _columns_for(self, names: list[str]) -> Columns:
        if names != self._names:
            self._names, self._columns = names, Columns(names, self._options, self._remarks)
            self._seen |= dict.fromkeys(names)
            self._remarks.unnamed |= dict.fromkeys(self._columns.unnamed.values())
        if not self._texts:
            Columns.require(names, self._options, self._note.name)
        return self._columns

    def require_columns(self) -> None:
        if self._seen:
            Columns.require(list(self._seen), self._options, self._note.name)
        if self._first_without_text:
            raise UsageError(
                f"{self._first_without_text}: this row has no key that --text-field names. If its "
                "text is under another key, give that to --text-field too. If it has none, set the "
                "key to null."
            )


def _outer_keys(paths: set[str]) -> set[str]:
    return {path[:at] for path in paths for at, letter in enumerate(path) if letter == "."}


def _to_check(cell: _Cell) -> Any:
    """All that is written is checked: keys too, and a dict would lose one that is given twice."""
    value = cell.member.value
    if isinstance(value, dict | list):
        value = json.loads(cell.member.written_value, strict=False, object_pairs_hook=list)
    return value if cell.key is None else [(cell.key, value)]


def _joined(nodes: list[_Node], written: list[str | None]) -> str:
    """An object or a list goes too, if all that was in it is dropped."""
    parts = []
    for node in nodes:
        new: str | None = node.member.written_value
        if node.cell is not None:
            new = written[node.cell]
        elif node.inner:
            inner, old = _joined(node.inner, written), node.member.written_value
            new = f"{old[0]}{inner}{old[-1]}" if inner else None
        if new is not None:
            parts.append(node.member.written_name + new)
    return ", ".join(parts)
