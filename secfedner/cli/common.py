"""What several commands make of their flags, and say."""

import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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


def request_of(plan: Plan, arguments: Namespace) -> RunRequest:
    """A flag that the command lacks counts as not given."""
    given = vars(arguments)
    data = DataPaths(
        train=arguments.train,
        sites=given.get("site"),
        dev=arguments.dev,
        test=arguments.test,
        site_tests=given.get("site_test"),
        site_devs=given.get("site_dev"),
        unlabelled=given.get("unlabelled"),
        site_unlabelled=given.get("site_unlabelled"),
    )
    account = Account(given.get("dataset"), given.get("epsilon_limit"), bool(given.get("no_dp")))
    return RunRequest(plan, data, assets_of(arguments), account)


def assets_of(arguments: Namespace) -> AssetPaths:
    given = vars(arguments)
    return AssetPaths.named(
        vectors=arguments.vectors,
        initial_model=given.get("from"),
        encoder=arguments.encoder,
        examples=given.get("public_examples"),
        teacher=given.get("teacher_path"),
    )


def compute_of(arguments: Namespace) -> ComputeOptions:
    given = vars(arguments)
    keep_features = bool(given.get("keep_features"))
    return ComputeOptions(given.get("workers"), arguments.device or "cpu", keep_features)


def say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


def say_stopped(again: str | None) -> None:
    say(f"Stopped. Go on with: {again}" if again else "Stopped.")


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
