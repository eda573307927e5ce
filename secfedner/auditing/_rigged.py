"""The real parties, with a tap on what they receive, and switches that remove a protection.

Only `audit --measure` builds these. No plan or flag of a real run can reach the switches.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import mmh3
import numpy as np
from numpy.typing import NDArray

from secfedner import secagg
from secfedner._features.hashing import WordHasher, utf8
from secfedner._model.bilstm_crf.clipping import Floats, Indices, clipped
from secfedner._model.bilstm_crf.layout import Weights
from secfedner._model.local_model import ModelSpec
from secfedner._privacy.mechanism import Mechanism
from secfedner.federation._host import Host
from secfedner.federation._quantise import Integers
from secfedner.federation._site import Reply, TrainingSite
from secfedner.federation._updates import PrivateUpdates, SampledUnits, WeightedUpdates
from secfedner.secagg._masks import Vector, negated
from secfedner.secagg._messages import Upload
from secfedner.secagg._wire import decode

# A canary's gradient is this many times the clip norm, so a clip that fails would show.
_OVERSIZE = 100


class UnkeyedHasher(WordHasher):
    """The naive scheme: anyone can work out a word's rows."""

    def hash(self, kind: str, text: str) -> bytes:
        return mmh3.hash_bytes(kind.encode() + b"\0" + utf8(text))


class UnkeyedBlueprint(ModelSpec):
    def _hasher(self, key: bytes) -> WordHasher:
        return UnkeyedHasher(b"")


class GradientCanaries:
    """Units whose gradient is zero, except at one weight each."""

    def __init__(self, places: Indices, weights: int) -> None:
        self._places, self._weights = places, weights

    def __len__(self) -> int:
        return len(self._places)

    def load(self, weights: Weights) -> None:
        """A canary is the same whatever the model is."""

    def clipped_sum(self, units: Indices, norm: float) -> Floats:
        total = np.zeros(self._weights)
        total[self._places[units]] = clipped(np.array([-_OVERSIZE * norm]), norm)
        return total


class RiggedSite(TrainingSite):
    _is_unkeyed = False
    _canaries: Indices | None = None
    _noise_factor = 1.0

    def use_no_key(self) -> None:
        self._is_unkeyed = True

    def hold_only_canaries(self, places: list[int], noise_factor: float) -> None:
        self._canaries, self._noise_factor = np.array(places, np.int64), noise_factor

    def own_part(self) -> bytes | None:
        """What this site gave to the last sum, if it is in it."""
        is_in = self._name in self._outcome.sites
        return self._own.tobytes() if is_in and self._own is not None else None

    def opened_sum(self) -> bytes | None:
        return None if self._outcome.total is None else self._outcome.total.tobytes()

    def without_pad(self, upload: bytes, sender: int, cohort: bytes) -> bytes:
        """What a colluding site's group secret takes off another site's upload."""
        vector = Vector(np.frombuffer(upload, np.uint8).copy())
        if self._plan._is_masked:
            pads = self._protocol._scope(cohort).pads(self._protocol._group.pad_key, [sender])
            vector.add_streams(negated(pads))
        return vector.signed.tobytes()

    def spec(self) -> ModelSpec:
        real = super().spec()
        return UnkeyedBlueprint(**vars(real)) if self._is_unkeyed else real

    @cached_property
    def _updates(self) -> WeightedUpdates | PrivateUpdates:
        if self._canaries is None:
            return super()._updates
        size = self._layout.size
        mechanism = Mechanism.of(self._plan, size)
        mechanism = replace(mechanism, sigma=max(int(mechanism.sigma * self._noise_factor), 1))
        units = SampledUnits(GradientCanaries(self._canaries, size), self._plan)
        return PrivateUpdates(mechanism, units)

    def _begin_round(self, vector: Integers | None) -> Reply:
        self._own = vector
        return super()._begin_round(vector)

    def _step_model(self, outcome: secagg.Step) -> None:
        self._outcome = outcome
        super()._step_model(outcome)


class RiggedHost(Host):
    site_kind = RiggedSite


class TappedCoordinator(secagg.Coordinator):
    """It keeps one site's last upload, as the bytes that arrived, and the census's sum."""

    def __init__(self, terms: secagg.Terms, watched: int) -> None:
        super().__init__(terms)
        self._watched = watched
        self.upload: bytes | None = None
        self.census_sum: NDArray[np.int32] | None = None

    @property
    def cohort(self) -> bytes:
        return self._cohort

    def begin(self, round: secagg.Round, announce: Callable[[Any], bytes] | None = None) -> None:
        def noting(total: NDArray[np.int32]) -> bytes:
            self.census_sum = total.copy()
            return announce(total) if announce else b""

        self.upload = None
        super().begin(round, announce and noting)

    def receive(self, message: bytes) -> None:
        super().receive(message)
        read = decode(message)
        if read.sender == self._watched and isinstance(read.body, Upload):
            self.upload = read.body.vector
