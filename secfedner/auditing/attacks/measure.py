"""`audit --measure`: run the plan with planted text, and then with each protection off."""

import secrets
from dataclasses import replace
from itertools import chain
from typing import Any

from secfedner._progress import Progress
from secfedner.auditing.attacks.audit_run import SiteSecrets, audit_run
from secfedner.auditing.attacks.detection import attack
from secfedner.auditing.attacks.findings import findings_of
from secfedner.auditing.attacks.lower_bound import largest_move, lower_bounds
from secfedner.auditing.attacks.membership import loss_features
from secfedner.auditing.attacks.planting import (
    Amounts,
    Canaries,
    Planting,
    Role,
    plant,
    plant_for_a_peer,
)
from secfedner.auditing.attacks.renaming_check import check_renaming
from secfedner.auditing.attacks.trial_data import planted_holdings, without_stand_ins
from secfedner.auditing.attacks.watching import peers_features, recovery, watch
from secfedner.plan.plan import Plan
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import Finding
from secfedner.runs.folder import TRAINING_SECRET_BYTES
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Holding
from secfedner.train.job import Job

_OVERFIT_LINEAR: dict[str, Any] = {
    "model": "linear",
    "clients": 1,
    "rounds": 30,
    "local_epochs": 1.0,
    "dropout": 0.0,
    "global_learning_rate": 0.05,
    "min_documents": 1,
    "variation": 0.0,
    "stand_ins": "off",
}
_OVERFIT = _OVERFIT_LINEAR | {"model": None, "word_dropout": 0.0, "hidden": 32, "char_filters": 0}
# The threshold of the control with real names. At 1, the table would learn a rare name, and leave
# nothing for the character encoder to remember. So the naive run is the control for one document.
_CONTROL_DOCUMENTS = 2


def measure(
    job: Job,
    compute: ComputeOptions,
    progress: Progress,
    amounts: Amounts | None = None,
) -> tuple[dict[str, Any], list[Finding]]:
    plan, amounts = job.plan, amounts or Amounts()
    # With one secret, the renaming check finds the trial's text in an encoder's cache.
    secret = secrets.token_bytes(TRAINING_SECRET_BYTES)
    renaming = check_renaming(job, compute, progress, secret)
    planting = plant(job, amounts)
    holdings = planted_holdings(job, plan.data, planting)
    with audit_run(plan, holdings, compute, progress, job=job, fixed=SiteSecrets(secret)) as run:
        spec = run.prepare()
        attacked = watch(run, spec, planting, "The plan")
        weights = run.weights()
    measured = attacked | {
        "synthetic": job.corpus.synthetic,
        "min_documents": None if plan.census else plan.least_documents,
        "renaming": renaming,
        "epsilon": None,
        "largest_move": None,
    }
    privacy = plan.privacy
    if privacy:
        measured["largest_move"] = largest_move(plan, privacy, spec, weights, holdings[-1])
        canaries = amounts.gradient_canaries
        measured["epsilon"] = lower_bounds(plan, privacy, canaries, compute, progress)
    least = min(plan.min_documents, _CONTROL_DOCUMENTS)
    is_protected = plan.has_stand_ins or privacy or least < plan.min_documents
    real_names = attacked
    if is_protected:
        real_names = with_real_names(job, planting, least, compute, progress)
    measured["controls"] = {
        "real_names": real_names,
        "naive": _naive(job, planting, amounts.control_rounds, compute, progress),
        "overfitted": planting.membership
        and _overfitted(plan, planting.membership, compute, progress),
        "characters": real_names["characters"],
    }
    return measured, list(findings_of(plan, measured))


def what_a_peer_finds(job: Job, compute: ComputeOptions, progress: Progress) -> dict[str, Any]:
    """One trial run and no control. A test is null if the data is too small for it."""
    planting = plant_for_a_peer(job, Amounts())
    holdings = planted_holdings(job, job.plan.data, planting)
    with audit_run(job.plan, holdings, compute, progress, job=job) as run:
        features = peers_features(run, run.prepare(), planting.names, "Measuring")
    found: dict[str, Any] = {"names": None, "words": None}
    for key, kind in (("names", "name"), ("words", "word")):
        for count in planting.counts(kind):
            found[key] = {"documents": count, **recovery(features, planting, Role(kind, count))}
    return found


def with_real_names(
    job: Job, planting: Planting, min_documents: int, compute: ComputeOptions, progress: Progress
) -> dict[str, Any]:
    """The same attacks on the same plan, with no stand-ins and no noise."""
    plan = ResolvedPlan.of(without_stand_ins(job.plan), min_documents=min_documents)
    holdings = planted_holdings(job, plan.data, planting)
    with audit_run(plan, holdings, compute, progress, job=job) as run:
        run.use_no_noise()
        return watch(run, run.prepare(), planting, "Control: real names")


def _naive(
    job: Job, planting: Planting, rounds: int, compute: ComputeOptions, progress: Progress
) -> dict[str, Any]:
    """On the same data: unkeyed mmh3, plain updates, the public seed, and every word writes."""
    real = planted_holdings(job, without_stand_ins(job.plan).data, planting)
    holdings = [Holding(sentences) for sentences, _ in real]
    if len(holdings) == 1:
        # Somebody has to watch.
        holdings.insert(0, Holding(()))
    naive = Plan.draft(
        model=job.plan.network.kind,
        labels=job.plan.data.labels,
        clients=len(holdings),
        secure_agg=False,
        ring_bits=job.plan.ring_bits,
        rounds=rounds,
        min_documents=1,
        stand_ins="off",
    )
    with audit_run(naive, holdings, compute, progress, has_public_order=True) as run:
        run.use_no_key()
        only_names = replace(planting, membership=None, spelling=None)
        return watch(run, run.prepare(), only_names, "Control: naive hashing")


def _overfitted(
    plan: ResolvedPlan, canaries: Canaries, compute: ComputeOptions, progress: Progress
) -> dict[str, Any]:
    settings = _OVERFIT_LINEAR if plan.network.kind == "linear" else _OVERFIT
    draft = Plan.draft(labels=plan.data.labels, **settings)
    with audit_run(draft, [Holding([*chain(*canaries.members)])], compute, progress) as run:
        spec = run.prepare()
        list(run.rounds("Control: overfitting"))
        return attack(loss_features(spec, run.weights(), canaries), canaries.is_member)
