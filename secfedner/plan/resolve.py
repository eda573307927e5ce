"""From the plan that was asked for to the one that runs, with a type for every value.

Nothing after `resolve` changes a setting, or guesses at a missing one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from secfedner.plan.defaults import (
    LOCAL_TRAINING,
    WARM_START_SETTINGS,
    for_a_lone_site,
    for_much_text,
    linear_training,
)
from secfedner.plan.rules import check_deployable, refuse, rough
from secfedner.plan.settings import Continuation, Draft
from secfedner.data.subjects import parse_subject
from secfedner.data.tokenise import Tokeniser
from secfedner.privacy.accountant import calibrate
from secfedner.privacy.noise import DPConfig
from secfedner.errors import InputError
from secfedner.secagg import Identity, Terms

Section = TypeVar("Section")
# The settings that a run's vectors, encoder and initial model fix. None means that there is none.
Pins = Mapping[str, Any]
# What a plan that was stored without each of these settings means.
NEWER_SETTINGS = {
    "min_documents": 1,
    "variation": 0.0,
    "model": "bilstm",
    "warm_start": 0,
    "protocol": 1,
    "gate": 0.0,
    "fine_tune": False,
    "encoder_version": 1,
    "precision": "float32",
    "memory": 0.0,
}
_DEADLINES = {"silence_seconds": 60, "stage_seconds": 3600}


@dataclass(frozen=True)
class DataConfig:
    labels: tuple[str, ...]
    tokeniser: Tokeniser
    clients: int
    split: str | None  # None if each site's data is given by itself
    seed: int
    subject: str | None  # the field that a split keeps together
    sampled_unit: str | None
    encoder_context: str | None
    unannotated: dict[str, tuple[str, ...]]  # by site
    variation: float  # with any, raw text is read through the reading view
    is_varied_once: bool  # and not anew each time that local training takes a sentence
    memory: float

    @classmethod
    def of(cls, plan: Draft) -> Self:
        unannotated = {name: site.unannotated or () for name, site in (plan.sites or {}).items()}
        return _section(
            cls,
            plan,
            tokeniser=plan.tokeniser or "conll",
            unannotated=unannotated,
            subject=None if parse_subject(plan.subject).is_none else plan.subject,
            variation=plan.variation or 0.0,
            memory=plan.memory or 0.0,
            is_varied_once=bool(plan.sampled_unit or plan.encoder_digest),
        )


@dataclass(frozen=True)
class NetworkConfig:
    """A dimension of 0 means that there is no such input."""

    kind: str
    labels: tuple[str, ...]
    vocab: str
    preset: str | None
    trains_a_table: bool
    table_rows: int
    table_dimension: int
    char_filters: int
    char_dimension: int
    hidden: int
    vectors_dimension: int
    encoder_dimension: int
    initial_input_scale: float
    initial_census_words: int

    @classmethod
    def of(cls, plan: Draft) -> Self:
        return _section(
            cls,
            plan,
            kind=plan.model or "bilstm",
            vectors_dimension=plan.vectors_dimension or 0,
            encoder_dimension=plan.encoder_dimension or 0,
            initial_census_words=plan.initial_census_words or 0,
        )


@dataclass(frozen=True)
class CensusConfig:
    min_sites: int
    max_words: int


@dataclass(frozen=True)
class EncoderConfig:
    digest: str
    dimension: int
    layers: tuple[int, int]
    precision: Literal["int8", "float32"]
    context: Literal["document", "sentence"]
    # Version 1 could take a word's feature at a bare space, and read the word <s> as a mark.
    version: Literal[1, 2] = 1
    revision: str | None = None  # its commit on the hub


@dataclass(frozen=True)
class TrainingConfig:
    """A site's local SGD."""

    local_epochs: float
    batch_size: int
    learning_rate: float
    max_gradient_norm: float | None
    dropout: float
    word_dropout: float
    # A table's row is written only for what this many of the site's subjects or documents hold.
    min_documents: int = 1
    variation: float = 0.0  # the share of the sentences that a step takes in another form
    precision: str = "float32"

    def for_the_linear_part(self) -> Self:
        """In a combined model it takes the same batches, with steps of its own."""
        usual = linear_training(has_vectors=False)
        own = {name: usual[name] for name in ("learning_rate", "max_gradient_norm", "dropout")}
        return replace(self, **own)

    def sentences_per_round(self, sentences: int) -> int:
        return max(round(sentences * self.local_epochs), min(sentences, 1))

    def step_size(self, gradient_norm: Callable[[], float], sentences: int) -> float:
        """The factor on a batch's summed gradient. The norm is worked out only if it is capped."""
        cap = self.max_gradient_norm
        excess = gradient_norm() / sentences / cap if cap else 1.0
        return self.learning_rate / sentences / max(excess, 1.0)


