"""One plan's whole audit: the rules, and then the attacks on a trial run."""

from dataclasses import replace
from typing import Any

from secfedner._progress import Progress
from secfedner.auditing.outcome import Audit
from secfedner.auditing.review import review, worst_first
from secfedner.auditing.targets import proposed, stored_run
from secfedner.data.options import ReadOptions
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.settings import Settings
from secfedner.plan.stand_ins import parse_stand_ins
from secfedner.report.statements.verdict import verdicts_on_findings, worst
from secfedner.runs.folder import RunFolder
from secfedner.starter.demo import DEMO_LABELS, DEMO_SITES
from secfedner.train.assets import AssetPaths, Assets, open_initial_model, reopen_assets
from secfedner.train.compute import ComputeOptions
from secfedner.train.job import new_job
from secfedner.train.request import RunRequest


def examine(
    request: RunRequest,
    stored: RunFolder | ResolvedPlan | None,
    compute: ComputeOptions | None,
    progress: Progress,
) -> tuple[Audit, Settings]:
    """Audit the `stored` run, or else the request's plan. With `compute`, measure leaks too."""
    asked = request.plan
    if isinstance(stored, RunFolder):
        target = stored_run(stored)
    else:
        if compute and request.data.is_demo and "clients" not in asked.given:
            asked = asked.replace(clients=DEMO_SITES)
        target = proposed(replace(request, plan=asked), stored, progress)
    found = review(target)
    if compute is None or found.refused:
        return found, target.plan
    if target.plan.teacher:
        raise InputError("--measure cannot train a student. Measure its teacher's run instead.")
    if isinstance(target.plan, ResolvedPlan):
        asked = _as_stored(target.plan)
    elif request.data.is_demo:
        # The demo has a default of its own, and the attacks must be on the model that is audited.
        asked = asked.replace(model=target.plan.model)
    folder = stored if isinstance(stored, RunFolder) else None
    trial = _trial(replace(request, plan=asked), folder, progress)
    # The attacks import torch, which the rules should not wait for.
    from secfedner.auditing.attacks.measure import measure

    with compute.with_features() as compute:
        job, _ = new_job(trial, progress, compute)
        measured, findings = measure(job, compute, progress)
    every = worst_first([*found.findings, *findings])
    verdict = worst([*verdicts_on_findings(findings), found.verdict])
    return replace(found, verdict=verdict, findings=every, measured=measured), target.plan


def measure_peer(
    request: RunRequest, compute: ComputeOptions, progress: Progress
) -> dict[str, Any] | None:
    """What another site finds of planted `names`, and of unannotated `words`. None with one site.

    It trains the request's plan once, in memory, and charges no ledger.
    """
    from secfedner.auditing.attacks.measure import what_a_peer_finds

    with compute.with_features() as compute:
        job, _ = new_job(_trial(request, None, progress), progress, compute)
        return what_a_peer_finds(job, compute, progress) if job.plan.clients > 1 else None


def _as_stored(plan: ResolvedPlan) -> Plan:
    """The sites obey the stored kinds of stand-in, which a new run would choose afresh."""
    # A run that had no warm start must not get one by default.
    asked = plan.as_request().replace(warm_start=plan.warm_start or 0)
    if not plan.has_stand_ins:
        return asked
    chosen = parse_stand_ins(plan.stand_ins).chosen | plan.label_kinds
    return _with_kinds(asked, chosen)


def _with_kinds(plan: Plan, kinds: dict[str, str]) -> Plan:
    mode = parse_stand_ins(plan.stand_ins).mode
    pairs = [f"{label}={kind}" for label, kind in kinds.items()]
    return plan.replace(stand_ins=",".join([mode, *pairs]))


def _trial(request: RunRequest, stored: RunFolder | None, progress: Progress) -> RunRequest:
    """The request for a trial run, which starts afresh and has no account."""
    asked, data, paths = request.plan, request.data, request.assets
    if stored:
        plan, inputs = ResolvedPlan.load(stored.plan_path), stored.inputs()
        encoder = reopen_assets(plan, paths, stored, progress, is_first=False).encoder
        data, vectors = data.or_else(inputs.sources), None
    else:
        start = open_initial_model(asked, paths, progress) if paths.initial_model else Assets()
        asked, encoder, vectors = asked.replace(**start.pins), start.encoder, paths.vectors
    # An encoder that is known by now is on this machine, so no stored name is fetched.
    paths = AssetPaths(vectors, None, str(encoder.folder) if encoder else paths.encoder)
    unneeded = ["initial_model", "initial_census_words", "examples_digest"]
    if data.is_demo:
        # The demo corpus has its own labels and form.
        chosen = parse_stand_ins(asked.stand_ins).chosen
        if chosen:
            kept = {label: kind for label, kind in chosen.items() if label in DEMO_LABELS}
            asked = _with_kinds(asked, kept)
        unneeded += ["labels", "warm_labels", "locale", "sites", "split", *ReadOptions.model_fields]
        unneeded += ["stand_in_kinds", "common_words_digest"]
    else:
        paths = replace(paths, examples=request.assets.examples)
    return RunRequest(asked.replace(**dict.fromkeys(unneeded)), data, paths)
