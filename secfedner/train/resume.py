"""The job of a run that has begun, which must be given the same plan and data."""

from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.account import Account
from secfedner.runs.folder import RunFolder
from secfedner.train.assets import reopen_assets
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Corpus, partition
from secfedner.train.dataset import read_dataset
from secfedner.train.job import Job
from secfedner.train.request import RunRequest, check_site_tests

_WAY_OUT = "or start a new run."


def resumed_job(
    folder: RunFolder, request: RunRequest, progress: Progress, compute: ComputeOptions
) -> Job:
    if folder.is_one_sites:
        raise InputError(f"{folder.path} is one site's. Go on with the same `secfedner site join`.")
    plan, stored = ResolvedPlan.load(folder.plan_path), folder.inputs()
    request, teacher = request.with_teacher(stored.teacher, compute, progress)
    asked, paths, account = request.plan, request.assets, request.account
    if teacher:
        teacher.require(plan.teacher)
    check_site_tests(request.data, stored.dataset)
    for name, value in asked.given.items():
        # A new run sets these itself, so their values in a plan file were never used.
        before = getattr(plan, name)
        is_same = value == before or (before is None and not value)
        if not is_same and name not in ("roster", "authority", "noise_multiplier", "encoding"):
            raise InputError(
                f"{folder.path} was started with {name} = {before}, not {value}. "
                f"Leave that setting out, {_WAY_OUT}"
            )
    sources = request.data.or_else(stored.sources)
    # The digests show whether another encoding gives the same text.
    reading = plan.model_copy(update={"encoding": asked.encoding or plan.encoding})
    dataset = read_dataset(sources, reading, teacher.label if teacher else None)
    if dataset.is_pooled and not plan.data.split:
        raise _other_data(folder, "training")
    corpus = partition(dataset.tokenised(plan.data.tokeniser, bool(plan.data.variation)), plan.data)
    require_same_data(folder, plan, corpus, account.dataset)
    if paths.vectors_file and not plan.vectors_digest and "vocab" not in asked.given:
        raise InputError(f"{folder.path} was started without --vectors. Leave it out, {_WAY_OUT}")
    assets = reopen_assets(plan, paths, folder, progress, is_first=True)
    account = Account(stored.dataset, account.limit)
    return Job(
        plan, corpus, assets, account, tuple(stored.inferred), folder.facts(), compute.features
    )


def require_same_data(
    folder: RunFolder, plan: ResolvedPlan, corpus: Corpus, dataset: str | None
) -> None:
    stored = folder.inputs()
    if dataset and dataset.lower() != (stored.dataset or "").lower():
        raise InputError(
            f"{folder.path} was not started with --dataset {dataset}. "
            f"Give the one that it had, {_WAY_OUT}"
        )
    for part, digest in corpus.digests(plan).items():
        if stored.digests.differs(part, digest):
            raise _other_data(folder, part)


def _other_data(folder: RunFolder, part: str) -> InputError:
    return InputError(
        f"The {part} data differs from what {folder.path} was started with. "
        f"Give the same data, {_WAY_OUT}"
    )
