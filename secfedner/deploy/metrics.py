"""The coordinator's status, as metrics for Prometheus."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from secfedner.deploy.enrolment.coordinator_dir import CoordinatorDir
from secfedner.deploy.nats.configuration import Address
from secfedner.deploy.status import status_of
from secfedner.errors import InputError


class _Metrics(Collector):
    """Reads the status anew for each scrape."""

    def __init__(self, folder: CoordinatorDir) -> None:
        self._folder = folder

    def collect(self) -> Iterator[Metric]:
        status = status_of(self._folder).json()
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
