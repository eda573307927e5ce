"""The part of an audit that needs no training: the rules, and ε worked out again.

ε comes from the plan's noise and the ledgers' steps. Nothing is written.
"""

import shlex
import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from secfedner._files import damaged
from secfedner._progress import Progress
from secfedner.auditing.outcome import Audit
from secfedner.errors import InputError
from secfedner.plan import fixes
from secfedner.plan.forecast import forecast
from secfedner.plan.recipes import defaults_for
from secfedner.plan.resolve import DataSummary, complete, inferred_settings
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import large_epsilon, risks
from secfedner.plan.rules import (
    SEVERITIES,
    Facts,
    Finding,
    data_refusals,
    high,
    medium,
    refusals,
)
from secfedner.plan.settings import DPTarget, Settings
from secfedner.privacy.account import UNBOUNDED, require_leave_for_no_dp, total_in_words
from secfedner.privacy.accountant import (
    DRIFT,
    PrivacyEvent,
    calibrate,
    epsilon_of,
    statement,
)
from secfedner.privacy.ledger import Ledgers, Limit, folder_for
from secfedner.report.exposure import leaving, limits, not_protected, this_machine, with_collusion
from secfedner.report.verdict import REFUSED, verdict_on_plan
from secfedner.runs.folder import RunFolder
from secfedner.runs.result import load_result
from secfedner.train.assets import Assets, encoder_pins, open_initial_model, with_examples
from secfedner.train.job import preview
from secfedner.train.request import RunRequest, check_account

FROM_DATA = "What this audit says about the data is exact. No ε covers it, so pass it on with care."
_SPENT = "What is spent stays spent, so give no one the results of several runs on this data."
Privacy = dict[str, Any]
# Calibration ends a little below its target, and the second accountant is tighter still.
_NEARLY = 0.985


@dataclass(frozen=True)
class AuditTarget:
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
    absent = [path for path in _files(data.paths()) if not Path(path).exists()]
    if absent:
        progress.warn(f"{absent[0]} is not here, so the rules on the data were not applied.")
    if absent or data.is_demo:
        summary = DataSummary(len(data.sites or ()) or asked.clients, bool(data.train))
        plan = complete(asked, summary, pins)
        facts = Facts(inferred_settings(asked, summary, pins))
        note = f"No data was read, so the rules on it were not applied. Sites: {plan.clients}."
    else:
        (plan, _, facts), note = preview(asked, data, pins), FROM_DATA
    check_account(plan, account)
    facts = replace(facts, dataset=account.dataset, ancestors=start.ancestors)
    findings = list(_unasked_loss(request)) if plan.epsilon is None else []
    return AuditTarget(stored or plan, facts, findings=findings, notes=[note], limit=account.limit)


def _unasked_loss(request: RunRequest) -> Iterator[Finding]:
    """For a plan without ε. A data set with a limit has a finding of its own."""
    account = request.account
    if account.dataset and Ledgers(folder_for(account.dataset, "")).limits():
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
    places = [folder.path, *[folder.path.absolute().parent.parent] * folder.is_one_sites]
    keys = [finding for place in places for finding in readable_keys(place)]
    return AuditTarget(plan, folder.facts(), folder, keys, [FROM_DATA])


def readable_keys(folder: Path) -> Iterator[Finding]:
    """A closed folder above a key is no excuse: a copy keeps the key's own permissions."""
    keys = [*folder.glob("keys/*"), *folder.glob("*.key"), *folder.glob("model/*.key")]
    others = stat.S_IRWXG | stat.S_IRWXO
    if loose := sorted(key for key in keys if key.is_file() and key.stat().st_mode & others):
        yield high(
            "readable-keys",
            f"The permissions of {len(loose)} of the key files let other users in, first "
            f"{loose[0].relative_to(folder)}. Keys open the sums, or test guessed words.",
            f"Run: chmod -R go-rwx {shlex.quote(str(folder))}",
        )


def _files(paths: Any) -> Iterator[str]:
    if isinstance(paths, str):
        yield paths
    for each in paths.values() if isinstance(paths, dict) else paths if type(paths) is list else ():
        yield from _files(each)


