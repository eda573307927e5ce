"""The vectors, encoder, initial model and public examples, which a plan knows by their digests."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from secfedner._arguments import check_inputs, name_or_path, optional_path
from secfedner._progress import Progress
from secfedner.data.document import Tokenised
from secfedner.errors import InputError
from secfedner.models.kinds import model_for, relabelled, word_classes_of
from secfedner.models.local_model import ModelSpec
from secfedner.models.storage import load_model, weights_digest
from secfedner.plan.lineage import Lineage, ancestors_of
from secfedner.plan.plan import Plan
from secfedner.plan.recipes import Case
from secfedner.plan.resolve import Pins
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.sections import EncoderConfig, NetworkConfig
from secfedner.plan.settings import Settings
from secfedner.runs.folder import RunFolder
from secfedner.runs.inputs import Inputs
from secfedner.runs.state import GlobalModel, SharedState
from secfedner.starter.cache import names_a_starter
from secfedner.train.from_starter import (
    check_starter,
    locale_of_starter,
    refuse_public_key,
    starter_pins,
)
from secfedner.train.warm_start import read_examples
from secfedner.vocab import named_vectors
from secfedner.vocab.census import word_count
from secfedner.vocab.encoder.files import EncoderFiles, find_encoder, open_encoder
from secfedner.vocab.pinned_classes import pin_word_classes
from secfedner.vocab.vector_files import VectorFiles, absolute, as_vector_files, from_stored
from secfedner.vocab.vectors import Vectors, find_vectors, open_vectors
from secfedner.vocab.word_classes import word_classes_for


@dataclass(frozen=True)
class AssetPaths:
    """Where the things are that a plan knows only by their digests."""

    vectors: VectorFiles | None = None
    initial_model: Path | None = None
    encoder: str | None = None  # a folder, or a name on the hub
    examples: Path | None = None
    teacher: Path | None = None  # with one, `encoder` is the teacher's

    @classmethod
    def named(
        cls,
        vectors: object,
        initial_model: object = None,
        encoder: object = None,
        examples: object = None,
        teacher: object = None,
    ) -> Self:
        if not names_a_starter(initial_model):
            check_inputs(initial_model=initial_model)
        check_inputs(public_examples=examples, teacher=teacher)
        return cls(
            vectors=as_vector_files(vectors),
            initial_model=optional_path("initial_model", initial_model),
            encoder=name_or_path("encoder", encoder),
            examples=optional_path("public_examples", examples),
            teacher=optional_path("teacher", teacher),
        )

    @property
    def vectors_file(self) -> VectorFiles | None:
        """With a name such as `glove` resolved."""
        return named_vectors.file_for(self.vectors)


@dataclass(frozen=True)
class Assets:
    """What `AssetPaths` names, opened and checked against the plan."""

    vectors: Vectors | None = None
    vectors_path: VectorFiles | None = None
    encoder: EncoderFiles | None = None
    initial: SharedState | None = None  # before the first round
    pins: Pins = field(default_factory=dict)
    ancestors: Lineage = ()  # the initial model's lineage
    examples: Sequence[Tokenised] = ()
    examples_path: Path | None = None
    teacher_path: Path | None = None
    is_from_starter: bool = False


def open_assets(plan: Plan, paths: AssetPaths, progress: Progress) -> Assets:
    """For a new run."""
    start = open_initial_model(plan, paths, progress)
    plan = plan.replace(**start.pins)
    encoder = start.encoder or open_plan_encoder(plan, paths.encoder, progress)
    pins = {**start.pins, **encoder_pins(plan, encoder)}
    path = paths.vectors_file
    vectors = open_plan_vectors(plan.replace(**pins), path, progress)
    assets = replace(
        start,
        vectors=vectors,
        vectors_path=absolute(path),
        encoder=encoder,
        pins=pins | vector_pins(vectors),
    )
    return with_examples(assets, plan, paths.examples)


def with_examples(
    assets: Assets, plan: Settings, path: Path | None, stored: Inputs | None = None
) -> Assets:
    """At the site that trains the warm start. With `stored` inputs, the plan cannot change."""
    if path is None:
        if plan.examples_digest:
            raise InputError(
                "The plan's warm start reads public examples. Give them with --public-examples."
            )
        return assets
    examples, digest = read_examples(path, plan)
    if stored is None:
        fits = plan.examples_digest in (None, digest)
    elif stored.has_other_reading and stored.examples:
        fits = digest == plan.examples_digest or path.name == Path(stored.examples).name
    else:
        fits = digest == (stored.examples_digest or plan.examples_digest)
    if not fits:
        raise InputError(
            f"{path}: the plan does not have these public examples. Give those that it was made "
            "with, if any, or start a new run, from a plan without examples_digest."
        )
    pins = {**assets.pins, "examples_digest": digest}
    return replace(assets, pins=pins, examples=examples, examples_path=path.absolute())


def reopen_assets(
    plan: ResolvedPlan, paths: AssetPaths, folder: RunFolder, progress: Progress, is_first: bool
) -> Assets:
    """For a plan that cannot change. A run that has begun holds its initial model itself.

    Only the machine of the plan's first site needs the examples, and only until it has a model.
    """
    stored = folder.inputs() if folder.has_run else Inputs()
    last_vectors = from_stored(stored.vectors)
    vectors = None
    if plan.vectors_digest:
        vectors = find_vectors(plan.vectors_digest, paths.vectors_file, last_vectors, progress)
    start = Assets()
    if plan.giver:
        if paths.initial_model:
            raise InputError(f"{plan.giver} hands this run's model over. Leave out --from.")
    elif paths.initial_model or not folder.has_run:
        start = open_initial_model(plan, paths, progress, is_final=True)
    if not folder.result_path.exists():
        # A machine with other word classes is refused now, and not in the middle of a step.
        word_classes_of(plan)
    if paths.encoder and not plan.encoder:
        raise InputError("The plan has no encoder. Leave out --encoder, or start a new run.")
    assets = Assets(
        vectors=vectors,
        vectors_path=absolute(paths.vectors_file) or last_vectors,
        encoder=start.encoder or open_plan_encoder(plan, paths.encoder, progress, stored.encoder),
        initial=start.initial,
        ancestors=ancestors_of(plan, stored.facts.ancestors if folder.has_run else start.ancestors),
    )
    if paths.examples or (is_first and plan.warm_up and not folder.checkpoint().state.model):
        examples = paths.examples or optional_path("public_examples", stored.examples)
        return with_examples(assets, plan, examples, stored)
    return assets


def open_plan_vectors(plan: Plan, path: VectorFiles | None, progress: Progress) -> Vectors | None:
    if "vocab" in plan.given and not plan.uses_vectors:
        if path:
            progress.warn(f"--vocab {plan.vocab} uses no public vectors, so --vectors is ignored.")
        return None
    if plan.vectors_digest:
        return find_vectors(plan.vectors_digest, path, None, progress)
    if path is None and plan.uses_vectors:
        raise InputError(
            f"--vocab {plan.vocab} needs public word vectors. Give a GloVe or word2vec text file "
            "with --vectors, or use --vocab hashed. For --vectors glove, first run: "
            f"{named_vectors.command_for(named_vectors.GLOVE)}"
        )
    return open_vectors(path, progress) if path else None


def vector_pins(vectors: Vectors | None) -> dict[str, Any]:
    digest, dimension = (vectors.digest, vectors.dimension) if vectors else (None, None)
    return {"vectors_digest": digest, "vectors_dimension": dimension}


def word_class_pins(plan: Settings) -> dict[str, Any]:
    """For a complete plan. One that starts from a model has that model's table, or none."""
    if plan.initial_model:
        return {}
    case = Case(plan.model_dump(exclude_none=True), None)
    is_wanted = case.reads_word_classes
    if plan.roster and plan.model == "bilstm":
        # A stored plan that is run again, or audited, keeps its network.
        is_wanted = case.is_plain and bool(plan.word_classes_digest)
    if not (plan.locale and is_wanted):
        return {"word_classes_digest": None}
    return {"word_classes_digest": pin_word_classes(word_classes_for(plan.locale))}


