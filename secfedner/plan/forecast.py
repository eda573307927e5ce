"""How good a private model may be, from public facts alone: the noise, beside measured runs."""

import math
from typing import NamedTuple

from secfedner.plan.risks import FEW_UNITS
from secfedner.plan.settings import Settings

GET_ASSETS = (
    "For English, run `secfedner data get glove` and add --vectors glove. For another language, "
    "give --vectors a word2vec text file, or add "
    "--encoder google-bert/bert-base-multilingual-cased."
)


class Measured(NamedTuple):
    """A run of docs/results.md, with shared noise, one colluder and δ = 1e-5."""

    corpus: str
    unit: str
    units: int
    sites: int
    epsilon: float
    assets: str
    f1: float

    @property
    def noise(self) -> float:
        return whole_noise(self.epsilon, 1e-5, self.sites, self.sites - 1) / self.units

    def __str__(self) -> str:
        return (
            f"on {self.corpus} had {_percent(self.noise)} noise, and scored F1 {self.f1:.1f} "
            f"({self.units:,} {self.unit}s, ε = {self.epsilon:g} and {self.assets})"
        )


_NONE, _VECTORS, _ENCODER = "no vectors", "vectors", "an encoder"
_NOTES, _NEWS = "MEDDOCAN's clinical notes", "CoNLL's news"
# For each corpus, unit, count, number of sites and assets: F1 by ε.
_F1 = {
    (_NOTES, "document", 100, 5, _NONE): {8: 94.1, 3: 93.7, 1: 85.5},
    (_NOTES, "document", 100, 5, _ENCODER): {3: 93.9},
    (_NOTES, "document", 250, 5, _NONE): {3: 94.2},
    (_NOTES, "document", 750, 5, _NONE): {8: 95.4, 3: 95.1, 1: 94.2},
    (_NEWS, "document", 1162, 8, _VECTORS): {8: 81.1, 3: 79.0, 1: 74.0},
    (_NEWS, "sentence", 17_291, 8, _NONE): {3: 79.0},
    (_NEWS, "sentence", 17_291, 8, _VECTORS): {3: 83.7},
}
MEASURED = [
    Measured(corpus, unit, units, sites, epsilon, assets, f1)
    for (corpus, unit, units, sites, assets), scores in _F1.items()
    for epsilon, f1 in scores.items()
]
# Past this noise for each unit, even forms were learnt badly.
_TOO_MUCH_NOISE = 0.01


def whole_noise(epsilon: float, delta: float, sites: int, sources: int) -> float:
    """The standard deviation that all rounds together put on each value of the sum, in clip norms.

    It is exact if every round takes every unit. Sampling needs a little more.
    """
    # It is slow to import, and only a private plan needs it.
    import dp_accounting

    sigma = float(dp_accounting.get_sigma_gaussian(epsilon, delta))
    return sigma * math.sqrt(sites / sources)


def forecast(plan: Settings) -> list[str]:
    """Nothing here reads the data, so it can be asked before any is touched."""
    target = plan.target
    if target is None or not plan.sampled_unit:
        return []
    if not plan.dp_units:
        ask = f"To see what the noise will cost, add --dp-units with the number of {target.unit}s."
        return [ask, *assets_advice(plan)]
    whole = whole_noise(target.epsilon, target.delta, plan.clients, plan.noise_sources)
    noise = whole / plan.dp_units
    lines = [
        f"Over the whole run, the noise on each of the model's weights is about {whole:.2g} times "
        f"the most that one {target.unit} can add. That is {_percent(noise)} of what all "
        f"{plan.dp_units:,} can add. Lower is better: twice as many {target.unit}s halve it."
    ]
    lines += [f"For comparison, our benchmark {run}." for run in nearest(plan, noise)]
    return [
        *lines,
        "We measured on public data, with stand-ins, the linear model and its warm start. "
        "Your own text will score differently.",
        *assets_advice(plan),
    ]


def noise_in_words(plan: Settings) -> str:
    """The figure by which `forecast` compares plans. It is empty for a plan that has none."""
    target = plan.target
    if target is None or not plan.dp_units:
        return ""
    whole = whole_noise(target.epsilon, target.delta, plan.clients, plan.noise_sources)
    return _percent(whole / plan.dp_units)


def nearest(plan: Settings, noise: float) -> list[Measured]:
    """On each corpus, the run that is most like the plan: in its assets, and then in its noise."""
    assets = _ENCODER if plan.encoder_digest else _VECTORS if plan.uses_vectors else _NONE
    alike = [run for run in MEASURED if (run.unit == "sentence") == (plan.dp_unit == "sentence")]
    return [
        min(
            (run for run in alike if run.corpus == corpus),
            key=lambda run: (run.assets != assets, abs(math.log(run.noise / noise))),
        )
        for corpus in dict.fromkeys(run.corpus for run in alike)
    ]


def is_weak(plan: Settings, units: int) -> bool:
    """Whether so few units are unlikely to give a useful model."""
    target = plan.target
    if target and plan.model == "linear" and plan.dp_unit in ("document", "subject"):
        noise = whole_noise(target.epsilon, target.delta, plan.clients, plan.noise_sources)
        return noise / units > _TOO_MUCH_NOISE
    return units < FEW_UNITS


def assets_advice(plan: Settings) -> list[str]:
    if plan.uses_vectors or plan.encoder_digest:
        return []
    f1 = {(run.units, run.epsilon, run.assets): run.f1 for run in MEASURED}
    return [
        "Public word vectors or an encoder can raise F1 without raising ε, and this plan has "
        "neither. In our benchmarks at ε = 3, an encoder "
        f"took F1 from {f1[100, 3, _NONE]} to {f1[100, 3, _ENCODER]} on {_NOTES}, and "
        f"vectors from {f1[17_291, 3, _NONE]} to {f1[17_291, 3, _VECTORS]} on {_NEWS}. {GET_ASSETS}"
    ]


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"
