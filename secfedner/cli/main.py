"""The `secfedner` command. For a quick --help, a command is imported only when it runs."""

import argparse
import codecs
import errno
import gc
import io
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from functools import cache

from secfedner._environment import VERSION, require_extra, require_posix
from secfedner._progress import describe_bug
from secfedner._spelling import command_line
from secfedner.cli.flags import (
    audit,
    data,
    deployment,
    evaluate,
    ledger,
    redaction,
    starter,
    training,
)
from secfedner.cli.signals import interrupted_by_signals
from secfedner.errors import InputError, SecfednerError

_Parser = argparse.ArgumentParser
_Command = Callable[[argparse.Namespace], None]
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_ON_WINDOWS = ("tag:tag", "redact:redact")
_SPELLINGS = {"ε": "epsilon", "δ": "delta", "≤": "<=", "±": "+/-"}
_GROUPS = {
    "data": "Check, convert or download data, and get from raw notes to training data.",
    "ledger": "See or change what a data set may spend of its privacy.",
    "site": "Take part in a deployed federation, as one of its organisations.",
    "coordinator": "Set up and run a deployed federation, as its coordinator.",
}


# A command's flags, whose function's docstring is its help, and the module:function that runs it.
_COMMANDS: dict[str, tuple[Callable[[argparse.ArgumentParser], None], str]] = {
    "run": (training.add_run_options, "run:run"),
    "compare": (training.add_compare_options, "run:compare"),
    "distil": (training.add_distil_options, "run:distil"),
    "audit": (audit.add_audit_options, "audit:audit"),
    "starter": (starter.add_starter_options, "starter:starter"),
    "tag": (redaction.add_tag_options, "tag:tag"),
    "redact": (redaction.add_redact_options, "redact:redact"),
    "evaluate": (evaluate.add_evaluate_options, "evaluate:evaluate"),
    "serve": (redaction.add_service_options, "service:serve"),
    "data check": (data.add_check_options, "data:check"),
    "data convert": (data.add_convert_options, "data:convert"),
    "data get": (data.add_get_options, "data:get"),
    "data sample": (data.add_sample_options, "annotating:sample"),
    "data split": (data.add_split_options, "annotating:split"),
    "data agree": (data.add_agree_options, "annotating:agree"),
    "data curve": (data.add_curve_options, "annotating:curve"),
    "ledger show": (ledger.add_show_options, "ledger:show"),
    "ledger loosen": (ledger.add_loosen_options, "ledger:loosen"),
    "site init": (deployment.add_site_init_options, "site:init"),
    "site check": (deployment.add_site_check_options, "site:check"),
    "site join": (deployment.add_join_options, "site:join"),
    "site confirm": (deployment.add_confirm_options, "site:confirm"),
    "site leave": (deployment.add_leave_options, "site:leave"),
    "site compare": (deployment.add_site_compare_options, "site:compare"),
    "site export": (deployment.add_export_options, "site:export"),
    "site renew": (deployment.add_site_renew_options, "site:renew"),
    "site record": (deployment.add_record_options, "site:record"),
    "coordinator init": (deployment.add_coordinator_init_options, "coordinator:init"),
    "coordinator serve": (deployment.add_serve_options, "coordinator:serve"),
    "coordinator status": (deployment.add_status_options, "coordinator:status"),
    "coordinator amend": (deployment.add_amend_options, "coordinator:amend"),
    "coordinator next": (deployment.add_next_options, "coordinator:next_run"),
    "coordinator renew": (deployment.add_coordinator_renew_options, "coordinator:renew"),
    "coordinator revoke": (deployment.add_revoke_options, "coordinator:revoke"),
}


def _parse(words: list[str]) -> argparse.Namespace:
    parser, groups, parsers = build_parsers()
    for names, own_parser in parsers.items():
        if tuple(words[: len(names)]) == names:
            # Only a command's own parser can take flags between its paths.
            return own_parser.parse_intermixed_args(words[len(names) :])
    parser.parse_args(words)
    groups.get(" ".join(words), parser).print_help(sys.stderr)
    sys.exit(2)


@cache
def build_parsers() -> tuple[_Parser, dict[str, _Parser], dict[tuple[str, ...], _Parser]]:
    """The whole program's, each group's, and each command's by its words."""
    parser = argparse.ArgumentParser(
        prog="secfedner",
        description="Train one named-entity tagger across organisations that may not share text.",
        epilog="Start with: secfedner redact starter:en_GB FILE",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    parsers, groups, below = {}, {}, {"": commands}
    for spelt, (add_options, command) in _COMMANDS.items():
        group, _, name = spelt.rpartition(" ")
        if group not in below:
            groups[group] = commands.add_parser(group, help=_GROUPS[group], allow_abbrev=False)
            below[group] = groups[group].add_subparsers(title="commands", metavar="COMMAND")
        # An abbreviation that works today would break when a later release adds a flag.
        own = parsers[tuple(spelt.split())] = below[group].add_parser(
            name, help=add_options.__doc__, description=add_options.__doc__, allow_abbrev=False
        )
        own.set_defaults(command=command)
        add_options(own)
    return parser, groups, parsers


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """For a terminal that lacks a character. A crash here would lose a run's summary."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    missing = error.object[error.start : error.end]
    return "".join(_SPELLINGS.get(char) or ascii(char)[1:-1] for char in missing), error.end


def _drop_stdout() -> None:
    """Python would complain again when it flushes."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _imported(command: str) -> _Command:
    """What imports make is never garbage, and searching it would slow every command."""
    gc.disable()
    try:
        function: _Command = pkgutil.resolve_name(f"secfedner.cli.{command}")
    finally:
        gc.enable()
    _freeze_once()
    return function


@cache
def _freeze_once() -> None:
    """What a later call in the same process finds may well be garbage."""
    gc.freeze()
    # Text makes many small objects and few cycles. The usual 700 cost a twentieth of the time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


@command_line()
def main() -> None:
    codecs.register_error("secfedner", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="secfedner")
    # NumPy's products are tiny here, and idle BLAS threads would take time from the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = _parse(sys.argv[1:])
    try:
        if arguments.command not in _ON_WINDOWS:
            require_posix()
        if arguments.command.startswith("service:"):
            require_extra("serve", "fastapi_offline", "The service")
        with interrupted_by_signals():
            _imported(arguments.command)(arguments)
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has left.
        _drop_stdout()
        sys.exit(1)
    except Exception as error:
        message = error if isinstance(error, SecfednerError) else describe_bug(error)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = "Cannot write the output: the disk is full. Free some space, and try again."
        _drop_stdout()
        # A file's name may hold control codes.
        shown = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda c: ascii(c[0])[1:-1], str(message))
        print(f"Error: {shown}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    sys.exit(0)
