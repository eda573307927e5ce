"""Everything that a run checks before it trains, for a new run and for a resumed one."""

from dataclasses import dataclass
from pathlib import Path

from secfedner._progress import Progress
from secfedner.dp._accounting import calibrate
from secfedner.dp._budget import Account
from secfedner.dp._mechanism import Mechanism
from secfedner.errors import InputError
from secfedner.federation import _schedule
from secfedner.federation._folder import RunFolder
from secfedner.federation._inputs import Corpus, gather, inferred_settings, site_names
from secfedner.federation._sources import Sources
from secfedner.model._blueprint import layout_for
from secfedner.plan import Plan
from secfedner.rules._finding import Facts
from secfedner.secagg import Identity
from secfedner.secagg._terms import MAX_LENGTH
from secfedner.vocab import _glove
from secfedner.vocab._vectors import Vectors, find_vectors, open_vectors


@dataclass(frozen=True)
class Job:
    plan: Plan
    corpus: Corpus
    vectors: Vectors | None
    vectors_path: Path | None
    account: Account
    inferred: tuple[str, ...]  # the settings that were taken from the private data

    @property
    def facts(self) -> Facts:
        return self.corpus.facts(self.inferred, self.account.dataset)


def new_job(
    plan: Plan, sources: Sources, vectors_path: Path | None, account: Account, progress: Progress
) -> tuple[Job, dict[str, bytes]]:
    """The job, and a fresh private identity for each simulated site."""
    asked, (corpus, plan) = plan, gather(sources, plan)
    inferred = inferred_settings(asked, plan)
    vectors = _vectors_for(plan, vectors_path, progress)
    identities = {name: Identity() for name in site_names(plan.clients)}
    plan = plan.replace(
        vectors_digest=vectors and vectors.digest,
        vectors_dimension=vectors and vectors.dimension,
        roster={name: identity.public_key.hex() for name, identity in identities.items()},
    )
    if layout_for(plan, None).size >= MAX_LENGTH:
        raise InputError(
            f"The model would have over {MAX_LENGTH:,} weights. Lower table_rows or hidden."
        )
    if plan.epsilon is not None:
        plan = _calibrated(plan, corpus)
    _schedule.terms_for(plan)
    job = Job(plan, corpus, vectors, vectors_path and vectors_path.absolute(), account, inferred)
    return job, {name: identity.export() for name, identity in identities.items()}


def resumed_job(
    folder: RunFolder,
    asked: Plan,
    sources: Sources,
    vectors_path: Path | None,
    account: Account,
    progress: Progress,
) -> Job:
    plan, inputs = Plan.load(folder.plan_path), folder.inputs()
    way_out = "or start a new run in another folder."
    for name, value in asked._given.items():
        # A new run sets these itself, so their values in a plan file were never used.
        if name not in ("roster", "noise_multiplier") and value != getattr(plan, name):
            raise InputError(
                f"{folder.path} was started with {name} = {getattr(plan, name)}, not {value}. "
                f"Leave that setting out, {way_out}"
            )
    if account.dataset and account.dataset.lower() != (inputs["dataset"] or "").lower():
        raise InputError(
            f"{folder.path} was not started with --dataset {account.dataset}. "
            f"Leave that flag out, {way_out}"
        )
    account = Account(inputs["dataset"], account.limit)
    sources = sources.or_else(inputs["sources"])
    corpus, _ = gather(sources, plan)
    for part, digest in corpus.digests().items():
        if digest != inputs["digests"].get(part):
            raise InputError(
                f"The {part} data differs from what {folder.path} was started with. "
                f"Give the same data, {way_out}"
            )
    last_path = Path(inputs["vectors"]) if inputs["vectors"] else None
    vectors = None
    if plan.vectors_digest:
        vectors = find_vectors(plan.vectors_digest, vectors_path, last_path, progress)
    elif vectors_path and "vocab" not in asked._given:
        raise InputError(f"{folder.path} was started without --vectors. Leave it out, {way_out}")
    vectors_path = vectors_path.absolute() if vectors_path else last_path
    return Job(plan, corpus, vectors, vectors_path, account, tuple(inputs["inferred"]))


def with_unit_count(plan: Plan, corpus: Corpus) -> Plan:
    if not plan._samples_units or plan.dp_units:
        return plan
    return plan.replace(dp_units=int(float(f"{sum(map(len, corpus.unit_sizes)):.2g}")))


def _calibrated(plan: Plan, corpus: Corpus) -> Plan:
    """A noise level in a plan file is never trusted, since other settings may have changed."""
    plan = with_unit_count(plan, corpus)
    noise = calibrate(plan.epsilon or 0, plan.delta or 0, plan.sample_rate or 0, plan.rounds)
    plan = plan.replace(noise_multiplier=noise)
    Mechanism.of(plan, layout_for(plan, None).size)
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
            f"with --vectors, or use --vocab hashed. For --vectors glove, first run: {_glove.GET}"
        )
    return open_vectors(path, progress) if path else None
