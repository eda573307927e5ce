"""ε worked out again, from the plan's noise and the ledgers' steps, and held to every claim."""

from collections.abc import Collection, Iterator
from typing import Any

from secfedner.auditing.second_accountant import second_opinion
from secfedner.auditing.targets import AuditTarget
from secfedner.plan import fixes
from secfedner.plan.recipes import defaults_for
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import large_epsilon
from secfedner.plan.rules import Finding, high, medium
from secfedner.plan.settings import DPTarget, Settings
from secfedner.privacy.account import UNBOUNDED
from secfedner.privacy.accountant import DRIFT, PrivacyEvent, calibrate, epsilon_of, statement
from secfedner.privacy.ledger import Ledgers, Limit, folder_for
from secfedner.report.statements.bound import Privacy
from secfedner.runs.result import load_result

_SPENT = "What is spent stays spent, so give no one the results of several runs on this data."
# Calibration ends a little below its target.
_NEARLY = 0.985


def spending(target: AuditTarget) -> tuple[Privacy | None, list[Finding]]:
    plan, claim = target.plan, target.plan.target
    if claim is None:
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
    # The second accountant loads torch, so only a noise that will really be used waits for it.
    second = second_opinion(own, delta) if own and is_final else None
    if own:
        epsilon = max(epsilon_of([own], delta), second or 0)
        # A run that has not ended may yet spend all that its plan allows.
        whole = own._replace(steps=max(own.steps, plan.rounds))
        most = max(epsilon_of([whole], delta), epsilon)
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
        "checked_twice": second is not None,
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
    goes_on = target.facts.has_begun or (plan.continues and plan.continues.own_plans)
    limit = None if goes_on else _limit(target, claim, ledgers)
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
    stored = ledgers.limit()
    if target.limit is None:
        return stored
    if stored is None:
        return Limit(target.limit, claim.delta)
    return Limit(min(target.limit, stored.epsilon), stored.delta)


def _over_the_limit(
    target: AuditTarget, claim: DPTarget, limit: Limit, total: float
) -> Iterator[Finding]:
    """`total` is at the limit's δ."""
    bound = statement(limit.epsilon, limit.delta, claim.unit)
    start = f"The data set's limit is {bound}, so this run is refused:"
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
    if name and not target.facts.has_begun and Ledgers(folder_for(name)).limit():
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
