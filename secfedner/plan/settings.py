"""A run's settings in their flat form, as users give them and as plan.toml stores them."""

import hashlib
import io
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

import tomli_w
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, ValidationError

from secfedner._arguments import as_path
from secfedner.plan.defaults import ONLY_BILSTM, can_fine_tune, defaults_for
from secfedner.data.document import is_tag
from secfedner.data.generated.kinds import KINDS, known_locale, usual_labels
from secfedner.data.options import ReadOptions, SiteSettings, explain
from secfedner.data.text import BOM, MOST_LABELS, decode_text
from secfedner._files import PathLike, check_version, read_bytes
from secfedner.errors import InputError
from secfedner.secagg._terms import MAX_SITES

PLAN_VERSION = 1
MAX_CENSUS_WORDS = 5_000_000
_Layer = Annotated[int, Field(ge=0, le=1000, strict=True)]
_Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


# Of a deployed site. A certificate's name has room for 64 characters, with a prefix and a suffix.
SITE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_Site = Annotated[str, Field(pattern=f"^{SITE_NAME.pattern}$")]


def _commit(name: str) -> str:
    if not re.fullmatch("[0-9a-f]{40}", name):
        raise ValueError("give a commit's 40 hex digits, since a branch or a tag can move")
    return name


class Continuation(BaseModel):
    """What a successor's plan says of the runs before it. `coordinator amend` writes it."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    plans: tuple[_Digest, ...] = Field(strict=False, min_length=1)  # oldest first
    round: int = Field(ge=0, le=10**6)  # the last that they closed
    giver: _Site | None = None  # who hands the model over, if there is one yet
    joined: tuple[_Site, ...] = Field(default=(), strict=False)  # who bring no model along
    left: dict[_Site, bool] = {}  # each with whether it holds the vocabulary key still in use
    # The place in `plans` of the run whose vocabulary key is in use, or past them for this run.
    key_since: int = Field(default=0, ge=0)
    had_rare_words: bool = False  # an earlier run had no `min_documents`, and this one has

    @property
    def fresh_key(self) -> bool:
        return self.key_since >= len(self.plans)


class Settings(ReadOptions):
    """What the public `Plan` and the private `Draft` share. All of its names are public."""

    # A setting added later must be None in older stored plans, so that their digests hold.
    preset: Literal["paper", "paper-summed"] | None = None
    clients: int = Field(8, ge=1, le=MAX_SITES)
    split: Literal["uniform", "skewed"] | None = None
    seed: int = Field(1, ge=0, lt=2**63)
    initial_model: _Digest | None = None
    teacher: _Digest | None = None
    fine_tune: bool | None = None
    initial_census_words: int | None = Field(None, ge=0, le=2 * MAX_CENSUS_WORDS)
    labels: tuple[str, ...] | None = Field(None, strict=False, min_length=1, max_length=MOST_LABELS)
    sites: dict[str, SiteSettings] | None = None
    tokeniser: Literal["conll", "fine"] | None = None

    model: Literal["bilstm", "linear", "combined"] | None = None
    vocab: Literal["public", "hashed", "hybrid", "census", "encoder"] = "hashed"
    vectors_digest: _Digest | None = None
    vectors_dimension: int | None = Field(None, ge=1, le=2**14)
    encoder_digest: _Digest | None = None
    encoder_dimension: int | None = Field(None, ge=1, le=2**14)
    encoder_layers: tuple[_Layer, _Layer] | None = Field(None, strict=False)
    encoder_precision: Literal["int8", "float32"] | None = None
    encoder_context: Literal["document", "sentence"] | None = None
    encoder_revision: Annotated[str, AfterValidator(_commit)] | None = None
    encoder_version: Literal[1, 2] | None = None
    census_min_sites: int | None = Field(None, ge=1, le=MAX_SITES)
    census_max_words: int | None = Field(None, ge=1, le=MAX_CENSUS_WORDS)
    min_documents: int | None = Field(None, ge=1, le=10**9)
    table_rows: int = Field(32_768, ge=1, le=2**22)
    table_dimension: int = Field(16, ge=1, le=1024)
    char_filters: int = Field(50, ge=0, le=1024)
    char_dimension: int = Field(16, ge=1, le=256)
    hidden: int = Field(100, ge=1, le=2048)
    initial_input_scale: float = Field(1.0, ge=0, le=100)
    memory: float | None = Field(None, ge=0, le=100)

    words: int | None = Field(None, ge=1, le=10**12)
    rounds: int = Field(300, ge=1, le=10**6)
    local_epochs: float | None = Field(None, gt=0, le=1000)
    batch_size: int | None = Field(None, ge=1, le=10**6)
    learning_rate: float | None = Field(None, gt=0, le=1000)
    max_gradient_norm: float | None = Field(None, gt=0)
    dropout: float | None = Field(None, ge=0, le=0.95)
    word_dropout: float | None = Field(None, ge=0)
    variation: float | None = Field(None, ge=0, le=1)
    precision: Literal["mixed", "float32"] | None = None
    global_step: Literal["adam", "plain"] = "adam"
    global_learning_rate: float = Field(0.009, gt=0, le=10)
    global_momentum: float = Field(0.9, ge=0, le=0.999)
    head_rate_factor: float = Field(3.0, gt=0, le=100)
    gate: float | None = Field(None, ge=0, le=10**6)

    secure_agg: bool = True
    protocol: Literal[1, 2] | None = None
    max_dropouts: int = Field(0, ge=0)
    colluders: int = Field(1, ge=1, le=MAX_SITES)
    simulate_dropout: float = Field(0.0, ge=0, lt=1)
    roster: dict[str, _Digest] | None = None

    authority: _Digest | None = None
    silence_seconds: int | None = Field(None, ge=1, le=10**6)
    stage_seconds: int | None = Field(None, ge=1, le=10**6)
    pool_scores: bool | None = None
    continues: Continuation | None = None

    epsilon: float | None = Field(None, gt=0, le=10**6)
    delta: float | None = Field(None, ge=1e-30, lt=0.5)
    dp_unit: Literal["sentence", "document", "subject", "site"] | None = None
    dp_noise: Literal["shared", "local"] | None = None
    dp_units: int | None = Field(None, ge=1, le=10**10)
    sample_rate: float | None = Field(None, ge=1e-6, le=1)
    clip_norm: float | None = Field(None, ge=1e-6, le=10**6)
    noise_multiplier: float | None = Field(None, gt=0)

    warm_start: int | None = Field(None, ge=0, le=100_000)
    locale: Annotated[str, AfterValidator(known_locale)] | None = None
    warm_labels: dict[str, str] | None = None
    examples_digest: _Digest | None = None

    _given: dict[str, Any] = PrivateAttr()
    _from_file: frozenset[str] = PrivateAttr(frozenset())

    def __init__(self, /, **settings: Any) -> None:
        given = {name: value for name, value in settings.items() if value is not None}
        try:
            # The defaults follow from the given settings, so those are checked first.
            super().__init__(**given)
            super().__init__(**(defaults_for(self.model_dump(include=set(given))) | given))
        except ValidationError as error:
            raise InputError(explain(error, Settings)) from None
        self._given = {name: getattr(self, name) for name in given}
        self._check_together()

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a plan from a TOML file whose keys are the settings' names."""
        return with_flags(cls, as_path("path", path), {})

    @property
    def given(self) -> dict[str, Any]:
        """The settings that were given. The defaults of the others follow from these."""
        return dict(self._given)

    def replace(self, **settings: Any) -> Self:
        """A validated copy with these settings changed. None restores a default."""
        changed = type(self)(**(self._given | settings))
        changed._from_file = self._from_file - settings.keys()  # noqa: SLF001
        return changed

    def _check_together(self) -> None:
        labels = self.labels or ()
        if len(set(labels)) < len(labels) or not all(is_tag(f"B-{label}") for label in labels):
            raise InputError("labels: list each label once, with no white space in it.")
        if self.simulate_dropout and not self.max_dropouts:
            raise InputError(
                "--simulate-dropout needs rounds that survive dropouts. Add --max-dropouts K."
            )
        if self.vocab != "census" and (self.census_min_sites or self.census_max_words):
            raise InputError("The census settings need --vocab census. Add it, or leave them out.")
        if self.gate and self.gate < 2:
            raise InputError(
                "A gate below 2 would skip honest rounds. Raise it, or give 0 for none."
            )
        first, last = self.encoder_layers or (0, 1)
        if first > last or not last:
            raise InputError("encoder_layers: give the first and the last layer, such as [6, 10].")
        if self.encoder_digest and not (self.encoder_dimension and self.encoder_layers):
            raise InputError("encoder_digest needs the rest of what `run` stores. Leave it out.")
        if self.teacher and (self.initial_model or self.encoder_digest):
            raise InputError("A student has no initial model and no encoder. Leave those out.")
        self._check_model()
        self._check_warm_start()
        # Until the number of sites is given, the data may still decide it.
        if "clients" not in self._given:
            return
        if self.max_dropouts >= self.clients:
            raise InputError(
                f"--max-dropouts must be less than the {self.clients} sites. Lower it."
            )
        least = self.census_min_sites
        if least and least > self.clients and not self.initial_model:
            raise InputError(
                f"No word can be at {self.census_min_sites} sites when there are {self.clients}. "
                "A census needs three sites or more, and a --census-min-sites from 3 to their "
                "number. With fewer sites, use --vocab hashed."
            )

    def _check_model(self) -> None:
        is_hashed = self.vocab in ("hashed", "hybrid")
        if self.model == "combined" and (self.epsilon or self.preset or not is_hashed):
            raise InputError(
                "--model combined needs --vocab hashed, or hybrid with vectors, and no --preset. "
                "With --epsilon, use --model linear."
            )
        if self.model != "linear":
            return
        if not is_hashed:
            raise InputError(
                "--model linear always has hashed features. Use --vocab hashed, or hybrid with "
                "vectors, or leave --vocab out."
            )
        # A stored plan lists them all, at their usual values.
        fields = Settings.model_fields
        changed = [name for name in ONLY_BILSTM if getattr(self, name) != fields[name].default]
        if unused := changed + ["memory"] * bool(self.memory):
            raise InputError(
                f"--model linear has no use for {unused[0]}, which is the Bi-LSTM's. Leave out one "
                "of them."
            )

    def _check_warm_start(self) -> None:
        if (self.warm_start or self.examples_digest) and self.initial_model:
            raise InputError(
                "A run that starts --from a model has no warm start. Add --warm-start 0, and leave "
                "out --public-examples, or a plan file's examples_digest."
            )
        for kind, label in (self.warm_labels or {}).items():
            if kind not in KINDS:
                raise InputError(
                    f"warm_labels: {kind[:40]!r} is not generated. Use one of {', '.join(KINDS)}."
                )
            if self.labels and label not in self.labels:
                raise InputError(
                    f"warm_labels: {label[:40]!r} is not among the labels: "
                    f"{', '.join(self.labels)}."
                )
        mapped = usual_labels(self.labels or ()) if self.warm_labels is None else self.warm_labels
        if self.warm_start and self.labels and not mapped:
            raise InputError(
                "--warm-start knows none of these labels. Map its kinds to them in a --plan file, "
                'like: warm_labels = {patient = "WHO", date = "WHEN"}'
            )


