"""`secfedner compare`."""

import json
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from secfedner.cli import _reading, _run
from secfedner.errors import RunError

# These are one for the whole comparison.
_SINGLE = {"dev", "test", "plan", "out", "workers", "device", "dataset", "epsilon-limit"}
_HELP = {
    "--out": "the comparison's folder (default: a new one under runs/)",
    "--resume": "go on with the comparison in --out, or with the newest one under runs/",
}


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Settings, --vectors and --encoder take comma lists, in which none is the default, and "
        "every combination is run: --vocab public,hashed --clients 1,8,32 --epsilon none,8,1"
    )
    groups = _run.add_shared_options(parser, _type_of, _HELP, without=["--from"])
    _reading.add_options(parser, lambda kind: lambda text: [kind(text)])
    groups["privacy"].add_argument(
        "--secure-agg",
        metavar="on,off",
        type=_list_of(_switch),
        nargs="?",
        const=[True],
        help="mask every update (default: on)",
    )
    groups["privacy"].add_argument(
        "--no-secure-agg", dest="secure_agg", action="store_const", const=[False], help="do not"
    )
    groups["running"].add_argument(
        "--alone", action="store_true", help="also train each site by itself: does joining help?"
    )


def compare(arguments: Namespace) -> None:
    """Run a grid of settings, and print one table. By default: public against hashed words."""
    from secfedner._report.summary import print_comparison
    from secfedner.compare._request import Request
    from secfedner.compare._runner import choose_folder, compare_in, has_comparison
    from secfedner.federation._machine import ComputeOptions
    from secfedner.federation._sources import DataPaths
    from secfedner.plan import Plan

    in_file = Plan._settings_in(arguments.plan) if arguments.plan else {}
    axes = {name: [value] for name, value in in_file.items()} | {
        name: values
        for name, values in vars(arguments).items()
        if name in (*Plan.model_fields, "vectors", "encoder") and values is not None
    }
    sources = DataPaths(arguments.train, arguments.site, arguments.dev, arguments.test).paths()
    request = Request(axes, sources, arguments.alone, arguments.dataset)
    compute = ComputeOptions(arguments.workers, arguments.device or "cpu")
    folder = choose_folder(arguments.out, arguments.resume)
    again = f"secfedner compare --resume --out {shlex.quote(str(folder))}"
    try:
        done = compare_in(folder, request, arguments.epsilon_limit, arguments.resume, compute)
    except KeyboardInterrupt:
        _run.say_stopped(again if has_comparison(folder) else None)
        raise
    if arguments.json:
        print(json.dumps(done.json))
    else:
        print_comparison(done.rows, done.not_run, done.notes, folder, again)
    if done.failures:
        sys.stdout.flush()
        raise RunError(f"{done.failures} of the runs failed, and are left out of the table.")


def _type_of(flag: str, kind: type) -> Callable[[str], Any]:
    if flag == "--vectors":
        # A file's own name may hold a comma.
        return lambda text: [_vectors(text)] if Path(text).is_file() else _list_of(_vectors)(text)
    if flag == "--encoder":
        return lambda text: [_encoder(text)] if Path(text).is_dir() else _list_of(_encoder)(text)
    return kind if flag[2:] in _SINGLE else _list_of(kind)


def _list_of(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def parse(text: str) -> list[Any]:
        values = []
        for item in map(str.strip, text.split(",")):
            if not item:
                raise ArgumentTypeError("an item is empty. Write a list like 1,2,3")
            try:
                values.append(None if item.lower() == "none" else kind(item))
            except ValueError:
                wanted = "a whole number" if kind is int else "a number"
                raise ArgumentTypeError(f"{item!r} is not {wanted}, or none") from None
        return list(dict.fromkeys(values))

    return parse


def _switch(text: str) -> bool:
    if text not in ("on", "off"):
        raise ArgumentTypeError("give on, off or on,off")
    return text == "on"


def _encoder(text: str) -> str:
    return str(Path(text).absolute()) if Path(text).is_dir() else text


def _vectors(text: str) -> str:
    """Absolute, so that --resume finds the file from any folder."""
    return text if text == "glove" and not Path(text).is_file() else str(Path(text).absolute())
