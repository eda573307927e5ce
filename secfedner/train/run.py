"""`secfedner.run` and `secfedner.distil`: a whole federation on one machine."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from secfedner._arguments import check_switches, input_path, optional_path, wrong_type
from secfedner._files import PathLike
from secfedner._progress import Progress
from secfedner.data.reading import Source
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.privacy.account import Account
from secfedner.privacy.budget import Budget
from secfedner.report.pages import write_run_page
from secfedner.report.terminal import display
from secfedner.runs.folder import RunFolder
from secfedner.runs.result import Result
from secfedner.train.assets import AssetPaths
from secfedner.train.checkpoint import reopen_result
from secfedner.train.compute import ComputeOptions
from secfedner.train.floor import check_floor
from secfedner.train.gains import gains_in_simulation
from secfedner.train.introduction import introduce
from secfedner.train.job import Job, new_job
from secfedner.train.request import RunRequest
from secfedner.train.resume import changed_part, resumed_job
from secfedner.train.simulate import simulate
from secfedner.train.sources import DataPaths
from secfedner.train.upgrade import upgrade_simulation
from secfedner.vocab.vector_files import VectorsLike


def run(
    plan: Plan | None = None,
    *,
    train: Source | None = None,
    sites: Sequence[Source] | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    site_tests: Sequence[Source] | None = None,
    site_devs: Sequence[Source] | None = None,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
    initial_model: PathLike | None = None,
    public_examples: PathLike | None = None,
    teacher: PathLike | None = None,
    unlabelled: Source | None = None,
    site_unlabelled: Sequence[Source] | None = None,
    dataset: str | None = None,
    epsilon_limit: float | None = None,
    no_dp: bool = False,
    out: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    device: str = "cpu",
    keep_features: bool = False,
    progress: bool = False,
) -> Result:
    """Train a tagger across sites on this machine, as `secfedner run` does.

    Data is a path, a list of paths, a list of `Document`, or a pandas DataFrame. With neither
    `train` nor `sites`, the run uses a generated demo corpus.

    Args:
        plan: The settings. By default, all are at their defaults.
        train: Annotated data to split among `plan.clients` sites.
        sites: Each site's own annotated data, in place of `train`.
        dev: Held-out data that is scored during training.
        test: Held-out data that is scored at the end.
        site_tests: Each site's own test data. The result's `gains` then say whether joining helped.
        site_devs: Each site's own dev data, which decides whether its fine-tuned model is kept.
        vectors: A file of public word vectors, or a list of files whose tables go side by side.
        encoder: A frozen transformer: a folder, or a name on the Hugging Face hub.
        initial_model: A finished model to start from, or `"starter:LOCALE"`, like `--from`.
        public_examples: Labelled text that anyone may read, which a private run learns from first.
        teacher: A model that labels unlabelled text, as in `secfedner distil`.
        unlabelled: Text for the teacher to label.
        site_unlabelled: Each site's own text for the teacher to label.
        dataset: A name for the data. The ε of all runs under one name is added up.
        epsilon_limit: Refuse any run that would take that total past this limit.
        no_dp: Accept a run with no noise from a private model, or on a data set with private runs.
        out: The run folder. By default, a new one under `runs/`.
        resume: Go on with the run in `out`.
        workers: The number of processes that train. By default, one for each core.
        device: `cpu`, `cuda` or `cuda:N`.
        keep_features: Keep the encoder's cache for later runs. It is as private as the text.
        progress: Show progress on stderr. Otherwise, warnings go through the `warnings` module.
    """
    check_switches(no_dp=no_dp, resume=resume, keep_features=keep_features, progress=progress)
    if not isinstance(plan, Plan | None):
        raise wrong_type("plan", plan, "a Plan (`Plan.load` reads one from a file)")
    data = DataPaths(
        train=train,
        sites=sites,
        dev=dev,
        test=test,
        site_tests=site_tests,
        site_devs=site_devs,
        unlabelled=unlabelled,
        site_unlabelled=site_unlabelled,
    )
    data.check_as_given()
    assets = AssetPaths.named(vectors, initial_model, encoder, public_examples, teacher)
    request = RunRequest(plan or Plan(), data, assets, Account(dataset, epsilon_limit, no_dp))
    folder = RunFolder.choose(optional_path("out", out), resume)
    compute = ComputeOptions(workers, device, keep_features)
    with display(progress) as shown:
        return run_in(folder, request, resume, compute, shown)


def distil(
    teacher: PathLike,
    plan: Plan | None = None,
    *,
    unlabelled: Source | None = None,
    site_unlabelled: Sequence[Source] | None = None,
    **options: Any,
) -> Result:
    """Train a small, fast student on text that a teacher labels, as `secfedner distil` does.

    Args:
        teacher: A finished model, or its run folder.
        plan: The student's settings. By default, it has one site and its teacher's labels.
        unlabelled: Text for the teacher to label: files that `redact_files` reads, or documents.
        site_unlabelled: Each site's own such text, in place of `unlabelled`.
        **options: Any other argument of `run`. `train` or `sites` add annotated data, and
            `encoder` says where the teacher's encoder is, if it has moved. A student has no ε, so
            a private teacher needs `no_dp=True`.
    """
    teacher = input_path("teacher", teacher)
    return run(
        plan, teacher=teacher, unlabelled=unlabelled, site_unlabelled=site_unlabelled, **options
    )


def run_in(
    folder: RunFolder,
    request: RunRequest,
    resume: bool,
    compute: ComputeOptions,
    progress: Progress,
) -> Result:
    """Start or resume a run. Bad input is refused before anything is written."""
    with compute.with_features() as compute:
        identities = None
        if resume and folder.has_run:
            job = resumed_job(folder, request, progress, compute)
        else:
            folder.refuse_if_taken()
            if resume and request.data.is_demo and not request.plan.given:
                raise InputError(
                    f"There is no run to resume in {folder.path}. Check --out, or give the run's "
                    "whole command again."
                )
            job, identities = new_job(request, progress, compute)
            check_floor(job.plan, job.corpus)
            job.corpus.require_plans_language()
            if job.encoder:
                job.encoder.check(compute.device)
            if resume:
                progress.notice(f"{folder.path} holds no run to resume, so this one starts afresh.")
        with job.budget(job.plan.names) as budget:
            if budget and identities:
                budget.require_room()
            with folder.locked():
                if identities:
                    job.set_up(folder, request.data, identities, budget)
                result = _finish(job, request.data, folder, budget, compute, progress)
        # Notes that may be other than the run's must not be measured for its card.
        is_same_data = bool(identities) or _has_same_data(job, folder)
        write_run_page(folder, job.notes if is_same_data else None)
    return result


def _finish(
    job: Job,
    data: DataPaths,
    folder: RunFolder,
    budget: Budget | None,
    compute: ComputeOptions,
    progress: Progress,
) -> Result:
    if folder.result_path.exists():
        progress.notice(f"{folder.path} is already finished.")
        result = reopen_result(job, folder)
    else:
        introduce(job, folder, compute, progress)
        if job.earlier:
            upgrade_simulation(job, data, folder, progress)
        job.encode(folder, job.plan.names, compute, progress)
        result = simulate(job, folder, budget, compute, progress)
    folder.erase_keys_and_state()
    gains = gains_in_simulation(job, folder, compute, progress)
    return replace(result, gains=list(map(asdict, gains))) if gains else result


def _has_same_data(job: Job, folder: RunFolder) -> bool:
    stored = folder.inputs()
    return stored.digests.can_be_checked and not changed_part(stored, job.plan, job.corpus)
