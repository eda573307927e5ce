"""One plan's whole audit: the rules, and then the attacks on a trial run."""

from dataclasses import replace

from secfedner._progress import Progress
from secfedner.auditing.outcome import Audit
from secfedner.auditing.review import review, worst_first
from secfedner.auditing.targets import proposed, stored_run
from secfedner.data.options import ReadOptions
from secfedner.errors import InputError
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.settings import Settings
from secfedner.report.statements.verdict import verdicts_on_findings, worst
from secfedner.runs.folder import RunFolder
from secfedner.train.assets import AssetPaths, Assets, open_initial_model, reopen_assets
from secfedner.train.compute import ComputeOptions
from secfedner.train.dataset import DEMO_SITES
from secfedner.train.job import new_job
from secfedner.train.request import RunRequest


def examine(
    request: RunRequest,
    stored: RunFolder | ResolvedPlan | None,
    compute: ComputeOptions | None,
    progress: Progress,
) -> tuple[Audit, Settings]:
    """Audit the `stored` run, or else the request's plan. With `compute`, measure leaks too."""
    asked, data, paths = request.plan, request.data, request.assets
    if isinstance(stored, RunFolder):
        target = stored_run(stored)
    else:
        if compute and data.is_demo and "clients" not in asked.given:
            asked = asked.replace(clients=DEMO_SITES)
        target = proposed(replace(request, plan=asked), stored, progress)
    found = review(target)
    if compute is None or found.refused:
        return found, target.plan
    if target.plan.model == "combined":
        raise InputError("--measure attacks one kind at a time. Give --model bilstm, then linear.")
    if target.plan.teacher:
        raise InputError("--measure cannot train a student. Measure its teacher's run instead.")
    if isinstance(target.plan, ResolvedPlan):
        asked = target.plan.as_request()
    if isinstance(stored, RunFolder):
        plan, inputs = ResolvedPlan.load(stored.plan_path), stored.inputs()
        encoder = reopen_assets(plan, paths, stored, progress, is_first=False).encoder
        data, vectors = data.or_else(inputs.sources), None
    else:
        start = open_initial_model(asked, paths, progress) if paths.initial_model else Assets()
        asked, encoder, vectors = asked.replace(**start.pins), start.encoder, paths.vectors
    # An encoder that is known by now is on this machine, so no stored name is fetched.
    paths = AssetPaths(vectors, None, str(encoder.folder) if encoder else paths.encoder)
    paths = paths if data.is_demo else replace(paths, examples=request.assets.examples)
    # A trial run starts afresh, and the demo corpus has its own labels and form.
    unneeded = ["initial_model", "initial_census_words", "examples_digest"]
    if data.is_demo:
        unneeded += ["labels", "warm_labels", "locale", "sites", "split", *ReadOptions.model_fields]
    trial = RunRequest(asked.replace(**dict.fromkeys(unneeded)), data, paths)
    # The attacks import torch, which the rules should not wait for.
    from secfedner.auditing.attacks.measure import measure

    with compute.with_features() as compute:
        job, _ = new_job(trial, progress, compute)
        measured, findings = measure(job, compute, progress)
    every = worst_first([*found.findings, *findings])
    verdict = worst([*verdicts_on_findings(findings), found.verdict])
    return replace(found, verdict=verdict, findings=every, measured=measured), target.plan
