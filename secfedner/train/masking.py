"""A simulation's evidence of the masking, from the bytes that its coordinator received.

In one round, one site's upload and the coordinator's sum are set beside what they should hide.
Under sound masks the figures are those of random bytes whatever the data is, so they cost no ε.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from secfedner import secagg
from secfedner.plan.resolved import ResolvedPlan
from secfedner.secagg._masks import Vector
from secfedner.secagg._messages import Sum, Upload
from secfedner.secagg._wire import decode
from secfedner.train.rings import Integers
from secfedner.train.schedule import RunStep, SumStep, rounds_done
from secfedner.train.site import FederatedSite, Reply

_MOST_VALUES = 2**20
# Random bytes break each of these limits less than once in a hundred million tests.
_MOST_UNCHANGED, _MOST_DEVIATIONS, _MOST_CHI_SQUARE = 3, 6.5, 450


def sample_of(values: Integers) -> Integers:
    """A copy of all the values, or of evenly spaced ones if there are very many."""
    return values[:: len(values) // _MOST_VALUES + 1].astype("<i4")


def compared(received: Integers, true: Integers) -> dict[str, Any]:
    """How like the true values the received ones are, and how like random bytes."""
    unchanged = int(np.count_nonzero(received == true))
    bits = 32 * len(true)
    same_bits = 1 - int(np.bitwise_count((received ^ true).view(np.uint32)).sum()) / bits
    deviations = abs(same_bits - 0.5) * 2 * bits**0.5

    counts = np.bincount(received.view(np.uint8), minlength=256)
    chi_square = float(((counts - counts.mean()) ** 2).sum() / counts.mean())
    shares = counts[counts > 0] / counts.sum()
    return {
        "unchanged": unchanged,
        "same_bits": round(same_bits, 4),
        "entropy": round(float((shares * np.log2(1 / shares)).sum()), 2),
        "looks_random": (
            unchanged <= _MOST_UNCHANGED
            and deviations <= _MOST_DEVIATIONS
            and chi_square <= _MOST_CHI_SQUARE
        ),
    }


class WitnessSite(FederatedSite):
    """A simulated site that can show what one round's masks hid. A deployed site cannot."""

    _is_watched = False
    _given: Integers | None = None
    _opened: Integers | None = None

    def watch_next_round(self) -> None:
        self._is_watched = True

    def testimony(self) -> tuple[Integers | None, Integers | None]:
        """Samples of its own update and of the opened sum. A skipped round has no sum."""
        seen = self._given, self._opened
        self._is_watched, self._given, self._opened = False, None, None
        return seen

    def _give(self, step: SumStep, vector: ArrayLike | None) -> Reply:
        if self._is_watched and vector is not None:
            self._given = sample_of(np.asarray(vector, np.int32))
        return super()._give(step, vector)

    def _conclude(self, step: RunStep, outcome: secagg.Step) -> str | None:
        if self._is_watched and outcome.total is not None:
            self._opened = sample_of(outcome.total)
        return super()._conclude(step, outcome)


class WitnessCoordinator(secagg.Coordinator):
    """The real coordinator, which also counts its updates and can test one round's.

    `record` is the result's `masking`. A resumed run goes on with the one in its checkpoint.
    """

    def __init__(self, plan: ResolvedPlan, record: dict[str, Any] | None, done: int) -> None:
        super().__init__(plan.terms)
        self._plan = plan
        self.record = record or {"from_round": done + 1, "updates": 0, "bytes": 0, "test": None}
        self._watched: int | None = None
        self._upload: Integers | None = None
        self._sum: Integers | None = None

    def watch_next_round(self, site: str) -> None:
        self._watched, self._upload, self._sum = self._plan.names.index(site), None, None

    def receive(self, message: bytes) -> None:
        super().receive(message)
        read = decode(message)
        if isinstance(read.body, Upload) and rounds_done(read.round):
            self.record["updates"] += 1
            self.record["bytes"] += len(message)
            if read.sender == self._watched:
                self._upload = _sample_on_the_wire(read.body.vector)

    def close(self) -> dict[str, bytes]:
        replies = super().close()
        if self._watched is not None:
            body = decode(next(iter(replies.values()))).body
            if isinstance(body, Sum):
                self._sum = _sample_on_the_wire(body.vector)
        return replies

    def test(self, round: int, update: Integers | None, total: Integers | None) -> None:
        """Set the watched round beside its site's testimony. A skipped round gives no test."""
        self._watched = None
        if update is None or total is None or self._upload is None or self._sum is None:
            return
        # One site's update may hold only a share of the noise, so no ε covers a figure about it.
        unmasked = total if self._plan.privacy else update
        self.record["test"] = {
            "round": round,
            "values": len(update),
            "upload": compared(self._upload, update),
            "sum": compared(self._sum, total),
            "control": compared(unmasked, unmasked),
        }


def _sample_on_the_wire(wire: bytes | memoryview) -> Integers:
    return sample_of(Vector(np.frombuffer(wire, np.uint8)).signed)
