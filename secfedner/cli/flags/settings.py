"""The flags of the plan's settings, made from their definitions, and their parsers."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple, get_args, get_origin

from secfedner.cli.flags.common import add_flag, split_names
from secfedner.data.options import READING
from secfedner.plan.fields import Fields

Parse = Callable[[str], Any]


class Values(list[Any]):
    """What a flag gives that takes a comma-separated list. None stands for the default."""


class SettingFlag(NamedTuple):
    """A setting that is also a flag."""

    name: str
    metavar: str
    group: str
    help: str
    parse: Parse


class Headings:
    """Puts each flag under its heading in --help, and the `usual` ones first."""

    def __init__(self, parser: ArgumentParser, usual: Collection[str] = ()) -> None:
        self._parser, self._usual = parser, usual
        self._groups = {"usual": parser.add_argument_group("usual flags")} if usual else {}

    def add(self, title: str, usage: str, help: str, kind: Any = None, **more: Any) -> None:
        if usage.split()[0] in self._usual:
            title = "usual"
        if title not in self._groups:
            self._groups[title] = self._parser.add_argument_group(title)
        add_flag(self._groups[title], usage, help, kind, **more)


def add_settings(
    headings: Headings,
    flags: Iterable[SettingFlag],
    *,
    listed: bool = False,
    own_help: Mapping[str, str] | None = None,
) -> None:
    """With `listed`, a setting that is one number or word takes a list of them."""
    for flag in flags:
        name = "--" + flag.name.replace("_", "-")
        help = (own_help or {}).get(name, flag.help)
        if flag.parse is _switch and listed:
            usage, parse = f"{name} {flag.metavar}", list_of(_switch)
            headings.add(flag.group, usage, help, parse, nargs="?", const=Values([True]))
            off = {"dest": flag.name, "action": "store_const", "const": Values([False])}
            headings.add(flag.group, f"--no-{name[2:]}", f"the same as {name} off", **off)
        elif flag.parse is _switch:
            headings.add(flag.group, name, help, action=BooleanOptionalAction)
        elif flag.name == "stand_ins" and listed:
            headings.add(flag.group, f"{name} {flag.metavar}", help, _stand_ins_list)
        else:
            takes_list = listed and flag.parse in (int, float, str) and flag.group != READING
            parse = list_of(flag.parse) if takes_list else flag.parse
            headings.add(flag.group, f"{name} {flag.metavar}", help, parse)


def add_reading_options(parser: ArgumentParser) -> Headings:
    headings = Headings(parser)
    add_settings(headings, (flag for flag in SETTING_FLAGS if flag.group == READING))
    return headings


def list_of(kind: Parse) -> Parse:
    def parse(text: str) -> Values:
        values = []
        for item in map(str.strip, text.split(",")):
            if not item:
                raise ArgumentTypeError("an item is empty. Write a list like 1,2,3")
            try:
                values.append(None if item.lower() == "none" else kind(item))
            except ValueError:
                wanted = "a whole number" if kind is int else "a number"
                raise ArgumentTypeError(f"{item!r} is not {wanted}, or none") from None
        return Values(dict.fromkeys(values))

    return parse


def _stand_ins_list(text: str) -> Values:
    """Kinds for labels have commas of their own, so they are one value.

    `none` is left for the plan to refuse: as the default, it would switch stand-ins on.
    """
    return Values([text] if "=" in text else dict.fromkeys(map(str.strip, text.split(","))))


def _switch(text: str) -> bool:
    if text not in ("on", "off"):
        raise ArgumentTypeError("give on, off or on,off")
    return text == "on"


def _label_map(text: str) -> dict[str, str]:
    pairs = [split_names(pair.replace("=", ",")) for pair in text.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ArgumentTypeError("write it like PATIENT=PER,NAME=PER")
    if len(mapping := {pair[0]: pair[1] for pair in pairs}) < len(pairs):
        raise ArgumentTypeError("a label is mapped twice. Give each once")
    return mapping


def _column(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _types_in(annotation: Any) -> set[Any]:
    """The kinds of value that a setting takes, without its limits."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return set(map(type, arguments))
    if origin in (tuple, dict):
        return {origin}
    if arguments:
        return set().union(*map(_types_in, arguments))
    return {annotation} if annotation in (bool, int, float, str) else set()


_PARSERS: dict[frozenset[Any], Parse] = {
    frozenset({int}): int,
    frozenset({float}): float,
    frozenset({str}): str,
    frozenset({bool}): _switch,
    frozenset({tuple}): split_names,
    frozenset({dict}): _label_map,
    frozenset({int, str}): _column,
}


def _setting_flags() -> Iterable[SettingFlag]:
    for name, field in Fields.model_fields.items():
        shown: Any = field.json_schema_extra
        if shown and shown["metavar"]:
            parse = _PARSERS[frozenset(_types_in(field.annotation))]
            yield SettingFlag(name, shown["metavar"], shown["group"], str(field.description), parse)


# The options for reading come last in --help.
SETTING_FLAGS = sorted(_setting_flags(), key=lambda flag: flag.group == READING)
