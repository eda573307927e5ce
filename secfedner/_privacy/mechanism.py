"""From a sum of clipped units to noised integers, and back. SECURITY.md has the argument."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from secfedner._privacy.randomness import MAX_SIGMA, SecretRandom
from secfedner.errors import InputError, RunError
from secfedner.plan import Plan

# Half of the signed 32-bit range is for the sites' values, and half for their noise.
_VALUE_RANGE = 2**30
_FINEST = 2**18
# From this sigma up, a sum of discrete Gaussians cannot be told from a single one.
_LEAST_SIGMA = 64


@dataclass(frozen=True)
class Mechanism:
    """Every field follows from the plan and the model's size, and none from the data."""

    clip_norm: float
    scale: float
    bound: int  # on each of a site's values before the noise
    sensitivity: float  # how far one unit can move a site's integers
    sigma: int  # of each site's noise
    divisor: float  # the expected number of units in a sum

    @classmethod
    def of(cls, plan: Plan, weights: int) -> "Mechanism":
        if not (plan.noise_multiplier and plan.clip_norm and plan.sample_rate):
            raise InputError("The plan's noise is not calibrated. Start a new run with --epsilon.")
        divisor = plan.sample_rate * (plan.dp_units or plan.clients)
        share = plan.noise_multiplier / math.sqrt(trusted_noise_sources(plan))
        # The finest grid on which a site with four times its share of the units fits the range,
        # and all sites' noise together stays 64 sigma within it.
        room_for_noise = MAX_SIGMA / math.sqrt(plan.clients) - 2
        steps = min(_FINEST, _VALUE_RANGE / (4 * divisor), room_for_noise / share / 2)
        sensitivity = steps + math.sqrt(weights)
        # The added one pays for the step from the continuous Gaussian to the discrete one.
        sigma = max(math.ceil(share * sensitivity) + 1, _LEAST_SIGMA)
        if sigma > room_for_noise + 2 or steps < 1:
            raise InputError(
                "This much noise, or a batch this large, does not fit in 32-bit integers. "
                "Raise --epsilon, or lower --rounds or --sample-rate."
            )
        bound = _VALUE_RANGE // plan.clients
        return cls(plan.clip_norm, steps / plan.clip_norm, bound, sensitivity, sigma, divisor)

    def release(self, clipped_sum: NDArray[np.float64]) -> tuple[NDArray[np.int32], int]:
        """A site's noised vector, and for its own operator the number of values out of range."""
        if not np.isfinite(clipped_sum).all():
            raise RunError("A clipped sum is not finite. Nothing was sent. This is a bug.")
        values = np.rint(clipped_sum * self.scale)
        # Clamping brings no two vectors further apart, so the sensitivity holds.
        clamped = int(np.count_nonzero(np.abs(values) > self.bound))
        integers = values.clip(-self.bound, self.bound).astype(np.int64)
        integers += SecretRandom().discrete_gaussian(self.sigma, len(integers))
        return integers.astype(np.int32), clamped

    def mean(self, total: NDArray[np.int32]) -> NDArray[np.float32]:
        return total.astype(np.float32) * np.float32(1 / (self.scale * self.divisor))


def trusted_noise_sources(plan: Plan) -> int:
    """The fewest sites whose noise is in a sum and is unknown to those who read it."""
    if plan.dp_noise == "shared" and plan._is_masked:
        return plan.clients - plan.max_dropouts - plan.colluders
    return 1
