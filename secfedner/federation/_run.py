"""Start or resume a run in its folder."""

from pathlib import Path

from secfedner._files import write_json
from secfedner._progress import Progress
from secfedner.dp._budget import Account, Budget, budget_for
from secfedner.errors import InputError
from secfedner.federation._folder import RunFolder
from secfedner.federation._inputs import Sources
from secfedner.federation._introduction import introduce
from secfedner.federation._preparation import Job, new_job, resumed_job
from secfedner.federation._result import Result
from secfedner.plan import Plan


def run_in(
    folder: RunFolder,
    plan: Plan,
    sources: Sources,
    vectors: Path | None,
    account: Account,
    resume: bool,
    workers: int | None,
    progress: Progress,
) -> Result:
    """Bad input is refused before anything is written."""
    if workers is not None and (type(workers) is not int or workers < 1):
        raise InputError("--workers must be a whole number, 1 or more.")
    identities = None
    if resume and folder.has_run:
        job = resumed_job(folder, plan, sources, vectors, account, progress)
    else:
        folder.refuse_if_taken()
        if resume and sources.is_demo and not plan._given:
            raise InputError(
                f"There is no run to resume in {folder.path}. Check --out, or give the run's "
                "whole command again."
            )
        job, identities = new_job(plan, sources, vectors, account, progress)
        if resume:
            progress.notice(f"{folder.path} holds no run to resume, so this one starts afresh.")
    with budget_for(job.plan, job.account, progress) as budget:
        if budget and identities:
            budget.require_a_step()
        with folder.locked():
            if identities:
                _set_up(folder, job, sources, identities, budget)
            if folder.result_path.exists():
                progress.notice(f"{folder.path} is already finished.")
                return Result._load(folder.result_path)
            introduce(job, folder, progress)
            # The simulation imports torch, which a refusal should not wait for.
            from secfedner.federation._simulation import simulate

            result = simulate(job, folder, budget, workers, progress)
            write_json(folder.result_path, result._json())
            return result


def _set_up(
    folder: RunFolder,
    job: Job,
    sources: Sources,
    identities: dict[str, bytes],
    budget: Budget | None,
) -> None:
    folder.refuse_if_taken()
    # The ledgers come first, so that a run which can be resumed is always in them.
    if budget:
        budget.open_new_run()
    inputs = {
        "sources": sources.paths(),
        "digests": job.corpus.digests(),
        "vectors": job.vectors and str(job.vectors_path),
        "dataset": job.account.dataset,
        "inferred": job.inferred,
    }
    folder.set_up(job.plan, inputs, identities)
