"""What a run tells its user before it trains."""

from secfedner._progress import Progress
from secfedner.plan.forecast import assets_advice, is_weak
from secfedner.plan.risks import risks
from secfedner.plan.sections import WarmStartConfig
from secfedner.privacy.account import UNBOUNDED
from secfedner.privacy.accountant import statement
from secfedner.privacy.noise import DPConfig
from secfedner.report.statements.stand_ins import replacements
from secfedner.runs.folder import RunFolder
from secfedner.starter.cache import lacking_a_language
from secfedner.train.compute import ComputeOptions
from secfedner.train.floor import COUNTS_SENTENCES, is_simulated_with_floor
from secfedner.train.job import Job
from secfedner.train.letter_case import hides_case


def introduce(job: Job, folder: RunFolder, compute: ComputeOptions, progress: Progress) -> None:
    plan, corpus = job.plan, job.corpus
    if corpus.synthetic:
        progress.notice("No data was given, so this run uses the synthetic demo corpus.")
    sites, masking = "one site", ""
    if plan.clients > 1:
        sites = f"{plan.clients} sites"
        masking = f", secure aggregation {'on' if plan.secure_agg else 'OFF'}"
    progress.notice(
        f"Training on {sum(map(len, corpus.sites)):,} sentences at {sites}: "
        f"{plan.model} model, {plan.vocab} vocabulary{masking}. Run folder: {folder.path}"
    )
    for line in replacements(plan, job.facts.ancestors):
        progress.notice(line)
    if corpus.facts.counts_sentences and is_simulated_with_floor(plan, corpus) and not job.earlier:
        progress.notice(COUNTS_SENTENCES)
    for warning in job.warnings:
        progress.warn(warning)
    if plan.preset and _cannot_see_case(job):
        progress.warn(
            "These vectors have no letter case, and the paper's network sees case only through "
            "its vectors. Expect a score well below the paper's. For English, run `secfedner data "
            "get glove-cased`, and use --vectors glove-cased."
        )
    if plan.keeps_start and not corpus.dev:
        progress.warn(
            "With no --dev, nothing checks that fine-tuning helps. With it, the starting model is "
            "kept unless its score rises."
        )
    if not (corpus.dev or corpus.test):
        progress.notice("There is no held-out data, so nothing is scored. Add --dev or --test.")
    if plan.sampled_unit and compute.device != "cpu":
        progress.warn(
            f"Each {plan.dp_unit} is clipped on the CPU, not on {compute.device}: the privacy "
            "guarantee depends on how the arithmetic rounds, and that is checked only there."
        )
    elif plan.model == "linear" and compute.device != "cpu":
        progress.warn(f"The linear model trains on the CPU, not on {compute.device}.")
    if plan.epsilon and job.encoder and compute.device != "cpu":
        progress.warn(f"With --epsilon the encoder runs on the CPU, not on {compute.device}.")
    if job.plan.privacy:
        _introduce_privacy(job, job.plan.privacy, progress)
    elif job.account.dataset:
        progress.warn(
            f"With this run, the total ε of the data set {job.account.dataset} is {UNBOUNDED}."
        )
    if plan.warm_up:
        progress.notice(_warm_start_in_words(plan.warm_up, is_private=bool(plan.privacy)))
    if plan.warm_up and plan.warm_up.notes and (caveat := lacking_a_language(plan.warm_up.locale)):
        progress.notice(caveat)
    for finding in risks(plan, job.facts):
        if finding.id == "no-dp":
            # The verdict says so, at the end.
            continue
        # Without ε, a medium finding is a known limit of the mode, and weakens no stated bound.
        is_unexpected = plan.epsilon or finding.id in ("sentences-counted", "real-names")
        if finding.severity == "high" or (finding.severity == "medium" and is_unexpected):
            progress.warn(f"{finding} [{finding.id}]")
        elif finding.severity == "medium":
            progress.notice(f"Note: {finding} [{finding.id}]")


def _cannot_see_case(job: Job) -> bool:
    vectors = job.assets.vectors
    if not vectors or job.encoder or job.plan.model != "bilstm" or job.plan.char_filters:
        return False
    words = (word for site in job.corpus.sites for sentence in site for word in sentence.words)
    return hides_case(vectors, words)


def _introduce_privacy(job: Job, privacy: DPConfig, progress: Progress) -> None:
    plan = job.plan
    units = sum(map(len, job.corpus.unit_sizes)) or plan.clients
    share = "a share of the noise" if plan.noise_sources > 1 else "all the noise for its own data"
    plural = "s" if units > 1 else ""
    progress.notice(
        f"Differential privacy: {statement(privacy.epsilon, privacy.delta, privacy.unit)} for "
        f"{units:,} {privacy.unit}{plural}. Each site adds {share}. Every further run "
        "on the same data reveals more: it spends more ε."
    )
    if plan.dp_units and "dp_units" not in job.inferred and not 0.5 <= plan.dp_units / units <= 2:
        progress.warn(
            f"The plan counts on {plan.dp_units:,} units. Privacy holds, but accuracy may "
            "suffer. Correct --dp-units, or leave it out."
        )
    if is_weak(plan, units):
        progress.warn(
            f"There are only {units:,} units of privacy. Expect the noise to leave a weak model. "
            "More data would help, and `secfedner audit` with these flags says how much."
        )
    if (
        plan.model == "linear"
        and plan.warm_start is None
        and not (plan.initial_model or plan.warm_up)
    ):
        progress.notice(
            "There is no warm start on generated notes, since these labels have unusual names. "
            "It would spend no ε. To get one, map the generated entity types to your labels with "
            "`warm_labels` in a --plan file."
        )
    for line in assets_advice(plan):
        progress.notice(line)


def _warm_start_in_words(config: WarmStartConfig, *, is_private: bool) -> str:
    sources = []
    if config.notes:
        sources.append(f"{config.notes:,} generated notes (--locale {config.locale})")
    if config.examples_digest:
        sources.append("the public examples")
    cost = ", which spends no ε" if is_private else ", as the starter does"
    start = f"Warm start: the model first learns from {' and '.join(sources)}{cost}."
    kinds: dict[str, list[str]] = {}
    for kind, label in config.labels.items():
        kinds.setdefault(label, []).append(kind)
    mapped = "; ".join(f"{', '.join(own)} as {label}" for label, own in kinds.items())
    return f"{start} The generated entity types get your labels: {mapped}." if mapped else start