class DPTarget(NamedTuple):
    """The guarantee that a plan asks for."""

    epsilon: float
    delta: float
    unit: str


class Draft(Settings):
    """Settings that may be incomplete, or break a privacy rule. The rules and reports read these.

    A run never does: it takes what `resolve` makes of them.
    """

    def __init__(self, /, **settings: Any) -> None:
        # Without this, type checkers would take every setting for a required argument.
        super().__init__(**settings)

    @property
    def target(self) -> DPTarget | None:
        if self.epsilon and self.delta and self.dp_unit:
            return DPTarget(self.epsilon, self.delta, self.dp_unit)
        return None

    @property
    def sampled_unit(self) -> str | None:
        """With one, a round is a single private gradient step, in place of local training."""
        return None if self.dp_unit == "site" else self.dp_unit

    @property
    def uses_vectors(self) -> bool:
        return self.vocab in ("public", "hybrid")

    @property
    def trains_a_table(self) -> bool:
        return self.vocab not in ("public", "encoder")

    @property
    def least_documents(self) -> int | None:
        """`min_documents` as it takes effect. None where there is no table, or noise covers it."""
        if self.trains_a_table and not self.sampled_unit:
            return self.min_documents or 1
        return None

    @property
    def counts_documents(self) -> bool:
        return (self.least_documents or 1) > 1

    def epsilon_for_all(self, spent: float) -> float:
        """A deployed site knows only its own ledger. Another may have spent all of the plan's ε."""
        return max(spent, self.epsilon or 0) if self.authority else spent

    @property
    def keeps_start(self) -> bool:
        """Whether the initial model is the result, unless training raises its dev score."""
        return bool(self.fine_tune and can_fine_tune(self.stored()))

    @property
    def takes_census(self) -> bool:
        return self.vocab == "census" and not self.initial_model and not self.giver

    @property
    def giver(self) -> str | None:
        return self.continues.giver if self.continues else None

    @property
    def first_digest(self) -> str:
        """That of the first plan in its chain. The whole chain is one run in the ledger."""
        return self.continues.plans[0] if self.continues else self.digest.hex()

    @property
    def is_masked(self) -> bool:
        return self.secure_agg and self.clients > 1

    @property
    def noise_sources(self) -> int:
        """The fewest sites whose noise is in a sum, unknown to those who read it."""
        is_shared = self.dp_noise == "shared" and self.is_masked
        return self.clients - self.max_dropouts - self.colluders if is_shared else 1

    @property
    def starts_warm(self) -> bool:
        return bool(self.warm_start or self.examples_digest)

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(json.dumps(self.stored(), sort_keys=True).encode()).digest()

    def site(self, name: str) -> SiteSettings:
        return (self.sites or {}).get(name) or SiteSettings()

    def stored(self) -> dict[str, Any]:
        return {"version": PLAN_VERSION, **self.model_dump(exclude_none=True)}

    def toml(self) -> bytes:
        return tomli_w.dumps(self.stored()).encode()


