"""Start or resume a run in its folder."""

from pathlib import Path

from secfedner._files import write_json
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.federation._folder import RunFolder
from secfedner.federation._inputs import Sources
from secfedner.federation._preparation import Job, new_job, resumed_job
from secfedner.federation._result import Result
from secfedner.plan import Plan


def run_in(
    folder: RunFolder,
    plan: Plan,
    sources: Sources,
    vectors: Path | None,
    resume: bool,
    workers: int | None,
    progress: Progress,
) -> Result:
    """Bad input is refused before anything is written."""
    if workers is not None and (type(workers) is not int or workers < 1):
        raise InputError("--workers must be a whole number, 1 or more.")
    identities = None
    if resume and folder.has_run:
        job = resumed_job(folder, plan, sources, vectors, progress)
    else:
        folder.refuse_if_taken()
        job, identities = new_job(plan, sources, vectors, progress)
        if resume:
            progress.notice(f"{folder.path} holds no run to resume, so this one starts afresh.")
    with folder.locked():
        if identities:
            folder.refuse_if_taken()
            inputs = {
                "sources": sources.paths(),
                "digests": job.corpus.digests(),
                "vectors": job.vectors and str(job.vectors_path),
            }
            folder.set_up(job.plan, inputs, identities)
        if folder.result_path.exists():
            progress.notice(f"{folder.path} is already finished.")
            return Result._load(folder.result_path)
        _introduce(job, folder, progress)
        # The simulation imports torch, which a refusal should not wait for.
        from secfedner.federation._simulation import simulate

        result = simulate(job, folder, workers, progress)
        write_json(folder.result_path, result._json())
        return result


def _introduce(job: Job, folder: RunFolder, progress: Progress) -> None:
    plan, corpus = job.plan, job.corpus
    if corpus.synthetic:
        progress.notice("No data was given, so this run uses the synthetic demo corpus.")
    sites = f"{plan.clients} sites" if plan.clients > 1 else "one site"
    masking = f", secure aggregation {'on' if plan.secure_agg else 'OFF'}" * (plan.clients > 1)
    progress.notice(
        f"Training on {sum(map(len, corpus.sites)):,} sentences at {sites}: "
        f"{plan.vocab} vocabulary{masking}. Run folder: {folder.path}"
    )
    if not corpus.dev and not corpus.test:
        progress.notice("There is no held-out data, so nothing is scored. Add --dev or --test.")
