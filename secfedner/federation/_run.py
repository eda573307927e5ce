"""Start or resume a run in its folder."""

from dataclasses import asdict

from secfedner._files import write_json
from secfedner._inference.scoring import Intervals, bootstrap
from secfedner._privacy.budget import Account, Budget, budget_for
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.federation._analysis import Analysis, count_entities
from secfedner.federation._folder import RunFolder
from secfedner.federation._introduction import introduce
from secfedner.federation._machine import ComputeOptions
from secfedner.federation._preparation import Job, new_job, resumed_job
from secfedner.federation._result import Result
from secfedner.federation._sources import AssetPaths, DataPaths
from secfedner.plan import Plan


def run_in(
    folder: RunFolder,
    plan: Plan,
    sources: DataPaths,
    given: AssetPaths,
    account: Account,
    resume: bool,
    compute: ComputeOptions,
    progress: Progress,
) -> Result:
    """Bad input is refused before anything is written."""
    identities = None
    if resume and folder.has_run:
        job = resumed_job(folder, plan, sources, given, account, progress)
    else:
        folder.refuse_if_taken()
        if resume and sources.is_demo and not plan._given:
            raise InputError(
                f"There is no run to resume in {folder.path}. Check --out, or give the run's "
                "whole command again."
            )
        job, identities = new_job(plan, sources, given, account, progress)
        if job.inputs.encoder:
            job.inputs.encoder.check()
        if resume:
            progress.notice(f"{folder.path} holds no run to resume, so this one starts afresh.")
    with budget_for(job.plan, job.account, progress) as budget:
        if budget and identities:
            budget.require_a_step()
        with folder.locked():
            if identities:
                set_up(folder, job, sources, identities, budget)
            if folder.result_path.exists():
                progress.notice(f"{folder.path} is already finished.")
                result = Result._load(folder.result_path)
            else:
                introduce(job, folder, compute, progress)
                job.encode(compute.threads, progress)
                # The simulation imports torch, which a refusal should not wait for.
                from secfedner.federation._simulation import simulate

                result = simulate(job, folder, budget, compute, progress)
                write_json(folder.result_path, result._json())
            wrap_up(job, folder)
            return result


def wrap_up(job: Job, folder: RunFolder) -> None:
    if folder.model_path.exists() and not folder.analysis_path.exists():
        _analyse(job, folder).save(folder.analysis_path)


def _analyse(job: Job, folder: RunFolder) -> Analysis:
    """The counts pool the sites' text, and have no noise. Real sites and private runs get none."""
    from secfedner._inference.tagger import Tagger

    plan, corpus = job.plan, job.corpus
    overall, by_type = None, dict[str, Intervals]()
    if held_out := corpus.test or corpus.dev:
        tagger = Tagger._load(folder.model_path, None, job.inputs.encoder, Progress())
        overall, by_type = bootstrap(held_out, tagger._predict_held_out(held_out, None))
    is_simulated = plan.split is not None or corpus.synthetic
    may_count = is_simulated and plan.epsilon is None and plan.clients > 1
    split = count_entities(corpus.sites, plan.labels or ()) if may_count else None
    return Analysis(overall, by_type, split)


def set_up(
    folder: RunFolder,
    job: Job,
    sources: DataPaths,
    identities: dict[str, bytes],
    budget: Budget | None,
) -> None:
    folder.refuse_if_taken()
    # The ledgers come first, so that a run which can be resumed is always in them.
    if budget:
        budget.open_new_run()
    encoder = job.inputs.encoder
    inputs = {
        "sources": sources.paths(),
        "digests": job.corpus.digests(),
        "vectors": job.inputs.vectors and str(job.inputs.vectors_path),
        "encoder": encoder and encoder.files and encoder.files.name,
        "dataset": job.account.dataset,
        "inferred": job.inferred,
        "facts": asdict(job.facts),
    }
    folder.set_up(job.plan, inputs, identities, job.inputs.initial)
