"""The limits on nesting, which keep every later walk over a value within Python's stack."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from secfedner.errors import InputError

NESTING = 200
XML_NESTING = 256  # libxml2's own limit


def too_deep(place: object, what: str, limit: int = NESTING) -> InputError:
    return InputError(
        f"{place}: {what} is nested over {limit} levels deep. Remove the parts that are."
    )


def load_json(text: str, place: object, parse_float: Callable[[str], Any] | None = None) -> Any:
    """Raises ValueError for text that is no JSON, and InputError for JSON that is too deep."""
    try:
        value = json.loads(text, strict=False, parse_float=parse_float)
    except RecursionError:
        raise too_deep(place, "the JSON") from None
    if text.count("[") + text.count("{") > NESTING and _is_too_deep(value):
        raise too_deep(place, "the JSON")
    return value


def refuse_deep_json(text: str, place: object) -> None:
    """For a cell that may hold JSON, or something else."""
    if text.count("[") + text.count("{") > NESTING:
        with suppress(ValueError):
            load_json(text, place)


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(NESTING):
        children = (c for each in level for c in (each.values() if type(each) is dict else each))
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)


def refuse_deep_xml(error: Exception, place: object) -> None:
    """Names the limit, if that is why libxml2 stopped. Its own message may quote the text."""
    if str(error).startswith("Excessive depth"):
        raise too_deep(place, "the XML", XML_NESTING) from None
