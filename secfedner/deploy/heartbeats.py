"""The coordinator's view of which sites are there."""

import threading
import time
from collections.abc import Iterable

from secfedner._progress import Progress
from secfedner.deploy.nats.connection import NatsConnection
from secfedner.deploy.records import CATCHING_UP, read_heartbeat


class HeartbeatMonitor:
    """Which sites are there. A slow site still has a heartbeat."""

    def __init__(
        self, sites: Iterable[str], nats: NatsConnection, silence: float, progress: Progress
    ) -> None:
        self._nats, self._silence, self._progress = nats, silence, progress
        self._heard = dict.fromkeys(sites, 0.0)
        self._alive = dict(self._heard)  # or catching up
        self._announced: dict[str, bytes] = {}
        # A site draws a new id whenever it starts or goes back to its checkpoint.
        self.connection_ids = dict.fromkeys(self._heard, b"")
        self.checkpoints = dict.fromkeys(self._heard, 0)
        self.stirred = threading.Event()

    def hear(self, subject: str, heartbeat: bytes) -> None:
        site = subject.rpartition(".")[2]
        if site in self._heard and (heard := read_heartbeat(heartbeat)):
            connection_id, self.checkpoints[site] = heard
            self._alive[site] = now = time.monotonic()
            if connection_id == CATCHING_UP:
                return
            self._heard[site], self.connection_ids[site] = now, connection_id
            self.stirred.set()

    def may_judge(self) -> bool:
        """Time in which this end could not hear counts against nobody."""
        since = time.monotonic() - self._silence
        return self._nats.is_connected and self._nats.connected_since < since

    def away(self) -> set[str]:
        since, may_judge = time.monotonic() - self._silence, self.may_judge()
        silent = {site for site, heard in self._heard.items() if may_judge and heard < since}
        unheard = {site for site, connection_id in self.connection_ids.items() if not connection_id}
        return silent | unheard

    def gone(self) -> set[str]:
        """Those that are not even catching up."""
        since = time.monotonic() - self._silence
        return {site for site, heard in self._alive.items() if self.may_judge() and heard < since}

    def announce_changes(self) -> None:
        away, total = self.away(), len(self.connection_ids)
        for site, connection_id in self.connection_ids.items():
            now = b"" if site in away else connection_id
            before = self._announced.get(site, b"")
            if now != before:
                arrival = "has restarted" if before else "is connected"
                change = arrival if now else "is silent"
                self._progress.notice(f"{site} {change} ({total - len(away)} of {total} here).")
                self._announced[site] = now
