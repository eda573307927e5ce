"""`secfedner.run` and `secfedner.distil`: a whole federation on one machine."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any

from secfedner._arguments import optional_path, wrong_type
from secfedner._files import PathLike
from secfedner._progress import Progress
from secfedner.data.document import sentences_of
from secfedner.data.reading import Source
from secfedner.errors import InputError
from secfedner.models.storage import load_model
from secfedner.plan.plan import Plan
from secfedner.privacy.account import Account
from secfedner.report.pages import write_run_page
from secfedner.report.terminal import display
from secfedner.runs.digests import is_digest_of, keyed
from secfedner.runs.folder import RunFolder
from secfedner.runs.gains import Gain, load_gains, save_gains
from secfedner.runs.result import Result
from secfedner.train.assets import AssetPaths
from secfedner.train.checkpoint import reopen_result
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import digest_of
from secfedner.train.gains import Federated
from secfedner.train.introduction import introduce
from secfedner.train.job import Job, new_job
from secfedner.train.request import RunRequest
from secfedner.train.resume import resumed_job
from secfedner.train.simulate import simulate
from secfedner.train.sources import DataPaths


def run(
    plan: Plan | None = None,
    *,
    train: Source | None = None,
    sites: Sequence[Source] | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    site_tests: Sequence[Source] | None = None,
    site_devs: Sequence[Source] | None = None,
    vectors: PathLike | None = None,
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

    Data is a path, a list of paths, or a list of `Document`. With neither `train` nor `sites`, the
    run uses a generated demo corpus.

    Args:
        plan: The settings. By default, all are at their defaults.
        train: Annotated data to split among `plan.clients` sites.
        sites: Each site's own annotated data, in place of `train`.
        dev: Held-out data that is scored during training.
        test: Held-out data that is scored at the end.
        site_tests: Each site's own test data. The result's `gains` then say whether joining helped.
        site_devs: Each site's own dev data, which decides whether its fine-tuned model is kept.
        vectors: A file of public word vectors.
        encoder: A frozen transformer: a folder, or a name on the Hugging Face hub.
        initial_model: A finished model to start from, like `--from`.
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
    if not isinstance(plan, Plan | None):
        raise wrong_type("plan", plan, "a Plan (`Plan.load` reads one from a file)")
    held_out: dict[str, Any] = {"site_tests": site_tests, "site_devs": site_devs}
    request = RunRequest(
        plan or Plan(),
        DataPaths(
            train,
            sites,
            dev,
            test,
            unlabelled=unlabelled,
            site_unlabelled=site_unlabelled,
            **held_out,
        ),
        AssetPaths.named(vectors, initial_model, encoder, public_examples, teacher),
        Account(dataset, epsilon_limit, no_dp),
    )
    folder = RunFolder.choose(optional_path("out", out), resume)
    with display() if progress else nullcontext(Progress()) as shown:
        return run_in(
            folder, request, resume, ComputeOptions(workers, device, keep_features), shown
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
        return _run_in(folder, request, resume, compute, progress)


def _run_in(
    folder: RunFolder,
    request: RunRequest,
    resume: bool,
    compute: ComputeOptions,
    progress: Progress,
) -> Result:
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
            if folder.result_path.exists():
                progress.notice(f"{folder.path} is already finished.")
                result = reopen_result(job, folder)
            else:
                introduce(job, folder, compute, progress)
                job.encode(compute, progress)
                result = simulate(job, folder, budget, compute, progress)
            folder.erase_simulation()
            gains = _gains(job, folder, compute, progress)
    # Notes that may be other than the run's must not be measured for its card.
    write_run_page(folder, job.notes if folder.inputs().digests.can_be_checked else None)
    return replace(result, gains=list(map(asdict, gains))) if gains else result


def _gains(job: Job, folder: RunFolder, compute: ComputeOptions, progress: Progress) -> list[Gain]:
    """They are measured again only if the sites' held-out data has changed."""
    sites, (gains, scored_on) = job.corpus.by_site, load_gains(folder.gains_path)
    digest = digest_of([sentences_of(each) for site in sites for each in (site.dev, site.test)])
    if sites and not is_digest_of(scored_on, digest):
        model = load_model(folder.model_path, None, job.encoder, progress)
        federated = Federated(job.plan, *model, folder.initial_weights(), compute, progress)
        save_gains(folder.gains_path, gains := list(map(federated.gain_of, sites)), keyed(digest))
    return gains
