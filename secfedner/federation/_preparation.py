"""Everything that a run checks before it trains, for a new run and for a resumed one."""

from dataclasses import dataclass
from pathlib import Path

from secfedner._config.rules import Facts
from secfedner._features import glove
from secfedner._features.encoder.encoder import Encoder
from secfedner._features.vectors import Vectors, find_vectors, open_vectors
from secfedner._model.local_model import layout_for
from secfedner._privacy.accountant import calibrate
from secfedner._privacy.budget import Account
from secfedner._privacy.mechanism import Mechanism
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.federation import _schedule
from secfedner.federation._encoding import encode, encoder_for, pin_encoder
from secfedner.federation._folder import RunFolder
from secfedner.federation._initial_model import start_from
from secfedner.federation._inputs import Corpus, gather, inferred_settings, names_for
from secfedner.federation._shared_state import SharedState
from secfedner.federation._sources import AssetPaths, DataPaths
from secfedner.plan import Plan
from secfedner.secagg import Identity
from secfedner.secagg._terms import MAX_LENGTH

_WAY_OUT = "or start a new run."


@dataclass(frozen=True)
class Inputs:
    """What `AssetPaths` names, opened and checked against the plan."""

    vectors: Vectors | None = None
    vectors_path: Path | None = None
    encoder: Encoder | None = None
    initial: SharedState | None = None


@dataclass(frozen=True)
class Job:
    plan: Plan
    corpus: Corpus
    inputs: Inputs
    account: Account
    inferred: tuple[str, ...]  # the settings that were taken from the private data

    @property
    def facts(self) -> Facts:
        return self.corpus.facts(self.inferred, self.account.dataset)

    def encode(self, threads: int, progress: Progress) -> None:
        """Fill the encoder's cache, if there is one, with all that the run will read."""
        corpus = self.corpus
        encode(self.inputs.encoder, corpus.sites, [corpus.dev, corpus.test], threads, progress)


def new_job(
    plan: Plan, sources: DataPaths, given: AssetPaths, account: Account, progress: Progress
) -> tuple[Job, dict[str, bytes]]:
    """The job, and a fresh private identity for each simulated site."""
    asked, initial, given = start_from(plan, given, progress)
    asked = pin_encoder(asked, given.encoder, progress)
    corpus, plan = gather(sources, asked)
    inferred = inferred_settings(asked, plan)
    path = given.vectors_file
    plan, vectors = pin_vectors(plan, path, progress)
    encoder = encoder_for(plan, given.encoder, None, progress)
    plan, identities = with_new_roster(plan)
    plan = completed(with_unit_count(plan, corpus))
    job = Job(
        plan, corpus, Inputs(vectors, path and path.absolute(), encoder, initial), account, inferred
    )
    return job, identities


def with_new_roster(plan: Plan) -> tuple[Plan, dict[str, bytes]]:
    """The plan for simulated sites, and their private identities."""
    identities = {name: Identity() for name in names_for(plan)}
    roster = {name: identity.public_key.hex() for name, identity in identities.items()}
    private = {name: identity.export() for name, identity in identities.items()}
    return plan.replace(roster=roster, authority=None), private


def resumed_job(
    folder: RunFolder,
    asked: Plan,
    sources: DataPaths,
    given: AssetPaths,
    account: Account,
    progress: Progress,
) -> Job:
    if folder.is_one_sites:
        raise InputError(f"{folder.path} is one site's. Go on with the same `secfedner site join`.")
    plan, stored = Plan.load(folder.plan_path), folder.inputs()
    for name, value in asked._given.items():
        # A new run sets these itself, so their values in a plan file were never used.
        if name not in ("roster", "authority", "noise_multiplier") and value != getattr(plan, name):
            raise InputError(
                f"{folder.path} was started with {name} = {getattr(plan, name)}, not {value}. "
                f"Leave that setting out, {_WAY_OUT}"
            )
    corpus, _ = gather(sources.or_else(stored["sources"]), plan)
    require_same_data(folder, corpus, account.dataset)
    if given.vectors_file and not plan.vectors_digest and "vocab" not in asked._given:
        raise InputError(f"{folder.path} was started without --vectors. Leave it out, {_WAY_OUT}")
    inputs = pinned_inputs(plan, given, folder, progress)
    account = Account(stored["dataset"], account.limit)
    return Job(plan, corpus, inputs, account, tuple(stored["inferred"]))


def require_same_data(folder: RunFolder, corpus: Corpus, dataset: str | None) -> None:
    stored = folder.inputs()
    if dataset and dataset.lower() != (stored["dataset"] or "").lower():
        raise InputError(
            f"{folder.path} was not started with --dataset {dataset}. "
            f"Give the one that it had, {_WAY_OUT}"
        )
    for part, digest in corpus.digests().items():
        if digest != stored["digests"].get(part):
            raise InputError(
                f"The {part} data differs from what {folder.path} was started with. "
                f"Give the same data, {_WAY_OUT}"
            )


def pin_vectors(plan: Plan, path: Path | None, progress: Progress) -> tuple[Plan, Vectors | None]:
    vectors = _vectors_for(plan, path, progress)
    digest, dimension = (vectors.digest, vectors.dimension) if vectors else (None, None)
    return plan.replace(vectors_digest=digest, vectors_dimension=dimension), vectors


def pinned_inputs(plan: Plan, given: AssetPaths, folder: RunFolder, progress: Progress) -> Inputs:
    """For a plan that cannot change. A run that has begun holds its initial model itself."""
    last = folder.inputs() if folder.has_run else {}
    last_path, vectors, initial = Path(last["vectors"]) if last.get("vectors") else None, None, None
    if plan.vectors_digest:
        vectors = find_vectors(plan.vectors_digest, given.vectors_file, last_path, progress)
    if given.initial_model or not folder.has_run:
        _, initial, given = start_from(plan, given, progress, may_complete=False)
    encoder = encoder_for(plan, given.encoder, last.get("encoder"), progress)
    return Inputs(
        vectors,
        given.vectors_file.absolute() if given.vectors_file else last_path,
        encoder,
        initial,
    )


def with_unit_count(plan: Plan, corpus: Corpus) -> Plan:
    if not plan._samples_units or plan.dp_units:
        return plan
    return plan.replace(dp_units=int(float(f"{sum(map(len, corpus.unit_sizes)):.2g}")))


def completed(plan: Plan) -> Plan:
    """A noise level in a plan file is never trusted, since other settings may have changed."""
    weights = layout_for(plan, None).size
    if weights >= MAX_LENGTH:
        raise InputError(
            f"The model would have over {MAX_LENGTH:,} weights. Lower table_rows or hidden."
        )
    if plan.epsilon is not None:
        noise = calibrate(plan.epsilon, plan.delta or 0, plan.sample_rate or 0, plan.rounds)
        plan = plan.replace(noise_multiplier=noise)
        Mechanism.of(plan, weights)
    _schedule.terms_for(plan)
    return plan


def _vectors_for(plan: Plan, path: Path | None, progress: Progress) -> Vectors | None:
    if "vocab" in plan._given and not plan._uses_vectors:
        if path:
            progress.warn(f"--vocab {plan.vocab} uses no public vectors, so --vectors is ignored.")
        return None
    if plan.vectors_digest:
        return find_vectors(plan.vectors_digest, path, None, progress)
    if path is None and plan._uses_vectors:
        raise InputError(
            f"--vocab {plan.vocab} needs public word vectors. Give a GloVe or word2vec text file "
            f"with --vectors, or use --vocab hashed. For --vectors glove, first run: {glove.GET}"
        )
    return open_vectors(path, progress) if path else None