@dataclass(frozen=True)
class WarmStartConfig:
    notes: int  # to generate
    locale: str
    labels: dict[str, str]  # for each kind of generated entity
    examples_digest: str | None
    training: TrainingConfig

    @classmethod
    def of(cls, plan: Draft) -> Self:
        usual = LOCAL_TRAINING
        if plan.model == "linear":
            usual = linear_training(plan.uses_vectors) | {"word_dropout": 0.0}
        generated: dict[str, Any] = {"notes": plan.warm_start, "labels": plan.warm_labels}
        if not plan.warm_start:
            generated = {"notes": 0, "locale": "", "labels": {}}
        return _section(cls, plan, **generated, training=TrainingConfig(**usual))


@dataclass(frozen=True)
class OptimizerConfig:
    """The step that the shared model takes from each round's mean."""

    rounds: int
    global_step: str
    global_learning_rate: float
    global_momentum: float
    head_rate_factor: float

    @classmethod
    def of(cls, plan: Draft) -> Self:
        return _section(cls, plan)


@dataclass(frozen=True)
class DeploymentConfig:
    authority: str
    silence_seconds: int
    stage_seconds: int
    pool_scores: bool


@dataclass(frozen=True)
class ResolvedPlan:
    """A section is None only if the run has no such part."""

    settings: Draft  # the flat form, which is stored, digested and shown
    digest: bytes
    terms: Terms
    rounds: int
    seed: int
    max_dropouts: int
    simulate_dropout: float
    initial_model: str | None
    vectors_digest: str | None
    data: DataConfig
    network: NetworkConfig
    optimizer: OptimizerConfig
    training: TrainingConfig | None  # None if each round samples units instead
    census: CensusConfig | None
    encoder: EncoderConfig | None
    privacy: DPConfig | None
    warm_start: WarmStartConfig | None
    deployment: DeploymentConfig | None
    gate: float  # 0 lets every sum through
    continues: Continuation | None

    @classmethod
    def of(cls, plan: Draft) -> Self:
        """From settings that `resolve` has finished. Nothing is filled in, so the digest holds."""
        refuse(plan)
        if plan.authority:
            check_deployable(plan)
        if not plan.roster or len(plan.roster) != plan.clients:
            raise _lacks("roster")
        terms = Terms(
            {name: bytes.fromhex(key) for name, key in plan.roster.items()},
            context=plan.digest,
            max_dropouts=plan.max_dropouts,
            colluders=plan.colluders,
            masked=plan.is_masked,
            version=plan.protocol or 1,
        )
        # A model that is handed over has had its warm start, unless its table is trained anew.
        is_due = not (plan.continues and plan.giver) or plan.continues.fresh_key
        pools, data = bool(plan.pool_scores), DataConfig.of(plan)
        own = {
            "min_documents": plan.least_documents or 1,
            "precision": plan.precision or "float32",
            "variation": 0.0 if data.is_varied_once else data.variation,
            **({"word_dropout": 0.0} if plan.model == "linear" else {}),
        }
        return cls(
            *(plan, plan.digest, terms, plan.rounds, plan.seed, plan.max_dropouts),
            *(plan.simulate_dropout, plan.initial_model, plan.vectors_digest),
            data=data,
            network=NetworkConfig.of(plan),
            optimizer=OptimizerConfig.of(plan),
            training=None if plan.sampled_unit else _section(TrainingConfig, plan, **own),
            census=_section(CensusConfig, plan, "census_") if plan.takes_census else None,
            encoder=_section(EncoderConfig, plan, "encoder_", version=plan.encoder_version or 1)
            if plan.encoder_digest
            else None,
            privacy=_privacy(plan) if plan.epsilon else None,
            warm_start=WarmStartConfig.of(plan) if plan.starts_warm and is_due else None,
            deployment=_section(DeploymentConfig, plan, pool_scores=pools)
            if plan.authority
            else None,
            gate=plan.gate or 0.0,
            continues=plan.continues,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        plan = Draft.load(path)
        try:
            return cls.of(plan)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def names(self) -> tuple[str, ...]:
        return self.terms.names

    @property
    def deployed(self) -> DeploymentConfig:
        """For code that only a deployment runs."""
        if self.deployment is None:
            raise _lacks("authority")
        return self.deployment


def _privacy(plan: Draft) -> DPConfig:
    return _section(
        DPConfig,
        plan,
        unit=plan.dp_unit,
        steps=plan.rounds,
        units=plan.dp_units if plan.sampled_unit else plan.clients,
        sites=plan.clients,
    )


def _section(kind: type[Section], plan: Draft, prefix: str = "", /, **derived: Any) -> Section:
    """Each field that is not `derived` is the plan's setting of that name, after `prefix`."""
    copied = {n: getattr(plan, prefix + n) for n in kind.__annotations__ if n not in derived}
    try:
        return TypeAdapter(kind).validate_python(copied | derived)
    except ValidationError as error:
        raise _lacks(f"{prefix}{error.errors()[0]['loc'][0]}") from None


def _lacks(name: str) -> InputError:
    return InputError(
        f"The plan lacks its {name}, so it is damaged. Restore it from a copy, or start a new run."
    )


@dataclass(frozen=True)
class DataSummary:
    """All that a plan may take from the data. Where none was read, only the sites are known."""

    sites: int
    is_pooled: bool = False  # one corpus, which is to be split among them
    tokeniser: Tokeniser | None = None
    labels: tuple[str, ...] | None = None
    units: int | None = None
    has_documents: bool | None = None  # of several sentences
    sentences: int | None = None
    words: int | None = None


def resolve(
    plan: Draft,
    data: DataSummary,
    pins: Pins,
    roster: Mapping[str, bytes],
    authority: str | None = None,
) -> ResolvedPlan:
    """`roster` has each site's public key. A deployment has a certificate `authority` too."""
    plan = complete(plan, data, pins)
    # Some refusals spare a plan that has a roster, since its run may have begun.
    refuse(plan.replace(roster=None))
    own: dict[str, Any] = {"roster": {n: key.hex() for n, key in roster.items()}}
    if authority:
        own |= {name: plan.given.get(name, seconds) for name, seconds in _DEADLINES.items()}
    plan = plan.replace(**own, authority=authority, continues=None)
    if authority:
        check_deployable(plan)
    # A noise level in a plan file is never trusted, since other settings may have changed.
    if (target := plan.target) and plan.sample_rate:
        noise = calibrate(target.epsilon, target.delta, plan.sample_rate, plan.rounds)
        plan = plan.replace(noise_multiplier=noise)
    return ResolvedPlan.of(plan)


def resolve_simulation(
    plan: Draft, data: DataSummary, pins: Pins
) -> tuple[ResolvedPlan, dict[str, bytes]]:
    """The plan for simulated sites, and a fresh private identity for each."""
    identities = {name: Identity() for name in site_names(plan, data.sites)}
    roster = {name: identity.public_key for name, identity in identities.items()}
    private = {name: identity.export() for name, identity in identities.items()}
    return resolve(plan, data, pins, roster), private


def complete(plan: Draft, data: DataSummary, pins: Pins) -> Draft:
    """The first half of `resolve`. It refuses nothing and needs no data, so `audit` stops here."""
    plan = plan.replace(**pins)
    found: dict[str, Any] = {"tokeniser": data.tokeniser, "labels": data.labels}
    if data.is_pooled:
        found["split"] = "uniform"
    if plan.encoder_digest and data.has_documents is False and not (plan.epsilon or plan.authority):
        found["encoder_context"] = "sentence"
    if plan.sampled_unit and data.units:
        found["dp_units"] = max(rough(data.units), 10)
    settings = found | plan.given | {"clients": data.sites}
    # Every party sees the plan, so it has the count only where that changes a default.
    counted = {"words": rough(data.words or 0)} | settings
    if for_much_text({name: value for name, value in counted.items() if value is not None}):
        settings = counted
    if data.sentences:
        settings = for_a_lone_site(settings, data.sentences) | settings
    # A new run gets today's default even from a stored plan, and always writes it down.
    fresh = Draft(**settings | {"roster": None})
    written = *NEWER_SETTINGS, *WARM_START_SETTINGS, "dp_unit"
    return Draft(**settings | {name: getattr(fresh, name) for name in written})


def inferred_settings(plan: Draft, data: DataSummary, pins: Pins) -> tuple[str, ...]:
    """Those that a run takes from the private data."""
    taken = [
        "labels",
        *["dp_units"] * bool(plan.sampled_unit),
        *["tokeniser"] * bool(data.tokeniser),
    ]
    return tuple(name for name in taken if name not in plan.replace(**pins).given)


def site_names(plan: Draft, count: int) -> list[str]:
    """They sort in the sites' order. A plan that was made for real sites keeps their names."""
    if plan.roster and len(plan.roster) == count:
        return sorted(plan.roster)
    return [f"site-{number:0{len(str(count))}}" for number in range(1, count + 1)]
