"""`audit --measure`: run the plan with planted names, and then with each protection off."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from secfedner._progress import Progress
from secfedner.auditing.attacks.audit_run import audit_run
from secfedner.auditing.attacks.detection import AttackFeature, attack
from secfedner.auditing.attacks.lower_bound import largest_move, lower_bounds
from secfedner.auditing.attacks.planting import Amounts, Canaries, Planting, plant
from secfedner.auditing.attacks.word_recovery import loss_features, spelling_features, watch
from secfedner.data.document import Sentence, text_of
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.plan.fixes import add_privacy
from secfedner.plan.plan import Plan
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import Finding, high, medium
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
}
_OVERFIT = _OVERFIT_LINEAR | {"model": None, "word_dropout": 0.0, "hidden": 32, "char_filters": 0}
_ONLY_SPELLING = _OVERFIT | {"char_filters": 50, "table_rows": 1, "global_learning_rate": 0.02}
# A fresh mask leaves one value in two billion as it was, or as the last mask did.
_MOST_UNMASKED = 1e-4
_REPORT = "Report this as a flaw: SECURITY.md says how. Do not rely on the claim."


def measure(
    job: Job,
    compute: ComputeOptions,
    progress: Progress,
    amounts: Amounts | None = None,
) -> tuple[dict[str, Any], list[Finding]]:
    plan, corpus, amounts = job.plan, job.corpus, amounts or Amounts()
    planting, holdings = planted(job, amounts)
    sites = [sentences for sentences, _ in holdings]
    if job.encoder:
        texts = list(map(text_of, (*sites, job.public)))
        job.encoder.prepare(texts, compute.threads, compute.device, progress)
    with audit_run(plan, holdings, compute, progress, public=job.public) as run:
        spec = run.prepare(job)
        measured = watch(run, spec, planting, "The plan")
        weights = run.weights()
    measured |= {"synthetic": corpus.synthetic, "epsilon": None, "largest_move": None}
    privacy = plan.privacy
    if privacy:
        measured["largest_move"] = largest_move(plan, privacy, spec, weights, holdings[-1])
        canaries = amounts.gradient_canaries
        measured["epsilon"] = lower_bounds(plan, privacy, canaries, compute, progress)
    overfit = _OVERFIT_LINEAR if plan.network.kind == "linear" else _OVERFIT
    measured["controls"] = {
        "naive": _naive(plan, sites, planting, amounts.control_rounds, compute, progress),
        "overfitted": _overfitted(plan, planting, overfit, loss_features, compute, progress),
        "characters": measured["characters"]
        and _overfitted(plan, planting, _ONLY_SPELLING, spelling_features, compute, progress),
    }
    return measured, list(_findings(plan, measured))


def planted(job: Job, amounts: Amounts) -> tuple[Planting, list[Holding]]:
    """Each planted name's sentence, and each canary, is a unit of its own."""
    plan, corpus = job.plan, job.corpus
    rng, least = np.random.default_rng([plan.seed, 0xA0D1]), plan.least_documents or 1
    is_large = plan.data.sampled_unit in ("document", "subject")
    planting = plant(
        corpus.sites, plan.data.labels, job.assets.vectors, least, amounts, rng, is_large
    )
    return planting, [
        Holding(
            [*sentences, *chain(*added)],
            [*sizes, *map(len, added)] if plan.data.sampled_unit else [],
        )
        for (sentences, sizes), added in zip(corpus.holdings, planting.added, strict=True)
    ]


def _naive(
    plan: ResolvedPlan,
    sites: Sequence[Sequence[Sentence]],
    planting: Planting,
    rounds: int,
    compute: ComputeOptions,
    progress: Progress,
) -> dict[str, Any]:
    """On the same data: unkeyed mmh3, plain updates, the public seed, and every word writes."""
    holdings = [Holding(site) for site in sites]
    if len(sites) == 1:
        # Somebody has to watch.
        holdings.insert(0, Holding(()))
    naive = Plan.draft(
        model=plan.network.kind,
        labels=plan.data.labels,
        clients=len(holdings),
        secure_agg=False,
        rounds=rounds,
        min_documents=1,
    )
    with audit_run(naive, holdings, compute, progress, has_public_order=True) as run:
        run.use_no_key()
        return watch(run, run.prepare(), planting, "Control: naive hashing")


def _overfitted(
    plan: ResolvedPlan,
    planting: Planting,
    settings: dict[str, Any],
    features_of: Callable[[ModelSpec, Weights, Canaries], list[AttackFeature]],
    compute: ComputeOptions,
    progress: Progress,
) -> dict[str, Any]:
    draft = Plan.draft(labels=plan.data.labels, **settings)
    holdings = [Holding([*chain(*planting.added[-1])])]
    with audit_run(draft, holdings, compute, progress) as run:
        spec = run.prepare()
        list(run.rounds("Control: overfitting"))
        return attack(features_of(spec, run.weights(), planting.canaries), planting.is_member)


def _findings(plan: ResolvedPlan, measured: dict[str, Any]) -> Iterator[Finding]:
    recovery, bound, controls = (measured[key] for key in ("word_recovery", "epsilon", "controls"))
    if plan.terms.masked and recovery["coordinator"]["leak_found"]:
        message = "The coordinator recovered planted names, although it should be blind."
        yield high("coordinator-not-blind", message, _REPORT)
    if plan.terms.masked and measured["unmasked_share"] > _MOST_UNMASKED:
        message = "Uploads had values with no mask on them, or with the last round's mask."
        yield high("masks-failed", message, _REPORT)
    if bound and bound["violation_found"]:
        message = f"The canaries show an ε of at least {bound['bound']:g}, above the claimed one."
        yield high("epsilon-violated", message, _REPORT)
    if (measured["largest_move"] or 0) > 1:
        message = "One unit moved a sum by more than the clip norm, on which ε rests."
        yield high("clip-violated", message, _REPORT)
    fix = (
        "Lower --epsilon, and measure again."
        if plan.privacy
        else add_privacy(ResolvedPlan.of(plan, roster=None))
    )
    if (measured["attribution"] or {}).get("leak_found"):
        message = "Another site worked out which site holds a planted name, better than by chance."
        yield medium("site-attributed", message, fix)
    repeated = [each for found in measured["by_documents"].values() for each in found.values()]
    tests = *recovery.values(), *repeated, measured["membership"], measured["characters"]
    if any(each and each["leak_found"] for each in tests):
        yield medium(
            "measured-leak",
            "An observer told planted names or sentences from decoys better than by chance.",
            fix,
        )
    fired = {
        "word recovery": controls["naive"]["word_recovery"]["coordinator"]["leak_found"],
        "the test of the masks": controls["naive"]["unmasked_share"] > _MOST_UNMASKED,
        "membership": controls["overfitted"]["leak_found"],
        "attribution": not measured["attribution"]
        or controls["naive"]["attribution"]["leak_found"],
        "the test of spelling": not measured["characters"] or controls["characters"]["leak_found"],
        "the bound on ε": not bound or bound["bound_without_noise"] > bound["claimed"],
    }
    if silent := [name for name, has_fired in fired.items() if not has_fired]:
        yield medium(
            "control-silent",
            f"With the protection off, {' and '.join(silent)} still showed nothing. So that "
            "measurement says nothing about this plan.",
            "Rely on the rules for that part. A smaller --epsilon or --delta is easier to test.",
        )
