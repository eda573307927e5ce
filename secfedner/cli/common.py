"""What several commands make of their flags, and say."""

import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from secfedner.data.options import ReadOptions, read_options
from secfedner.errors import InputError
from secfedner.plan.files import settings_in
from secfedner.plan.plan import Plan
from secfedner.plan.settings import Settings
from secfedner.privacy.account import Account
from secfedner.train.assets import AssetPaths
from secfedner.train.compute import ComputeOptions
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths


def settings_of(arguments: Namespace) -> dict[str, Any]:
    """The plan's settings among the flags that were given."""

    given = {name: value for name, value in vars(arguments).items() if value is not None}
    return {name: value for name, value in given.items() if name in Settings.model_fields}


def plan_of(arguments: Namespace, **more: Any) -> Plan:
    """That of --plan and the flags."""
    settings = settings_of(arguments) | more
    return Plan.load(arguments.plan, **settings) if arguments.plan else Plan(**settings)


def assets_of(arguments: Namespace) -> AssetPaths:
    start, examples, teacher = _any_of(arguments, "from", "public_examples", "teacher_path")
    return AssetPaths.named(arguments.vectors, start, arguments.encoder, examples, teacher)


def data_of(arguments: Namespace) -> DataPaths:
    sites, tests, devs = _any_of(arguments, "site", "site_test", "site_dev")
    pooled, by_site = _any_of(arguments, "unlabelled", "site_unlabelled")
    more = {
        "site_tests": tests,
        "site_devs": devs,
        "unlabelled": pooled,
        "site_unlabelled": by_site,
    }
    return DataPaths(arguments.train, sites, arguments.dev, arguments.test, **more)


def _any_of(arguments: Namespace, *names: str) -> list[Any]:
    """None for a flag that this command lacks."""
    return [getattr(arguments, name, None) for name in names]


def request_of(plan: Plan, arguments: Namespace) -> RunRequest:
    return RunRequest(plan, data_of(arguments), assets_of(arguments), account_of(arguments))


def account_of(arguments: Namespace) -> Account:
    dataset, limit, no_dp = _any_of(arguments, "dataset", "epsilon_limit", "no_dp")
    return Account(dataset, limit, bool(no_dp))


def compute_of(arguments: Namespace) -> ComputeOptions:
    workers, keep_features = _any_of(arguments, "workers", "keep_features")
    return ComputeOptions(workers, arguments.device or "cpu", bool(keep_features))


def say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


def say_stopped(again: str | None) -> None:
    say(f"Stopped. Go on with: {again}" if again else "Stopped.")


def read_options_of(arguments: Namespace) -> ReadOptions:
    in_file = settings_in(arguments.plan)
    sites = in_file.get("sites", {})
    if arguments.as_site and arguments.as_site not in sites:
        raise InputError("--as-site must name one of the `sites` of a --plan, such as site-1.")
    return read_options(in_file, sites.get(arguments.as_site, {}), vars(arguments))


@contextmanager
def stoppable() -> Iterator[None]:
    """A service manager's stop is taken like Ctrl-C."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. The same command goes on from here.")
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
