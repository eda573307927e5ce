"""Drive the real parties through a round, and keep each one's CPU time."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from secfedner.models.local_model import generator
from secfedner.secagg import Coordinator, Identity, Round, Site, Step, Terms
from secfedner.train.gate import norm_of
from secfedner.train.rings import Ring, Ring16, Ring32, average, words_for

SITE_SIZE = 540
# About what the default plan has at 32 sites.
LIMIT = 0.15
Steps = Iterator[tuple[str, Step]]


def _norm(ring: Ring, vector: np.ndarray) -> int:
    return norm_of(ring.values(vector))


class TimedFederation:
    """A round runs from float updates to their float mean at every site, as Flower's does.

    It includes the gate's two norms, and the step along the key chain.
    """

    def __init__(self, sites: int, max_dropouts: int, bits: int = 16) -> None:
        self._bits = bits
        identities = {f"site-{index:04}": Identity() for index in range(sites)}
        roster = {name: identity.public_key for name, identity in identities.items()}
        terms = Terms(roster, max_dropouts=max_dropouts)
        self.sites = {name: Site(terms, name, identity) for name, identity in identities.items()}
        self.coordinator = Coordinator(terms)
        self.seconds: Counter[str] = Counter()
        self.bytes_sent = self.rounds = 0
        list(self._exchange((name, self._timed(name, s.hello)) for name, s in self.sites.items()))

    def round(self, updates: np.ndarray, dropouts: int = 0) -> None:
        """The last `dropouts` sites deal their shares, and then never upload."""
        self.seconds.clear()
        self.bytes_sent, self.rounds = 0, self.rounds + 1
        weights, total_size = updates.shape[1], SITE_SIZE * len(updates)
        ring = Ring16(weights, LIMIT, len(updates)) if self._bits == 16 else Ring32()
        round = Round(self.rounds, words_for(weights, self._bits) + 1)
        self._timed("coordinator", self.coordinator.begin, round)

        def begun() -> Steps:
            for (name, site), update in zip(self.sites.items(), updates, strict=True):
                rng = self._timed(name, generator, name.encode(), self.rounds)
                given = update.copy(), SITE_SIZE, total_size, rng
                vector, _ = self._timed(name, ring.vector, *given)
                self._timed(name, _norm, ring, vector)
                yield name, self._timed(name, site.begin, round, vector)

        survivors = len(updates) - dropouts
        # Each site's rounding is off by less than a step.
        expected, most_error = updates[:survivors].mean(axis=0), len(updates) / ring.scale
        for name, step in self._exchange(begun(), list(self.sites)[survivors:]):
            self._timed(name, _norm, ring, step.total)
            self._timed(name, self.sites[name].forget, self.rounds)
            error = self._timed(name, average, ring, step.total, total_size)
            error -= expected
            if not max(error.max(), -error.min()) <= most_error:
                raise SystemExit("The round did not give the mean of the updates.")

    def _exchange(self, steps: Steps, dropping: Sequence[str] = ()) -> Steps:
        """One site acts at a time, since no real party holds every site's upload or sum at once."""
        silent: Sequence[str] = ()
        while self.coordinator.waiting_for:
            for name, step in steps:
                if name not in silent:
                    self.bytes_sent += len(step.send)
                    self._timed("coordinator", self.coordinator.receive, step.send)
            replies, silent = self._timed("coordinator", self.coordinator.close), dropping
            steps = ((n, self._timed(n, self.sites[n].receive, m)) for n, m in replies.items())
        return steps

    def _timed(self, party: str, action: Callable[..., Any], *arguments: Any) -> Any:
        began = time.process_time()
        result = action(*arguments)
        self.seconds[party] += time.process_time() - began
        return result
