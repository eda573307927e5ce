"""What a site gives to a round's sum, and what the opened sum means, with and without DP."""

from dataclasses import replace

import numpy as np

from secfedner.errors import RunError
from secfedner.models.local_model import Clipper, LocalTrainer, ModelSpec, Seed, Weights, generator
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.noise import DPConfig, Mechanism, SecretRandom, clipped
from secfedner.runs.state import GlobalModel
from secfedner.train.corpus import Holding
from secfedner.train.rings import Integers, Ring, Ring32, average, ring_for
from secfedner.vocab.stand_ins.drawing import StandIns

# A vector, and perhaps a warning for the site's own operator.
Update = tuple[Integers, str | None]
# Local training has the seed's purposes 0 and 1.
_ROUNDING = 2
# The range of 16 bits is tight, so a large site or a hard batch may pass it at a few weights.
_FEW_CLIPPED = 100


class WeightedUpdates:
    """FedAvg: the delta times the site's share of the data, and then the site's size.

    The rounding's error is not carried into later rounds. So a vector depends only on the model,
    the seed and the round, and a round that is redone after a crash gives the same one.
    """

    def __init__(
        self, trainer: LocalTrainer, ring: Ring, seed: Seed, size: int, total_size: int
    ) -> None:
        self._trainer, self._ring, self._seed = trainer, ring, seed
        self._size, self._total_size = size, total_size

    def make(self, model: GlobalModel) -> Update:
        delta = self._trainer.delta(model.weights, model.round + 1)
        rng = generator(self._seed, _ROUNDING, model.round + 1)
        vector, count = self._ring.vector(delta, self._size, self._total_size, rng)
        found = f"{count} changes to weights were too large for the sum, and were clipped."
        if isinstance(self._ring, Ring32):
            return vector, f"{found} Lower --learning-rate." if count else None
        fix = "If that recurs, check this machine, or start a run with ring_bits = 32 in a --plan."
        return vector, f"{found} {fix}" if count > _FEW_CLIPPED else None

    def mean(self, total: Integers) -> Weights:
        return average(self._ring, total, self._total_size)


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
    ring = ring_for(plan, spec.model.size, total_size)
    return WeightedUpdates(trainer, ring, seed, len(holding.sentences), total_size)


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
