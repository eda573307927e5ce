"""What is audited: a plan, perhaps with its data, or a run folder."""

import shlex
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from secfedner._config.rules import Facts, Finding
from secfedner._files import damaged
from secfedner._privacy.budget import Account, check_account
from secfedner._progress import Progress
from secfedner.federation._encoding import pin_encoder
from secfedner.federation._folder import RunFolder
from secfedner.federation._initial_model import start_from
from secfedner.federation._inputs import gather, inferred_settings
from secfedner.federation._preparation import with_unit_count
from secfedner.federation._sources import AssetPaths, DataPaths
from secfedner.plan import Plan, _Proposal

FROM_DATA = "What this audit says about the data is exact. No ε covers it, so pass it on with care."


@dataclass(frozen=True)
class Subject:
    plan: Plan
    facts: Facts
    folder: RunFolder | None = None
    findings: list[Finding] = field(default_factory=list)  # about its files
    notes: list[str] = field(default_factory=list)
    limit: float | None = None  # on the data set's ε


def proposed(
    asked: Plan, sources: DataPaths, given: AssetPaths, account: Account, progress: Progress
) -> Subject:
    """The plan as `run` would complete it. The data is read only if it is here."""
    asked = _Proposal(**asked._given)
    if given.initial_model:
        asked, _, given = start_from(asked, given, progress)
    plan = asked = _with_encoder(asked, given.encoder, progress)
    if given.vectors and "vocab" not in plan._given:
        plan = plan.replace(vocab="public")
    absent = [path for path in _files(sources.paths()) if not Path(path).exists()]
    if absent:
        progress.warn(f"{absent[0]} is not here, so the rules on the data were not applied.")
    if absent or sources.is_demo:
        split = plan.split or ("uniform" if sources.train else None)
        plan = plan.replace(clients=len(sources.sites or ()) or plan.clients, split=split)
        facts = Facts(inferred_settings(asked, plan), account.dataset)
        note = f"No data was read, so the rules on it were not applied. Sites: {plan.clients}."
    else:
        corpus, plan = gather(sources, plan)
        facts, note = corpus.facts(inferred_settings(asked, plan), account.dataset), FROM_DATA
        plan = with_unit_count(plan, corpus)
    check_account(plan, account)
    return Subject(plan, facts, notes=[note], limit=account.limit)


def _with_encoder(plan: Plan, name: str | None, progress: Progress) -> Plan:
    """The rules need to know only that there is one, so nothing is read or downloaded."""
    if name and not plan.encoder_digest:
        layers = plan.encoder_layers or (0, 1)
        return plan.replace(encoder_digest="0" * 64, encoder_dimension=1, encoder_layers=layers)
    return pin_encoder(plan, None, progress)


def stored(folder: RunFolder) -> Subject:
    plan = _Proposal.load(folder.plan_path)
    if not plan.roster or (plan.epsilon and not plan.noise_multiplier):
        raise damaged(folder.plan_path)
    # A deployed site's own keys lie above its runs.
    places = [folder.path, *[folder.path.absolute().parent.parent] * folder.is_one_sites]
    keys = [finding for place in places for finding in readable_keys(place)]
    return Subject(plan, folder.facts(), folder, keys, [FROM_DATA])


def readable_keys(folder: Path) -> Iterator[Finding]:
    """A closed folder above a key is no excuse: a copy keeps the key's own permissions."""
    keys = [*folder.glob("keys/*"), *folder.glob("*.key"), *folder.glob("model/*.key")]
    others = stat.S_IRWXG | stat.S_IRWXO
    if loose := sorted(key for key in keys if key.is_file() and key.stat().st_mode & others):
        yield Finding(
            "readable-keys",
            "high",
            f"The permissions of {len(loose)} of the key files let other users in, first "
            f"{loose[0].relative_to(folder)}. Keys open the sums, or test guessed words.",
            f"Run: chmod -R go-rwx {shlex.quote(str(folder))}",
        )


def _files(paths: Any) -> Iterator[str]:
    if isinstance(paths, str):
        yield paths
    for each in paths.values() if isinstance(paths, dict) else paths if type(paths) is list else ():
        yield from _files(each)