def review(target: AuditTarget) -> Audit:
    plan, facts = target.plan, target.facts
    digest = plan.digest.hex() if isinstance(plan, ResolvedPlan) else None
    # A run that has begun goes on, so what its data does to ε is a finding and no refusal.
    in_the_data = list(data_refusals(plan, facts))
    refused = refusals(plan) if facts.has_begun else [*refusals(plan), *in_the_data]
    if refused:
        # The other findings' fixes are for a plan that can run, and could contradict these.
        return Audit(
            verdict=REFUSED,
            findings=[*refused, *target.findings],
            refused=True,
            plan_digest=digest,
            leaves_a_site=[],
            observers={},
            privacy=None,
            limits=target.notes,
        )
    privacy, about_epsilon = spending(target)
    observers = with_collusion(plan, privacy, facts.ancestors)
    if privacy and (dataset := privacy["dataset"]):
        total = total_in_words(dataset["epsilon"], plan.delta, plan.dp_unit)
        observers["All runs"] = f"on the data set {dataset['name']}, with this one: {total}."
    elif not privacy and facts.dataset:
        observers["All runs"] = f"on the data set {facts.dataset}, with this one: {UNBOUNDED}."
    compute = [f"The machine of this run {this_machine(plan)}"] if target.folder else []
    return Audit(
        verdict=verdict_on_plan(plan, facts, privacy, findings=[*target.findings, *about_epsilon]),
        findings=worst_first([*in_the_data, *target.findings, *risks(plan, facts), *about_epsilon]),
        refused=False,
        plan_digest=digest,
        leaves_a_site=leaving(plan),
        observers=observers,
        privacy=privacy,
        not_protected=not_protected(plan, privacy, facts),
        forecast=forecast(plan),
        limits=target.notes + limits(plan) + compute,
    )


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))


def spending(target: AuditTarget) -> tuple[Privacy | None, list[Finding]]:
    plan = target.plan
    if (claim := plan.target) is None:
        return None, [*_against_the_limit(target), *_disagreement(target, None)]
    run = plan.first_digest if isinstance(plan, ResolvedPlan) else ""
    delta, findings = claim.delta, []
    ledgers = Ledgers(folder_for(target.facts.dataset, run))
    others = ledgers.spends()
    # `run` makes a new run of any plan, with a noise of its own.
    is_final = bool(target.folder or plan.authority)
    charged = others.pop(run, None) if is_final else None
    own, source = None, "target"
    if plan.noise_multiplier and plan.sample_rate:
        own, source = PrivacyEvent(plan.noise_multiplier, plan.sample_rate, plan.rounds), "plan"
    if target.folder:
        if charged and charged.steps >= target.folder.steps_charged():
            own, source = charged, "ledger"
        else:
            findings.append(_missing_ledger(ledgers))
    epsilon = most = claim.epsilon
    if own:
        epsilon = epsilon_of([own], delta)
        # A run that has not ended may yet spend all that its plan allows.
        most = epsilon_of([own._replace(steps=max(own.steps, plan.rounds))], delta)
    if most > claim.epsilon * DRIFT:
        findings.append(_exceeded(statement(most, delta, plan.dp_unit), claim.epsilon))
    if not is_final and epsilon < claim.epsilon * _NEARLY:
        own, source = None, "target"
    epsilon = epsilon if is_final else max(epsilon, claim.epsilon)
    total, about_total = _total(target, claim, ledgers, list(others.values()), own, epsilon)
    privacy = {
        "epsilon": epsilon,
        "delta": delta,
        "unit": plan.dp_unit,
        "source": source,
        "noise_multiplier": own and own.noise_multiplier,
        "sample_rate": own.sample_rate if own else plan.sample_rate,
        "steps": own.steps if own else plan.rounds,
        "inferred": list(target.facts.inferred),
        "dataset": total,
    }
    return privacy, [*findings, *about_total, *_disagreement(target, privacy)]


def _total(
    target: AuditTarget,
    claim: DPTarget,
    ledgers: Ledgers,
    others: list[PrivacyEvent],
    own: PrivacyEvent | None,
    alone: float,
) -> tuple[dict[str, Any] | None, list[Finding]]:
    plan, name = target.plan, target.facts.dataset
    if not name:
        return None, []
    if ledgers.units() - {plan.dp_unit}:
        return None, [_mixed_units(name, ledgers.units())]
    # A run that has begun, or its successor, goes on as far as a limit allows.
    limit = None if target.facts.has_begun or plan.continues else _limit(target, claim, ledgers)
    if ledgers.without_dp():
        return {"name": name, "epsilon": None}, [_unbounded(name, is_refused=bool(limit))]
    total, findings = alone, list[Finding]()
    if others:
        total = epsilon_of([*others, own or _stand_in(plan, claim)], claim.delta)
        findings += large_epsilon(total, f"The total ε of the data set {name}", _SPENT)
    if limit:
        limited = total
        if limit.delta != claim.delta:
            limited = epsilon_of([*others, own or _stand_in(plan, claim)], limit.delta)
        findings += _over_the_limit(target, claim, limit, limited)
    return {"name": name, "epsilon": total}, findings


