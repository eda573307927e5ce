"""Every setting of a run, defined once: its type, limits, help, flag and plainest default.

`recipes.py` has the defaults that depend on other settings. None means that a run has no such
part, or that the data will decide. --help imports this, so it must import nothing slow.
"""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from secfedner.data.generated.kinds import known_locale
from secfedner.data.options import ReadOptions, SiteSettings, setting
from secfedner.data.text import MOST_LABELS
from secfedner.plan.stand_ins import spelt_stand_ins

# The headings in --help.
DATA, VOCABULARY, TRAINING = "data", "vocabulary", "training"
MASKING, PRIVACY = "secure aggregation", "differential privacy"

LOCAL_TRAINING = (
    *("local_epochs", "batch_size", "learning_rate", "max_gradient_norm", "dropout"),
    "word_dropout",
)
ONLY_BILSTM = (
    *("hidden", "char_filters", "char_dimension", "table_dimension", "initial_input_scale"),
    *("head_rate_factor", "word_dropout", "preset", "memory"),
)
PRIVACY_SETTINGS = (
    *("delta", "dp_unit", "dp_noise", "dp_units", "sample_rate", "clip_norm", "noise_multiplier"),
    "examples_digest",
)
WARM_START = ("warm_start", "warm_labels")
ONLY_SIMULATED = ("clients", "split", "simulate_dropout", "preset", "secure_agg", "min_subjects")

# The usual floor on each site's subjects, in a simulation and in a site's policy.
MIN_SUBJECTS = 20
MAX_CENSUS_WORDS = 5_000_000
_MOST_SITES = 1024
# Of a deployed site. A certificate's name has room for 64 characters, with a prefix and a suffix.
SITE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_Site = Annotated[str, Field(pattern=f"^{SITE_NAME.pattern}$")]
_Layer = Annotated[int, Field(ge=0, le=1000, strict=True)]
_Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def _commit(name: str) -> str:
    if not re.fullmatch("[0-9a-f]{40}", name):
        raise ValueError("give a commit's 40 hex digits, since a branch or a tag can move")
    return name


class FinishedChain(BaseModel):
    """A finished run with its successors, whose model a later run starts from."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    end: int = Field(ge=1)  # the place in `plans` just past its last plan
    sites: int = Field(ge=1, le=10**6)
    labels: tuple[str, ...] = Field(strict=False)
    weakened: tuple[str, ...] = Field(strict=False)  # whose real identifiers may have been read
    min_documents: int = Field(ge=1)
    epsilon: float | None = Field(default=None, gt=0, le=10**6)
    delta: float | None = Field(default=None, gt=0, lt=1)


class Continuation(BaseModel):
    """What a plan says of the runs before it. `coordinator amend` or `next` writes it."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    plans: tuple[_Digest, ...] = Field(strict=False, min_length=1)  # oldest first
    round: int = Field(ge=0, le=10**6)  # the last that they closed
    giver: _Site | None = None  # who hands the model over, if there is one yet
    joined: tuple[_Site, ...] = Field(default=(), strict=False)  # who bring no model along
    left: dict[_Site, bool] = {}  # each with whether it holds the vocabulary key still in use
    # The place in `plans` of the run whose vocabulary key is in use, or past them for this run.
    key_since: int = Field(default=0, ge=0)
    had_rare_words: bool = False  # an earlier run had no `min_documents`, and this one has
    # The labels whose real identifiers may have been read under `own_plans`.
    weakened: tuple[str, ...] | None = Field(default=None, strict=False)
    # The chains among `plans` that had an ε of their own, oldest first.
    finished: tuple[FinishedChain, ...] | None = Field(default=None, strict=False, min_length=1)

    @property
    def own_plans(self) -> tuple[str, ...]:
        """The earlier plans that share this one's ε, and its count of rounds."""
        return self.plans[self.finished[-1].end :] if self.finished else self.plans

    @property
    def fresh_key(self) -> bool:
        return self.key_since >= len(self.plans)


