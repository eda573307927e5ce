"""From what a user gave to a finished audit."""

from dataclasses import dataclass, replace
from pathlib import Path

from secfedner._data.options import ReadOptions
from secfedner._privacy.budget import Account
from secfedner._progress import Progress
from secfedner.auditing import _subject
from secfedner.auditing._outcome import Audit
from secfedner.auditing._review import review, worst_first
from secfedner.errors import InputError
from secfedner.federation._folder import RunFolder
from secfedner.federation._initial_model import start_from
from secfedner.federation._inputs import DEMO_SITES
from secfedner.federation._machine import ComputeOptions
from secfedner.federation._preparation import new_job, pinned_inputs
from secfedner.federation._sources import AssetPaths, DataPaths
from secfedner.plan import Plan, _Proposal


@dataclass(frozen=True)
class Request:
    target: Plan | RunFolder
    sources: DataPaths
    given: AssetPaths
    account: Account


def target_at(path: Path) -> Plan | RunFolder:
    if not path.is_dir():
        return _Proposal.load(path)
    for folder in (RunFolder(path), RunFolder(path.absolute().parent)):
        if folder.has_run and (folder.path == path or path.absolute().name == "model"):
            return folder
    raise InputError(f"{path}: this is no run folder. Give one, or a plan's TOML file.")


def examine(
    request: Request, compute: ComputeOptions | None, progress: Progress
) -> tuple[Audit, Plan]:
    """With a machine, leaks are measured too. The plan is the one that was audited."""
    target, sources, given = request.target, request.sources, request.given
    if isinstance(target, RunFolder):
        subject = _subject.stored(target)
    else:
        if compute and sources.is_demo and "clients" not in target._given:
            target = _Proposal(**target._given, clients=DEMO_SITES)
        subject = _subject.proposed(target, sources, given, request.account, progress)
    audit = review(subject)
    if compute is None or audit.refused:
        return audit, subject.plan
    if isinstance(target, RunFolder):
        inputs = pinned_inputs(subject.plan, given, target, progress)
        sources, target = sources.or_else(target.inputs()["sources"]), subject.plan
        # Both are on this machine by now, so nothing is fetched on a stored name's word.
        files = inputs.encoder and inputs.encoder.files
        given = AssetPaths(encoder=str(files.folder) if files else None)
    # A rehearsal starts afresh, and the demo corpus has its own labels and form.
    unneeded = {"initial_model", "initial_census_words"}
    if sources.is_demo:
        unneeded |= {"labels", "sites", "split", *ReadOptions.model_fields}
    if given.initial_model:
        target, _, given = start_from(target, given, progress)
        given = replace(given, initial_model=None)
    plan = Plan(**{name: value for name, value in target._given.items() if name not in unneeded})
    job, _ = new_job(plan, sources, given, Account(), progress)
    # These import torch, which the rules should not wait for.
    from secfedner.auditing._measure import measure
    from secfedner.auditing._planting import Amounts

    measured, findings = measure(job, compute, progress, Amounts())
    every = worst_first([*audit.findings, *findings])
    return replace(audit, findings=every, measured=measured), subject.plan
