"""What an audit is about: a plan as `run` would complete it, or a stored run."""

import shlex
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from secfedner._files import damaged
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.plan import fixes
from secfedner.plan.resolve import DataSummary, complete, inferred_settings
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import Facts, Finding, high
from secfedner.plan.settings import Settings
from secfedner.privacy.account import require_leave_for_no_dp
from secfedner.privacy.ledger import Ledgers, folder_for
from secfedner.report.statements.limits import FROM_DATA
from secfedner.runs.folder import RunFolder
from secfedner.train.assets import Assets, encoder_pins, open_initial_model, with_examples
from secfedner.train.floor import small_sites
from secfedner.train.job import preview
from secfedner.train.request import RunRequest, check_account


@dataclass(frozen=True)
class AuditTarget:
    """A complete plan, with all else that the rules need to know."""

    plan: Settings
    facts: Facts
    folder: RunFolder | None = None
    findings: list[Finding] = field(default_factory=list)  # about its files and its account
    notes: list[str] = field(default_factory=list)
    limit: float | None = None  # on the data set's ε


def proposed(request: RunRequest, stored: ResolvedPlan | None, progress: Progress) -> AuditTarget:
    """The plan as `run` would complete it, or as it is `stored`. Data is read if it is here."""
    request = request.inherited()
    asked, data, paths, account = request.plan, request.data, request.assets, request.account
    start = open_initial_model(asked, paths, progress) if paths.initial_model else Assets()
    pins = dict(with_examples(start, asked, paths.examples).pins if paths.examples else start.pins)
    started = asked.replace(**pins)
    if paths.encoder and not started.encoder_digest:
        # The rules need to know only that there is one, so nothing is read or downloaded.
        layers = asked.encoder_layers or (0, 1)
        pins |= {"encoder_digest": "0" * 64, "encoder_dimension": 1, "encoder_layers": layers}
    else:
        pins |= encoder_pins(started, None)
    if paths.vectors and "vocab" not in started.given:
        pins["vectors_digest"] = started.vectors_digest or "0" * 64
    findings: list[Finding] = []
    absent = [path for path in _files(data.paths()) if not Path(path).exists()]
    if absent:
        progress.warn(f"{absent[0]} is not here, so the rules on the data were not applied.")
    if absent or data.is_demo:
        summary = DataSummary(len(data.sites or ()) or asked.clients, bool(data.train))
        plan = complete(asked, summary, pins)
        facts = Facts(inferred_settings(asked, summary, pins))
        note = f"No data was read, so the rules on it were not applied. Sites: {plan.clients}."
    else:
        with request.explaining_subject():
            plan, corpus, facts = preview(asked, data, pins)
        findings += small_sites(plan, corpus)
        note = FROM_DATA
    check_account(plan, account)
    facts = replace(facts, dataset=account.dataset, ancestors=start.ancestors)
    if plan.epsilon is None:
        findings += _unasked_loss(request)
    return AuditTarget(stored or plan, facts, findings=findings, notes=[note], limit=account.limit)


def _unasked_loss(request: RunRequest) -> Iterator[Finding]:
    """For a plan without ε. A data set with a limit has a finding of its own."""
    account = request.account
    if account.dataset and Ledgers(folder_for(account.dataset)).limit():
        return
    try:
        request.inheritance.require_noise(request.plan, account)
        require_leave_for_no_dp(account)
    except InputError:
        yield high(
            "no-dp-after-dp",
            "This run has no noise, and follows private runs on its data set or behind its model. "
            "It would void their ε, so it is refused unless --no-dp accepts that.",
            fixes.add_privacy(request.plan),
        )


def stored_run(folder: RunFolder) -> AuditTarget:
    plan = ResolvedPlan.read(folder.plan_path)
    if not plan.roster or (plan.epsilon and not plan.noise_multiplier):
        raise damaged(folder.plan_path)
    # A deployed site's own keys lie above its runs.
    places = [folder.path]
    if folder.is_one_sites:
        places.append(folder.path.absolute().parent.parent)
    keys = [finding for place in places for finding in readable_keys(place)]
    return AuditTarget(plan, folder.facts(), folder, keys, [FROM_DATA])


def readable_keys(folder: Path) -> Iterator[Finding]:
    """A closed folder above a key is no excuse: a copy keeps the key's own permissions."""
    keys = [*folder.glob("keys/*"), *folder.glob("*.key"), *folder.glob("model/*.key")]
    others = stat.S_IRWXG | stat.S_IRWXO
    loose = sorted(key for key in keys if key.is_file() and key.stat().st_mode & others)
    if loose:
        yield high(
            "readable-keys",
            f"The permissions of {len(loose)} of the key files let other users in, first "
            f"{loose[0].relative_to(folder)}. Keys open the sums, or test guessed words.",
            f"Run: chmod -R go-rwx {shlex.quote(str(folder))}",
        )


def _files(paths: Any) -> Iterator[str]:
    if isinstance(paths, str):
        yield paths
    elif isinstance(paths, dict | list):
        for each in paths.values() if isinstance(paths, dict) else paths:
            yield from _files(each)
