"""ε, worked out again from the plan's noise and the ledgers' steps. Nothing is written."""

from typing import Any

from secfedner.auditing._subject import Subject
from secfedner.dp._accounting import Spend
from secfedner.dp._budget import DRIFT
from secfedner.dp._ledger import Ledgers, folder_for
from secfedner.dp._recheck import recheck
from secfedner.dp._statement import statement
from secfedner.rules._finding import Finding
from secfedner.rules._risks import large_epsilon

Privacy = dict[str, Any]


def spending(subject: Subject) -> tuple[Privacy | None, list[Finding]]:
    plan, name = subject.plan, subject.facts.dataset
    if plan.epsilon is None:
        return None, []
    run, delta, findings = plan._digest().hex(), plan.delta or 0.0, []
    ledgers = Ledgers(folder_for(name, run))
    spends = ledgers.spends()
    own, source = None, "target"
    if plan.noise_multiplier and plan.sample_rate:
        own, source = Spend(plan.noise_multiplier, plan.sample_rate, plan.rounds), "plan"
    if subject.folder:
        counts = [spends[run].steps] if run in spends else []
        if counts and counts[0] >= subject.folder.rounds_done():
            own, source = spends[run], "ledger"
        else:
            findings.append(_missing_ledger(ledgers))
    epsilon = recheck([own], delta) if own else plan.epsilon
    # A run that has not ended may yet spend all that its plan allows.
    most = recheck([own._replace(steps=max(own.steps, plan.rounds))], delta) if own else epsilon
    if most > plan.epsilon * DRIFT:
        findings.append(_exceeded(statement(most, delta, plan.dp_unit), plan.epsilon))
    dataset = None
    if name:
        others = [spend for other, spend in spends.items() if other != run]
        if ledgers.units() - {plan.dp_unit}:
            findings.append(_mixed_units(name))
        else:
            total = recheck([*others, own or _stand_in(subject)], delta) if others else epsilon
            dataset = {"name": name, "epsilon": total}
            if others:
                findings += large_epsilon(total, f"The total ε of the data set {name}")
    privacy = {
        "epsilon": epsilon,
        "delta": delta,
        "unit": plan.dp_unit,
        "source": source,
        "noise_multiplier": own and own.noise_multiplier,
        "sample_rate": own.sample_rate if own else plan.sample_rate,
        "steps": own.steps if own else plan.rounds,
        "inferred": list(subject.facts.inferred),
        "dataset": dataset,
    }
    return privacy, findings


def _stand_in(subject: Subject) -> Spend:
    """The steps that `run` would take. With no count of units, the default rate's upper end."""
    from secfedner.dp._accounting import calibrate

    plan = subject.plan
    rate = plan.sample_rate or plan.replace(dp_units=1).sample_rate or 1.0
    return Spend(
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
