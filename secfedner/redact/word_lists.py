"""The lists in words.toml, as sets and as parts of regular expressions."""

import re
import tomllib
from functools import cache
from importlib.resources import files


@cache
def _lists() -> dict[str, str]:
    return tomllib.loads((files(__package__) / "words.toml").read_text("utf-8"))


@cache
def word_list(name: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in _lists()[name].split())


def any_of(*names: str) -> str:
    """A group that matches each word of these lists, the longest first."""
    words = sorted(set().union(*map(word_list, names)), key=lambda word: (-len(word), word))
    return f"(?:{'|'.join(map(re.escape, words))})"