def _limit(target: AuditTarget, claim: DPTarget, ledgers: Ledgers) -> Limit | None:
    """A run may set a limit or lower it, and a stored limit keeps its δ."""
    stored = min(ledgers.limits(), default=None)
    if target.limit is None:
        return stored
    if stored is None:
        return Limit(target.limit, claim.delta)
    return Limit(min(target.limit, stored.epsilon), stored.delta)


def _over_the_limit(
    target: AuditTarget, claim: DPTarget, limit: Limit, total: float
) -> Iterator[Finding]:
    """`total` is at the limit's δ."""
    start = f"The data set's limit is {statement(*limit, claim.unit)}, so this run is refused:"
    if (target.limit or 0) > limit.epsilon:
        fix = fixes.train(without=["--epsilon-limit"])
        yield high("over-the-limit", f"{start} no run can raise it.", fix)
    elif claim.delta > limit.delta:
        fix = fixes.train(using=[f"--delta {limit.delta!r}"])
        yield high("over-the-limit", f"{start} its δ is larger.", fix)
    elif total > limit.epsilon * DRIFT:
        fix = "Lower --epsilon, until the total fits."
        yield high("over-the-limit", f"{start} the total would be {total:.3g}.", fix)


def _against_the_limit(target: AuditTarget) -> Iterator[Finding]:
    name = target.facts.dataset
    if name and not target.facts.has_begun and Ledgers(folder_for(name, "")).limits():
        yield high(
            "limit-without-dp",
            f"The data set {name} has a limit on ε, so a run with no ε is refused.",
            fixes.add_privacy(target.plan),
        )


def _unbounded(name: str, is_refused: bool) -> Finding:
    message = f"The total ε of the data set {name} is {UNBOUNDED}."
    fix = "Treat that run's model, and the sites that took part, as knowing the text."
    if is_refused:
        message += " No limit can hold for it, so this run is refused."
        return high("over-the-limit", message, fixes.train(without=["--epsilon-limit"]))
    return medium("unbounded-total", message, fix)


def _disagreement(target: AuditTarget, found: Privacy | None) -> Iterator[Finding]:
    """The result is what the report and the model's card repeat."""
    if not target.folder or not target.folder.result_path.exists():
        return
    said = load_result(target.folder.result_path).privacy
    agrees = bool(said) == bool(found)
    if said and found:
        agrees = all(said.get(key) == found[key] for key in ("delta", "unit", "noise_multiplier"))
        if found["source"] == "ledger":
            claimed = said.get("epsilon")
            agrees &= isinstance(claimed, int | float) and claimed * DRIFT >= found["epsilon"]
    if not agrees:
        yield high(
            "result-disagrees",
            "The run's result claims another privacy than its plan and its ledger give.",
            "Restore the run folder and the ledgers from a copy. Until then, rely on neither.",
        )


def _stand_in(plan: Settings, claim: DPTarget) -> PrivacyEvent:
    """The steps that `run` would take. With no count of units, the default rate's upper end."""
    rate = plan.sample_rate or defaults_for(plan.given | {"dp_units": 1})["sample_rate"]
    return PrivacyEvent(calibrate(claim.epsilon, claim.delta, rate, plan.rounds), rate, plan.rounds)


def _missing_ledger(ledgers: Ledgers) -> Finding:
    return medium(
        "ledger-missing",
        f"The ledgers in {ledgers.folder} lack this run's steps, so ε is that of its plan, and "
        "other runs on the data may be missing too.",
        "Restore the ledgers, or set SECFEDNER_LEDGERS to where they are.",
    )


def _exceeded(found: str, claimed: float) -> Finding:
    return high(
        "epsilon-exceeded",
        f"The noise and the steps give only {found}, and the plan claims {claimed:g}.",
        "Do not rely on the claim. Start a new run, which calibrates the noise again.",
    )


def _mixed_units(name: str, units: Collection[str]) -> Finding:
    if set(units) == {"subject"}:
        fix = fixes.train(using=["--dp-unit subject"])
    else:
        fix = "Guard the earlier runs' models like the notes, and train with --dataset NEW_NAME."
    return high(
        "mixed-units",
        f"The ledgers of the data set {name} count another unit, so there is no total.",
        fix,
    )