S = TypeVar("S", bound=Settings)


def with_flags(kind: type[S], path: Path | None, flags: Mapping[str, Any]) -> S:
    """A file's settings and the flags that override them, checked as one."""
    flags = {name: value for name, value in flags.items() if value is not None}
    if path is None:
        return kind(**flags)
    in_file = _read_plan(path)
    try:
        plan = kind(**in_file | flags)
    except InputError as error:
        source = f"{path} and the flags" if flags else path
        raise InputError(f"{source}: {error}") from None
    plan._from_file = frozenset(in_file.keys() - flags.keys())  # noqa: SLF001
    return plan


def only_in_file(plan: Settings) -> frozenset[str]:
    """The settings that a file gave, and that no flag or argument repeated."""
    return plan._from_file  # noqa: SLF001


def settings_in(path: Path | None) -> dict[str, Any]:
    """A file's settings, each checked by itself, for flags that are yet to join them."""
    settings = _read_plan(path) if path else {}
    try:
        BaseModel.__init__(Settings.__new__(Settings), **settings)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, Settings)}") from None
    return settings


def read_toml(
    path: Path, newest: int = PLAN_VERSION, example: str = "rounds = 50"
) -> dict[str, Any]:
    try:
        text = decode_text(read_bytes(path), path).removeprefix(BOM)
        settings = tomllib.loads(io.StringIO(text, newline=None).read())
    except (ValueError, RecursionError) as error:
        line = re.search(r"\(at (line \d+)", str(error))
        place = f"{path}, {line[1]}" if line else path
        raise InputError(f"{place}: this is not TOML. Write lines like: {example}") from None
    check_version(path, settings.pop("version", 1), newest)
    return settings


def _read_plan(path: Path) -> dict[str, Any]:
    """A file that was cut short would otherwise switch differential privacy off in silence."""
    if not (settings := read_toml(path)):
        raise InputError(
            f"{path} is empty: it has no setting. Restore it. For the defaults, which have no "
            "differential privacy, give no plan file."
        )
    return settings