def open_plan_encoder(
    plan: Settings, name: str | None, progress: Progress, last: str | None = None
) -> EncoderFiles | None:
    revision = plan.encoder_revision
    if plan.encoder_digest:
        return _fitting(plan, find_encoder(plan.encoder_digest, name, last, progress, revision))
    return _fitting(plan, open_encoder(name, progress, revision=revision)) if name else None


def _fitting(plan: Settings, files: EncoderFiles) -> EncoderFiles:
    dimension = plan.encoder_dimension if plan.encoder_digest else files.dimension
    if dimension != files.dimension or not files.fits(
        files.dimension, plan.encoder_layers or (0, 1)
    ):
        raise InputError(
            f"{files.name} has {files.depth} layers of {files.dimension} values. "
            "Correct encoder_layers and encoder_dimension, or leave them out."
        )
    return files


def encoder_pins(plan: Plan, files: EncoderFiles | None) -> dict[str, Any]:
    if plan.encoder_digest:
        return {}
    if files:
        layers = plan.encoder_layers or files.usual_layers
        pins = {"digest": files.digest, "dimension": files.dimension, "layers": layers}
        pins["revision"] = files.revision or plan.encoder_revision
        return {f"encoder_{name}": value for name, value in pins.items()}
    has_settings = plan.encoder_context or plan.encoder_precision or plan.encoder_layers
    if plan.vocab == "encoder" or has_settings or plan.encoder_revision:
        raise InputError(
            "The plan has settings for an encoder. Name one, such as "
            "--encoder google-bert/bert-base-cased, or leave them out."
        )
    return {}


