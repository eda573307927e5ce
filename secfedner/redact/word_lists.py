"""The lists in words.toml, as sets and as parts of regular expressions."""

import re
import tomllib
from functools import cache
from importlib.resources import files

_SHARED_LETTERS = 2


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


def any_of_backwards(*names: str) -> str:
    """`any_of` for a search from the end. Words that end alike are passed over together."""
    return _by_ending(set().union(*map(word_list, names)), _SHARED_LETTERS)


def _by_ending(words: set[str], depth: int) -> str:
    ordered = sorted(words, key=lambda word: (-len(word), word))
    if not depth or len(words) < 2:
        return f"(?:{'|'.join(map(re.escape, ordered))})"
    stems: dict[str, set[str]] = {}
    for word in filter(None, ordered):
        stems.setdefault(word[-1], set()).add(word[:-1])
    branches = [_by_ending(own, depth - 1) + re.escape(last) for last, own in stems.items()]
    if "" in words:
        branches.append("")
    return f"(?:{'|'.join(branches)})"