class Fields(ReadOptions):
    """The settings, each checked by itself."""

    # fmt: off
    clients: int = setting(
        8, "the number of simulated sites that --train is split among (default 8); the demo "
        "corpus uses 4, and 1 means centralised training",
        flag="N", group=DATA, ge=1, le=_MOST_SITES)
    split: Literal["uniform", "skewed"] | None = setting(
        None, "how to split --train: uniform (default) for sites of equal size, or skewed",
        flag="KIND", group=DATA)
    min_subjects: int | None = setting(
        None, "refuse a --site that has fewer than N subjects, or else documents, as a real "
        f"site's policy does (default {MIN_SUBJECTS}); not used with --epsilon",
        flag="N", group=DATA, ge=1, le=10**9)
    labels: tuple[str, ...] | None = setting(
        None, "the entity types to learn (default: those in the data, or of the --from model)",
        flag="PER,LOC,...", group=DATA, strict=False, min_length=1, max_length=MOST_LABELS)
    sites: dict[str, SiteSettings] | None = setting(
        None, "each site's own options for reading, and the types that it left unannotated")

    vocab: Literal["public", "hashed", "hybrid", "census", "encoder"] = setting(
        "hashed", "how words are represented: hashed (a trained table, indexed by keyed hashes), "
        "public (--vectors), hybrid (both), census (a trained row for each word that several "
        "sites use) or encoder (--encoder only); by default hashed, or else whichever suits "
        "--vectors, --encoder and --model",
        flag="MODE", group=VOCABULARY)
    tokeniser: Literal["conll", "fine"] | None = setting(
        None, "how text is split into words: fine, or conll for CoNLL-2003's rules (default: "
        "conll if all training files are already split into words, otherwise fine)",
        flag="KIND", group=VOCABULARY)
    stand_ins: Annotated[str, BeforeValidator(spelt_stand_ins)] = setting(
        "on", "train on stand-ins in place of annotated identifiers: on (default); all, which "
        "replaces common places and organisations too; off, to compare with published scores; or "
        "a kind for some labels, as in WHO=person,DRUG=none",
        flag="MODE", group=VOCABULARY)
    locale: Annotated[str, AfterValidator(known_locale)] | None = setting(
        None, "the text's language and country, such as en_GB, for stand-ins, word lists and "
        "generated notes (default: told from the text; with --epsilon or in a deployment, give it)",
        flag="NAME", group=VOCABULARY)
    min_documents: int = setting(
        1, "protect rare words: a word trains its own rows of the hashed table only if M of a "
        "site's documents, or with --subject M of its subjects, contain it, or if it is a common "
        "word (default 10; with --stand-ins off 2, and no word is exempt); not used with "
        "--epsilon, unless the unit is the site",
        flag="M", group=VOCABULARY, ge=1, le=10**9)
    census_min_sites: int | None = setting(
        None, "with --vocab census, the number of sites that must use a word for it to enter the "
        "vocabulary: at least 3 (default 3)",
        flag="K", group=VOCABULARY, ge=1, le=_MOST_SITES)
    census_max_words: int | None = setting(
        None, "with --vocab census, an upper bound on the number of distinct words at all sites "
        "together (default 100000)",
        flag="N", group=VOCABULARY, ge=1, le=MAX_CENSUS_WORDS)
    encoder_revision: Annotated[str, AfterValidator(_commit)] | None = setting(
        None, "the encoder's commit on the Hugging Face hub, as 40 hex digits (default: newest)",
        flag="COMMIT", group=VOCABULARY)
    encoder_context: Literal["document", "sentence"] | None = setting(
        None, "what the encoder reads at once: document (default) or sentence (default if the "
        "unit of privacy is the sentence, or no file marks documents)",
        flag="KIND", group=VOCABULARY)
    encoder_precision: Literal["int8", "float32"] | None = setting(
        None, "the encoder's arithmetic: int8 (default), or float32, which is slower",
        flag="KIND", group=VOCABULARY)
    encoder_layers: tuple[_Layer, _Layer] | None = setting(
        None, "the first and last of the encoder's layers that are averaged", strict=False)
    encoder_version: Literal[1, 2] | None = setting(None, "the rules for a word's feature")
    table_rows: int = setting(32_768, "the rows of the hashed table", ge=1, le=2**22)
    table_dimension: int = setting(16, "the values in a row", ge=1, le=1024)

    model: Literal["bilstm", "linear", "combined"] = setting(
        "bilstm", "the kind of model: bilstm (default), linear (a linear CRF, and the usual "
        "default with --epsilon or few notes), or combined, which trains both",
        flag="KIND", group=TRAINING)
    preset: Literal["paper", "paper-summed"] | None = setting(
        None, "use the settings of the paper Federated Named Entity Recognition: paper, or "
        "paper-summed, which sums a batch's loss; both train on --dev too",
        flag="NAME", group=TRAINING)
    char_filters: int = setting(50, "the character encoder's filters", ge=0, le=1024)
    char_dimension: int = setting(16, "the size of a byte's embedding", ge=1, le=256)
    hidden: int = setting(100, "the LSTM's units in each direction", ge=1, le=2048)
    initial_input_scale: float = setting(1.0, "scales the LSTM's first weights", ge=0, le=100)
    memory: float = setting(0.0, "how much a word's other mentions count", ge=0, le=100)
    words: int | None = setting(
        None, "the approximate number of training words at all sites together, which selects the "
        "training defaults; every party sees it (default: counted from the data)",
        flag="N", group=TRAINING, ge=1, le=10**12)
    rounds: int = setting(
        300, "the number of federated training rounds (default: 60 to 800, by the model, the "
        "amount of text and --epsilon)",
        flag="R", group=TRAINING, ge=1, le=10**6)
    local_epochs: float | None = setting(
        None, "the number of passes that a site makes over its data in each round (default "
        "0.13); the default differs for the linear model, for one site and for much text",
        flag="E", group=TRAINING, gt=0, le=1000)
    batch_size: int | None = setting(
        None, "the most sentences in one training step at a site (default 20); the linear model "
        "uses 12",
        flag="B", group=TRAINING, ge=1, le=10**6)
    learning_rate: float | None = setting(
        None, "the learning rate of SGD at the sites (default: 0.1 with a hashed vocabulary "
        "alone, otherwise 0.05; for the linear model 1.5, or 0.3 with --vectors)",
        flag="RATE", group=TRAINING, gt=0, le=1000)
    max_gradient_norm: float | None = setting(None, "the cap on a local step's gradient", gt=0)
    dropout: float | None = setting(None, "dropout in local training", ge=0, le=0.95)
    word_dropout: float | None = setting(None, "how often a rare word counts as unseen", ge=0)
    variation: float = setting(
        0.2, "the share of training sentences that are changed to lower or upper case, or get a "
        "new line break, so that the model learns such text (default 0.2)",
        flag="SHARE", group=TRAINING, ge=0, le=1)
    precision: Literal["mixed", "float32"] = setting("float32", "local training's arithmetic")
    global_step: Literal["adam", "plain"] = setting(
        "adam", "how each round's averaged update is applied to the model: adam (default), or "
        "plain for plain FedAvg",
        flag="KIND", group=TRAINING)
    global_learning_rate: float = setting(0.009, "Adam's peak rate", gt=0, le=10)
    global_momentum: float = setting(0.9, "Adam's momentum", ge=0, le=0.999)
    head_rate_factor: float = setting(3.0, "multiplies Adam's rate for the output", gt=0, le=100)
    fine_tune: bool = setting(False, "take small steps, and keep the start unless dev F1 rises")
    seed: int = setting(
        1, "the random seed for the initial weights, and in a simulation for the split and the "
        "batches; keys never come from it (default 1)",
        flag="S", group=TRAINING, ge=0, lt=2**63)

    secure_agg: bool = setting(
        True, "secure aggregation, which masks each site's update before it is sent (default: on)",
        flag="on,off", group=MASKING)
    gate: float = setting(4.0, "skip a sum this many times the usual size", ge=0, le=10**6)
    ring_bits: Literal[16, 32] = setting(32, "the bits of each value in a round's upload")
    max_dropouts: int = setting(
        0, "the number of sites that may be missing from a round without stopping it (default 0)",
        flag="K", group=MASKING, ge=0)
    colluders: int = setting(
        1, "the number of sites that are assumed to collude with the coordinator; secure "
        "aggregation and shared noise allow for this many (default 1)",
        flag="C", group=MASKING, ge=1, le=_MOST_SITES)
    simulate_dropout: float = setting(
        0.0, "simulate failures: the probability that a site drops out of a round (default 0)",
        flag="RATE", group=MASKING, ge=0, lt=1)

    epsilon: float | None = setting(
        None, "train with differential privacy, and add enough noise to keep the whole run within "
        "this ε; a smaller ε is more private (default: off)",
        flag="E", group=PRIVACY, gt=0, le=10**6)
    delta: float | None = setting(
        None, "the δ of the guarantee (default 1e-05); above 10,000 units the default falls, to "
        "stay within a tenth of one over their number",
        flag="D", group=PRIVACY, ge=1e-30, lt=0.5)
    dp_unit: Literal["sentence", "document", "subject", "site"] | None = setting(
        None, "the unit that ε protects: sentence, document, subject (such as a patient) or site; "
        "the first two protect no person (default: subject)",
        flag="UNIT", group=PRIVACY)
    dp_noise: Literal["shared", "local"] | None = setting(
        None, "who adds the noise: shared (default), where each site adds a part, or local, where "
        "each adds all of it and so relies on no other site",
        flag="KIND", group=PRIVACY)
    dp_units: int | None = setting(
        None, "the approximate number of units at all sites together; every party sees it "
        "(default: counted from the data)",
        flag="N", group=PRIVACY, ge=1, le=10**10)
    sample_rate: float | None = setting(
        None, "the probability that a unit is used in a round (default: chosen from --dp-units)",
        flag="RATE", group=PRIVACY, ge=1e-6, le=1)
    clip_norm: float | None = setting(None, "the cap on a unit's gradient", ge=1e-6, le=10**6)
    warm_start: int | None = setting(
        None, "the number of generated notes to train on first, as the starter does, which costs "
        "no ε (default with --epsilon or few notes: 2000; 1500 with --vectors; 400 with --encoder)",
        flag="N", group=TRAINING, ge=0, le=100_000)
    warm_labels: dict[str, str] | None = setting(None, "the label of each generated kind")

    silence_seconds: int | None = setting(None, "when a silent site is away", ge=1, le=10**6)
    stage_seconds: int | None = setting(None, "when a slow site is left out", ge=1, le=10**6)
    pool_scores: bool | None = setting(None, "add up the sites' held-out counts")
    # fmt: on

    # A run fills these in.
    initial_model: _Digest | None = None
    initial_census_words: int | None = Field(None, ge=0, le=2 * MAX_CENSUS_WORDS)
    teacher: _Digest | None = None
    vectors_digest: _Digest | None = None
    vectors_dimension: int | None = Field(None, ge=1, le=2**14)
    encoder_digest: _Digest | None = None
    encoder_dimension: int | None = Field(None, ge=1, le=2**14)
    examples_digest: _Digest | None = None
    stand_in_kinds: dict[str, str] | None = None  # by label
    common_words_digest: _Digest | None = None
    word_classes_digest: _Digest | None = None
    noise_multiplier: float | None = Field(None, gt=0)
    roster: dict[str, _Digest] | None = None
    authority: _Digest | None = None
    continues: Continuation | None = None
