"""The parts of a resolved plan that each layer reads, with a type for every value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from secfedner.data.subjects import parse_subject
from secfedner.data.tokenise import Tokeniser
from secfedner.errors import InputError
from secfedner.plan.recipes import LINEAR_TRAINING
from secfedner.plan.settings import Settings

Section = TypeVar("Section")


@dataclass(frozen=True)
class StandInConfig:
    """What a site replaces before it trains, and from which lists."""

    label_kinds: dict[str, str]
    replaces_common: bool
    locale: str
    common_words_digest: str | None  # None until the plan is resolved
    is_private: bool  # then no unit's names may be sought in another's text


@dataclass(frozen=True)
class DataConfig:
    """How the text is cut, varied and shared among the sites."""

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
    locale: str | None
    stand_ins: StandInConfig | None

    @classmethod
    def of(cls, plan: Settings) -> Self:
        unannotated = {name: site.unannotated or () for name, site in (plan.sites or {}).items()}
        if not plan.labels:
            raise lacks("labels")
        _require_locale(plan)
        stand_ins = None
        if plan.has_stand_ins:
            stand_ins = section_of(StandInConfig, plan, is_private=plan.epsilon is not None)
        return section_of(
            cls,
            plan,
            tokeniser=plan.tokeniser or "conll",
            unannotated=unannotated,
            subject=None if parse_subject(plan.subject).is_none else plan.subject,
            is_varied_once=bool(plan.sampled_unit or plan.encoder_digest),
            stand_ins=stand_ins,
        )


def _require_locale(plan: Settings) -> None:
    if plan.locale or not (plan.has_stand_ins or plan.warm_start):
        return
    need = "stand-ins" if plan.has_stand_ins else "generated notes"
    cause = "This text does not show them"
    if plan.authority:
        cause = "A coordinator has no text to tell them from"
    elif plan.epsilon:
        cause = "Under differential privacy, the text must not choose them"
    raise InputError(
        f"The {need} need the text's language and country. {cause}, so give them with --locale, "
        "such as en_GB or es_ES."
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
    has_word_classes: bool

    @classmethod
    def of(cls, plan: Settings) -> Self:
        return section_of(
            cls,
            plan,
            kind=plan.model,
            vectors_dimension=plan.vectors_dimension or 0,
            encoder_dimension=plan.encoder_dimension or 0,
            initial_census_words=plan.initial_census_words or 0,
            has_word_classes=plan.model != "combined" and bool(plan.word_classes_digest),
        )


@dataclass(frozen=True)
class CensusConfig:
    """Which words the census lets into the vocabulary."""

    min_sites: int
    max_words: int


@dataclass(frozen=True)
class EncoderConfig:
    """Which encoder gives the features, and how."""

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
        usual = LINEAR_TRAINING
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
    """The public text that a model learns from first."""

    notes: int  # to generate
    locale: str
    labels: dict[str, str]  # for each kind of generated entity
    examples_digest: str | None

    @classmethod
    def of(cls, plan: Settings) -> Self:
        generated: dict[str, Any] = {"notes": plan.warm_start, "labels": plan.warm_labels}
        if not plan.warm_start:
            generated = {"notes": 0, "locale": "", "labels": {}}
        return section_of(cls, plan, **generated)


@dataclass(frozen=True)
class OptimizerConfig:
    """The step that the shared model takes from each round's mean."""

    rounds: int
    global_step: str
    global_learning_rate: float
    global_momentum: float
    head_rate_factor: float

    @classmethod
    def of(cls, plan: Settings) -> Self:
        return section_of(cls, plan)


@dataclass(frozen=True)
class DeploymentConfig:
    """What only a run between real machines has."""

    authority: str
    silence_seconds: int
    stage_seconds: int
    pool_scores: bool


def section_of(kind: type[Section], plan: Settings, prefix: str = "", /, **derived: Any) -> Section:
    """Each field that is not `derived` is the plan's setting of that name, after `prefix`."""
    copied = {n: getattr(plan, prefix + n) for n in kind.__annotations__ if n not in derived}
    try:
        return TypeAdapter(kind).validate_python(copied | derived)
    except ValidationError as error:
        raise lacks(f"{prefix}{error.errors()[0]['loc'][0]}") from None


def lacks(name: str) -> InputError:
    return InputError(
        f"The plan lacks its {name}, so it is damaged. Restore it from a copy, or start a new run."
    )
