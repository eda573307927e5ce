"""What a site gives to a round's sum, and what the opened sum means, with and without DP."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from secfedner.errors import ProtocolError, RunError
from secfedner.models.local_model import Clipper, LocalTrainer, ModelSpec, Seed, Weights
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.noise import DPConfig, Mechanism, SecretRandom, clipped
from secfedner.runs.state import GlobalModel
from secfedner.train.corpus import Holding
from secfedner.vocab.stand_ins.drawing import StandIns

Integers = NDArray[np.int32]

SCALE = 2**24
# The sites' shares add up to one, so with every change within this limit the sum cannot overflow.
LIMIT = 127.0
# A vector, and perhaps a warning for the site's own operator.
Update = tuple[Integers, str | None]


def quantise(delta: Weights, size: int, total_size: int) -> tuple[Integers, int]:
    """A site's vector, and the number of values that had to be clipped. Overwrites `delta`."""
    low, high = float(delta.min()), float(delta.max())
    if not (np.isfinite(low) and np.isfinite(high)):
        raise RunError("Training diverged: a weight is not finite. Lower --learning-rate.")
    clipped = 0
    if max(-low, high) > LIMIT:
        clipped = int(np.count_nonzero(np.abs(delta) > LIMIT))
        np.clip(delta, -LIMIT, LIMIT, out=delta)
    delta *= np.float32(SCALE * size / total_size)
    vector = np.empty(len(delta) + 1, np.int32)
    vector[:-1] = np.rint(delta, out=delta)
    vector[-1] = size
    return vector, clipped


def average(total: Integers, total_size: int) -> Weights:
    """The weighted mean over the sites that are in the sum."""
    if not 0 < total[-1] <= total_size:
        raise ProtocolError("weight", "a sum's weight is not between one and the sites' total")
    mean = total[:-1].astype(np.float32)
    mean *= np.float32(total_size / (SCALE * int(total[-1])))
    return mean


class WeightedUpdates:
    """FedAvg: the delta times the site's share of the data, and then the site's size."""

    def __init__(self, trainer: LocalTrainer, size: int, total_size: int) -> None:
        self._trainer, self._size, self._total_size = trainer, size, total_size

    def make(self, model: GlobalModel) -> Update:
        delta = self._trainer.delta(model.weights, model.round + 1)
        vector, count = quantise(delta, self._size, self._total_size)
        warning = (
            f"{count} changes to weights were beyond ±{LIMIT:g} and were clipped. "
            "Lower --learning-rate."
        )
        return vector, warning if count else None

    def mean(self, total: Integers) -> Weights:
        return average(total, self._total_size)


class SampledUnits:
    """One gradient step on a secret sample of the site's units, each clipped by itself."""

    def __init__(self, clipper: Clipper, privacy: DPConfig) -> None:
        self._clipper = clipper
        self._rate = privacy.sample_rate
        self.is_slow = privacy.unit == "sentence" and not clipper.is_batched

    def clipped_sum(self, model: GlobalModel, norm: float) -> np.ndarray:
        self._clipper.load(model.weights)
        sample = SecretRandom().poisson_sample(len(self._clipper), self._rate)
        return -self._clipper.clipped_sum(sample, norm)


class WholeSite:
    """The site is the one unit, so it may take any number of local steps."""

    def __init__(self, trainer: LocalTrainer) -> None:
        self._trainer = trainer
        self.is_slow = False

    def clipped_sum(self, model: GlobalModel, norm: float) -> np.ndarray:
        return clipped(self._trainer.delta(model.weights, model.round + 1).astype(np.float64), norm)


class PrivateUpdates:
    """A noised sum of clipped units. There is no weight, and no other figure from the data."""

    def __init__(self, mechanism: Mechanism, units: SampledUnits | WholeSite) -> None:
        self._mechanism, self._units = mechanism, units

    def make(self, model: GlobalModel) -> Update:
        total = self._units.clipped_sum(model, self._mechanism.clip_norm)
        vector, count = self._mechanism.release(total)
        if count:
            return vector, (
                f"{count} values were beyond the integers' range and were clamped. Privacy holds, "
                "but the model may suffer. Check that --dp-units is not far too low."
            )
        if self._units.is_slow and not model.round:
            return vector, (
                "this machine rounds a sentence differently from batch to batch. To keep the "
                "guarantee, sentences are taken one at a time, which is several times slower."
            )
        return vector, None

    def mean(self, total: Integers) -> Weights:
        return self._mechanism.mean(total)


Updates = WeightedUpdates | PrivateUpdates


def public_seed(plan: ResolvedPlan, name: str) -> Seed:
    """Of a site that has no training secret."""
    return plan.seed, plan.names.index(name)


def updates_for(
    plan: ResolvedPlan, spec: ModelSpec, seed: Seed, holding: Holding, total_size: int, device: str
) -> Updates:
    if plan.privacy:
        units = units_for(plan, plan.privacy, spec, seed, holding, device)
        return PrivateUpdates(Mechanism.of(plan.privacy, spec.model.size), units)
    trainer = trainer_for(plan, spec, seed, holding, device)
    return WeightedUpdates(trainer, len(holding.sentences), total_size)


def units_for(
    plan: ResolvedPlan,
    privacy: DPConfig,
    spec: ModelSpec,
    seed: Seed,
    holding: Holding,
    device: str,
) -> SampledUnits | WholeSite:
    """Sampled units stay on the CPU, where a sentence's bits are known not to depend on others."""
    if plan.data.sampled_unit:
        clipper = spec.model.clipper(spec, holding.as_read(plan.data, seed), holding.unit_sizes)
        return SampledUnits(clipper, privacy)
    return WholeSite(trainer_for(plan, spec, seed, holding, device))


def trainer_for(
    plan: ResolvedPlan, spec: ModelSpec, seed: Seed, holding: Holding, device: str
) -> LocalTrainer:
    if plan.training is None:
        raise RunError("A plan that samples units has no local training. This is a bug.")
    config = plan.data.stand_ins
    spec = replace(spec, stand_ins=StandIns(config.locale) if config else None)
    return spec.model.trainer(spec, holding.as_read(plan.data, seed), plan.training, seed, device)