def open_initial_model(
    plan: Settings, paths: AssetPaths, progress: Progress, is_final: bool = False
) -> Assets:
    """A later run inherits a finished model's network, weights, key, census and encoder."""
    path = paths.initial_model
    if path is None:
        if plan.initial_model:
            raise InputError(
                f"The plan starts from the model with the weights digest {plan.initial_model}. "
                "Give its folder with --from."
            )
        return Assets()
    if locale := locale_of_starter(path):
        return _open_starter(plan, path, locale, paths, progress, is_final)
    spec, weights = load_model(path, paths.vectors_file, paths.encoder, progress)
    refuse_public_key(spec.key)
    pins = {"initial_model": weights_digest(weights), **model_pins(spec)}
    if plan.labels and set(plan.labels) >= set(spec.labels):
        pins["labels"] = plan.labels
    # The digest says which encoder it is, and the network can learn the other version's features.
    for name in ("encoder_revision", "encoder_version"):
        if is_final or name in plan.given:
            pins.pop(name, None)
    fixed = [name for name in pins if is_final or name in plan.given]
    clashes = [name for name in fixed if getattr(plan, name) != pins[name]]
    if clashes:
        needed = "; ".join(f"{name} = {pins[name]}" for name in clashes)
        more = " It may list more labels than these." if "labels" in clashes else ""
        raise InputError(
            f"{path} does not fit the plan. To start from it, the plan needs: {needed}.{more}"
        )
    pinned = plan.replace(**pins) if isinstance(plan, Plan) else plan
    network, words = NetworkConfig.of(pinned), word_count(spec.census)
    if model_for(replace(network, labels=spec.labels), words) != spec.model:
        raise InputError(
            f"{path} has another network than the plan. Give --preset paper if "
            "it was trained with that, and otherwise leave it out."
        )
    weights = relabelled(
        weights, spec.model, spec.labels, model_for(network, words), network.labels
    )
    initial = SharedState(
        census=spec.census, model=GlobalModel.initial(weights), inherited_key=spec.key
    )
    files = spec.encoder.files if spec.encoder else None
    return Assets(encoder=files, initial=initial, pins=pins, ancestors=spec.lineage)


def _open_starter(
    plan: Settings, path: Path, locale: str, paths: AssetPaths, progress: Progress, is_final: bool
) -> Assets:
    """A run inherits only a starter's locale, and any vectors or encoder that it has."""
    pins: dict[str, Any] = {}
    files = None
    if not names_a_starter(path):
        spec, _ = load_model(path, paths.vectors_file, paths.encoder, progress)
        if spec.vectors:
            pins |= vector_pins(spec.vectors)
        if spec.encoder:
            pins |= _pins_of_encoder(spec.encoder.config)
            files = spec.encoder.files
    if is_final:
        check_starter(plan, locale, pins)
        return Assets(encoder=files)
    has_vectors = bool(paths.vectors or plan.vectors_digest or "vectors_digest" in pins)
    has_encoder = bool(paths.encoder or plan.encoder_digest or files)
    pins |= starter_pins(plan, locale, has_vectors=has_vectors, has_encoder=has_encoder)
    return Assets(encoder=files, pins=pins, is_from_starter=True)


def _pins_of_encoder(config: EncoderConfig) -> dict[str, Any]:
    """The network can learn to do with more context, or with less."""
    return {f"encoder_{name}": value for name, value in vars(config).items() if name != "context"}


def model_pins(spec: ModelSpec) -> dict[str, Any]:
    pins: dict[str, Any] = {"labels": spec.labels, "vocab": spec.vocab, "tokeniser": spec.tokeniser}
    pins |= spec.model.settings() | vector_pins(spec.vectors) | {"encoder_digest": None}
    pins["initial_census_words"] = None if spec.census is None else word_count(spec.census)
    if spec.encoder:
        pins |= _pins_of_encoder(spec.encoder.config)
    pins["word_classes_digest"] = spec.word_classes and pin_word_classes(spec.word_classes)
    if spec.model.table_size and spec.census is None:
        pins["table_rows"] = spec.model.table_size
    return pins
