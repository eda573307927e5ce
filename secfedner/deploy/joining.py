"""`site join`: every check first, then the run, and then this site's own model and report."""

from dataclasses import replace

from secfedner._progress import Progress
from secfedner.data.options import ReadOptions, read_options
from secfedner.data.subject_reader import UnnamedSubjectError
from secfedner.data.subjects import parse_subject
from secfedner.deploy.consent import require_consent
from secfedner.deploy.membership import Membership
from secfedner.deploy.site_training import has_told, tell_done, train
from secfedner.errors import InputError
from secfedner.plan.replaced import listed, weakened_by_map
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import has_bound
from secfedner.plan.starting import check_data
from secfedner.privacy.account import Account, record_without_dp, require_leave_for_no_dp
from secfedner.privacy.budget import Budget
from secfedner.report.pages import write_run_page
from secfedner.report.terminal import display, printable
from secfedner.runs.result import Result, load_result
from secfedner.train.assets import reopen_assets
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Corpus, partition
from secfedner.train.dataset import Label, read_own_dataset
from secfedner.train.floor import COUNTS_SENTENCES, needs_floor
from secfedner.train.going_on import (
    checked_against,
    has_same_files,
    has_same_training,
    level_as_begun,
    record_weaknesses,
)
from secfedner.train.job import Job, taught
from secfedner.train.request import RunRequest
from secfedner.train.resume import require_same_data
from secfedner.train.schedule import Handover
from secfedner.train.sources import DataPaths
from secfedner.train.warm_start import check_examples

# The coordinator may have heard the first time, and have stopped its server since.
_SECONDS_TO_TELL_AGAIN = 10


def join_run(
    member: Membership,
    request: RunRequest,
    compute: ComputeOptions,
    *,
    agrees: bool,
    seconds: float,
    shows: bool,
) -> Result:
    """For a checked `member`. The plan in `request` holds only the operator's reading options."""
    folder, was_finished, notes = member.folder, member.is_finished, None
    with compute.with_features() as compute:
        if not was_finished:
            with member.earlier.locked():
                notes = _take_part(member, request, compute, agrees, seconds, shows).notes
        with folder.locked():
            folder.erase_secrets(member.name)
        write_run_page(folder, notes)
    result = load_result(folder.result_path)
    if not has_told(member):
        member.record.add(
            "finished", member.plan.digest, round=result.rounds, model_digest=result.model_digest
        )
    with display(shows) as progress:
        tell_done(member, _SECONDS_TO_TELL_AGAIN if was_finished else seconds, progress)
    return result


def _take_part(
    member: Membership,
    request: RunRequest,
    compute: ComputeOptions,
    agrees: bool,
    seconds: float,
    shows: bool,
) -> Job:
    folder = member.folder
    is_handed_over = folder.checkpoint()[1].get("step", 0) >= Handover.number
    carried = None if is_handed_over else member.earlier.carried(member.name)
    # Live bars must be gone before the operator is asked.
    with display(shows) as progress:
        job = checked_job(member, request, compute, progress)
    member.obey_policy(job.facts.ancestors)
    require_consent(member, job.facts, job.weakened_here, agrees=agrees, shows=shows)
    with display(shows) as progress, job.budget([member.name]) as budget:
        if budget and not folder.has_run:
            require_room(member, budget)
        with folder.locked(), member.refusal_is_final():
            if folder.has_run:
                record_weaknesses(folder, job.facts)
            train(member, job, request.data, carried, budget, compute, seconds, progress)
    return job


def require_room(member: Membership, budget: Budget) -> None:
    """Before a run begins, in a ledger that must still hold all that the earlier ones spent."""
    budget.require_room()
    for earlier in member.earlier.folders:
        chain = ResolvedPlan.read(earlier.plan_path).first_digest
        budget.require_record(earlier.checkpoint().record.get("charged", {}), chain)


def checked_job(
    member: Membership,
    request: RunRequest,
    compute: ComputeOptions,
    progress: Progress,
    is_trial: bool = False,
) -> Job:
    """A trial changes no ledger."""
    plan, name, folder = member.plan, member.name, member.folder
    if not request.data.is_pooled:
        raise InputError("Give this site's annotated files or folders with --train.")
    account = _account_for(member, request, progress, is_trial)
    options = _reading_options(member, request, progress)
    weakened = _weakened_here(member, request, progress)
    last = folder.inputs().teacher if folder.has_run else None
    request, teacher = request.with_teacher(last, compute, progress)
    if teacher:
        teacher.require(plan.teacher)
        member.obey_policy(teacher.lineage)
    corpus = _checked_corpus(
        member, request.data, options, account, teacher.label if teacher else None
    )
    units = f", in {len(corpus.unit_sizes[0]):,} units of privacy" if plan.sampled_unit else ""
    progress.notice(f"{name} has {len(corpus.sites[0]):,} sentences to train on{units}.")
    assets = reopen_assets(plan, request.assets, folder, progress, name == plan.names[0])
    assets = taught(assets, teacher)
    if plan.giver and member.earlier.folders and not folder.has_run:
        assets = replace(assets, ancestors=member.earlier.ancestors())
    check_examples(assets.examples, plan.data.labels, corpus.trained)
    job = Job(
        plan,
        corpus,
        assets,
        account,
        earlier=folder.facts() if folder.has_run else None,
        features=compute.features,
        subject_field=options.subject,
        weakened_here=weakened,
    )
    if not member.has_begun:
        # The policy, and not a flag, says which risks this site takes.
        check_data(plan, job.facts, corpus.overlaps.places)
        # The others see whether a site joins, so under DP one person's notes must not decide it.
        if not plan.privacy:
            corpus.require_plans_language()
    for warning in job.warnings:
        progress.warn(warning)
    # After the warnings, which may show why so few subjects were read.
    member.obey_floor(corpus)
    if corpus.facts.counts_sentences and needs_floor(plan) and not member.has_begun:
        progress.notice(COUNTS_SENTENCES)
    if job.encoder and not folder.has_run:
        job.encoder.check(compute.device)
    return job


