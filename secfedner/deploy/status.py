"""`coordinator status`. It holds only what the coordinator knows anyway, and no time of a site's.

`serve` keeps status.json fresh, so that a reader needs no lock and no connection.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from secfedner._files import stored_json, write_json
from secfedner._progress import Progress
from secfedner.deploy.enrolment.certificates import ExpiryWatch, expiry_of
from secfedner.deploy.enrolment.coordinator_dir import CoordinatorDir
from secfedner.deploy.nats.configuration import Address
from secfedner.deploy.position import Position
from secfedner.errors import InputError
from secfedner.train.schedule import Schedule

_VERSION = 1
_SECONDS_BETWEEN_NOTES, _SECONDS_UNTIL_STALE = 2, 60


class Monitor:
    """The part of `serve` that keeps the status, and an eye on the certificates."""

    def __init__(self, folder: CoordinatorDir, progress: Progress) -> None:
        self.folder, self._progress = folder, progress
        self._noted, self._expiry = 0.0, ExpiryWatch(self._certificates, progress)

    def __enter__(self) -> Self:
        self.note(set(), set(), {})
        return self

    def __exit__(self, *_: object) -> None:
        self.folder.status_path.unlink(missing_ok=True)

    def note(self, connected: set[str], stalling: set[str], faults: Mapping[str, int]) -> None:
        if abs(time.time() - self._noted) > _SECONDS_BETWEEN_NOTES:
            self._noted = time.time()
            sites = {"connected": sorted(connected), "stalling": sorted(stalling), "faults": faults}
            write_json(self.folder.status_path, {"version": _VERSION, "time": self._noted, **sites})
            self._expiry.check()

    def _certificates(self) -> dict[str, tuple[str, str]]:
        folder, (invitation, _) = self.folder, self.folder.open()
        fix = "Run: secfedner coordinator renew"
        own = {"The server's": (folder.server_certificate(), fix)}
        ask = "That site must run `site renew`, and send you its card for `coordinator renew`."
        return own | {
            f"{name}'s": (each, ask) for name, each in folder.admitted(invitation).items()
        }


def status_of(folder: CoordinatorDir) -> dict[str, Any]:
    invitation, _ = folder.open()
    plan, live, admitted = invitation.plan, _live(folder), folder.admitted(invitation)
    position = Position.load(folder.position_path, plan)
    if position.step == Schedule(plan).signing.number:
        state = "finished" if position.is_over else "signed"
    else:
        state = "stalled" if live.get("stalling") else "serving" if live else "stopped"
    sites = {
        name: {
            "connected": name in live.get("connected", ()),
            "stalling": name in live.get("stalling", ()),
            "refused_messages": live.get("faults", {}).get(name, 0),
            "revoked": name not in admitted,
            "certificate_expires": expiry_of(invitation.certificates[name]).isoformat(),
        }
        for name in plan.names
    }
    return {
        "version": _VERSION,
        "plan_digest": plan.digest.hex(),
        "protocol": plan.terms.version,
        "state": state,
        "round": position.round,
        "rounds": plan.rounds,
        "skipped_rounds": position.skipped_rounds,
        "log_bytes": _log_bytes(folder),
        "certificate_expires": expiry_of(folder.server_certificate()).isoformat(),
        "sites": sites,
    }


def _live(folder: CoordinatorDir) -> dict[str, Any]:
    """Empty unless a coordinator has said lately that it serves."""
    with suppress(InputError), stored_json(folder.status_path, _VERSION) as stored:
        if time.time() - stored["time"] < _SECONDS_UNTIL_STALE:
            return stored
    return {}


def _log_bytes(folder: CoordinatorDir) -> int:
    total = 0
    # The server deletes blocks and folders while they are counted, which os.walk outlasts.
    for place, _, names in os.walk(folder.path / "log"):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(place, name).stat().st_size
    return total


class _Metrics(Collector):
    def __init__(self, folder: CoordinatorDir) -> None:
        self._folder = folder

    def collect(self) -> Iterator[Metric]:
        status = status_of(self._folder)
        state = GaugeMetricFamily("secfedner_state", "1 for the run's state.", labels=["state"])
        for name in ("stopped", "serving", "stalled", "signed", "finished"):
            state.add_metric([name], name == status["state"])
        yield state
        for name, key, meaning in (
            ("round", "round", "Rounds that are closed."),
            ("planned_rounds", "rounds", "Rounds in the plan."),
            ("skipped_rounds", "skipped_rounds", "Rounds that lost too many sites."),
            ("log_bytes", "log_bytes", "The size of the own server's store."),
            ("certificate_expiry_timestamp_seconds", "certificate_expires", "The server's."),
        ):
            yield GaugeMetricFamily(f"secfedner_{name}", meaning, _number(status[key]))
        for name, key, meaning in (
            ("connected", "connected", "Whether it has a heartbeat."),
            ("stalling", "stalling", "Whether the run has waited long for it."),
            ("revoked", "revoked", "Whether its certificate is revoked."),
            ("refused_messages", "refused_messages", "Since the coordinator started."),
            ("certificate_expiry_timestamp_seconds", "certificate_expires", "The site's."),
        ):
            kind = CounterMetricFamily if key == "refused_messages" else GaugeMetricFamily
            family = kind(f"secfedner_site_{name}", meaning, labels=["site"])
            for site, facts in status["sites"].items():
                family.add_metric([site], _number(facts[key]))
            yield family


def _number(value: str | float) -> float:
    return datetime.fromisoformat(value).timestamp() if isinstance(value, str) else float(value)


def _registry(folder: CoordinatorDir) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Metrics(folder))
    return registry


def metrics_of(folder: CoordinatorDir) -> str:
    return generate_latest(_registry(folder)).decode()


@contextmanager
def serving_metrics(folder: CoordinatorDir, address: Address) -> Iterator[None]:
    try:
        server, _ = start_http_server(address.port, address.host, _registry(folder))
    except OSError as error:
        raise InputError(
            f"--metrics cannot listen at {address} ({error.strerror}). Choose another address."
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
