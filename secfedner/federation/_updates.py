"""What a site gives to a round's sum, and what the opened sum means, with and without DP."""

from collections.abc import Sequence

import numpy as np

from secfedner._data.document import Sentence
from secfedner._model.bilstm_crf.clipping import Clipper, UnitClipper, clipped
from secfedner._model.bilstm_crf.layout import Weights
from secfedner._model.bilstm_crf.network import Network
from secfedner._model.bilstm_crf.reference import DeviceNetwork
from secfedner._model.bilstm_crf.training import Trainer, TrainingConfig
from secfedner._model.local_model import ModelSpec
from secfedner._privacy.mechanism import Mechanism
from secfedner._privacy.randomness import SecretRandom
from secfedner.federation import _quantise
from secfedner.federation._global_step import GlobalModel
from secfedner.federation._quantise import Integers
from secfedner.plan import Plan

# A vector, and perhaps a warning for the site's own operator.
Update = tuple[Integers, str | None]


class LocalTraining:
    def __init__(
        self,
        plan: Plan,
        spec: ModelSpec,
        sentences: Sequence[Sentence],
        site: int,
        device: str,
    ) -> None:
        recipe = TrainingConfig(**plan.model_dump(include=set(TrainingConfig.__annotations__)))
        shape, seed = (spec.layout, spec.tagset()), (plan.seed, site)
        network = Network(*shape) if device == "cpu" else DeviceNetwork(*shape, device)
        self._trainer = Trainer(network, sentences, spec.vocabulary(), recipe, seed)

    def delta(self, model: GlobalModel) -> Weights:
        """The change that the next round makes. The next call overwrites it."""
        weights = self._trainer.network.weights
        weights[:] = model.weights
        self._trainer.train(model.round + 1)
        with np.errstate(all="ignore"):
            weights -= model.weights
        return weights


class WeightedUpdates:
    """FedAvg: the delta times the site's share of the data, and then the site's size."""

    def __init__(self, training: LocalTraining, size: int, total_size: int) -> None:
        self._training, self._size, self._total_size = training, size, total_size

    def make(self, model: GlobalModel) -> Update:
        vector, count = _quantise.quantise(
            self._training.delta(model), self._size, self._total_size
        )
        warning = (
            f"{count} changes to weights were beyond ±{_quantise.LIMIT:g} and were clipped. "
            "Lower --learning-rate."
        )
        return vector, warning if count else None

    def mean(self, total: Integers) -> Weights:
        return _quantise.average(total, self._total_size)


class SampledUnits:
    """One gradient step on a secret sample of the site's units, each clipped by itself."""

    def __init__(self, clipper: Clipper, plan: Plan, is_slow: bool = False) -> None:
        self._clipper = clipper
        self._rate = plan.sample_rate or 0.0
        self.is_slow = is_slow

    def clipped_sum(self, model: GlobalModel, norm: float) -> np.ndarray:
        self._clipper.load(model.weights)
        sample = SecretRandom().poisson_sample(len(self._clipper), self._rate)
        return -self._clipper.clipped_sum(sample, norm)


class WholeSite:
    """The site is the one unit, so it may take any number of local steps."""

    def __init__(self, training: LocalTraining) -> None:
        self._training = training
        self.is_slow = False

    def clipped_sum(self, model: GlobalModel, norm: float) -> np.ndarray:
        return clipped(self._training.delta(model).astype(np.float64), norm)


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


def updates_for(
    plan: Plan,
    spec: ModelSpec,
    site: int,
    sentences: Sequence[Sentence],
    unit_sizes: Sequence[int],
    total_size: int,
    device: str,
) -> WeightedUpdates | PrivateUpdates:
    """Sampled units stay on the CPU, where a sentence's bits are known not to depend on others."""
    units: SampledUnits | WholeSite
    if plan._samples_units:
        shape = spec.layout, spec.tagset()
        clipper = UnitClipper(*shape, sentences, unit_sizes, spec.vocabulary())
        units = SampledUnits(clipper, plan, plan.dp_unit == "sentence" and not clipper.least_rows)
    else:
        training = LocalTraining(plan, spec, sentences, site, device)
        if plan.epsilon is None:
            return WeightedUpdates(training, len(sentences), total_size)
        units = WholeSite(training)
    return PrivateUpdates(Mechanism.of(plan, spec.layout.size), units)
