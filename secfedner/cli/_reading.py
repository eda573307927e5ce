"""The flags that say how to read annotated files. Every command that reads them has these."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from secfedner.errors import InputError

if TYPE_CHECKING:
    from secfedner._data.options import ReadOptions

ENCODING_HELP = "utf-8, utf-16-le, utf-16-be, windows-1252 or latin-1 (default: detected)"


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _label_map(text: str) -> dict[str, str]:
    pairs = [names(pair.replace("=", ",")) for pair in text.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ArgumentTypeError("write it like PATIENT=PER,NAME=PER")
    if len(mapping := {pair[0]: pair[1] for pair in pairs}) < len(pairs):
        raise ArgumentTypeError("a label is mapped twice. Give each once")
    return mapping


def _column(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


_FLAGS: list[tuple[str, str, Callable[[str], Any], str]] = [
    (
        "--format",
        "NAME",
        str,
        "columns, csv, brat, jsonl, doccano, prodigy, label-studio or huggingface "
        "(default: detected)",
    ),
    ("--encoding", "NAME", str.lower, ENCODING_HELP),
    ("--offsets", "UNIT", str, "code-points or utf-16 (default: from the quoted text)"),
    ("--text-field", "NAME", str, "the key or the CSV column with the text or the words"),
    ("--tag-column", "COLUMN", _column, "the number, heading or key of the tags"),
    ("--tag-names", "O,B-PER,...", names, "the names of integer tags, in order"),
    ("--subject", "FIELD", str, "the field that says whom a document is about; for brat: folder"),
    ("--label-map", "OLD=NEW,...", _label_map, "rename labels; NEW may be O, to leave them out"),
]


def add_options(parser: ArgumentParser, wrap: Callable[[Any], Any] = lambda kind: kind) -> Any:
    group = parser.add_argument_group("reading annotated files")
    for flag, metavar, kind, help in _FLAGS:
        group.add_argument(flag, metavar=metavar, type=wrap(kind), help=help)
    return group


def add_options_and_plan(parser: ArgumentParser) -> None:
    help = "take these settings from a plan, which flags override"
    group = add_options(parser)
    group.add_argument("--plan", metavar="FILE", type=Path, help=help)
    group.add_argument("--as-site", metavar="NAME", help="also take that site's from the plan")


def reading_of(arguments: Namespace) -> "ReadOptions":
    from secfedner._data.options import ReadOptions
    from secfedner.plan import Plan

    in_file = Plan._settings_in(arguments.plan) if arguments.plan else {}
    sites = in_file.get("sites", {})
    if arguments.as_site and arguments.as_site not in sites:
        raise InputError("--as-site must name one of the `sites` of a --plan, such as site-1.")
    layers = in_file, sites.get(arguments.as_site, {}), vars(arguments)
    general, own, flags = (
        ReadOptions._checked({name: layer.get(name) for name in ReadOptions.model_fields})
        for layer in layers
    )
    return general._overridden_by(own)._overridden_by(flags)
