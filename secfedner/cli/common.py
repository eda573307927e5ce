"""What several commands make of their flags, and say."""

import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from secfedner.data.options import ReadOptions
from secfedner.plan.plan import Plan
from secfedner.plan.settings import Settings


def settings_of(arguments: Namespace) -> dict[str, Any]:
    """The plan's settings among the flags that were given."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    return {name: value for name, value in given.items() if name in Settings.model_fields}


def plan_of(arguments: Namespace, **more: Any) -> Plan:
    """That of --plan and the flags."""
    settings = settings_of(arguments) | more
    return Plan.load(arguments.plan, **settings) if arguments.plan else Plan(**settings)


def reading_of(arguments: Namespace) -> dict[str, Any]:
    """The reading options, and the plan and the site to take more of them from."""
    names = (*ReadOptions.model_fields, "plan", "as_site")
    return {name: getattr(arguments, name) for name in names}


def say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


@contextmanager
def stoppable(way_on: str = "The same command goes on from here.") -> Iterator[None]:
    """A service manager's stop is taken like Ctrl-C."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        say(f"Stopped. {way_on}")
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
