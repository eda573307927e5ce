"""`audit --measure`: run the plan with planted names, and then with each protection off."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from secfedner._audit.attacks.audit_run import audit_run
from secfedner._audit.attacks.lower_bound import largest_move, lower_bounds
from secfedner._audit.attacks.word_recovery import (
    Amounts,
    Planting,
    attack,
    loss_features,
    plant,
    watch,
)
from secfedner._config.resolve import ResolvedPlan
from secfedner._config.rules import Finding, high, medium
from secfedner._config.settings import Draft
from secfedner._data.document import Sentence, text_of
from secfedner._federated.corpus import Holding
from secfedner._federated.job import ComputeOptions, Job
from secfedner._progress import Progress

_OVERFIT: dict[str, Any] = {
    "clients": 1,
    "rounds": 30,
    "local_epochs": 1.0,
    "dropout": 0.0,
    "word_dropout": 0.0,
    "hidden": 32,
    "char_filters": 0,
    "global_learning_rate": 0.05,
}
# A fresh mask leaves one value in two billion as it was, or as the last mask did.
_MOST_UNMASKED = 1e-4
_REPORT = "Report this as a flaw: SECURITY.md says how. Do not rely on the claim."


def measure(
    job: Job, compute: ComputeOptions, progress: Progress, amounts: Amounts | None = None
) -> tuple[dict[str, Any], list[Finding]]:
    plan, corpus, amounts = job.plan, job.corpus, amounts or Amounts()
    planting, holdings = planted(job, amounts)
    sites = [sentences for sentences, _ in holdings]
    if job.encoder:
        job.encoder.prepare(list(map(text_of, sites)), compute.threads, progress)
    with audit_run(plan.settings, holdings, compute, progress) as run:
        spec = run.prepare(job)
        measured = watch(run, spec, planting, "The plan")
        weights = run.weights()
    measured |= {"synthetic": corpus.synthetic, "epsilon": None, "largest_move": None}
    if privacy := plan.privacy:
        measured["largest_move"] = largest_move(plan, privacy, spec, weights, holdings[-1])
        canaries = amounts.gradient_canaries
        measured["epsilon"] = lower_bounds(plan, privacy, canaries, compute, progress)
    measured["controls"] = {
        "naive": _naive(plan, sites, planting, amounts.control_rounds, compute, progress),
        "overfitted": _overfitted(plan, planting, compute, progress),
    }
    return measured, list(_findings(plan, measured))


def planted(job: Job, amounts: Amounts) -> tuple[Planting, list[Holding]]:
    """The last site gets what is planted, each sentence as a unit of its own."""
    plan, corpus = job.plan, job.corpus
    rng = np.random.default_rng([plan.seed, 0xA0D1])
    planting = plant(corpus.sites, plan.data.labels, job.assets.vectors, amounts, rng)
    added = [*planting.mentions, *planting.members]
    holdings = corpus.holdings
    sizes = [*corpus.unit_sizes[-1], *[1] * len(added) * bool(plan.data.sampled_unit)]
    holdings[-1] = [*corpus.sites[-1], *added], sizes
    return planting, holdings


def _naive(
    plan: ResolvedPlan,
    sites: Sequence[Sequence[Sentence]],
    planting: Planting,
    rounds: int,
    compute: ComputeOptions,
    progress: Progress,
) -> dict[str, Any]:
    """Unkeyed mmh3 and plain updates, on the same data."""
    holdings: list[Holding] = [((), ())] * (len(sites) == 1) + [(site, ()) for site in sites]
    naive = Draft(labels=plan.data.labels, clients=len(holdings), secure_agg=False, rounds=rounds)
    with audit_run(naive, holdings, compute, progress) as run:
        run.use_no_key()
        return watch(run, run.prepare(), planting, "Control: naive hashing")


def _overfitted(
    plan: ResolvedPlan, planting: Planting, compute: ComputeOptions, progress: Progress
) -> dict[str, Any]:
    holdings = [([*planting.mentions, *planting.members], ())]
    with audit_run(Draft(labels=plan.data.labels, **_OVERFIT), holdings, compute, progress) as run:
        spec = run.prepare()
        list(run.rounds("Control: overfitting"))
        return attack(loss_features(spec, run.weights(), planting.canaries), planting.is_member)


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
    if any(each["leak_found"] for each in (*recovery.values(), measured["membership"])):
        yield medium(
            "measured-leak",
            "An observer told planted names or sentences from decoys better than by chance.",
            "Lower --epsilon." if plan.privacy else "Add --epsilon.",
        )
    fired = {
        "word recovery": controls["naive"]["word_recovery"]["coordinator"]["leak_found"],
        "the test of the masks": controls["naive"]["unmasked_share"] > _MOST_UNMASKED,
        "membership": controls["overfitted"]["leak_found"],
        "the bound on ε": not bound or bound["bound_without_noise"] > bound["claimed"],
    }
    if silent := [name for name, has_fired in fired.items() if not has_fired]:
        yield medium(
            "control-silent",
            f"With the protection off, {' and '.join(silent)} still showed nothing. So that "
            "measurement says nothing about this plan.",
            "Rely on the rules for that part. A smaller --epsilon or --delta is easier to test.",
        )
