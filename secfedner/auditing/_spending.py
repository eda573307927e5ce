"""ε, worked out again from the plan's noise and the ledgers' steps. Nothing is written."""

from collections.abc import Iterator
from typing import Any

from secfedner._config.rules import Finding, large_epsilon
from secfedner._privacy.accountant import PrivacyEvent, calibrate, statement
from secfedner._privacy.budget import DRIFT
from secfedner._privacy.ledger import Ledgers, folder_for
from secfedner._privacy.recheck import recheck
from secfedner.auditing._subject import Subject
from secfedner.federation._result import Result

Privacy = dict[str, Any]

# Calibration ends a little below its target, and the second accountant is tighter still.
_NEARLY = 0.985


def spending(subject: Subject) -> tuple[Privacy | None, list[Finding]]:
    plan = subject.plan
    if plan.epsilon is None:
        return None, list(_disagreement(subject, None))
    run, delta, findings = plan._digest().hex(), plan.delta or 0.0, []
    ledgers = Ledgers(folder_for(subject.facts.dataset, run))
    others = ledgers.spends()
    # `run` makes a new run of any plan, with a noise of its own.
    is_final = bool(subject.folder or plan.authority)
    charged = others.pop(run, None) if is_final else None
    own, source = None, "target"
    if plan.noise_multiplier and plan.sample_rate:
        own, source = PrivacyEvent(plan.noise_multiplier, plan.sample_rate, plan.rounds), "plan"
    if subject.folder:
        if charged and charged.steps >= subject.folder.steps_charged():
            own, source = charged, "ledger"
        else:
            findings.append(_missing_ledger(ledgers))
    epsilon = most = plan.epsilon
    if own:
        epsilon = recheck([own], delta)
        # A run that has not ended may yet spend all that its plan allows.
        most = recheck([own._replace(steps=max(own.steps, plan.rounds))], delta)
    if most > plan.epsilon * DRIFT:
        findings.append(_exceeded(statement(most, delta, plan.dp_unit), plan.epsilon))
    if not is_final and epsilon < plan.epsilon * _NEARLY:
        own, source = None, "target"
    epsilon = epsilon if is_final else max(epsilon, plan.epsilon)
    total, about_total = _total(subject, ledgers, list(others.values()), own, epsilon)
    privacy = {
        "epsilon": epsilon,
        "delta": delta,
        "unit": plan.dp_unit,
        "source": source,
        "noise_multiplier": own and own.noise_multiplier,
        "sample_rate": own.sample_rate if own else plan.sample_rate,
        "steps": own.steps if own else plan.rounds,
        "inferred": list(subject.facts.inferred),
        "dataset": None if total is None else {"name": subject.facts.dataset, "epsilon": total},
    }
    return privacy, [*findings, *about_total, *_disagreement(subject, privacy)]


def _total(
    subject: Subject,
    ledgers: Ledgers,
    others: list[PrivacyEvent],
    own: PrivacyEvent | None,
    alone: float,
) -> tuple[float | None, list[Finding]]:
    plan, name = subject.plan, subject.facts.dataset
    if not name:
        return None, []
    if ledgers.units() - {plan.dp_unit}:
        return None, [_mixed_units(name)]
    total, findings = alone, list[Finding]()
    if others:
        total = recheck([*others, own or _stand_in(subject)], plan.delta or 0.0)
        findings += large_epsilon(total, f"The total ε of the data set {name}")
    limit = subject.limit or min((each.epsilon for each in ledgers.limits()), default=None)
    if limit and total > limit * DRIFT and not subject.folder:
        message = f"The data set's limit of {limit:g} would stop this run early, or refuse it."
        findings.append(Finding("over-the-limit", "medium", message, "Lower --epsilon."))
    return total, findings


def _disagreement(subject: Subject, found: Privacy | None) -> Iterator[Finding]:
    """The result is what the report and the model's card repeat."""
    if not subject.folder or not subject.folder.result_path.exists():
        return
    said = Result._load(subject.folder.result_path).privacy
    agrees = bool(said) == bool(found)
    if said and found:
        agrees = all(said.get(key) == found[key] for key in ("delta", "unit", "noise_multiplier"))
        if found["source"] == "ledger":
            claimed = said.get("epsilon")
            agrees &= isinstance(claimed, int | float) and claimed * DRIFT >= found["epsilon"]
    if not agrees:
        yield Finding(
            "result-disagrees",
            "high",
            "The run's result claims another privacy than its plan and its ledger give.",
            "Restore the run folder and the ledgers from a copy. Until then, rely on neither.",
        )


def _stand_in(subject: Subject) -> PrivacyEvent:
    """The steps that `run` would take. With no count of units, the default rate's upper end."""
    plan = subject.plan
    rate = plan.sample_rate or plan.replace(dp_units=1).sample_rate or 1.0
    return PrivacyEvent(
        calibrate(plan.epsilon or 0, plan.delta or 0, rate, plan.rounds), rate, plan.rounds
    )


def _missing_ledger(ledgers: Ledgers) -> Finding:
    return Finding(
        "ledger-missing",
        "medium",
        f"The ledgers in {ledgers.folder} lack this run's steps, so ε is that of its plan, and "
        "other runs on the data may be missing too.",
        "Restore the ledgers, or set SECFEDNER_LEDGERS to where they are.",
    )


def _exceeded(found: str, claimed: float) -> Finding:
    return Finding(
        "epsilon-exceeded",
        "high",
        f"The noise and the steps give only {found}, and the plan claims {claimed:g}.",
        "Do not rely on the claim. Start a new run, which calibrates the noise again.",
    )


def _mixed_units(name: str) -> Finding:
    return Finding(
        "mixed-units",
        "high",
        f"The ledgers of the data set {name} count another unit, so there is no total.",
        "Use the --dp-unit of its earlier runs.",
    )
