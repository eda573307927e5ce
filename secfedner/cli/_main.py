"""The `secfedner` command. Heavy imports wait inside each command, so that --help is quick."""

import argparse
import codecs
import io
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import secfedner
from secfedner._progress import describe_bug
from secfedner.cli import _audit, _compare, _data, _deploy, _run, _tag
from secfedner.errors import InputError, SecfednerError

_SPELLINGS = {"ε": "epsilon", "δ": "delta", "≤": "<=", "±": "+/-"}
_GROUPS = {
    "data": (
        "Check, convert or download data.",
        [
            (_data.check, _data.add_check_options),
            (_data.convert, _data.add_convert_options),
            (_data.get, _data.add_get_options),
        ],
    ),
    "site": (
        "Be one organisation of a real federation.",
        [
            (_deploy.site_init, _deploy.add_site_init_options),
            (_deploy.site_join, _deploy.add_join_options),
        ],
    ),
    "coordinator": (
        "Set up and serve a real federation.",
        [
            (_deploy.coordinator_init, _deploy.add_coordinator_init_options),
            (_deploy.coordinator_serve, _deploy.add_serve_options),
        ],
    ),
}


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="secfedner",
        description="Train one named-entity tagger across organisations that may not share text.",
        epilog="Start with: secfedner run",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {secfedner.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    parsers: dict[tuple[str, ...], argparse.ArgumentParser] = {
        ("run",): _add(commands, _run.run, _run.add_options),
        ("compare",): _add(commands, _compare.compare, _compare.add_options),
        ("audit",): _add(commands, _audit.audit, _audit.add_options),
        ("tag",): _add(commands, _tag.tag, _tag.add_tag_options),
        ("evaluate",): _add(commands, _tag.evaluate, _tag.add_evaluate_options),
    }
    groups = {}
    for group, (help, members) in _GROUPS.items():
        groups[group] = commands.add_parser(group, help=help, allow_abbrev=False)
        inner = groups[group].add_subparsers(title="commands", metavar="COMMAND")
        for command, add_options in members:
            parsers[group, _name(command)] = _add(inner, command, add_options)
    for names, own_parser in parsers.items():
        if tuple(words[: len(names)]) == names:
            # Only a command's own parser can take flags between its paths.
            return own_parser.parse_intermixed_args(words[len(names) :])
    parser.parse_args(words)
    groups.get(" ".join(words), parser).print_help(sys.stderr)
    sys.exit(2)


def _add(
    commands: Any,
    command: Callable[[argparse.Namespace], None],
    add_options: Callable[[argparse.ArgumentParser], None],
) -> argparse.ArgumentParser:
    # An abbreviation that works today would break when a later release adds a flag.
    parser: argparse.ArgumentParser = commands.add_parser(
        _name(command), help=command.__doc__, description=command.__doc__, allow_abbrev=False
    )
    parser.set_defaults(command=command)
    add_options(parser)
    return parser


def _name(command: Callable[[argparse.Namespace], None]) -> str:
    return command.__name__.rpartition("_")[2]


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """For a terminal that lacks a character. A crash here would lose a run's summary."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    missing = error.object[error.start : error.end]
    return "".join(_SPELLINGS.get(char) or ascii(char)[1:-1] for char in missing), error.end


def main() -> None:
    codecs.register_error("secfedner", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="secfedner")
    # NumPy's products are tiny here, and idle BLAS threads would take time from the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = _parse(sys.argv[1:])
    try:
        arguments.command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        message = error if isinstance(error, SecfednerError) else describe_bug(error)
        # A file's name may hold control codes.
        shown = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda c: ascii(c[0])[1:-1], str(message))
        print(f"Error: {shown}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    sys.exit(0)
