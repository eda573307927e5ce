"""What a run tells its operator before it trains."""

from secfedner._config.rules import FEW_UNITS, risks
from secfedner._privacy.accountant import statement
from secfedner._progress import Progress
from secfedner.federation._folder import RunFolder
from secfedner.federation._machine import ComputeOptions
from secfedner.federation._preparation import Job


def introduce(job: Job, folder: RunFolder, compute: ComputeOptions, progress: Progress) -> None:
    plan, corpus = job.plan, job.corpus
    if corpus.synthetic:
        progress.notice("No data was given, so this run uses the synthetic demo corpus.")
    sites = f"{plan.clients} sites" if plan.clients > 1 else "one site"
    masking = f", secure aggregation {'on' if plan.secure_agg else 'OFF'}" * (plan.clients > 1)
    progress.notice(
        f"Training on {sum(map(len, corpus.sites)):,} sentences at {sites}: "
        f"{plan.vocab} vocabulary{masking}. Run folder: {folder.path}"
    )
    for warning in corpus.warnings:
        progress.warn(warning)
    if plan.subject and plan.epsilon is None and corpus.held_out_subjects:
        progress.warn(
            f"The held-out data has {corpus.held_out_subjects:,} of the training data's subject "
            "ids, so its scores may be too high. Hold out whole subjects."
        )
    if not corpus.dev and not corpus.test:
        progress.notice("There is no held-out data, so nothing is scored. Add --dev or --test.")
    if plan._samples_units and compute.device != "cpu":
        progress.warn(
            f"Each {plan.dp_unit} is clipped on the CPU, not on {compute.device}: the privacy "
            "guarantee depends on how the arithmetic rounds, and that is checked only there."
        )
    if plan.epsilon is not None:
        _introduce_privacy(job, progress)
    for finding in risks(plan, job.facts):
        # Without ε, a medium finding is a known limit of the mode, and weakens no stated bound.
        if finding.severity == "high" or (finding.severity == "medium" and plan.epsilon):
            progress.warn(f"{finding} [{finding.id}]")
        elif finding.severity == "medium":
            progress.notice(f"Note: {finding} [{finding.id}]")


def _introduce_privacy(job: Job, progress: Progress) -> None:
    plan = job.plan
    units = sum(map(len, job.corpus.unit_sizes)) or plan.clients
    progress.notice(
        f"Differential privacy: {statement(plan.epsilon or 0, plan.delta, plan.dp_unit)} for "
        f"{units:,} units, with {plan.dp_noise} noise of multiplier {plan.noise_multiplier:.3g}."
    )
    if plan.dp_units and not 0.5 <= plan.dp_units / units <= 2:
        progress.warn(
            f"The plan counts on {plan.dp_units:,} units. Privacy holds, but accuracy may "
            "suffer. Correct --dp-units, or leave it out."
        )
    if units < FEW_UNITS:
        progress.warn(
            f"There are only {units:,} units of privacy. Expect the noise to leave a weak "
            "model. A smaller unit or more data would help."
        )