def _checked_corpus(
    member: Membership, data: DataPaths, options: ReadOptions, account: Account, label: Label | None
) -> Corpus:
    """Only the very subjects that the site has trained on are spared the checks on ids."""
    plan, folder = member.plan, member.folder
    chain = [run.inputs() for run in (folder, *member.earlier.in_chain) if run.has_run]
    level = None
    if parse_subject(options.subject).is_folder and any(
        inputs.has_other_reading and has_same_files(inputs, data) for inputs in chain
    ):
        level = level_as_begun(data, options.subject)
        options = options.model_copy(update={"subject": level or options.subject})

    def read(checks_ids: bool) -> Corpus:
        own = read_own_dataset(replace(data, checks_ids=checks_ids), member.name, options, label)
        return partition(own.tokenised(plan.data.tokeniser, bool(plan.data.variation)), plan.data)

    if not chain:
        return read(checks_ids=True)
    before, is_doubted = chain[0], bool(level)
    try:
        corpus = read(checks_ids=True)
    except UnnamedSubjectError:
        corpus, is_doubted = read(checks_ids=False), True
        # Where the digests cannot be compared, the number of units is all that can.
        has_same_count = plan.sampled_unit == "subject" and corpus.facts.units == before.facts.units
        may_be_same = before.has_other_reading and has_same_count
        if not (may_be_same or has_same_training(before, plan, corpus)):
            raise
    if folder.has_run:
        require_same_data(folder, plan, corpus, account.dataset)
    return checked_against(before, plan, corpus, is_doubted)


def _account_for(
    member: Membership, request: RunRequest, progress: Progress, is_trial: bool
) -> Account:
    """A real site's runs always add up, by default under the site's own name."""
    given, usual = request.account, f"site-{member.name}"
    if not member.has_begun:
        given = request.inheritance.charged_to(given)
    if member.earlier.folders:
        chains = member.earlier.folders[0].inputs().dataset or usual
        if (given.dataset or chains).lower() != chains.lower():
            raise InputError(
                f"The run that this plan continues is in the ledger of {chains}, and all "
                "that builds on it must be. Leave out --dataset."
            )
        given = replace(given, dataset=chains)
    others = _enter_every_run(member, usual, progress, is_trial) - {usual}
    account = replace(given, dataset=given.dataset or usual)
    if member.plan.privacy:
        return account
    if member.folder.has_run:
        return Account(given.dataset or member.folder.inputs().dataset, given.limit)
    if others and not given.dataset:
        raise InputError(
            f"This site has trained on the data set {min(others)}, and this plan has no "
            "differential privacy. Say with --dataset which data set it reads, so that the "
            "right ledger records it."
        )
    require_leave_for_no_dp(account)
    request.inheritance.require_noise(member.plan, account)
    return account


def _enter_every_run(
    member: Membership, usual: str, progress: Progress, is_trial: bool
) -> set[str]:
    """The data sets of the site's runs. A run that names none is put in the `usual` ledger."""
    datasets = set()
    for run in member.home.runs():
        dataset = run.inputs().dataset
        datasets.add((dataset or usual).lower())
        if not (dataset or is_trial):
            digest = ResolvedPlan.read(run.plan_path).digest.hex()
            record_without_dp(usual, digest, [member.name], has_begun=True)
            progress.warn(
                f"{run.path} had no differential privacy. It is in the ledger of {usual}, whose "
                "total is unbounded. The total of any other data set leaves it out."
            )
    return datasets


def _reading_options(member: Membership, request: RunRequest, progress: Progress) -> ReadOptions:
    plan = member.plan
    planned = read_options(plan, plan.site(member.name))
    counts_people = plan.sampled_unit == "subject" or plan.counts_documents
    if counts_people and planned.subject not in (None, "subject") and not request.plan.subject:
        raise InputError(
            f"The plan says that {str(planned.subject)[:40]!r} tells whom a document is about, "
            "and privacy rests on that. Name the field yourself, with --subject."
        )
    options = read_options(planned, request.plan)
    chosen = options.model_dump(exclude_none=True)
    if chosen:
        progress.notice(f"The data is read with: {printable(str(chosen))}")
    return options


def _weakened_here(member: Membership, request: RunRequest, progress: Progress) -> tuple[str, ...]:
    """The labels that the site's own label map protects less than the plan says."""
    plan = member.plan
    own = weakened_by_map(plan, request.plan.label_map or {}) if plan.has_stand_ins else None
    if not own:
        return ()
    problem = (
        f"With this site's --label-map, real identifiers may be trained on for {listed(own)}. "
        "Map them to a label that is protected as well, or to O."
    )
    if not (member.policy.allow_real_names or member.has_begun or has_bound(plan)):
        raise InputError(
            f"{problem} If they identify nobody, set allow_real_names in {member.home.policy_path}."
        )
    progress.warn(problem)
    return tuple(sorted(own))
