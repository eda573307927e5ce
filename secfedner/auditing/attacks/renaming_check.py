"""The renaming check: does anything that a site sends depend on how its names are spelt?

The sites run twice with the same secrets, on the user's data and on a renamed copy of it.
"""

import math
import secrets
from collections.abc import Sequence
from typing import Any

from secfedner._progress import Progress
from secfedner.auditing.attacks.audit_run import SiteSecrets, audit_run
from secfedner.auditing.attacks.trial_data import holdings_of, own_holdings, without_stand_ins
from secfedner.data.common_words import likely_locale
from secfedner.data.document import Tokenised, sentences_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.sections import StandInConfig
from secfedner.plan.stand_ins import kinds_for
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Holding
from secfedner.train.job import Job
from secfedner.vocab.stand_ins.renaming import renamed
from secfedner.vocab.stand_ins.rules import Rules

_MOST_ROUNDS = 25
_KEY_BYTES = 32


def check_renaming(
    job: Job, compute: ComputeOptions, progress: Progress, training_secret: bytes
) -> dict[str, Any]:
    """With stand-ins, the control is the plan without them, whose uploads must differ.

    Without, it is the same data twice, whose uploads must not.
    """
    plan, groups = job.plan, _renamed_groups(job)
    fixed = SiteSecrets(training_secret, secrets.token_bytes(_KEY_BYTES))
    # A GPU may add in another order each time.
    on_cpu = ComputeOptions(compute.workers, features=compute.features)

    def uploads(trial: ResolvedPlan, holdings: Sequence[Holding], rounds: int) -> list[bytes]:
        if trial.starts_warm:
            # The warm start reads no site's text.
            trial = ResolvedPlan.of(trial, warm_start=0, examples_digest=None)
        with audit_run(trial, holdings, on_cpu, progress, job=job, fixed=fixed) as run:
            run.record_uploads()
            run.prepare()
            list(run.rounds("Renaming", always_absent=(), most=rounds))
            return run.recorded_uploads()

    def compared(trial: ResolvedPlan, rounds: int) -> tuple[list[bytes], list[bytes]]:
        own, other = own_holdings(job, trial.data), holdings_of(groups, trial.data)
        return uploads(trial, own, rounds), uploads(trial, other, rounds)

    rounds = _rounds_for_an_epoch(plan)
    before, after = compared(plan, rounds)
    if plan.has_stand_ins:
        real, respelt = compared(without_stand_ins(plan), 1)
        has_fired = real != respelt
    else:
        has_fired = before == uploads(plan, job.corpus.holdings, rounds)
    old = (document for group in job.corpus.groups for document in group)
    new = (document for group in groups for document in group)
    return {
        "stand_ins": plan.has_stand_ins,
        "renamed_documents": sum(a.text != b.text for a, b in zip(old, new, strict=True)),
        "rounds": rounds,
        "uploads": len(before),
        "differing": sum(a != b for a, b in zip(before, after, strict=True)),
        "control_fired": has_fired,
    }


def _renamed_groups(job: Job) -> list[list[Tokenised]]:
    """Where a plan has no stand-ins, what the default ones would protect is renamed."""
    plan, labels = job.plan, job.plan.data.labels
    locale = plan.locale or _locale_of(job.corpus.trained)
    usual = StandInConfig(kinds_for(labels, "on"), False, locale, None, plan.epsilon is not None)
    rules = Rules(plan.data.stand_ins or usual)
    return [renamed(group, rules, plan.sampled_unit) for group in job.corpus.groups]


def _locale_of(documents: Sequence[Tokenised]) -> str:
    """It decides only which places are too common to rename, so any serves for an unclear text."""
    words = (word for sentence in sentences_of(documents) for word in sentence.words)
    return likely_locale(words) or "en_US"


def _rounds_for_an_epoch(plan: ResolvedPlan) -> int:
    """Where units are sampled, the check takes them all in one round."""
    if plan.training is None:
        return 1
    return min(math.ceil(1 / plan.training.local_epochs), plan.rounds, _MOST_ROUNDS)
