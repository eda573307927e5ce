"""Drive the real parties through a round, and keep each one's CPU time."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from secfedner.secagg import Coordinator, Identity, Round, Site, Step, Terms
from secfedner.train.gate import norm_of
from secfedner.train.updates import average, quantise

SITE_SIZE = 540


class TimedFederation:
    """A round runs from float updates to their float mean at every site, as Flower's does.

    It includes the gate's two norms, and the step along the key chain.
    """

    def __init__(self, sites: int, max_dropouts: int) -> None:
        identities = {f"site-{index:04}": Identity() for index in range(sites)}
        roster = {name: identity.public_key for name, identity in identities.items()}
        terms = Terms(roster, max_dropouts=max_dropouts)
        self.sites = {name: Site(terms, name, identity) for name, identity in identities.items()}
        self.coordinator = Coordinator(terms)
        self.seconds: Counter[str] = Counter()
        self.bytes_sent = self.rounds = 0
        self._exchange({name: self._timed(name, site.hello) for name, site in self.sites.items()})

    def round(self, updates: np.ndarray, dropouts: int = 0) -> None:
        """The last `dropouts` sites deal their shares, and then never upload."""
        self.seconds.clear()
        self.bytes_sent, self.rounds = 0, self.rounds + 1
        round, total_size = Round(self.rounds, updates.shape[1] + 1), SITE_SIZE * len(updates)
        self._timed("coordinator", self.coordinator.begin, round)
        steps = {}
        for (name, site), update in zip(self.sites.items(), updates, strict=True):
            vector, _ = self._timed(name, quantise, update.copy(), SITE_SIZE, total_size)
            self._timed(name, norm_of, vector)
            steps[name] = self._timed(name, site.begin, round, vector)
        survivors = len(updates) - dropouts
        expected = updates[:survivors].mean(axis=0)
        for name, step in self._exchange(steps, list(self.sites)[survivors:]).items():
            self._timed(name, norm_of, step.total)
            self._timed(name, self.sites[name].forget, self.rounds)
            if not np.allclose(
                self._timed(name, average, step.total, total_size), expected, 0, 1e-5
            ):
                raise SystemExit("The round did not give the mean of the updates.")

    def _exchange(
        self, steps: dict[str, Step], dropping: list[str] | None = None
    ) -> dict[str, Step]:
        silent: list[str] = []
        while self.coordinator.waiting_for:
            for name, step in steps.items():
                if name not in silent:
                    self.bytes_sent += len(step.send)
                    self._timed("coordinator", self.coordinator.receive, step.send)
            replies, silent = self._timed("coordinator", self.coordinator.close), dropping or []
            steps = {
                n: self._timed(n, self.sites[n].receive, reply) for n, reply in replies.items()
            }
        return steps

    def _timed(self, party: str, action: Callable[..., Any], *arguments: Any) -> Any:
        began = time.process_time()
        result = action(*arguments)
        self.seconds[party] += time.process_time() - began
        return result
