"""A language's rules for writing notes. languages/common.toml explains their notation."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import NamedTuple

_FOLDER = files(__package__) / "languages"
_PIECE = re.compile(r"\\.|[{}<>|#]|[^\\{}<>|#]+", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "s": " "}
_NAME = re.compile(r"[^\W\d]\w*")
_RANGE = re.compile(r"(\d+)-(\d+)")
_REPEAT = re.compile(r"(\w+)\*(\d+)-(\d+)([,/;]?)")
_JOINTS = {"": " ", ",": ", ", "/": "\n", ";": "; "}
_CASES = ("lower", "upper", "cap", "title")


class Rule(NamedTuple):
    """Another rule, or a value, written from `fewest` to `most` times."""

    name: str
    fewest: int = 1
    most: int = 1
    joint: str = ""


class Number(NamedTuple):
    """A whole number from `low` to `high`."""

    low: int
    high: int


class Choice(NamedTuple):
    """One of several templates."""

    templates: list["Template"]


class Cased(NamedTuple):
    """A template in another letter case."""

    case: str
    template: "Template"


class Marked(NamedTuple):
    """A template whose text is an entity of this kind."""

    kind: str
    template: "Template"


Template = list[str | Rule | Number | Choice | Cased | Marked]


def languages() -> list[str]:
    """Those that have a file."""
    names = (path.name.removesuffix(".toml") for path in _FOLDER.iterdir())
    return sorted(name for name in names if len(name) <= 3)


@cache
def rules_for(locale: str) -> dict[str, list[str]]:
    """The common rules, under those of the language's files and of its country's."""
    language = locale.partition("_")[0]
    paths = sorted(_FOLDER.iterdir(), key=lambda path: path.name)
    own = [path for path in paths if re.fullmatch(rf"{language}(-\w+)?\.toml", path.name)]
    countries = [path for path in paths if path.name.startswith(f"{language}_")]
    # A country that has no file of its own may write like any that has.
    own += [path for path in countries if path.name == f"{locale}.toml"] or countries
    rules: dict[str, list[str]] = {}
    for path in own:
        for name, alternatives in _read(path):
            rules.setdefault(name, []).extend(alternatives)
    return dict(_read(_FOLDER / "common.toml")) | rules


def _read(path: Traversable) -> Iterator[tuple[str, list[str]]]:
    for name, value in tomllib.loads(path.read_text("utf-8")).items():
        if isinstance(value, str):
            value = [each.strip() for each in re.split(r"\n| ;; ", value) if each.strip()]
        yield name, value


@cache
def parsed(source: str) -> Template:
    """Raises ValueError if its brackets do not match."""
    pieces = iter(_PIECE.findall(source))
    template, closer = _until_a_closer(pieces)
    if closer:
        raise ValueError(f"a stray {closer} in: {source}")
    return template


def _until_a_closer(pieces: Iterator[str]) -> tuple[Template, str]:
    template: Template = []
    for piece in pieces:
        if piece in ("}", ">", "|"):
            return template, piece
        if piece == "{":
            template.append(_in_braces(_alternatives(pieces, "}")))
        elif piece == "<":
            template.append(_entity(_alternatives(pieces, ">")))
        elif piece == "#":
            template.append(Number(0, 9))
        else:
            template.append(_ESCAPES.get(piece[1], piece[1]) if piece[0] == "\\" else piece)
    return template, ""


def _alternatives(pieces: Iterator[str], expected: str) -> list[Template]:
    found, closer = [], "|"
    while closer == "|":
        template, closer = _until_a_closer(pieces)
        found.append(template)
    if closer != expected:
        raise ValueError(f"a {expected} is missing after: {found}")
    return found


def _in_braces(alternatives: list[Template]) -> Rule | Number | Choice | Cased:
    head = _head(alternatives)
    if head.partition(":")[0] in _CASES and ":" in head:
        return Cased(*_after_the_colon(alternatives))
    if len(alternatives) > 1 or len(alternatives[0]) != 1:
        return Choice(alternatives)
    if numbers := _RANGE.fullmatch(head):
        return Number(int(numbers[1]), int(numbers[2]))
    if repeat := _REPEAT.fullmatch(head):
        return Rule(repeat[1], int(repeat[2]), int(repeat[3]), _JOINTS[repeat[4]])
    return Rule(head) if _NAME.fullmatch(head) else Choice(alternatives)


def _entity(alternatives: list[Template]) -> Marked:
    head = _head(alternatives)
    if ":" in head:
        return Marked(*_after_the_colon(alternatives))
    if not _NAME.fullmatch(head) or alternatives != [[head]]:
        raise ValueError(f"no kind of entity in: {alternatives}")
    return Marked(head, [Rule(head)])


def _head(alternatives: list[Template]) -> str:
    first = alternatives[0]
    return first[0] if first and isinstance(first[0], str) else ""


def _after_the_colon(alternatives: list[Template]) -> tuple[str, Template]:
    """What follows the colon is read as if it stood in braces."""
    name, _, rest = _head(alternatives).partition(":")
    first: Template = [rest, *alternatives[0][1:]] if rest else alternatives[0][1:]
    return name, [_in_braces([first, *alternatives[1:]])]
