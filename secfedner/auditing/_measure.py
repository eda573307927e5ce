"""`audit --measure`: rehearse the plan with planted names, and then with each protection off."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from secfedner._config.rules import Finding
from secfedner._data.document import Sentence
from secfedner._progress import Progress
from secfedner.auditing._clues import loss_clues
from secfedner.auditing._lower_bound import largest_move, lower_bounds
from secfedner.auditing._planting import Amounts, Planting, plant
from secfedner.auditing._recovery import watch
from secfedner.auditing._rehearsal import rehearsal
from secfedner.auditing._scoring import attack
from secfedner.federation._encoding import encode
from secfedner.federation._host import Holding
from secfedner.federation._machine import ComputeOptions
from secfedner.federation._preparation import Inputs, Job
from secfedner.plan import Plan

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
    job: Job, compute: ComputeOptions, progress: Progress, amounts: Amounts
) -> tuple[dict[str, Any], list[Finding]]:
    plan, corpus = job.plan, job.corpus
    planting, holdings = planted(job, amounts)
    encode(
        job.inputs.encoder, [sentences for sentences, _ in holdings], [], compute.threads, progress
    )
    with rehearsal(plan, holdings, compute, progress) as run:
        spec = run.prepare(job.inputs)
        measured = watch(run, spec, planting, "The plan")
        weights = run.weights()
    measured |= {"synthetic": corpus.synthetic, "epsilon": None, "largest_move": None}
    if plan.epsilon is not None:
        measured["largest_move"] = largest_move(plan, spec, weights, holdings[-1])
        canaries = amounts.gradient_canaries
        measured["epsilon"] = lower_bounds(plan, canaries, compute, progress)
    sites = [sentences for sentences, _ in holdings]
    measured["controls"] = {
        "naive": _naive(plan, sites, planting, amounts.control_rounds, compute, progress),
        "overfitted": _overfitted(plan, planting, compute, progress),
    }
    return measured, list(_findings(plan, measured))


def planted(job: Job, amounts: Amounts) -> tuple[Planting, list[Holding]]:
    """The last site gets what is planted, each sentence as a unit of its own."""
    plan, corpus = job.plan, job.corpus
    rng = np.random.default_rng([plan.seed, 0xA0D1])
    planting = plant(corpus.sites, plan.labels or (), job.inputs.vectors, amounts, rng)
    added = [*planting.mentions, *planting.members]
    holdings = corpus.holdings
    sizes = [*corpus.unit_sizes[-1], *[1] * len(added) * plan._samples_units]
    holdings[-1] = [*corpus.sites[-1], *added], sizes
    return planting, holdings


def _naive(
    plan: Plan,
    sites: Sequence[Sequence[Sentence]],
    planting: Planting,
    rounds: int,
    compute: ComputeOptions,
    progress: Progress,
) -> dict[str, Any]:
    """Unkeyed mmh3 and plain updates, on the same data."""
    holdings: list[Holding] = [((), ())] * (len(sites) == 1) + [(site, ()) for site in sites]
    naive = Plan(labels=plan.labels, clients=len(holdings), secure_agg=False, rounds=rounds)
    with rehearsal(naive, holdings, compute, progress) as run:
        run.use_no_key()
        return watch(run, run.prepare(Inputs()), planting, "Control: naive hashing")


def _overfitted(
    plan: Plan, planting: Planting, compute: ComputeOptions, progress: Progress
) -> dict[str, Any]:
    holdings = [([*planting.mentions, *planting.members], ())]
    with rehearsal(Plan(labels=plan.labels, **_OVERFIT), holdings, compute, progress) as run:
        spec = run.prepare(Inputs())
        list(run.rounds("Control: overfitting"))
        return attack(loss_clues(spec, run.weights(), planting.canaries), planting.is_member)


def _findings(plan: Plan, measured: dict[str, Any]) -> Iterator[Finding]:
    recovery, bound, controls = (measured[key] for key in ("word_recovery", "epsilon", "controls"))
    if plan._is_masked and recovery["coordinator"]["leak_found"]:
        message = "The coordinator recovered planted names, although it should be blind."
        yield Finding("coordinator-not-blind", "high", message, _REPORT)
    if plan._is_masked and measured["unmasked_share"] > _MOST_UNMASKED:
        message = "Uploads had values with no mask on them, or with the last round's mask."
        yield Finding("masks-failed", "high", message, _REPORT)
    if bound and bound["violation_found"]:
        message = f"The canaries show an ε of at least {bound['bound']:g}, above the claimed one."
        yield Finding("epsilon-violated", "high", message, _REPORT)
    if (measured["largest_move"] or 0) > 1:
        message = "One unit moved a sum by more than the clip norm, on which ε rests."
        yield Finding("clip-violated", "high", message, _REPORT)
    if any(each["leak_found"] for each in (*recovery.values(), measured["membership"])):
        yield Finding(
            "measured-leak",
            "medium",
            "An observer told planted names or sentences from decoys better than by chance.",
            "Lower --epsilon." if plan.epsilon else "Add --epsilon.",
        )
    fired = {
        "word recovery": controls["naive"]["word_recovery"]["coordinator"]["leak_found"],
        "the test of the masks": controls["naive"]["unmasked_share"] > _MOST_UNMASKED,
        "membership": controls["overfitted"]["leak_found"],
        "the bound on ε": not bound or bound["bound_without_noise"] > bound["claimed"],
    }
    if silent := [name for name, has_fired in fired.items() if not has_fired]:
        yield Finding(
            "control-silent",
            "medium",
            f"With the protection off, {' and '.join(silent)} still showed nothing. So that "
            "measurement says nothing about this plan.",
            "Rely on the rules for that part. A smaller --epsilon or --delta is easier to test.",
        )
