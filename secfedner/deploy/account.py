"""The ledger that a site's run is charged to."""

from dataclasses import replace

from secfedner._progress import Progress
from secfedner.deploy.membership import Membership
from secfedner.errors import InputError
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.account import Account, record_without_dp, require_leave_for_no_dp
from secfedner.train.request import RunRequest


def account_for(member: Membership, request: RunRequest, progress: Progress) -> Account:
    """A real site's runs always add up, by default under the site's own name."""
    given, usual = request.account, f"site-{member.name}"
    if not member.has_begun:
        given = request.inheritance.charged_to(given)
    if member.earlier.folders:
        chains = member.earlier.folders[0].inputs().dataset or usual
        if (given.dataset or chains).lower() != chains.lower():
            raise InputError(
                f"The run that this plan continues is in the ledger of {chains}, and the whole "
                "chain must be. Leave out --dataset."
            )
        given = replace(given, dataset=chains)
    others = _enter_every_run(member, usual, progress) - {usual}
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


def _enter_every_run(member: Membership, usual: str, progress: Progress) -> set[str]:
    """The data sets of the site's runs. A run that names none is put in the `usual` ledger."""
    datasets = set()
    for run in member.home.runs():
        dataset = run.inputs().dataset
        datasets.add((dataset or usual).lower())
        if not dataset:
            digest = ResolvedPlan.read(run.plan_path).digest.hex()
            record_without_dp(usual, digest, [member.name], has_begun=True)
            progress.warn(
                f"{run.path} had no differential privacy. It is in the ledger of {usual}, whose "
                "total is unbounded. The total of any other data set leaves it out."
            )
    return datasets
