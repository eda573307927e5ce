"""The rows of a JSON or JSONL export, and checked access to their fields."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from secfedner._data.builder import DocumentBuilder
from secfedner._data.text import BOM, NESTING, lines
from secfedner.errors import InputError

_OPENING = re.compile(r'\ufeff?\s*+(?:(?:\[\s*+)?\{\s*+["}]|\[\s*+\]\s*+\Z|\[\s*+\[\s*+[\[{"])')
_SECOND_ROW = re.compile(r"\}[ \t]*+[\r\n]\s*+\ufeff?\{")


class Row(NamedTuple):
    fields: dict[str, Any]
    place: str

    def find(self, path: str) -> Any:
        """A key, or keys joined by dots. A key under `data` or `meta` needs no prefix."""
        for prefix in ((), ("data",), ("meta",)):
            for keys in ((path,), path.split(".")):
                value: Any = self.fields
                for key in (*prefix, *keys):
                    value = value.get(key) if isinstance(value, dict) else None
                if value is not None:
                    return value
        return None

    def subject(self, builder: DocumentBuilder) -> str | None:
        name = builder.options.subject
        return builder.subject_id(self.find(name), self.place) if name else None

    def wrong(
        self, problem: str, fix: str = "Export it again, or name another --format."
    ) -> InputError:
        return InputError(f"{self.place}: {problem}. {fix}")

    def list_in(self, holder: dict[str, Any], key: str) -> list[Any]:
        value = holder.get(key)
        if value is not None and not isinstance(value, list):
            raise self.wrong(f"`{key}` is not a list")
        return value or []

    def objects_in(self, holder: dict[str, Any], key: str) -> list[dict[str, Any]]:
        items = self.list_in(holder, key)
        if not all(isinstance(item, dict) for item in items):
            raise self.wrong(f"`{key}` holds something that is not an object")
        return items

    def whole_number(self, value: object) -> int:
        if type(value) is int:
            return value
        if type(value) is float and value.is_integer():
            return int(value)
        if type(value) is str and re.fullmatch("[0-9]{1,12}", value):
            return int(value)
        raise self.wrong("an entity's start or end is missing, or is not a whole number")


def looks_like_json(text: str) -> bool:
    return _OPENING.match(text) is not None


def rows_of(text: str, path: Path) -> list[Row]:
    """From a row on each line, from one array of rows, or from one row."""
    text = text.removeprefix(BOM)
    # In a single JSON value, no object follows another without a comma.
    if re.match(r"\s*+\{.*\}[ \t]*+(?:[\r\n]|\Z)", text) or _SECOND_ROW.search(text):
        values = [
            (_parse(line, path, number), f"{path}, line {number}")
            for number, line in lines(text, path)
            if line.strip()
        ]
    else:
        whole = _parse(text, path, 1)
        items = whole if isinstance(whole, list) else [whole]
        values = [(item, f"{path}, item {number}") for number, item in enumerate(items, start=1)]
    return list(_objects(values))


def _objects(values: list[tuple[Any, str]]) -> Iterator[Row]:
    for value, place in values:
        if not isinstance(value, dict):
            raise Row({}, place).wrong("this is not a JSON object")
        yield Row(value, place)


def _parse(text: str, path: Path, line: int) -> Any:
    problem = f"the JSON is nested over {NESTING} levels deep. Remove the fields that are"
    try:
        value = json.loads(text, strict=False)
        if text.count("[") + text.count("{") <= NESTING or not _is_too_deep(value):
            return value
    except RecursionError:
        pass
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        problem = "this is not whole JSON. Export it again, or name another --format"
    raise InputError(f"{path}, line {line}: {problem}.")


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(NESTING):
        children = (c for each in level for c in (each.values() if type(each) is dict else each))
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)
