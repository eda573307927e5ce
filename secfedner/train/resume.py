"""The job of a run that has begun, which must be given the same plan and data."""

from dataclasses import replace

from secfedner._progress import Progress
from secfedner.data.subject_reader import UnnamedSubjectError
from secfedner.data.subjects import parse_subject
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.account import Account
from secfedner.runs.folder import RunFolder
from secfedner.runs.inputs import Inputs
from secfedner.train.assets import reopen_assets
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Corpus, partition
from secfedner.train.dataset import read_dataset
from secfedner.train.going_on import checked_against, has_same_files, level_as_begun
from secfedner.train.job import Job
from secfedner.train.request import RunRequest, check_site_tests
from secfedner.train.sources import DataPaths
from secfedner.train.warm_start import check_examples

_WAY_OUT = "or start a new run."
# So their values in a plan file were never used.
_SET_BY_A_NEW_RUN = (
    "roster",
    "authority",
    "noise_multiplier",
    "stand_in_kinds",
    "word_classes_digest",
)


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
    sources = request.data.or_else(stored.sources)
    reading = plan.model_copy(update=_reading_given_anew(folder, plan, asked))
    level = level_as_begun(sources, reading.subject) if plan.subject == "folder" else None
    if level:
        reading = reading.model_copy(update={"subject": level})
    dataset = read_dataset(sources, reading, teacher.label if teacher else None)
    if dataset.is_pooled and not plan.data.split:
        raise _other_data(folder, "training")
    corpus = partition(dataset.tokenised(plan.data.tokeniser, bool(plan.data.variation)), plan.data)
    # These very files may read differently today, and the demo's notes change with the generator.
    # Any others must give the stored digests.
    if dataset.synthetic or (stored.has_other_reading and has_same_files(stored, sources)):
        _require_same_dataset(folder, account.dataset)
    else:
        require_same_data(folder, plan, corpus, account.dataset)
    if not folder.result_path.exists():
        is_doubted = bool(level)
        if stored.has_other_reading and plan.sampled_unit == "subject":
            is_doubted = is_doubted or _splits_a_patient(sources, reading)
        corpus = checked_against(stored, plan, corpus, is_doubted)
    if paths.vectors_file and not plan.vectors_digest and "vocab" not in asked.given:
        raise InputError(f"{folder.path} was started without --vectors. Leave it out, {_WAY_OUT}")
    assets = reopen_assets(plan, paths, folder, progress, is_first=True)
    check_examples(assets.examples, plan.data.labels, corpus.trained)
    account = Account(stored.dataset, account.limit)
    return Job(plan, corpus, assets, account, stored.inferred, stored.facts, compute.features)


def _reading_given_anew(folder: RunFolder, plan: ResolvedPlan, asked: Plan) -> dict[str, object]:
    """The settings that only spell out how the same files are read. Any other change is refused."""
    anew: dict[str, object] = {}
    for name, value in asked.given.items():
        before = getattr(plan, name)
        is_level = name == "subject" and before == "folder" and parse_subject(value).is_folder
        is_same = value == before or (before is None and not value)
        if name == "encoding" or is_level:
            anew[name] = value
        elif not is_same and name not in _SET_BY_A_NEW_RUN:
            raise InputError(
                f"{folder.path} was started with {name} = {before}, not {value}. "
                f"Leave that setting out, {_WAY_OUT}"
            )
    return anew


def _splits_a_patient(sources: DataPaths, reading: ResolvedPlan) -> bool:
    """Earlier releases did not check that the subjects follow the patients' ids."""
    try:
        read_dataset(replace(sources, checks_ids=True), reading)
    except UnnamedSubjectError:
        return True
    return False


def changed_part(stored: Inputs, plan: ResolvedPlan, corpus: Corpus) -> str | None:
    """The first part of the data whose digest is not the stored one."""
    digests = corpus.digests(plan)
    return next((part for part in digests if stored.digests.differs(part, digests[part])), None)


def require_same_data(
    folder: RunFolder, plan: ResolvedPlan, corpus: Corpus, dataset: str | None
) -> None:
    _require_same_dataset(folder, dataset)
    part = changed_part(folder.inputs(), plan, corpus)
    if part:
        raise _other_data(folder, part)


def _require_same_dataset(folder: RunFolder, dataset: str | None) -> None:
    if dataset and dataset.lower() != (folder.inputs().dataset or "").lower():
        raise InputError(
            f"{folder.path} was not started with --dataset {dataset}. "
            f"Give the one that it had, {_WAY_OUT}"
        )


def _other_data(folder: RunFolder, part: str) -> InputError:
    fix = f"Give the same data, {_WAY_OUT}"
    if folder.is_one_sites and folder.inputs().has_other_reading:
        fix = (
            "If the files are unchanged, this release reads them differently. Then ask the "
            "coordinator to go on with `secfedner coordinator amend`."
        )
    return InputError(f"The {part} data differs from what {folder.path} was started with. {fix}")
