"""From what a user gave to a finished audit."""

from dataclasses import dataclass, replace
from pathlib import Path

from secfedner._progress import Progress
from secfedner.auditing import _subject
from secfedner.auditing._outcome import Audit
from secfedner.auditing._review import review, worst_first
from secfedner.dp._budget import Account
from secfedner.errors import InputError
from secfedner.federation._folder import RunFolder
from secfedner.federation._machine import Machine
from secfedner.federation._preparation import new_job
from secfedner.federation._sources import Sources
from secfedner.plan import Plan, _Proposal
from secfedner.vocab import _glove


@dataclass(frozen=True)
class Request:
    target: Plan | RunFolder
    sources: Sources
    vectors: Path | None
    account: Account


def target_at(path: Path) -> Plan | RunFolder:
    if not path.is_dir():
        return _Proposal.load(path)
    for folder in (RunFolder(path), RunFolder(path.absolute().parent)):
        if folder.has_run and (folder.path == path or path.absolute().name == "model"):
            return folder
    raise InputError(f"{path}: this is no run folder. Give one, or a plan's TOML file.")


def examine(request: Request, machine: Machine | None, progress: Progress) -> tuple[Audit, Plan]:
    """With a machine, leaks are measured too. The plan is the one that was audited."""
    target, sources, vectors = request.target, request.sources, request.vectors
    if isinstance(target, RunFolder):
        if request.account != Account():
            raise InputError("A run folder has its own ledgers. Leave out --dataset and its limit.")
        subject = _subject.stored(target)
    else:
        subject = _subject.proposed(target, sources, bool(vectors), request.account, progress)
    audit = review(subject)
    if machine is None or audit.refused:
        return audit, subject.plan
    if isinstance(target, RunFolder):
        inputs = target.inputs()
        sources, target = sources.or_else(inputs["sources"]), subject.plan
        if not vectors and inputs["vectors"] and Path(inputs["vectors"]).exists():
            vectors = Path(inputs["vectors"])
    job, _ = new_job(Plan(**target._given), sources, _glove.resolve(vectors), Account(), progress)
    if not subject.folder:
        # The rules now have the data, which may be the demo corpus.
        facts = replace(job.facts, dataset=request.account.dataset)
        subject = _subject.Subject(job.plan.replace(roster=None), facts)
        audit = review(subject)
    # These import torch, which the rules should not wait for.
    from secfedner.auditing._measure import measure
    from secfedner.auditing._planting import Amounts

    if not job.corpus.synthetic:
        progress.notice("The measured figures come from your data, and no ε covers them.")
    measured, findings = measure(job, machine, progress, Amounts())
    every = worst_first([*audit.findings, *findings])
    return replace(audit, findings=every, measured=measured), subject.plan
