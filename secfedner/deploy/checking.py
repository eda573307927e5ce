"""`site check`: all that `site join` would find wrong, before anyone trains."""

from collections.abc import Iterator

from secfedner._progress import Progress
from secfedner.deploy.check_results import CheckResult, SiteCheck, failed, not_checked, passed
from secfedner.deploy.consent import obey_audit
from secfedner.deploy.joining import checked_job, require_room
from secfedner.deploy.membership import Membership
from secfedner.deploy.way_out import check_way_out
from secfedner.errors import InputError
from secfedner.privacy.budget import Budget
from secfedner.privacy.ledger import Ledgers, folder_for
from secfedner.train.compute import ComputeOptions
from secfedner.train.job import Job
from secfedner.train.request import RunRequest, check_account


def check_site(
    member: Membership, request: RunRequest, compute: ComputeOptions, progress: Progress
) -> SiteCheck:
    if member.name not in member.invitation.certificates:
        # It raises: there is no certificate to try.
        member.check()
    # The notes are opened only once the link is closed, so nothing that is sent depends on them.
    network = list(check_way_out(member, progress))
    return SiteCheck((*network, *_check_plan_and_data(member, request, compute, progress)))


def _check_plan_and_data(
    member: Membership, request: RunRequest, compute: ComputeOptions, progress: Progress
) -> Iterator[CheckResult]:
    try:
        member.check()
        if not member.folder.has_run:
            member.earlier.carried(member.name)
    except InputError as error:
        yield not_checked("data", "The plan is refused.")
        yield failed("policy", str(error))
        return
    if not request.data.is_pooled:
        yield not_checked("data", "Give this site's notes with --train.")
        yield passed("policy", "It allows the plan's settings. Its audit needs the notes.")
        return
    with compute.with_features() as compute:
        try:
            job = checked_job(member, request, compute, progress, is_trial=True)
        except InputError as error:
            yield failed("data", str(error))
            yield not_checked("policy", "It allows the plan's settings. Its audit needs the notes.")
            return
    yield passed("data", f"{len(job.corpus.sites[0]):,} sentences to train on.")
    try:
        member.obey_policy(job.facts.ancestors)
        _require_room(member, job)
        obey_audit(member, job.facts)
    except InputError as error:
        yield failed("policy", str(error))
    else:
        yield passed("policy", "It allows the plan, and so does the ledger.")


def _require_room(member: Membership, job: Job) -> None:
    """A budget writes to the ledgers only to set a limit, and a check gives it none."""
    plan, account = member.plan, job.account
    check_account(plan, account)
    if plan.privacy and not member.folder.has_run:
        ledgers = Ledgers(folder_for(account.dataset, plan.first_digest))
        budget = Budget(plan.privacy, plan.first_digest, [member.name], account, ledgers)
        require_room(member, budget)
