"""Which sites are there, judged by their pulses. A slow site still has one."""

import threading
import time
from collections.abc import Iterable

from secfedner._progress import Progress
from secfedner.deployment._link import Link

LIFE_BYTES = 16


class Presence:
    def __init__(
        self, sites: Iterable[str], link: Link, silence: float, progress: Progress
    ) -> None:
        self._link, self._silence, self._progress = link, silence, progress
        self._heard = dict.fromkeys(sites, 0.0)
        self._announced: dict[str, bytes] = {}
        # A life is one process of a site, from its start to its end.
        self.lives = dict.fromkeys(self._heard, b"")
        self._last_change = 0.0
        self.stirred = threading.Event()

    def hear(self, subject: str, life: bytes) -> None:
        site = subject.rpartition(".")[2]
        if site in self._heard and len(life) == LIFE_BYTES:
            now = time.monotonic()
            self._last_change = self._last_change if life == self.lives[site] else now
            self._heard[site], self.lives[site] = now, life
            self.stirred.set()

    def away(self) -> set[str]:
        """Time in which this end could not hear counts against nobody."""
        since = time.monotonic() - self._silence
        may_judge = self._link.is_connected and self._link.connected_since < since
        silent = {site for site, heard in self._heard.items() if may_judge and heard < since}
        return silent | {site for site, life in self.lives.items() if not life}

    def are_all_fresh(self) -> bool:
        """Whether every site has been heard since the last restart, and is still there."""
        return min(self._heard.values()) > self._last_change and not self.away()

    def announce_changes(self) -> None:
        away = self.away()
        for site, life in self.lives.items():
            now, before = b"" if site in away else life, self._announced.get(site, b"")
            if now != before:
                change = "is silent" if not now else "has restarted" if before else "is connected"
                self._progress.notice(
                    f"{site} {change} ({len(self.lives) - len(away)} of {len(self.lives)} here)."
                )
                self._announced[site] = now
